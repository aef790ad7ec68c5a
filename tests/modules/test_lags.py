"""Lagged units with several inputs, with padding and inside a recursion equal plain loops."""

import pytest
import torch

import nsc
from nsc import NscError, NscWarning, R, V
from nsc.modules import GHONN, GRU, HONU
from tests.modules.harness import F64, agree, ask, build, evaluate, ground, randn, rows
from tests.modules.test_polynomial import unit

FEEDBACK = R.x(V.K, V.T) <= (R.y(V.K, V.T), R._future(V.K, V.T))
NARX = HONU([1, 2, 3], 2, "y", ["x", "u", "s"], lags={"u": [0, 2], "s": None, "x": 2})


def narx_inputs(x, u, s):
    steps = range(2, len(u))
    return torch.stack([torch.cat([x[[t - 1, t - 2]], u[t], u[t - 2], s]) for t in steps])


def narx_facts(x, u, s):
    return [*rows("x", x, "a", first=1), *rows("u", u, "a", first=1), R.s("a")[s]]


def test_each_input_has_its_own_lags():
    inputs = randn(5), randn(6, 2), randn(3)
    facts, queries = narx_facts(*inputs), [R.y("a", V.T)]
    agree(NARX, facts, queries, lambda w: unit(w, 9, 2)(narx_inputs(*inputs)), inputs)


def test_several_inputs_need_no_lags():
    x, u, module = randn(3, 2), randn(3, 2), HONU(2, 2, "y", ["x", "u"])
    facts = [*rows("x", x), *rows("u", u)]
    agree(module, facts, ask("y", 3), lambda w: unit(w, 4, 2)(torch.cat([x, u], 1)), [x, u])


def test_least_squares_finds_a_narx_model_and_its_formula_names_the_lags():
    x, u = torch.randn(2, 40, dtype=F64)
    queries = [R.y(t + 1)[1 + 2 * x[t - 1] * u[t] - 3 * u[t - 2]] for t in range(2, 40)]
    model = build(HONU(1, 2, "y", ["x", "u"], lags={"x": 1, "u": [0, 2]}, arity=0))
    facts = [*rows("x", x, first=1), *rows("u", u, first=1)]
    nsc.fit_least_squares(model, ground(model, facts, queries))
    found = nsc.polynomial(model, inputs=["load", "heat"]).coefficients["y(T)"]
    expected = {(): 1, ("load(T-1)", "heat(T)"): 2, ("heat(T-2)",): -3}
    assert found == pytest.approx(dict.fromkeys(found, 0) | expected, abs=1e-9)


def test_least_squares_takes_padding_and_a_feedback_that_no_query_reads():
    x = torch.randn(9, dtype=F64)
    model = build([HONU(1, 1, "y", "x", lags=2, padding="replicate"), FEEDBACK])
    queries = [R.y("a", t + 1)[2 * x[t - 1] - x[max(t - 2, 0)]] for t in range(1, 9)]
    facts = [*rows("x", x, "a", first=1), R.future("a", 10)]
    nsc.fit_least_squares(model, ground(model, facts, queries))
    (found,) = nsc.polynomial(model, inputs=["x"]).coefficients.values()
    assert found == pytest.approx({(): 0, ("x(X0, T-1)",): 2, ("x(X0, T-2)",): -1}, abs=1e-9)
    with pytest.raises(NscError, match="linear in the weights"):
        nsc.fit_least_squares(model, ground(model, facts, [R.y("a", 11)[1.0]]))


def window(x, step, lags, padding=None):
    """`x` holds the steps from 1 on."""
    filler = x[0] * (padding == "replicate")
    return torch.cat([(x[step - lag - 1] if step > lag else filler).reshape(-1) for lag in lags])


@pytest.mark.parametrize("padding", ["zeros", "replicate"])
@pytest.mark.parametrize("lags", [[2, 1, 0], [2, 5], [1]])
def test_padding_gives_an_output_for_each_step(lags, padding):
    xs = {"a": randn(4, 2), "b": randn(1, 2)}

    def oracle(w):
        steps = [(x, t + 1 + min(lags)) for x in xs.values() for t in range(len(x))]
        joined, width = torch.stack([window(*each, lags, padding) for each in steps]), 2 * len(lags)
        gated = (unit(w, width, n)(joined) * unit(w, width, 1)(joined).sigmoid() for n in (1, 2, 1))
        return torch.cat(list(gated), -1)

    options = {"lags": lags, "padding": padding, "layer_size": 3, "output_type": "raw"}
    facts = [fact for key, x in xs.items() for fact in rows("x", x, key, first=1)]
    agree(GHONN(2, [1, 2], [1], "y", "x", **options), facts, [R.y(V.K, V.T)], oracle, xs.values())


def test_padding_warns_of_a_step_0_unless_it_is_an_initial_state():
    module = HONU(1, 1, "y", "x", lags=[1, 0], padding="zeros")
    with pytest.warns(NscWarning, match=r"does not use x\(a, 0\)"):
        evaluate(module, rows("x", randn(3), "a"), [R.y("a", 1)])
    evaluate([GRU(1, 1, "x", "u"), module], rows("u", randn(3), "a", first=1), [R.y("a", 1)])


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(
    ("lags", "width", "padding"),
    [([1], 1, None), ([3, 1], 2, None), ([1, 2, 6], 1, "replicate"), ([1, 6], 2, "zeros")],
)
def test_a_unit_that_is_fed_its_own_output_equals_a_loop(lags, width, padding, backend):
    shape = (width,) * (width > 1)
    xs, ahead = {"a": randn(4, *shape), "b": randn(3, *shape)}, {"a": 5, "b": 0}

    def oracle(w):
        polynomial, results = unit(w, width * len(lags), 2, width), []
        for key, x in xs.items():
            series = list(x)
            for _ in range(ahead[key] + 1):
                series.append(polynomial(window(series, len(series) + 1, lags, padding)).tanh())
            results += series[len(x) :]
        return torch.stack(results)

    facts, queries = [], []
    for key, x in xs.items():
        facts += [*rows("x", x, key, first=1), *ask("future", ahead[key], key, first=len(x) + 1)]
        queries += ask("y", ahead[key] + 1, key, first=len(x) + 1)
    options = {"lags": lags, "padding": padding, "out_features": width, "activation": "tanh"}
    entries = [HONU(width, 2, "y", "x", **options), FEEDBACK]
    agree(entries, facts, queries, oracle, xs.values(), backend=backend)


@pytest.mark.parametrize("lag", [0, 2])
def test_an_outer_input_bounds_the_feedback(lag):
    x, u = randn(2), randn(6)

    def oracle(w):
        polynomial, series = unit(w, 2, 2), list(x)
        for t in range(2, 6 + lag):
            series.append(polynomial(torch.stack([series[t - 1], u[t - lag]]))[0].tanh())
        return torch.stack(series[2:])

    entries = [
        HONU(1, 2, "y", ["x", "u"], lags={"x": 1, "u": [lag]}, arity=0, activation="tanh"),
        R.x(V.T) <= (R.y(V.T), R.special.gt(V.T, 2)),
    ]
    facts = [*rows("x", x, first=1), *rows("u", u, first=1)]
    agree(entries, facts, [R.x(V.T)], oracle, [x, u])


def test_feedback_stops_at_its_bound_and_is_refused_without_one():
    module, facts = HONU(1, 1, "y", "x", lags=2), [*rows("x", randn(2), "a"), R.future("a", 2)]
    for step in 4, 1000, -5:
        with pytest.raises(NscError, match=rf"y\(a, {step}\).* cannot be derived"):
            evaluate([module, FEEDBACK], facts, [R.y("a", step)])
    with pytest.raises(NscError, match=r"(?s)might never end.*future"):
        build([module, R.x(V.K, V.T) <= R.y(V.K, V.T)])
