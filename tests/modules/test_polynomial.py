"""Higher-order units equal their formulas."""

import math
from functools import partial
from itertools import combinations_with_replacement

import pytest
import torch
from torch.nn import functional

import nsc
from nsc import NscError, R, Transformation
from nsc.errors import LimitError
from nsc.limits import Limits
from nsc.modules import GHONN, GHONU, HONN, HONU, RecurrentHONU
from tests.modules.harness import F32, F64, agree, ask, evaluate, ground, randn, rows


def unit(w, width, order, outputs=1, bias=True):
    terms = list(combinations_with_replacement(range(width + bias), order))
    weight = w.take(outputs, len(terms))

    def polynomial(x):
        x = functional.pad(x, (int(bias), 0), value=1.0)
        return torch.stack([x[..., list(term)].prod(-1) for term in terms], -1) @ weight.T

    return polynomial


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize(
    ("width", "order", "outputs", "bias"),
    [
        (3, 1, 1, True),
        (5, 2, 3, True),
        (7, 3, 1, True),
        (2, 4, 2, False),
        (1, 3, 1, False),
        (1, 2, 2, False),
    ],
)
def test_honu_matches_its_formula(width, order, outputs, bias, dtype):
    x = randn(4, width, dtype=dtype)
    module = HONU(width, order, "y", "x", out_features=outputs, bias=bias)

    def oracle(w):
        return unit(w, width, order, outputs, bias)(x)

    y = agree(module, rows("x", x), ask("y", 4), oracle, [x], dtype=dtype)
    assert y.shape == ((4,) if outputs == 1 else (4, outputs))


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("linear", torch.clone),
        (Transformation.TANH, torch.tanh),
        *((name, getattr(functional, name)) for name in ["gelu", "silu", "softplus", "leaky_relu"]),
    ],
)
def test_honu_activations(activation, function):
    x = randn(5, 2)
    module = HONU(2, 2, "y", "x", activation=activation, arity=2)
    agree(module, rows("x", x, "a"), ask("y", 5, "a"), lambda w: function(unit(w, 2, 2)(x)), [x])


@pytest.mark.parametrize("lags", [1, 3, [4, 1, 2], [2, 3], [0], [2, 0, 1]])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_lags_join_earlier_steps_and_reach_past_the_last(lags, shape):
    x, width = randn(6, *shape), math.prod(shape)
    listed = range(1, lags + 1) if isinstance(lags, int) else lags
    steps = range(max(listed) + 1, 7 + min(listed))

    def oracle(w):
        joined = torch.stack([x[[t - lag - 1 for lag in listed]].flatten() for t in steps])
        return unit(w, width * len(listed), 2)(joined)

    module, facts = HONU(width, 2, "y", "x", lags=lags), rows("x", x, "a", first=1)
    agree(module, facts, [R.y("a", t) for t in steps], oracle, [x])
    with pytest.raises(NscError, match=rf"y\(a, {max(listed)}\)"):
        evaluate(module, facts, [R.y("a", max(listed))])


@pytest.mark.parametrize(
    ("mode", "low", "high", "std"),
    [
        ("random", 0, 1 / 50, 1 / 50 / 12**0.5),
        ("zeros", 0, 0, 0),
        ("ones", 1, 1, 0),
        ("xavier", -((6 / 251) ** 0.5), (6 / 251) ** 0.5, (2 / 251) ** 0.5),
        ("kaiming_uniform", -(0.3**0.5), 0.3**0.5, 0.1**0.5),
        ("kaiming_normal", -2, 2, 0.1**0.5),
    ],
)
@pytest.mark.parametrize(
    "make",
    [
        partial(HONU, 20, 2, "y", "x"),
        partial(HONU, 1, 2, "y", "x", lags=20),
        partial(HONU, [2, 8], 2, "y", ["x", "s"], lags={"x": 6, "s": None}),
        partial(RecurrentHONU, 10, 2, "y", "x"),
    ],
)
def test_weight_init_modes_count_all_inputs(make, mode, low, high, std):
    module = make(out_features=10, weight_init_mode=mode, weight_divisor=50)
    (weight,) = nsc.compile(nsc.Template(module), dtype=F64, seed=0).weights.values()
    assert weight.shape == (10, 231)
    assert low <= weight.min() <= weight.max() <= high
    assert weight.std().item() == pytest.approx(std, rel=0.05)


def test_the_number_of_rules_does_not_grow_with_the_monomials():
    assert len(HONU(2, 2, "y", "x")()) == len(HONU(30, 3, "y", "x")()) == 3


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"lags": 1, "arity": 0}])
def test_an_input_of_another_width_is_an_error(width, options):
    with pytest.raises(NscError, match=rf"\b{width}\b"):
        evaluate(HONU(3, 2, "y", "x", **options), rows("x", randn(9, width)), [R.y(8)])


def test_too_many_monomials_are_counted_and_never_made():
    with pytest.raises(LimitError, match="order 4 on 200 inputs has 70,058,751 monomials"):
        HONU(200, 4, "y", "x")
    with pytest.raises(LimitError, match=r"about 1e\d+ monomials"):
        HONU(10**4, 10**4, "y", "x")
    with pytest.raises(LimitError, match="factors"):
        HONU(1, 10**9, "y", "x", bias=False)


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: HONU(1, 2, "y", "x", lags=3, **options),
        lambda **options: GHONU(3, 1, 2, "y", "x", **options),
        lambda **options: HONN(3, [1, 2], "y", "x", **options),
        lambda **options: GHONN(3, [1], [2], "y", "x", **options),
        lambda **options: RecurrentHONU(1, 2, "y", "x", feedback=2, **options),
    ],
)
def test_the_limit_on_monomials_is_a_setting(make):
    assert make(limits=Limits(monomials=10))()
    with pytest.raises(LimitError, match="10 monomials"):
        make(limits=Limits(monomials=9))


def test_ghonu_is_a_unit_times_its_gate():
    x = randn(4, 3)

    def oracle(w):
        return torch.tanh(unit(w, 3, 3, 2)(x)) * torch.sigmoid(unit(w, 3, 2, 2)(x))

    module = GHONU(3, 3, 2, "y", "x", out_features=2, predictor_activation="tanh")
    agree(module, rows("x", x), ask("y", 4), oracle, [x])


def joined(w, units, output_type, outputs):
    values = torch.cat(units, -1)
    if output_type == "linear":
        return functional.linear(values, w.take(outputs, len(units)), w.take(outputs))
    return values.sum(-1) if output_type == "sum" else values


@pytest.mark.parametrize("orders", [[2], [1, 2, 2]])
@pytest.mark.parametrize(
    ("output_type", "outputs"), [("linear", 1), ("linear", 2), ("sum", 1), ("raw", 1)]
)
def test_honn_joins_its_units(output_type, outputs, orders):
    x, names = randn(4, 3), ["tanh", "gelu", "softplus"][: len(orders)]

    def oracle(w):
        pairs = zip(names, orders, strict=True)
        units = [getattr(functional, name)(unit(w, 3, order)(x)) for name, order in pairs]
        return joined(w, units, output_type, outputs)

    module = HONN(
        3, orders, "y", "x", activations=names, output_type=output_type, out_features=outputs
    )
    y = agree(module, rows("x", x), ask("y", 4), oracle, [x])
    assert y.ndim == (2 if output_type == "raw" or outputs > 1 else 1)


def test_ghonn_joins_gated_units_of_lagged_inputs():
    x = randn(5)

    def oracle(w):
        lagged = torch.stack([x[1:], x[:-1]], -1)
        units = [
            unit(w, 2, p)(lagged) * unit(w, 2, g)(lagged).sigmoid() for p, g in [(1, 2), (3, 1)]
        ]
        return joined(w, units, "linear", 2)

    module = GHONN(1, [1, 3], [2, 1], "y", "x", out_features=2, lags=2, arity=0)
    agree(module, rows("x", x, first=1), ask("y", 4, first=3), oracle, [x])


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(("feedback", "outputs"), [(1, 1), (3, 1), (2, 2)])
def test_recurrent_honu_reads_its_own_past(feedback, outputs, backend):
    xs = {"a": randn(5, 2), "b": randn(1, 2)}

    def oracle(w):
        polynomial, results = unit(w, 2 + feedback * outputs, 2, outputs), []
        for x in xs.values():
            past = [torch.zeros(outputs, dtype=F64)] * feedback
            for row in x:
                past.insert(0, torch.tanh(polynomial(torch.cat([row, *past[:feedback]]))))
            results += [*past[len(x) - 1 :: -1], past[0]]
        return torch.stack(results)

    options = {"feedback": feedback, "out_features": outputs, "activation": "tanh", "final": "last"}
    facts = [fact for key, x in xs.items() for fact in rows("x", x, key, first=1)]
    queries = [q for key, x in xs.items() for q in [*ask("y", len(x), key, first=1), R.last(key)]]
    module = RecurrentHONU(2, 2, "y", "x", **options)
    agree(module, facts, queries, oracle, xs.values(), backend=backend)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(("feedback", "outputs"), [(1, 1), (3, 1), (2, 2)])
def test_recurrent_honu_starts_from_given_outputs(feedback, outputs, backend):
    x, starts = randn(4, 2), randn(2, feedback * outputs)

    def oracle(w):
        polynomial, past = unit(w, 2 + feedback * outputs, 2, outputs), starts[0]
        for row in x:
            past = torch.cat([polynomial(torch.cat([row, past])).tanh(), past[:-outputs]])
        return torch.stack([past[:outputs], starts[1, :outputs]])

    options = {"feedback": feedback, "out_features": outputs, "activation": "tanh", "final": "last"}
    module = RecurrentHONU(2, 2, "y", "x", hidden_0_name="start", **options)
    steps = rows("x", x, 0, first=1)
    facts = [*steps, *rows("start", starts.squeeze(-1))]
    agree(module, facts, ask("last", 2), oracle, [x, starts], backend=backend)
    with pytest.raises(NscError, match=r"initial state start\(0\) of y is missing"):
        evaluate(module, [*steps, facts[-1]], [R.last(0)])
    with pytest.raises(NscError, match=r"\b9\b"):
        evaluate(module, [*steps, R.start(0)[randn(9)]], [R.last(0)])


def test_softmax_spans_a_units_outputs():
    x, module = randn(4, 2), HONU(2, 2, "y", "x", activation="softmax", out_features=3)
    agree(module, rows("x", x), ask("y", 4), lambda w: unit(w, 2, 2, 3)(x).softmax(-1), [x])


@pytest.mark.parametrize("output_type", ["linear", "sum", "raw"])
def test_in_a_layer_softmax_spans_the_units_with_the_same_settings(output_type):
    x = randn(4, 2)

    def oracle(w):
        gated = unit(w, 2, 2, 2)(x) * unit(w, 2, 1, 2)(x).softmax(-1)
        plain = unit(w, 2, 1)(x) * unit(w, 2, 1)(x).tanh()
        return joined(w, [gated[:, :1], plain, gated[:, 1:]], output_type, 1)

    options = {"gate_activations": ["softmax", "tanh"], "layer_size": 3, "output_type": output_type}
    agree(GHONN(2, [2, 1], [1], "y", "x", **options), rows("x", x), ask("y", 4), oracle, [x])


def test_a_gate_of_order_0_is_no_gate():
    x, module = randn(4, 3), GHONU(3, 2, 0, "y", "x", predictor_activation="tanh")
    agree(module, rows("x", x), ask("y", 4), lambda w: unit(w, 3, 2)(x).tanh(), [x])


@pytest.mark.parametrize(("layer_size", "count"), [(None, 3), (5, 5)])
def test_short_lists_are_cycled(layer_size, count):
    x, settings = randn(4, 2), [(1, 0), (2, 1), (1, 2), (2, 0), (1, 1)][:count]

    def oracle(w):
        units = [unit(w, 2, p)(x) * (unit(w, 2, g)(x).sigmoid() if g else 1) for p, g in settings]
        return torch.cat(units, -1)

    layer = partial(GHONN, 2, [1, 2], [0, 1, 2], "y", "x", layer_size=layer_size, output_type="raw")
    agree(layer(out_features=count), rows("x", x), ask("y", 4), oracle, [x])
    with pytest.raises(NscError, match=f"out_features must be the number of units, {count}"):
        layer(out_features=2)


def test_an_overflow_names_the_unit_and_suggests_scaling():
    model = nsc.compile(nsc.Template(HONU(2, 3, "price", "x")), seed=0)
    data = ground(model, [R.x(0)[[1e15, 2e15]]], [R.price(0)[1.0]])
    with pytest.raises(NscError, match=r"(?s)price__monomials.*(scal|Standardize)"):
        nsc.fit(model, data, loss="mse", epochs=1)
