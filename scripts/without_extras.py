"""What `check-install` runs where only nsc and its required dependencies are installed."""

import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import nsc
from nsc.compat.core import Model, R, Settings
from nsc.compat.dataset import Dataset, Sample
from nsc.modules import GRU

assert nsc.__file__.startswith(sys.prefix), nsc.__file__
assert all((files(nsc) / name).is_file() for name in ("py.typed", "grammars/nsc.lark"))
assert not any(map(find_spec, ["pandas", "matplotlib", "python_calamine"]))

Path("events.csv").write_text("id,date,amount\na,2024-01-02,0.5\nb,2024-01-01,2\na,2024-01-01,1\n")
labels = {"id": ["a", "b"], "left": ["yes", "no"]}
data = nsc.Dataset()
data.add_sequence("x", "events.csv", key="id", time="date", values="amount")
data.add_queries("left", labels, terms="id", target="left", classes=True)

template = nsc.Template.parse("left(X) :- {2,4} last(X).") + GRU(1, 4, "h", "x", final="last")
model = nsc.compile(template, backend="native", seed=0)
nsc.fit(model, data, loss="cross_entropy", epochs=50, lr=0.05, progress=False)
model.save("model.safetensors")

assert nsc.load("model.safetensors").predict(data).labels == labels["left"]
assert "events.csv" in str(nsc.why(model, data, "left(a)"))
assert "digraph" in nsc.draw(model).dot

migrated = Model()
migrated += R.y <= R.x[2.0]
assert migrated.build(Settings()).test(Dataset([Sample(R.y, R.x[3.0])])) == [6.0]
