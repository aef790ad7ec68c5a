"""Weights: their order, names, first values and parameters."""

import math

import pytest
import torch
from torch.testing import assert_close

import nsc
from nsc import R, Transformation, V
from tests.core.support import GRAPH, model_of, one_sample


def test_weights_come_in_the_order_of_the_template():
    model = model_of(
        "1 a. 2 h :- 3 a, <4> b, $w=5 c, 6. h/0 7\n8 g :- $w=9 a. 10 k :- a. [learnable=false]"
    )
    assert [weight.item() for weight in model.weights.values()] == [1, 2, 3, 5, 6, 7, 8]
    assert [parameter.item() for parameter in model.parameters()] == [1, 2, 3, 5, 6, 7, 8]
    assert list(model.state_dict()) == list(model.weights)


def test_names_survive_a_reordering_of_the_rules():
    rules = [
        "h(X) :- {2,1} f(X). [activation=tanh]",
        "h(X) :- {2,1} f(Y), *edge(Y, X).",
        "{2} e(a). {2} e(b).",
    ]
    model, other = (
        model_of("\n".join(rules)),
        model_of("{2} e(b). {2} e(a).\n" + "\n".join(rules[1::-1]), seed=1),
    )
    other.load_state_dict(model.state_dict())
    data = one_sample([R.h(1), R.e("a"), R.e("b")], GRAPH)
    assert other.predict(data).tolist() == model.predict(data).tolist()


def test_a_state_of_other_sizes_or_names_is_refused_by_name():
    state = model_of("h :- $w={8,2} f.").state_dict()
    with pytest.raises(RuntimeError, match=r"weight w: it is \[8, 2\].*\[12, 2\]"):
        model_of("h :- $w={12,2} f.").load_state_dict(state)
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"v".*Unexpected.*"w"'):
        model_of("h :- $v={8,2} f.").load_state_dict(state)


@pytest.mark.parametrize("name", ["forward", "training", "weights", "_like", "a.b", "100%"])
def test_a_weight_may_have_any_name(name):
    model = model_of([R.h <= R.f(1)[name:3]])
    model.load_state_dict({name: torch.tensor(5.0)})
    assert model.predict(one_sample([R.h], GRAPH)).tolist() == [5]
    assert list(model.weights) == [name]


@pytest.mark.parametrize(
    "entry",
    [
        lambda n: R.e(n)[4,],
        lambda n: R.e(n)[4,] <= R._word(n),
        lambda n: R.e(n) <= R.word(n)[4,],
    ],
    ids=["facts", "hidden", "valued"],
)
def test_a_family_of_embeddings_is_one_table_and_one_lookup(entry):
    model = model_of([entry(n) for n in range(2000)])
    ground = model.ground(one_sample([R.e(7), R.e(1999), R.e(7)], [R.word(7), R.word(1999)]))
    weights = list(model.weights.values())
    assert [tuple(parameter.shape) for parameter in model.parameters()] == [(2000, 4)]
    assert model.program(ground).count("lookup") == 1
    with torch.no_grad():
        weights[7].fill_(3)
    assert_close(model(ground), torch.stack([weights[7], weights[1999], weights[7]]))
    assert model(ground)[0].tolist() == [3] * 4


def test_a_seed_decides_the_first_values():
    def drawn(**options):
        return next(nsc.compile(nsc.Template.parse("h :- {3,3} f."), **options).parameters())

    assert torch.equal(drawn(seed=1), drawn(seed=1))
    assert not torch.equal(drawn(seed=1), drawn(seed=2))
    torch.manual_seed(3)
    first, second = drawn(), drawn()
    torch.manual_seed(3)
    assert torch.equal(drawn(), first)
    assert not torch.equal(first, second)


def test_the_gain_comes_from_the_function_that_follows():
    rule = (R.h[40, 60] <= R.f[60, 20]) | [Transformation.TANH]
    head, body = model_of([rule, R.h / 0 | [Transformation.RELU]]).weights.values()
    assert head.abs().max().item() == pytest.approx(math.sqrt(2) * math.sqrt(6 / 100), rel=0.02)
    assert body.abs().max().item() == pytest.approx(5 / 3 * math.sqrt(6 / 80), rel=0.02)


def test_a_square_matrix_in_a_recursion_is_orthogonal():
    (weight,) = model_of([R.h(V.X) <= (R.h(V.Y)[5, 5], R._edge(V.Y, V.X))]).weights.values()
    assert_close(weight @ weight.T, torch.eye(5, dtype=torch.float64))


def test_a_fixed_random_weight_is_state_but_no_parameter():
    model, other = (model_of([R.h <= R.f(1)[3,].fixed()], seed=seed) for seed in (0, 1))
    assert not list(model.parameters())
    assert not model.weights
    other.load_state_dict(model.state_dict())
    data = one_sample([R.h], GRAPH)
    assert other.predict(data).tolist() == model.predict(data).tolist()


def test_assigning_to_a_weight_writes_into_it():
    model = model_of("h :- $w={2} a. $u={2} e(x). $v={2} e(y).")
    parameters = list(model.parameters())
    for name in ("w", "v"):
        model.weights[name] = [1, 2]
        with torch.no_grad():
            model.weights[name] *= 3
    data = nsc.Dataset([nsc.Sample([R.h, R.e("y")], [R.a[1]])])
    assert model.predict(data).tolist() == [[3, 6], [3, 6]]
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    for name, values, text in (("w", [1], r"w.*\[2\].*\[1\]"), ("w", "a", "'a'"), ("z", 1, "'z'")):
        with pytest.raises(nsc.NscError, match=text):
            model.weights[name] = values
