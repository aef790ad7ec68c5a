"""What a template's usual mistakes give: the right value, a warning or an error."""

import math
import re

import numpy as np
import pytest
import torch

import nsc
from nsc import Aggregation, Check, Dataset, NscError, NscWarning, R, Sample, Transformation, V
from tests.core.support import GRAPH, gradients, model_of, one_sample, values

SELF = R.h(V.X) <= R.f(V.X)
NEIGHBOURS = R.h(V.X) <= (R.f(V.Y), R._edge(V.Y, V.X))


def test_a_misspelt_predicate_warns_and_suggests_the_right_one():
    typo = R.h(V.X) <= (R.f(V.Y), R._egde(V.Y, V.X))
    with pytest.warns(NscWarning, match=r"(?s)test_mistakes.py:\d+.*_egde/2.*did you mean _edge/2"):
        assert values([SELF, typo], [R.h(1)], GRAPH) == [1]
    with pytest.warns(NscWarning, match="_egde/2"), pytest.raises(NscError, match="egde"):
        model_of([typo]).predict(one_sample([R.h(1)], GRAPH))


def test_data_without_edges_does_not_warn_in_predict_or_after_data_with_them():
    model, lonely = model_of([SELF, NEIGHBOURS]), one_sample([R.h(1)], [R.f(1)[3]])
    assert model.predict(lonely).tolist() == [3]
    with pytest.warns(NscWarning, match="_edge/2"):
        model.ground(lonely)
    model.ground(one_sample([R.h(1)], GRAPH))
    assert model(model.ground(lonely)).tolist() == [3]


def test_a_wrong_arity_warns_with_both():
    with pytest.warns(NscWarning, match=r"(?s)f/2.*f/1"):
        values([SELF, R.h(V.X) <= R.f(V.Y, V.X)], [R.h(1)], GRAPH)
    with pytest.warns(NscWarning, match=r"(?s)h/2.*h/1"):
        model_of([SELF, R.h / 2 | [Transformation.TANH]])


def test_a_wrong_arity_warns_in_predict_unless_earlier_data_had_both():
    model, data = model_of([SELF, R.h(V.X) <= R.f(V.Y, V.X)]), one_sample([R.h(1)], GRAPH)
    with pytest.warns(NscWarning, match=r"(?s)f/2.*f/1"):
        model.predict(data)
    model.ground(one_sample([R.h(1)], [*GRAPH, R.f(2, 1)[5]]))
    assert model.predict(data).tolist() == [1]


def test_a_special_without_its_mark_is_pointed_out():
    with pytest.raises(NscError, match=r"gives next/2.*@next"):
        model_of("h(X) :- f(Y), next(Y, X).").predict(one_sample([R.h(2)], GRAPH))


def test_a_tilde_that_was_meant_to_negate_is_pointed_out():
    model = model_of("h(X) :- f(X), ~bad(X).")
    with pytest.warns(NscWarning, match=r"(?s)~bad\(X\) is 0.*! negates"):
        assert model.predict(one_sample([R.h(1)], [*GRAPH, R.bad(1)])).tolist() == [1]
    with pytest.raises(NscError, match="! negates"):
        model.predict(one_sample([R.h(1)], GRAPH))
    assert model.predict(one_sample([R.h(1)], [*GRAPH, R.bad(1)[0.25]])).tolist() == [1.75]


def test_a_weight_of_the_wrong_width_is_an_error_with_the_right_one():
    with pytest.raises(NscError, match=r"(?s)\[4,2\].*f\(X\).*width 3.*write \[4,3\]"):
        values([R.h(V.X) <= R.f(V.X)[4, 2]], [R.h(1)], [R.f(1)[[1, 2, 3]]])


def test_a_matrix_that_a_scalar_only_scaled_is_blamed_for_the_mismatch():
    rule = R.h(V.X) <= (R.f(V.X)[3, 2], R.b[3,])
    with pytest.raises(NscError, match=r"hint: .*f\(X\) takes 2 inputs, but it is given a scalar"):
        values([rule, R.b], [R.h(1)], GRAPH)


def test_a_fact_with_variables_is_quoted_as_a_fact():
    with pytest.warns(NscWarning, match=r"the value from 5 f\(X\)\. is used"):
        assert values([SELF, R.f(V.X)[5]], [R.h(1)], GRAPH) == [5]


def test_a_shape_error_in_a_file_underlines_the_weight(tmp_path):
    path = tmp_path / "gcn.rules"
    path.write_text("\n\nh(X) :- {16,8} f(Y), *edge(Y, X).\n")
    model = nsc.compile(nsc.Template.from_file(path))
    with pytest.raises(NscError) as caught:
        model.ground(one_sample([R.h(1)], [R.f(2)[[0] * 7], R.edge(2, 1)]))
    lines = str(caught.value).splitlines()
    assert lines[0].startswith(f"{path}:3:9:")
    assert lines[1:3] == ["    h(X) :- {16,8} f(Y), *edge(Y, X).", "            ^^^^^^"]
    assert "{16,7}" in lines[3]


def test_a_shape_error_deep_in_a_recursion_names_the_rule():
    template = "h(0) :- s. h(T) :- x(T), h(Z), @next(Z, T)."
    facts = [R.s[[1, 2]], *(R.x(t)[[1.0] * (3 if t == 40 else 2)] for t in range(1, 60))]
    with pytest.raises(NscError, match=r"equal shapes.*h\(T\) :- x\(T\)"):
        values(template, [R.h(59)], facts)


def test_a_head_variable_that_the_body_lacks_warns():
    with pytest.warns(NscWarning, match="Z .*ranges over every constant"):
        assert values([R.h(V.X, V.Z) <= R.f(V.X)], [R.h(1, 2)], GRAPH) == [1]


def test_a_ground_cycle_is_listed_and_acyclic_data_works():
    template = [SELF, R.h(V.X) <= (R.h(V.Y), R._edge(V.Y, V.X))]
    with pytest.raises(NscError, match=r"(?s)h\(1\), h\(2\).*step argument"):
        values(template, [R.h(1)], GRAPH)
    assert values(template, [R.h(2)], GRAPH[:3]) == [3]


def test_recursion_through_negation_names_the_cycle():
    with pytest.raises(NscError, match="p/1 needs q/1 needs p/1|q/1 needs p/1 needs q/1"):  # noqa: RUF043
        model_of("p(X) :- f(X), !q(X). q(X) :- f(X), !p(X).")
    with pytest.raises(NscError, match="the domain"):
        model_of("z(X) :- @true. k(w) :- !z(w).")


@pytest.mark.parametrize(
    "text",
    ["h(B) :- h(A), @shift(A, 1, B).", "h(B) :- s, @shift(A, 1, B)."],
    ids=["rule", "domain"],
)
def test_a_shift_that_could_go_on_for_ever_is_an_error(text):
    with pytest.raises(NscError, match="shift"):
        model_of(text)


def test_unconnected_variables_warn():
    with pytest.warns(NscWarning, match="W, Y, Z"):
        model = model_of([R.h(V.X) <= (R.f(V.X), R.f(V.Y), R._edge(V.Z, V.W))])
    facts = [fact for n in range(200) for fact in (R.f(n)[n], R.edge(n, n + 1))]
    data = one_sample([R.h(n) for n in range(200)], facts)
    assert model(model.ground(data))[3].item() == pytest.approx(3 + 99.5)
    with pytest.raises(NscError, match=r"h\(X\) :- f\(X\).* 40,000 .*limit of 1,000"):
        model.ground(data, limits=nsc.Limits(groundings_per_rule=1000))
    with pytest.raises(NscError, match="40,000 groundings in all"):
        model.ground(data, limits=nsc.Limits(groundings=1e3))


def test_a_single_grounding_keeps_its_functions():
    assert values([NEIGHBOURS | [Transformation.SIGMOID]], [R.h(1)], GRAPH) == [
        pytest.approx(1 / (1 + math.exp(-2)))
    ]
    assert values([NEIGHBOURS | [Aggregation.COUNT]], [R.h(1)], GRAPH) == [1]


def test_an_edge_that_is_not_hidden_adds_one_and_warns_once():
    facts = [R.f(2)[2], R.edge(2, 1)]
    rules = [R.get(name)(V.X) <= (R.f(V.Y), R.edge(V.Y, V.X)) for name in "hg"]
    with pytest.warns(NscWarning, match=r"edge\(Y, X\) adds 1") as caught:
        assert values(rules, [R.h(1), R.g(1)], facts) == [3, 3]
    assert len(caught) == 1
    assert values([NEIGHBOURS], [R.h(1)], facts) == [2]


@pytest.mark.parametrize("other", [R.f(1)[5], R.f(1)[[1]], R.f(1)[[1, 1]]])
def test_a_fact_with_two_values_is_an_error(other):
    with pytest.raises(NscError, match=r"f\(1\) has two values: 1 .* and \[?[15]"):
        values([SELF], [R.h(1)], [R.f(1)[1], R.f(2)[2], other])


def test_equal_facts_count_once_however_they_are_written():
    assert values("h :- f(X). [aggregation=sum]", [R.h], [R.f(1), R.f(1)[1], R.f("1")[1.0]]) == [1]


def test_a_template_that_gives_an_atom_two_values_is_an_error():
    with pytest.raises(NscError, match="another value"):
        values("2 a. 3 a. h :- a.", [R.h], [])
    with pytest.raises(NscError, match=r"g\(1\) gets different values"):
        values("2 g(X) :- *f(X). 3 g(X) :- *edge(X, Y).", [R.g(1)], GRAPH)


def test_a_fact_that_a_rule_overrides_warns():
    with pytest.warns(NscWarning, match=r"h\(1\) is a fact and is also derived.* 10 "):
        assert values([SELF], [R.h(1)], [R.f(1)[1], R.h(1)[10]]) == [1]


def test_an_underivable_query_is_an_error_or_masked():
    facts = [[R.f(1)[1]], [R.f(2)[2]], [R.f(1)[3]]]
    model, data = model_of([SELF]), Dataset([Sample(R.h(1), own) for own in facts])
    with pytest.raises(NscError, match=r"(?s)query h\(1\).*f\(1\) is missing"):
        model.ground(data)
    ground = model.ground(data, missing="mask")
    assert ground.mask.tolist() == [True, False, True]
    assert model.predict(ground).tolist() == [1, None, 3]
    assert model(ground).isnan().tolist() == [False, True, False]
    assert model(ground[[1]]).isnan().tolist() == [True]
    assert [batch.mask.tolist() for batch in ground.batches(2)] == [[True, False], [True]]


def test_a_query_on_a_fact_gives_its_value():
    assert values([SELF], [R.f(2), R.edge(1, 2)], GRAPH) == [2, 1]


def test_a_query_with_a_variable_gives_each_binding_in_order():
    facts = [R.f("b")[1], R.f(10)[2], R.f(9)[3]]
    frame = model_of([SELF]).predict(one_sample([R.h(V.C)], facts)).to_pandas()
    assert frame.to_dict("list") == {"C": ["9", "10", "b"], "value": [3, 2, 1]}
    with pytest.warns(NscWarning, match=r"g\(X0\).* no answer"):
        assert values([SELF, R.g(V.X) <= (R.f(V.X), R._f(7))], [R.g(V.C)], facts) == []


def test_a_node_without_neighbours_has_its_own_rule_alone():
    model = model_of("h(X) :- 2 f(X). h(X) :- 3 f(Y), *edge(Y, X).")
    output = model(model.ground(one_sample([R.h(3), R.h(1)], [*GRAPH, R.f(3)[5]])))
    assert output.tolist() == [10, 8]
    assert [g.item() for g in gradients(model, output)] == [0.5 * 5 + 2 * 1, 2 * 2]


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize(
    ("body", "steps"),
    [("x(K, T), 0.5 h(K, Z)", 5000), ("0.5 h(K, Z), <1>", 1500)],
    ids=["sweep", "rounds"],
)
def test_a_long_sequence_needs_no_deep_recursion(backend, body, steps):
    text = f"h(K, 0) :- x(K, 1). h(K, T) :- @next(Z, T), {body}."
    events = {"k": ["a"] * steps, "v": np.ones(steps)}
    data = Dataset().add_sequence("x", events, key="k", values="v")
    data.add_queries("h", {"k": ["a"], "t": [steps]}, terms=["k", "t"])
    model = model_of(text, backend=backend)
    output = model(model.ground(data))
    assert output.item() == pytest.approx(2)
    assert gradients(model, output)[0].item() == pytest.approx(0.5 * 4)


def test_checks_name_their_bindings():
    body = (R.f(V.X), ~R.edge(V.X, 1))
    with pytest.raises(NscError, match="node 1 has no edge to 1"):
        values([SELF, Check(body, "node {X} has no edge to 1")], [R.h(1)], GRAPH)
    with pytest.warns(NscWarning, match="node 1"):
        assert values([SELF, Check(body, "node {X}", warn=True)], [R.h(1)], GRAPH) == [1]


def test_long_ids_are_compared_exactly():
    big = 2**60
    facts = [R.f(big)[1], R.f(big + 1)[2], R.f(big + 2)[4]]
    tests = {"eq": 2, "lt": 1, "geq": 6, "next": 1}
    rules = "".join(f"{n}_ :- f(X), @{n}(X, {big + 1}). [aggregation=sum]" for n in tests)
    assert values(rules, [R.get(f"{name}_") for name in tests], facts) == list(tests.values())


def test_a_value_that_is_not_finite_warns_with_its_rule():
    with pytest.warns(NscWarning, match=r"g :- f\(1\).*NaN, from LOG"):
        (value,) = values("g :- f(1). [activation=log] h :- 2 g.", [R.h], [R.f(1)[-1]])
    assert math.isnan(value)


def test_a_division_by_zero_holds_and_is_infinite():
    with pytest.warns(NscWarning, match="infinity"):
        found = values("h(X) :- *a(X), @div_eval(1, X).", [R.h(V.X)], [R.a(0), R.a(2), R.a("b")])
    assert found == [math.inf, 0.5]


def test_counting_facts_without_values_does_not_warn():
    assert values("h :- f(X), f(Y), @lt(X, Y). [aggregation=count]", [R.h], [R.f(1), R.f(2)]) == [1]


def test_queries_of_several_shapes_need_predict():
    model = model_of([SELF])
    ground = model.ground(one_sample([R.h(1), R.h(2)], [R.f(1)[1], R.f(2)[[1, 2]]]))
    with pytest.raises(NscError, match="query 0 is a scalar, but query 1 is a column"):
        model(ground)
    assert model(ground[[1, 1]]).shape == (2, 2)


def test_data_that_was_grounded_for_another_template_is_refused():
    ground = model_of("h(X) :- 2 f(X).").ground(one_sample([R.h(1)], GRAPH))
    assert model_of("h(X) :- 3 f(X).")(ground).tolist() == [3]
    for other in ("h(X) :- <3> f(X).", "h(X) :- 2 f(X). [activation=tanh]"):
        with pytest.raises(NscError, match="another template"):
            model_of(other)(ground)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda m, g: nsc.compile(m.template, backend="cuda"), "'cuda'"),
        (lambda m, g: nsc.compile(m.template, dtype=torch.int32), "int32"),
        (lambda m, g: nsc.compile(m.template, passes=["fast"]), "'fast'"),
        (lambda m, g: nsc.compile(m.template, passes=None), "None"),
        (lambda m, g: m.predict(g.batches(1)[0]), "model(batch)"),
        (lambda m, g: nsc.compile(m.template, seed=-1), "-1"),
        (lambda m, g: nsc.compile(m.template, initializer="he"), "'he'"),
        (lambda m, g: m.ground(Dataset(), missing="zero"), "'zero'"),
        (lambda m, g: m.ground([]), "Dataset"),
        (lambda m, g: m(Dataset()), "model.ground"),
        (lambda m, g: g.split(1.5), "1.5"),
        (lambda m, g: g.split(0.5, by="customer"), "'customer'"),
        (lambda m, g: g.split(0.5, by=[1, 2, 3]), "[1, 2, 3]"),
        (lambda m, g: g.with_values("f", ["a", "b"]), "'a'"),
        (lambda m, g: g.batches(0), "0"),
        (lambda m, g: g[[2]], "query 2"),
        (lambda m, g: g[[True]], "mask of 1"),
        (lambda m, g: g[[0.5]], "positions"),
        (lambda m, g: g.with_values("g", [1, 2]), "f/1"),
        (lambda m, g: g.with_values("f", [1, 2, 3]), "[2], not [3]"),
    ],
)
def test_a_bad_argument_is_a_value_error_that_names_it(call, named):
    model = model_of([SELF])
    with pytest.raises(ValueError, match=re.escape(named)) as caught:
        call(model, model.ground(one_sample([R.h(1), R.h(2)], GRAPH)))
    assert isinstance(caught.value, NscError)
