"""Run a template through the public API and compare it with an oracle given the same weights."""

import torch
from torch.func import functional_call
from torch.testing import assert_close

import nsc
from nsc import R

F32, F64 = torch.float32, torch.float64
TOLERANCE = {F32: 2e-4, F64: 1e-9}


def randn(*shape, dtype=F64):
    """An input whose gradient is compared too."""
    return torch.randn(*shape, dtype=dtype, requires_grad=True)


def rows(name, tensor, *leading, first=0):
    """A fact for each row, numbered from `first`."""
    return [R.get(name)(*leading, first + i)[row] for i, row in enumerate(tensor)]


def ask(name, count, *leading, first=0):
    return [R.get(name)(*leading, first + i) for i in range(count)]


def build(entries, dtype=F64, backend="auto"):
    """A model with every weight drawn, so that no zero bias or unit gain hides a mistake."""
    model = nsc.compile(nsc.Template(entries), dtype=dtype, backend=backend, seed=0)
    with torch.no_grad():
        for weight in model.weights.values():
            weight.copy_(0.5 * torch.randn_like(weight))
    return model


def ground(model, facts, queries):
    return model.ground(nsc.Dataset([nsc.Sample(queries, facts)]))


def evaluate(entries, facts, queries):
    model = build(entries)
    return model(ground(model, facts, queries))


class Weights:
    """Hands an oracle the model's weights, in their order."""

    def __init__(self, model):
        self.left = list(model.weights.values())

    def take(self, *shape):
        weight = self.left.pop(0)
        assert weight.squeeze().shape == torch.empty(shape).squeeze().shape
        return weight.reshape(shape)

    def named(self, layer, names):
        """The next weights, as the parameters of a torch layer. Names it lacks are skipped."""
        own = dict(layer.named_parameters())
        return {name: self.take(*own[name].shape) for name in names if name in own}

    def bind(self, layer, *names):
        return bound(layer, self.named(layer, names))


def bound(layer, parameters):
    """The torch layer as a function, with all of its parameters replaced."""
    assert parameters.keys() >= dict(layer.named_parameters()).keys()
    return lambda *arguments, **keywords: functional_call(layer, parameters, arguments, keywords)


def agree(entries, facts, queries, oracle, inputs=(), *, dtype=F64, backend="auto"):
    """Values, and gradients for all weights and `inputs`, equal those of `oracle(weights)`."""
    model = build(entries, dtype, backend)
    actual = model(ground(model, facts, queries))
    weights = Weights(model)
    expected = oracle(weights)
    assert not weights.left
    tolerance = {"rtol": TOLERANCE[dtype], "atol": TOLERANCE[dtype]}
    assert_close(actual.squeeze(-1), expected.squeeze(-1), **tolerance)
    probe, sources = torch.randn_like(actual), [*model.parameters(), *inputs]
    gradients = [
        torch.autograd.grad(value, sources, probe.reshape(value.shape), materialize_grads=True)
        for value in (actual, expected)
    ]
    assert_close(*gradients, **tolerance)
    return actual
