"""A rule that does not do what it seems to is pointed out, and its right spelling is not."""

import pytest

from nsc import NscWarning, R
from tests.core.support import model_of, values

STAR = [R.node(1), R.node(2), R.node(3), R.edge(1, 2), R.edge(1, 3)]


@pytest.mark.parametrize(
    "text",
    [
        "sink(X) :- *node(X), !edge(X,_).",
        "sink(X) :- *node(X), !edge(X,Y), @neq(X,Y).",
        "sink(X) :- *node(X), !edge(X,city:Y).",
        '#check "{X} is a sink" :- node(X), !edge(X,Y).',
    ],
)
def test_a_negation_with_a_variable_of_its_own_is_told_how_to_say_none(text):
    with pytest.warns(NscWarning, match=r"(?s)!edge\(X.*some_edge\(X\) :- \*edge.*!some_edge\(X\)"):
        model_of(text)


def test_the_spellings_of_none_and_of_some_is_not():
    none = "some_edge(X) :- *edge(X,_). sink(X) :- *node(X), !some_edge(X). n :- sink(X). "
    assert values(none + "[aggregation=count]", [R.n], STAR) == [2]
    model_of("apart(X) :- *node(X), *node(Y), !edge(X,Y).")
    model_of("apart(X,Y) :- *node(X), !edge(X,Y).")
    model_of("last(T) :- x(T), @next(T,N), @add(N,1,M), !x(M).")


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("deg(X) :- *edge(X,Y). [aggregation=count]", "aggregation"),
        ("2 deg(X) :- *edge(X,Y). [aggregation=sum]", "aggregation"),
        ("deg(X) :- node(X), *edge(X,Y). [aggregation=count]", "aggregation"),
        ("deg(X) :- node(X), *edge(X,Y). [aggregation=sum]", "aggregation"),
        ("2 h(X) :- *node(X). [activation=tanh]", "transformation"),
        ("h(X) :- *node(X), *f(X). [combination=max]", "combination"),
        ("h(X) :- *node(X), 3.", "offset"),
        ("2 h(X) :- *node(X). h/1 [activation=tanh]", "transformation"),
        ("h(X) :- f(X), 2 *node(X).", "weight"),
    ],
)
def test_a_setting_without_effect_is_told(text, setting):
    with pytest.warns(NscWarning, match=f"its {setting} has no effect"):
        model_of(text)


@pytest.mark.parametrize(
    "text",
    [
        "deg(X) :- edge(X,Y). [aggregation=count]",
        "deg(X) :- node(X), *edge(X,Y). [aggregation=sum, duplicate_grounding=true]",
    ],
)
def test_the_spellings_of_a_count(text):
    assert values(text, [R.deg(1)], STAR) == [2]


DIGITS = [R.d(who, digit)[0.1] for who in "ab" for digit in range(10)]


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        ("s(S) :- d(a,X), d(b,Y), @add(X,Y,S).", "S = 10"),
        ("s(S) :- d(a,X), d(b,Y), @sub(X,Y,S).", "S = -1"),
        ("s(X) :- d(a,X), @next(X,N), !d(b,N). s(X) :- d(b,X).", "N = 10"),
    ],
)
def test_a_result_that_is_no_constant_is_told(text, dropped):
    with pytest.warns(NscWarning, match=f"computes {dropped}, but that result is dropped"):
        values(text, [R.s(3)], DIGITS)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("s(S) :- d(a,X), d(b,Y), @shift(X,Y,S).", 18),
        ("s(S) :- d(a,X), @mod(X,3,S).", 2),
        ("s(S) :- d(a,X), *d(b,S), @add(X,2,S).", 9),
        ("s(T) :- d(a,Z), @next(Z,T).", 9),
        ("s(0) :- d(a,0). s(T) :- s(Z), @next(Z,T).", 9),
    ],
)
def test_arithmetic_that_loses_nothing_is_not(text, query):
    assert values(text, [R.s(query)], DIGITS)[0] > 0


def test_a_base_case_that_a_valued_rule_overrides_is_told():
    text = "r(X) :- *src(X). r(X) :- f(Y), *edge(Y,X)."
    facts = [R.src(1), R.src(2), R.f(1)[5], R.edge(1, 2)]
    with pytest.warns(NscWarning, match=r"r\(2\) is given by r\(X\) :- \*src\(X\). and is also"):
        assert values(text, [R.r(1), R.r(2)], facts) == [1, 5]
    assert values(text, [R.r(1), R.r(2)], [facts[0], *facts[2:]]) == [1, 5]
