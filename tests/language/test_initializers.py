from math import sqrt

import numpy as np
import pytest
import torch

from nsc import F, init
from nsc.errors import ArgumentError
from nsc.language.initializers import gain_of


def draw(initializer, rows=200, columns=300, gain=2.0, orthogonal=False):
    rng = np.random.default_rng(0)
    values = initializer.draw(rows, columns, gain=gain, orthogonal=orthogonal, rng=rng)
    assert (values.shape, values.dtype) == ((rows * columns,), np.float64)
    return values


@pytest.mark.parametrize(
    ("initializer", "low", "high"),
    [
        (init.Glorot(), -2 * sqrt(6 / 500), 2 * sqrt(6 / 500)),
        (init.He(), -2 * sqrt(6 / 300), 2 * sqrt(6 / 300)),
        (init.Torch(), -2 / sqrt(300), 2 / sqrt(300)),
        (init.Uniform(), -1, 1),
        (init.Uniform(scale=5), -2.5, 2.5),
        (init.Uniform(low=0, high=0.01), 0, 0.01),
        (init.Constant(), 0.1, 0.1),
    ],
)
def test_uniform_draws_fill_their_range(initializer, low, high):
    quartiles = np.quantile(draw(initializer), [0, 0.25, 0.5, 0.75, 1])
    assert quartiles == pytest.approx(np.linspace(low, high, 5), abs=(high - low) / 100)


def test_normal_and_longtail():
    assert draw(init.Normal()).std() == pytest.approx(2, rel=0.02)
    assert draw(init.Normal(std=0.1)).std() == pytest.approx(0.1, rel=0.02)
    assert draw(init.Longtail()).mean() == pytest.approx(10 / 52, rel=0.02)


@pytest.mark.parametrize("initializer", [init.Glorot(), init.He(), init.Torch()])
def test_only_square_matrices_are_orthogonal(initializer):
    matrix = draw(initializer, 5, 5, orthogonal=True).reshape(5, 5)
    np.testing.assert_allclose(matrix @ matrix.T, 4 * np.eye(5), atol=1e-12)
    for sizes in (2, 3), (1, 1):
        assert (draw(initializer, *sizes, orthogonal=True) == draw(initializer, *sizes)).all()


def test_gains_are_those_of_torch():
    gain = torch.nn.init.calculate_gain
    assert gain_of(F.tanh) == gain("tanh")
    assert gain_of(F.relu) == gain("relu")
    assert gain_of(F.leaky_relu) == gain("leaky_relu")
    assert gain_of(F.leaky_relu(0.3)) == gain("leaky_relu", 0.3)
    assert gain_of(F.sigmoid) == gain_of(None) == 1


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (init.Uniform, {"scale": -1}),
        (init.Uniform, {"low": 0}),
        (init.Uniform, {"low": 1, "high": 0}),
        (init.Uniform, {"scale": 1, "low": 0, "high": 1}),
        (init.Normal, {"std": -1}),
        (init.Constant, {"value": float("nan")}),
        (init.Constant, {"value": "1"}),
    ],
)
def test_bad_parameters(kind, arguments):
    with pytest.raises(ArgumentError):
        kind(**arguments)
