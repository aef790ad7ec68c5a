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
