"""The solver does no work that a query cannot use. Tight limits on the groundings show that."""

import numpy as np
import pytest

from nsc import Dataset, Limits, R
from tests.core.support import model_of, one_sample

CHAIN = 1000
CLOSURES = {
    "left": "reach(X, Z) :- *reach(X, Y), *e(Y, Z).",
    "right": "reach(X, Z) :- *e(X, Y), *reach(Y, Z).",
    "both": "reach(X, Z) :- *reach(X, Y), *reach(Y, Z).",
}


def chain():
    nodes = np.arange(CHAIN)
    data = Dataset().add_facts("e", {"a": nodes[:-1], "b": nodes[1:]}, terms=["a", "b"])
    return data.add_facts("f", {"n": nodes, "v": nodes * 1.0}, terms="n", values="v")


def predict(rules, data, most):
    model = model_of(rules)
    return model.predict(model.ground(data, limits=Limits(groundings=most))).tolist()


@pytest.mark.parametrize("form", CLOSURES)
@pytest.mark.parametrize(
    ("reader", "node", "expected"),
    [
        ("y(X) :- f(Y), *reach(X, Y).", CHAIN - 11, sum(range(CHAIN - 10, CHAIN))),
        ("y(X) :- f(Y), *reach(Y, X).", 10, sum(range(10))),
    ],
    ids=["onwards", "backwards"],
)
def test_a_query_of_a_closure_costs_what_it_reaches(form, reader, node, expected):
    rules = f"reach(X, Y) :- *e(X, Y). {CLOSURES[form]} {reader} [aggregation=sum]"
    data = chain().add_queries("y", {"n": [node]}, terms="n")
    assert predict(rules, data, 500) == [expected]


@pytest.mark.parametrize("form", ["left", "right"])
def test_a_query_from_end_to_end_costs_the_chain_and_not_its_pairs(form):
    data = chain().add_queries("reach", {"a": [0], "b": [CHAIN - 1]}, terms=["a", "b"])
    assert predict(f"reach(X, Y) :- *e(X, Y). {CLOSURES[form]}", data, 5 * CHAIN) == [1]


@pytest.mark.parametrize("test", ["@alldiff({})", "@alldiff({}), @maxcard(10, {})"])
def test_a_ring_is_tested_while_it_is_joined(test):
    names = "ABCDEFGHIJ"
    bonds = ", ".join(f"*bond({a}, {b})" for a, b in zip(names, names[1:] + "A", strict=True))
    rule = f"rings :- f(A), {bonds}, {test.replace('{}', ', '.join(names))}. [aggregation=sum]"
    pairs = [(n, (n + 1) % 10) for n in range(10)] + [(n, n + 10) for n in range(10)]
    facts = [R.bond(*ends) for pair in pairs for ends in (pair, pair[::-1])]
    data = one_sample([R.rings], facts + [R.f(n)[1.0] for n in range(20)])
    model = model_of(rule)
    ground = model.ground(data, limits=Limits(groundings_per_rule=1000))
    assert model.predict(ground).tolist() == [10]
