"""Reversible normalisation equals its formula, and reads no later step."""

import pytest
import torch

import nsc
from nsc import NscError, R, Template, V
from nsc.modules import HONU, RevIN
from tests.modules.harness import F32, F64, agree, ask, evaluate, ground, randn, rows
from tests.modules.test_lags import FEEDBACK
from tests.modules.test_polynomial import unit

EPS = 0.01


class Scaling:
    """Takes its statistics from the rows that it scaled last."""

    def __init__(self, w, width, affine=True):
        self.gain, self.bias = (w.take(width), w.take(width)) if affine else (1, 0)
        self.divisor = self.gain + EPS**2 * affine

    def __call__(self, x):
        self.mean, self.std = x.mean(0), (x.var(0, correction=0) + EPS).sqrt()
        return (x - self.mean) / self.std * self.gain + self.bias

    def back(self, y):
        return (y - self.bias) / self.divisor * self.std + self.mean


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(("width", "lags"), [(1, [1, 2, 3]), (2, [3, 0]), (3, [2, 1, 0])])
def test_a_window_is_scaled_by_its_own_steps(width, lags, affine, dtype):
    x, steps = randn(6, width, dtype=dtype), range(max(lags), 6 + min(lags))

    def oracle(w):
        scaling = Scaling(w, width, affine)
        return torch.stack([scaling(x[[t - lag for lag in lags]]).flatten() for t in steps])

    module = RevIN(width, lags, "z", "x", eps=EPS, affine=affine)
    agree(module, rows("x", x.squeeze(-1), "a"), [R.z("a", V.T)], oracle, [x], dtype=dtype)


@pytest.mark.parametrize("width", [1, 3])
def test_each_series_is_scaled_back_by_its_own_earlier_steps(width):
    xs, guess = {"a": randn(5, width), "b": randn(2, width)}, randn(width)

    def oracle(w):
        scaling, results = Scaling(w, width), []
        for x in xs.values():
            scaling(x[:2])
            results.append(scaling.back(guess))
        return torch.stack(results)

    module, facts = RevIN(width, 2, "z", "x", eps=EPS), []
    for key, x in xs.items():
        facts += [*rows("x", x, key, first=1), R.guess(key, 3)[guess]]
    entries, queries = [module, module.inverse("y", "guess")], [R.y(key, 3) for key in xs]
    y = agree(entries, facts, queries, oracle, [*xs.values(), guess])
    assert y.ndim == 1 + (width > 1)


def test_chosen_features_are_scaled_back():
    x, guess = randn(2, 3), randn(3)

    def oracle(w):
        scaling = Scaling(w, 3)
        scaling(x)
        return torch.stack([scaling.back(y)[n] for y, n in zip(guess, [2, 2, 0], strict=True)])[
            None
        ]

    module = RevIN(3, 2, "z", "x", eps=EPS, arity=0)
    entries = [module, module.inverse("y", "guess", features=[2, 2, 0])]
    assert Template.parse(str(Template(entries))) == Template(entries)
    agree(entries, [*rows("x", x), R.guess(2)[guess]], [R.y(2)], oracle, [x, guess])
    with pytest.raises(NscError, match="takes 3 elements"):
        evaluate(entries, [*rows("x", x), R.guess(2)[1.0]], [R.y(2)])
    with pytest.raises(NscError, match="features must be positions below 3"):
        module.inverse("y", "guess", features=[3])


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("width", [1, 2])
def test_a_scaled_forecast_is_fed_back(width, backend):
    x = randn(4, width)

    def oracle(w):
        scaling, polynomial, series = Scaling(w, width), unit(w, 3 * width, 2, width), x
        for _ in range(4):
            guess = polynomial(scaling(series[-3:].flip(0)).flatten()).tanh()
            series = torch.cat([series, scaling.back(guess)[None]])
        return series[4:]

    module = RevIN(width, 3, "z", "x", eps=EPS)
    honu = HONU(3 * width, 2, "guess", "z", arity=2, out_features=width, activation="tanh")
    entries = [module, honu, module.inverse("y", "guess"), FEEDBACK]
    facts = [*rows("x", x.squeeze(-1), "a"), *ask("future", 3, "a", first=4)]
    agree(entries, facts, ask("y", 4, "a", first=4), oracle, [x], backend=backend)


def test_it_starts_as_a_plain_scaling_and_a_constant_series_gives_zeros():
    model = nsc.compile(Template(RevIN(2, 2, "z", "x", arity=0)))
    (values,) = model(ground(model, [R.x(1)[[1, 7]], R.x(2)[[5, 7]]], [R.z(3)])).tolist()
    assert values == pytest.approx([1, 0, -1, 0], abs=1e-5)
