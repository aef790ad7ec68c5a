"""A small dataset may take the grounding of an earlier one, and that never shows."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import nsc
from nsc import NscError, NscWarning, R, V
from nsc.model import grounding
from nsc.tuning import tuned
from tests.oracle.compare import compile_model, dataset
from tests.oracle.scenarios import make
from tests.serving.appends import assert_same, numbers, outcome


@pytest.fixture
def groundings(monkeypatch):
    calls, ground = [], grounding.ground
    monkeypatch.setattr(grounding, "ground", lambda *a, **k: calls.append(a) or ground(*a, **k))
    return calls


def summing():
    return nsc.compile(nsc.Template.parse("y :- 2.0 x(X). [aggregation=sum]"))


def request(*facts, query=R.y):
    return nsc.Dataset([nsc.Sample([query], facts)])


def test_new_values_need_no_grounding_even_if_the_first_were_equal(groundings):
    model = summing()
    for a, b in (1, 1), (3, 4), (0, 0), (-1, 7):
        assert model.predict(request(R.x("a")[a], R.x("b")[b])).tolist() == [2 * (a + b)]
    assert len(groundings) == 1


def test_names_and_times_are_those_of_the_request(groundings):
    model = summing()
    for name, days, values in ("ann", [1, 5], [1, 2]), ("bob", [7, 9], [5, 6]):
        events = {"who": [name] * 2, "day": days, "v": values}
        data = nsc.Dataset().add_sequence("x", events, sample="who", time="day", values="v")
        table = model.predict(data.add_queries("y", {"who": [name]}, sample="who")).to_dict()
        assert (list(table["sample"]), list(table["value"])) == ([name], [2 * sum(values)])
    assert len(groundings) == 1


def test_a_repeated_fact_is_compared_each_time():
    model = summing()
    assert model.predict(request(R.x("a")[1], R.x("a")[1])).tolist() == [2]
    with pytest.raises(NscError, match="two values"):
        model.predict(request(R.x("a")[1], R.x("a")[2]))


def test_a_warning_comes_each_time_even_if_the_first_was_hidden():
    model = nsc.compile(nsc.Template([R.y <= (R.x(V.X), R.link(V.X))]))
    with warnings.catch_warnings(action="ignore"):
        model.predict(request(R.x(1)[1.0], R.link(1)))
    with pytest.warns(NscWarning, match="adds 1"):
        model.predict(request(R.x(1)[2.0], R.link(1)))


def test_a_masked_answer_does_not_hide_the_error():
    model, data = summing(), request(R.x(1)[1.0], query=R.x(2))
    assert model.predict(data, missing="mask").tolist() == [None]
    with pytest.raises(NscError, match=r"x\(2\)"):
        model.predict(data)


@pytest.mark.filterwarnings("ignore::nsc.errors.NscWarning")
@pytest.mark.parametrize("scenario", ["layers", "tables", "families", "sequences", "graphs"])
def test_random_programs_with_changing_values(scenario, random):
    def redrawn(fact, draw):
        if not fact.weight:
            return fact
        values = np.reshape([draw() for _ in numbers(fact)], np.shape(fact.weight.values))
        return replace(fact, weight=None)[values.tolist()]

    for _ in range(4):
        program = make(scenario, random.getrandbits(32))
        model = compile_model(program, backend="torch")
        for draw in lambda: 0.5, random.random, random.random:
            samples = [(q, [redrawn(f, draw) for f in facts]) for q, facts in program.samples]
            data = dataset(samples)
            actual = outcome(lambda: model.predict(data, missing="mask"))  # noqa: B023
            with tuned(largest_form=0):
                expected = outcome(lambda: model.predict(data, missing="mask"))  # noqa: B023
            assert_same(actual, expected)
