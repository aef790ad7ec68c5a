"""The program of docs/tutorial.md in release 0.1."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
names, mood = np.array([f"C{n:03}" for n in range(600)]), rng.normal(size=600)
buyer = np.repeat(np.arange(600), rng.integers(4, 12, 600))
day = rng.integers(365, size=len(buyer))
friends = (np.arange(600)[:, None] + rng.integers(1, 600, (600, 2))) % 600

events = pd.DataFrame(
    {
        "customer": names[buyer],
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
        "amount": rng.normal(100 + 25 * mood[buyer] * day / 365, 5).round(2),
        "channel": rng.choice(["shop", "web"], len(buyer)),
    }
)
links = pd.DataFrame({"customer": names.repeat(2), "friend": names[friends.ravel()]})
outcome = np.where(mood + 2 * mood[friends].mean(axis=1) < 0, "leaves", "stays")
labels = pd.DataFrame({"customer": names, "outcome": outcome})

import nsc


def facts(events, links):
    data = nsc.Dataset()
    data.add_sequence(
        "spent", events, key="customer", time="date", values="amount", categories=["channel"]
    )
    return data.add_facts("link", links, terms=["customer", "friend"])


data = facts(events, links).add_queries("outcome", labels, terms="customer", target="outcome")

from nsc import F, R, V
from nsc.modules import GRU, HONU, Embedding, Standardize

template = nsc.Template()
template += Standardize(events.amount.mean(), events.amount.std(), "amount", "spent", arity=2)
template += Embedding(data.vocabulary("channel"), 2, "place", "channel", arity=2)
template += R.event(V.X, V.T) <= F.concat(R.amount(V.X, V.T), R.place(V.X, V.T))
template += GRU(3, 8, "h", "event", bias=True, final="history")

template += R.state(V.X) <= R.history(V.X)[4, 8]
template += R.state(V.X) <= (R.history(V.Y)[4, 8], R._link(V.X, V.Y))
template += HONU(4, 2, "outcome", "state")

model = nsc.compile(template, seed=0)
train, test = model.ground(data).split(0.8, seed=0)

history = nsc.fit(model, train, loss="bce", epochs=15, batch_size=64, lr=0.01, seed=0)
assert history.train_loss[-1] < history.train_loss[0]
assert nsc.evaluate(model, test, "accuracy", loss="bce")["accuracy"] > 0.8

import torch

optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in train.batches(64, shuffle=True, seed=0):
    loss = torch.nn.functional.binary_cross_entropy_with_logits(model(batch), batch.targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.save("churn.safetensors")
loaded = nsc.load("churn.safetensors")
assert loaded.predict(data).tolist() == model.predict(data).tolist()

new_events = {
    "customer": ["Ada"] * 4 + ["Bo"] * 4,
    "date": ["2025-01-10", "2025-04-02", "2025-08-15", "2025-11-30"] * 2,
    "amount": [98, 90, 72, 60, 102, 110, 128, 140],
    "channel": ["web", "shop"] * 4,
}
new = facts(new_events, {"customer": ["Ada", "Bo"], "friend": ["Bo", "Ada"]})
new.add_queries("outcome", {"customer": ["Ada", "Bo"]}, terms="customer")

prediction = loaded.predict(new)
print(prediction.to_pandas())
assert prediction.labels == ["stays", "leaves"]
