"""Small problems, and the same networks written by hand."""

from functools import partial

import numpy as np
import torch

import nsc
from nsc import R, Template, Transformation, V

fit = partial(nsc.fit, progress=False)

X = np.random.default_rng(0).normal(size=(48, 3))
NUMBERS = X @ [1.0, -2.0, 0.5] + X[:, 0] * X[:, 1]
BITS = (NUMBERS > 0).astype(float)
CLASSES = X.argmax(axis=1)
WORDS = np.array(["pear", "apple", "fig"])[CLASSES]


def network(outputs=1, dropout=0.0, seed=0, dtype=torch.float64, **options):
    template = Template()
    template += (R.h(V.X) <= R.x(V.X)["first":5, 3]) | [Transformation.TANH]
    template += R.y(V.X)["second":outputs, 5] <= nsc.F.dropout(R.h(V.X), dropout)
    return nsc.compile(template, dtype=dtype, seed=seed, **options)


def identity(dtype=torch.float64):
    """Its values are the facts, times a weight of 1."""
    return nsc.compile(Template(R.y(V.X) <= R.x(V.X)["w":1.0]), dtype=dtype)


def dataset(targets, x=X, rows=slice(None), **options):
    ids = np.arange(len(x))[rows]
    x, targets = (np.asarray(a).reshape(len(a), -1)[rows] for a in (x, targets))
    inputs = {f"x{n}": column for n, column in enumerate(x.T)}
    labels = {f"t{n}": column for n, column in enumerate(targets.T)}
    if (importance := options.pop("importance", None)) is not None:
        options["importance"] = "importance"
    more = {} if importance is None else {"importance": importance[rows]}
    data = nsc.Dataset().add_facts("x", {"id": ids, **inputs}, terms="id", values=list(inputs))
    table = {"id": ids, **labels, **more}
    return data.add_queries("y", table, terms="id", target=list(labels), **options)


class ByHand(torch.nn.Module):
    """`network`, from the same weights."""

    def __init__(self, model):
        super().__init__()
        self.first, self.second = (
            torch.nn.Parameter(model.weights[name].detach().clone()) for name in ("first", "second")
        )

    def forward(self, rows=slice(None)):
        return (torch.tensor(X)[rows] @ self.first.T).tanh().matmul(self.second.T).squeeze(1)

    def train_on(self, loss, optimizer, batches):
        """`loss` takes values and rows. Gives the loss of each step."""
        losses = []
        for rows in batches:
            optimizer.zero_grad()
            (value := loss(self(rows), rows)).backward()
            optimizer.step()
            losses.append(value.item())
        return losses


def assert_same_weights(model, other, exactly=False):
    tolerance = 0 if exactly else 1e-9
    actual, expected = dict(model.state_dict()), dict(other.state_dict())
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def with_gaps(targets, share=0.3):
    """NaN in some elements, but never in all those of a query."""
    random = np.random.default_rng(2)
    missing = random.random(targets.shape) < share
    missing[np.arange(len(targets)), random.integers(targets.shape[1], size=len(targets))] = False
    return np.where(missing, np.nan, targets)


# For each predicate its loss, its targets, and the queries that it has.
TASKS = {
    "churn": ("bce", BITS, np.arange(48)),
    "spend": ("mse", NUMBERS, np.arange(0, 48, 3)),
    "place": ("mae", X[::-1, :2], np.arange(5, 40)),
    "plan": ("cross_entropy", WORDS, np.arange(1, 48, 2)),
}
LOSSES = {name: loss for name, (loss, *_) in TASKS.items()}


def several_heads(**options):
    """Two scalars, a vector and class labels, on one hidden layer."""
    rules = ["h(X) :- $h={5,3} x(X). [transformation=tanh]"]
    widths = {"churn": 1, "spend": 1, "place": 2, "plan": 3}
    rules += [f"{name}(X) :- ${name}={{{width},5}} h(X)." for name, width in widths.items()]
    options = {"dtype": torch.float64, "seed": 0} | options
    return nsc.compile(Template.parse("\n".join(rules)), **options)


def tasks(names=TASKS, importance=None, **targets):
    data = nsc.Dataset().add_facts("x", {"id": np.arange(48), "x": X}, terms="id", values="x")
    for name in names:
        ids, labels = TASKS[name][2], targets.get(name, TASKS[name][1])
        columns = {f"t{n}": own for n, own in enumerate(labels[ids].reshape(len(ids), -1).T)}
        table, options = {"id": ids, **columns}, {"missing": "skip"} if name in targets else {}
        if importance is not None:
            table["w"], options["importance"] = importance[ids], "w"
        data.add_queries(name, table, terms="id", target=list(columns), **options)
    return data
