"""The oracle against results worked out on paper, where no conformance case reaches."""

import pytest
import torch

from nsc import Check, R, Template, V
from nsc.language.parser import parse_statements
from tests import oracle


def sample(queries, facts):
    return tuple(parse_statements(text, "sample")[0].atoms for text in (queries, facts))


def values(template, facts, queries):
    results = oracle.interpret(Template.parse(template), [sample(queries, facts)])
    return [value.tolist() for value in results]


@pytest.mark.parametrize(
    ("template", "facts", "queries", "expected"),
    [
        ("h :- a(X). [aggregation=elmax]", "[1,5] a(1), [3,2] a(2).", "h.", [[3, 5]]),
        ("h :- a(X). [aggregation=concat]", "1 a(b), 2 a(10), 3 a(9).", "h.", [[3, 2, 1]]),
        ("h(X) :- a(X).", "1 a(b), 2 a(10), 3 a(9), 4 h(1).", "h(X).", [3, 2, 1]),
        ("h(T) :- a(Z), @shift(Z,2,T).", "5 a(1).", "h(3).", [5]),
        ("h :- *a(X), @div_eval(6,X). [aggregation=sum]", "a(0), a(2).", "h.", [float("inf")]),
        ("2 a(X).", "5 a(1).", "a(1).", [2]),
        ("h :- a. g :- [1,2] b.", "3 a, [1,2] b.", "h.", [3]),
    ],
)
def test_values(template, facts, queries, expected):
    assert values(template, facts, queries) == expected


@pytest.mark.parametrize(
    ("template", "facts", "error"),
    [
        ("h :- b.", "a.", oracle.UnderivableError),
        ("h :- a. h :- h.", "a.", oracle.CycleError),
        ("h :- [1,2] a.", "[1,2] a.", oracle.ShapeError),
        ("h :- a.", "a, 1 b, 2 b.", oracle.ConflictError),
        ("1 h :- *a. 2 h :- *a.", "a.", oracle.ConflictError),
        ("h :- a, !g. g :- a, !h.", "a.", oracle.UnstratifiedError),
        ("z(X) :- @true. k(w) :- !z(w).", "h.", oracle.UnstratifiedError),
        ("p(T) :- p(Z), @shift(Z,1,T).", "h.", oracle.UnstratifiedError),
    ],
)
def test_errors(template, facts, error):
    with pytest.raises(error):
        values(template, facts, "h.")


def test_checks_name_their_bindings():
    samples = [([R.a(3)], [R.a(3)])]
    with pytest.raises(oracle.CheckError, match="found 3"):
        oracle.interpret([Check([R.a(V.X)], "found {X}")], samples)
    interpreter = oracle.Interpreter([Check([R.a(V.X)], "found {X}", warn=True)])
    interpreter.answers(samples)
    assert interpreter.warnings == ["found 3"]


def test_learnable_weights_come_in_order_and_take_gradients():
    template = Template.parse(
        "2 h :- $w=3 a, <4> a, 5 *a, 6. $w=3 g :- a. $w=3 g :- a. 9 k :- a. [learnable=false]"
    )
    assert [weight.item() for weight in oracle.Interpreter(template).weights] == [2, 3, 5, 6]
    weights = [torch.tensor(float(value), requires_grad=True) for value in (1, 2, 3, 4)]
    h, g = oracle.interpret(template, [sample("h, g.", "10 a.")], weights)
    assert (h.item(), g.item()) == (64, 20)
    assert torch.autograd.grad(h, weights, materialize_grads=True) == (64, 10, 0, 1)
