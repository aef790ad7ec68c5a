"""The program of README.md in release 0.1."""

import nsc
from nsc import R, V

template = nsc.Template()
template += R.h(V.X) <= R.f(V.X)[8, 8]
template += R.h(V.X) <= (R.f(V.Y)[8, 8], R._edge(V.Y, V.X))
template += R.out(V.X) <= R.h(V.X)[1, 8]

nsc.draw(template).save("rules.dot")

from nsc.modules import GRU, HONU

template = nsc.Template()
template += GRU(1, 16, "h", "x", final="history")
template += R.state(V.X) <= R.history(V.X)[8, 16]
template += R.state(V.X) <= (R.history(V.Y)[8, 16], R._link(V.X, V.Y))
template += HONU(8, 2, "churn", "state")  # a quadratic read-out

# A table is a dict of columns, a data frame, or the path of a CSV or Parquet file.
events = {"customer": ["ann", "bob", "ann"], "day": [1, 2, 4], "amount": [0.9, 0.2, 0.1]}
links = {"customer": ["bob"], "friend": ["ann"]}
labels = {"customer": ["ann", "bob"], "left": [1, 0]}

data = nsc.Dataset()
data.add_sequence("x", events, key="customer", time="day", values=["amount"])
data.add_facts("link", links, terms=["customer", "friend"])
data.add_queries("churn", labels, terms=["customer"], target="left")

model = nsc.compile(template, seed=0)  # a torch.nn.Module, for any loss and optimiser
nsc.fit(model, model.ground(data), loss="bce", epochs=50, lr=0.01)
model.save("churn.safetensors")
print(nsc.load("churn.safetensors").predict(data).to_dict())
