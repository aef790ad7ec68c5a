"""A program that is tailored to a large dataset gives what the plain one does, batch by batch."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nsc import Dataset
from nsc.model.core import Core
from nsc.modules import GRU, GConvGRU, MultiheadAttention
from nsc.tuning import tuned
from tests.core.support import gradients, model_of

SAMPLES, NODES = 9, 4
TEMPLATES = {
    "sequences": [GRU(4, 3, "y", "x")],
    "graph": [GConvGRU(4, 3, "y", "x", "edge")],
    "attention": [MultiheadAttention(4, 2, "y", "x", "x", "x", arity=2)],
    "causal": [MultiheadAttention(4, 1, "y", "x", "x", "x", arity=2, causal=True)],
    "scalars": "s(N, T, U) :- {1,4} x(N, T), {1,4} x(N, U). [activation=tanh] "
    "top(N, T) :- s(N, T, U). [aggregation=max] low(N, T) :- s(N, U, T). [aggregation=elmin] "
    "y(N, T) :- s(N, T, U), top(N, U), low(N, T), 0.5. [combination=elproduct]",
}


def dataset(lengths):
    random, lengths = np.random.default_rng(0), np.resize(lengths, SAMPLES)
    rows = [(s, n, t + 1) for s in range(SAMPLES) for n in range(NODES) for t in range(lengths[s])]
    table = dict(zip("snt", np.array(rows).T, strict=True), v=random.normal(size=(len(rows), 4)))
    data = Dataset().add_facts("x", table, terms=["n", "t"], values="v", sample="s")
    data.add_facts("edge", {"a": [0, 1, 2, 3, 0], "b": [1, 2, 3, 1, 2]}, terms=["a", "b"])
    return data.add_queries("y", table, terms=["n", "t"], sample="s")


def grounded(name, lengths):
    with tuned(large_dataset=0, shortest_tiled=4):
        model = model_of(TEMPLATES[name])
        return model, model.ground(dataset(lengths))


@pytest.mark.parametrize("lengths", [[19], [1, 35, 16, 4]], ids=["even", "ragged"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_values_and_gradients(name, lengths):
    (model, ground), plain = grounded(name, lengths), model_of(TEMPLATES[name], backend="torch")
    ways = [(ground, 4, "sample"), (ground, 150, "query"), (ground[::2], 5, "sample")]
    for part, size, by in ways:
        for batch in part.batches(size, by=by, shuffle=True, seed=0):
            with tuned(shortest_tiled=4):
                actual, expected = model(batch), plain(batch)
            assert actual.grad_fn.next_functions[0][0].name() == "torch::autograd::AccumulateGrad"
            assert_close(actual, expected)
            assert_close(gradients(model, actual), gradients(plain, expected))


@pytest.mark.parametrize("name", ["sequences", "graph", "attention"])
def test_batches_of_equal_samples_share_their_links(name):
    model, ground = grounded(name, [5])
    first, second, _ = ground.batches(4, by="sample", shuffle=True, seed=0)
    with tuned(shortest_tiled=4):
        frames = [Core(model).dispatcher(batch).bind(batch).frame for batch in (first, second)]
    pairs = zip(*(frame.links for frame in frames), strict=True)
    between_spaces = [(a.targets, b.targets) for a, b in pairs if not a.targets.is_identity]
    assert any(np.shares_memory(a.array(), b.array()) for a, b in between_spaces)


def test_second_derivatives_and_changes_to_the_result():
    model, ground = grounded("graph", [5])
    plain, batch = model_of(TEMPLATES["graph"], backend="torch"), ground.batches(4, by="sample")[1]

    def curvature(model):
        weights = list(model.parameters())
        first = torch.autograd.grad(model(batch).mul_(2).square().sum(), weights, create_graph=True)
        return torch.autograd.grad(sum(g.square().sum() for g in first), weights)

    with tuned(shortest_tiled=4):
        assert_close(curvature(model), curvature(plain))
