"""Each pass does its job, on sizes large enough for the sparse products, and changes no value."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nsc import Dataset, NscWarning, R, Sample
from nsc.model.core import Core
from nsc.model.module import PASSES
from nsc.modules import GRU, HONU, GATv2Conv, GCNConv, SAGEConv
from tests.core.support import gradients, model_of, one_sample

NODES, WIDTH = 300, 12


def graph(distinct=NODES):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(distinct, WIDTH))[np.arange(NODES) % distinct]
    edges = np.unique(rng.integers(0, NODES - 5, (1500, 2)), axis=0)
    data = Dataset().add_facts("x", {"n": np.arange(NODES), "v": features}, terms="n", values="v")
    table = {"a": edges[:, 0], "b": edges[:, 1], "w": rng.uniform(1, 2, len(edges))}
    data.add_facts("edge", table, terms=["a", "b"], values="w")
    steps = {"n": np.repeat(np.arange(NODES), 3), "v": rng.normal(size=(3 * NODES, 2))}
    data.add_sequence("s", steps, key="n", values="v")
    return data.add_queries("y", {"n": np.arange(NODES)}, terms="n")


TEMPLATES = {
    "gcn": [GCNConv(WIDTH, 9, "h", "x", "edge"), GCNConv(9, 16, "y", "h", "edge")],
    "sage": [SAGEConv(WIDTH, 9, "h", "x", "edge"), SAGEConv(9, 16, "y", "h", "edge")],
    "attention": [GATv2Conv(WIDTH, 9, "y", "x", "edge")],
    "polynomial": [HONU(WIDTH, 3, "y", "x")],
    "polynomials": [HONU(WIDTH, 4, "y", "x", out_features=3)],
    "recursion": [GRU(2, 5, "h", "s", final="y", bias=True)],
    "mixed": "y(X) :- {7,12} x(X). y(X) :- {7,12} x(Y), {7} edge(Y, X), {7,12} x(X), {7}.",
}


@pytest.mark.parametrize("distinct", [NODES, 3])
@pytest.mark.parametrize("name", TEMPLATES)
def test_no_pass_changes_a_value_or_a_gradient(name, distinct):
    data = graph(distinct)

    def results(passes):
        model = model_of(TEMPLATES[name], passes=passes, backend="torch")
        ground = model.ground(data)
        outputs = [model(ground), model(ground), model(ground[5:25])]
        return outputs, [gradients(model, output) for output in outputs]

    expected = results(False)
    for passes in [
        True,
        *([other for other in PASSES if other != left_out] for left_out in PASSES),
    ]:
        assert_close(
            results(passes), expected, rtol=1e-9, atol=1e-9, msg=lambda m, p=passes: f"{p}: {m}"
        )


def widest_tensor(model, ground):
    """The most elements that any node of the program has."""
    executable = Core(model).runtime.dispatcher(ground.whole, Core(model).like, False).plain
    return max(
        value.numel() for value in executable.trace(ground.whole, Core(model).tensors()).values()
    )


@pytest.mark.parametrize("name", ["gcn", "sage", "mixed"])
def test_a_linear_rule_makes_no_vector_per_edge(name):
    for passes, is_small in ((True, True), (False, False)):
        model = model_of(TEMPLATES[name], passes=passes)
        assert (widest_tensor(model, model.ground(graph())) <= NODES * 16) == is_small


def test_a_polynomial_makes_no_monomials_of_its_full_order():
    model = model_of(TEMPLATES["polynomial"])
    assert widest_tensor(model, model.ground(graph())) == NODES * (13 * 14 // 2)


def test_the_gates_of_a_cell_are_one_product_for_each_input():
    model = model_of(TEMPLATES["recursion"])
    ground = model.ground(graph())
    assert model.program(ground).count("= linear(") == 2
    assert model.program(ground, optimised=False).count("= linear(") == 6


def test_second_derivatives_pass_through_a_sparse_product():
    def curvature(passes):
        model = model_of(TEMPLATES["attention"], passes=passes)
        weights = list(model.parameters())
        first = torch.autograd.grad(
            model(model.ground(graph())).square().sum(), weights, create_graph=True
        )
        return torch.autograd.grad(sum(g.square().sum() for g in first), weights)

    assert_close(curvature(True), curvature(False))


def test_equal_atoms_are_computed_once_and_still_counted():
    model = model_of("g(X) :- {3,1} f(X). [activation=tanh] h :- g(X). [aggregation=sum]")
    many = model.ground(one_sample([R.h], [R.f(n)[n % 2] for n in range(1000)]))
    two = model.ground(one_sample([R.h], [R.f(0)[0], R.f(1)[1]]))
    assert max(many.whole.frame.sizes) == 2
    assert_close(model(many), 500 * model(two))


def many_rules(count, present):
    random = np.random.default_rng(0)
    rules = [R.y <= R.get(f"f{number}")[1,] for number in range(count)]
    samples = [
        Sample(R.y, [R.get(f"f{n}")[random.normal()] for n in random.permutation(count)[:present]])
        for _ in range(30)
    ]
    model = model_of(rules, backend="torch")
    return model, model.ground(Dataset(samples))


@pytest.mark.filterwarnings("ignore:.*no fact or rule gives")
@pytest.mark.parametrize("present", [5, 40])
def test_many_rules_of_one_form_are_one_operation(present):
    model, ground = many_rules(40, present)
    lines = [line for line in model.program(ground).splitlines() if " = weight " not in line]
    assert len(lines) < 12
    plain = model_of(model.template, passes=False)
    for part in (
        ground,
        ground[3:9],
        ground.with_values("f3", np.ones(len(ground.tables[0].values)))
        if present == 40
        else ground,
    ):
        actual, expected = model(part), plain(part)
        assert_close(actual, expected)
        assert_close(gradients(model, actual), gradients(plain, expected))


def test_a_fault_among_merged_rules_is_blamed_on_its_own():
    model, ground = many_rules(40, 40)
    list(model.parameters())[17].data.fill_(1e308)
    with pytest.warns(NscWarning, match=r"y :- \{1\} f17\. first gave infinity"):
        model.predict(ground)


@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize("setting", ["combination", "aggregation"])
def test_a_value_that_is_only_counted_cannot_spoil_a_gradient(setting, passes):
    rules = f"""h(X) :- 2 @div_eval(X,X), *z(X). [transformation=tanh]
        h(X) :- h(Y), *e(Y,X). [{setting}=count]
        y :- 3 h(1)."""
    model = model_of(rules, passes=passes)
    output = model(model.ground(one_sample([R.y], [R.z(0), R.e(0, 1)])))
    assert [g.item() for g in gradients(model, output)] == [0, 0.5]
