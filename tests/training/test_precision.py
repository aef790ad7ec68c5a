"""A dtype that is too coarse for the data is pointed out, and one that will do is not."""

import numpy as np
import pytest
import torch

import nsc
from nsc import NscWarning, Template
from nsc.modules import HONU
from tests.training.problems import NUMBERS, X, dataset, fit, identity

STEPS = np.arange(30.0)
UNIX = 1_700_000_000 + STEPS


def unit(order=1, dtype=torch.float32, inputs=1, outputs=1):
    return nsc.compile(Template(HONU(inputs, order, "y", "x", out_features=outputs)), dtype=dtype)


@pytest.mark.parametrize(
    ("x", "y", "order", "dtype"),
    [
        (UNIX, STEPS + 3, 1, torch.float32),
        (STEPS, UNIX, 1, torch.float32),
        (2000 + STEPS, np.sin(STEPS / 5), 4, torch.float32),
        (STEPS, 1000 + STEPS / 3, 1, torch.bfloat16),
        (STEPS, 5000 * STEPS, 1, torch.float16),
    ],
    ids=["inputs", "targets", "weights", "bfloat16", "overflow"],
)
def test_a_fit_that_rounding_spoils_is_told(x, y, order, dtype):
    with pytest.warns(NscWarning, match="(?s)rounding .* spoils the fit.*float64"):
        nsc.fit_least_squares(unit(order, dtype), dataset(y, x=x))


def test_both_hints_mend_it():
    for x, dtype in (UNIX, torch.float64), (UNIX - UNIX.mean(), torch.float32):
        model, data = unit(dtype=dtype), dataset(STEPS + 3, x=x)
        nsc.fit_least_squares(model, data)
        assert nsc.evaluate(model, data, "rmse")["rmse"] < 1e-4


def test_a_large_output_does_not_hide_a_spoilt_one():
    targets = np.column_stack([1e6 * NUMBERS[:30], UNIX])
    with pytest.warns(NscWarning, match="spoils the fit"):
        nsc.fit_least_squares(unit(outputs=2), dataset(targets, x=STEPS))


@pytest.mark.parametrize(("start", "order"), [(1.7e9, 2), (1e6, 3), (2000, 7)])
def test_terms_that_float64_cannot_tell_apart_are_told(start, order):
    targets = (STEPS / 15 - 1) ** order
    with pytest.warns(NscWarning, match="rounding"):
        nsc.fit_least_squares(unit(order, torch.float64), dataset(targets, x=start + STEPS))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("y", [NUMBERS, X[:, 0] / 3, X[:, 0] * 0 + 0.1, X[:, 0] * 0])
def test_a_sound_fit_is_not_even_with_a_column_twice(y, dtype):
    x = X[:, [0, 1, 1]]
    model, design = unit(dtype=dtype, inputs=3), np.column_stack([np.ones(len(x)), x])
    nsc.fit_least_squares(model, data := dataset(y, x=x))
    expected = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    np.testing.assert_allclose(model.predict(data).tolist(), expected, atol=0.05)


@pytest.mark.parametrize(
    ("x", "y", "named"), [(UNIX, STEPS, "the values of x/1"), (STEPS, UNIX, "the targets")]
)
def test_fit_names_what_its_dtype_blurs(x, y, named):
    with pytest.warns(NscWarning, match=f"float32 is too coarse for {named}"):
        fit(identity(torch.float32), dataset(y, x=x), loss="mse", epochs=1)
    fit(identity(torch.float64), dataset(y, x=x), loss="mse", epochs=1)


def test_gradients_too_small_for_float16_are_told():
    data = dataset(np.zeros(140_000), x=np.ones(140_000))
    with pytest.warns(NscWarning, match="(?s)140,000 queries round towards 0.*batch_size"):
        fit(identity(torch.float16), data, loss="mse", epochs=0)
    fit(identity(torch.float16), data, loss="mse", epochs=0, batch_size=1000)
