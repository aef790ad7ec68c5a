import pytest
import torch

import nsc
from nsc import C, F, R, V
from nsc.errors import ArgumentError, GroundingError, NscError
from tests.explain.support import data, model

RULES = "h(X) :- <2> f(X). h(X) :- f(Y), *edge(Y, X). linked(X, Y) :- *edge(X, Y)."
FACTS = "1 f(1), 2 f(2), 5 f(10), edge(1, 2), edge(2, 1), edge(2, 2)."


def listed(answers):
    return [(str(answer), answer.value) for answer in answers]


def test_without_a_query_all_derived_atoms_are_listed():
    assert listed(nsc.ask(nsc.Template.parse(RULES), data(FACTS))) == [
        ("h(1)", 4),
        ("h(2)", 5.5),
        ("h(10)", 10),
        ("linked(1, 2)", 1),
        ("linked(2, 1)", 1),
        ("linked(2, 2)", 1),
    ]


@pytest.mark.parametrize(
    ("query", "bindings"),
    [
        (R.edge(2, V.To), [{"To": "1"}, {"To": "2"}]),
        (R._edge(V.X, V.X), [{"X": "2"}]),
        ("linked(A, 1).", [{"A": "2"}]),
        ("f", [{"X0": "1"}, {"X0": "2"}, {"X0": "10"}]),
        ("f/1", [{"X0": "1"}, {"X0": "2"}, {"X0": "10"}]),
        (R.f / 1, [{"X0": "1"}, {"X0": "2"}, {"X0": "10"}]),
        ("h(1)", [{}]),
        ("h(nobody)", []),
        (-1, [{}]),
    ],
)
def test_bindings(query, bindings):
    answers = nsc.ask(model(RULES), data(FACTS, "h(3), h(2)."), query)
    assert [answer.bindings for answer in answers] == bindings
    assert bool(answers) == bool(bindings)


def test_a_typed_variable_takes_constants_of_its_type():
    answers = nsc.ask(model("p(X) :- f(X)."), data("f(cat:tom), f(dog:rex)."), "p(dog:X)")
    assert [answer.terms for answer in answers] == [("rex",)]


def test_atoms_on_a_cycle_are_true_but_have_no_value():
    rules = model("path(X, Y) :- e(X, Y). path(X, Z) :- e(X, Y), path(Y, Z).")
    answers = nsc.ask(rules, data("1 e(a, b), 1 e(b, a), 3 e(c, d)."), "path(X, Y)")
    assert len(answers) == 5
    assert "no values, as the value of path" in str(answers)
    assert list(answers.to_pandas(values=False)) == ["atom", "X", "Y"]
    assert answers[-1].value == 3
    with pytest.raises(GroundingError, match="depends on itself"):
        answers[0].value  # noqa: B018


def test_a_cross_product_costs_only_what_is_asked():
    ids = {"id": list(range(100_000))}
    dataset = nsc.Dataset().add_facts("e", ids, terms="id", values="id")
    assert listed(nsc.ask(model("p(X, Y) :- e(X), e(Y)."), dataset, "p(3, 4)")) == [("p(3, 4)", 7)]


def test_samples_are_all_asked_unless_one_is_chosen():
    table = {"shop": ["north", "south", "south"], "id": ["007", "007", "a b"], "v": [1, 2, 3]}
    dataset = nsc.Dataset().add_facts("f", table, terms="id", values="v", sample="shop")
    rules = model("h(X) :- <10> f(X).")
    assert nsc.ask(rules, dataset, "h(Id)").to_pandas().to_dict("list") == {
        "sample": ["north", "south", "south"],
        "atom": ["h(007)", "h(007)", 'h("a b")'],
        "Id": ["007", "007", "a b"],
        "value": [10, 20, 30],
    }
    for sample in ("south", 1):
        assert listed(nsc.ask(rules, dataset, R.h(C("007")), sample=sample)) == [("h(007)", 20)]
    assert "h(007) = 10  (sample north)" in str(nsc.ask(rules, dataset))
    with pytest.raises(ArgumentError, match=r"no sample 'east'\nhint: it has north, south"):
        nsc.ask(rules, dataset, sample="east")


def test_a_number_is_a_name_where_numbers_name_the_samples():
    dataset = nsc.Dataset().add_facts("f", {"s": [2, 1]}, terms=[], values="s", sample="s")
    assert nsc.ask(model("h :- f."), dataset, "h", sample=1)[0].value == 1
    with pytest.raises(ArgumentError, match="no sample 0"):
        nsc.ask(model("h :- f."), dataset, "h", sample=0)


def test_files(tmp_path):
    (tmp_path / "examples").write_text("1 f(a).\n2 f(a),\n4 f(b).\n")
    (tmp_path / "queries").write_text("h.\nh.\n")
    dataset = nsc.Dataset.from_files(tmp_path / "examples", tmp_path / "queries")
    rules = model("h :- f(X).")
    assert [(a.sample, a.value) for a in nsc.ask(rules, dataset, "h")] == [(0, 1), (1, 3)]
    assert nsc.why(rules, dataset, 1).influences[0].origin == f"{tmp_path / 'examples'}:3"


@pytest.mark.parametrize("sample", [None, "who"])
def test_as_of(sample):
    days = ["2024-01-01", "2024-01-05", "2024-01-09", "2024-01-02"]
    events = {"who": list("aaab"), "day": days, "v": [1, 10, 100, 7]}
    labels = {"who": list("aab"), "day": ["2024-01-03", "2024-01-06", "2024-01-03"]}
    dataset = nsc.Dataset().add_sequence(
        "x", events, key="who", time="day", values="v", sample=sample
    )
    dataset.add_queries("y", labels, terms="who", as_of="day", sample=sample)
    rules, own = model("y(X) :- x(X, T). [aggregation=sum]"), {"sample": sample and "a"}

    assert [nsc.ask(rules, dataset, n)[0].value for n in range(3)] == [1, 11, 7]
    assert [each.fact for each in nsc.why(rules, dataset, 1).influences] == ["x(a, 2)", "x(a, 1)"]
    assert "as query 2 sees it" in str(nsc.why(rules, dataset, "y(b)"))
    assert len(nsc.ask(rules, dataset, "x(a, T)", as_of="2024-01-05", **own)) == 2
    assert nsc.why_not(rules, dataset, "y(a)", as_of="2023-01-01", **own).missing == ["x(a, T)"]
    assert "with all events known" in str(everything := nsc.ask(rules, dataset, "y(X)"))
    assert [answer.value for answer in everything] == [111, 7]
    with pytest.raises(ArgumentError, match=r"several dates\nhint: .*: 0, 1"):
        nsc.why(rules, dataset, "y(a)")
    assert rules.predict(dataset).tolist() == [1, 11, 7]


def test_printing_is_bounded():
    dataset = nsc.Dataset().add_facts("f", {"id": list(range(5000))}, terms="id")
    lines = str(nsc.ask(model("h(X) :- f(X)."), dataset, "h(X)")).splitlines()
    assert lines[:2] == ["5,000 answers for h(X)", "  h(0) = 1"]
    assert len(lines) == 22


def test_a_template_leaves_its_modules_and_the_generator_alone():
    layer = torch.nn.Linear(2, 1)
    template = nsc.Template([(R.h(V.X) <= R.f(V.X)[2, 2]) | [F.module(layer)]])
    state = torch.get_rng_state()
    assert len(nsc.ask(template, data("[1,2] f(a)."))[0].value) == 1
    assert layer.weight.dtype == torch.float32
    assert layer.training
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("function", [nsc.ask, nsc.why, nsc.why_not, nsc.draw])
@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("h(1", {}, "<query>:1"),
        ("h(1), h(2)", {}, "one atom"),
        ("", {}, "<query>|one atom"),
        (~R.h(1), {}, "cannot be negated"),
        (R.h(1) <= R.f(1), {}, "a query is an atom"),
        (1.5, {}, "a query is an atom"),
        (3, {}, "no query 3 among the dataset's 1"),
        (0, {"sample": 4}, "no sample 4"),
        (0, {"sample": 0.0}, "a number or a name"),
        (0, {"as_of": "2024-01-01"}, "no fact has a time"),
    ],
)
def test_bad_arguments(function, query, options, message):
    with pytest.raises(NscError, match=message):
        function(model(RULES), data(FACTS, "h(1)."), query, **options)


def test_mistaken_objects_and_names():
    rules, dataset = model(RULES), data(FACTS, "h(1).")
    with pytest.raises(ArgumentError, match="expected a Dataset, not Ground"):
        nsc.ask(rules, rules.ground(dataset))
    with pytest.raises(ArgumentError, match="expected a Model or a Template"):
        nsc.ask(dataset, rules)
    with pytest.raises(ArgumentError, match=r"has linkd/2\nhint: did you mean linked/2"):
        nsc.ask(rules, dataset, "linkd(X, Y)")
