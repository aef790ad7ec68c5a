"""A predicate's default answers the queries that nothing derives."""

import pytest
import torch

import nsc
from nsc import Dataset, Metadata, NscError, R, Template, V, Weight
from tests.core.support import gradients, model_of, one_sample, values

FACTS = [R.f(1)[3], R.f(2)[4]]


def test_only_the_queries_without_an_atom_take_it():
    rules = "y(X) :- 2 f(X). y/1 [default=7, offset=1, activation=relu]  z(X) :- y(X)."
    assert values(rules, [R.y(3), R.y(1), R.y(4)], FACTS) == [7, 7, 7]
    assert values(rules, [R.y(2), R.y(3)], FACTS) == [9, 7]
    assert values(rules, [R.y(3)], FACTS) == [7]
    assert values(rules, [R.y(V.X)], FACTS) == [7, 9]
    with pytest.raises(NscError, match=r"z\(3\).* cannot be derived"):
        values(rules, [R.y(3), R.z(3)], FACTS)


def test_it_serves_facts_and_leaves_other_predicates_masked():
    model = model_of("y(X) :- f(X). f/1 [default=<-1>]")
    data = one_sample([R.f(1), R.y(3), R.f(3)], FACTS)
    assert model.predict(data, missing="mask").tolist() == [3, None, -1]


@pytest.mark.parametrize("backend", ["torch", "native"])
def test_it_is_learned(backend):
    model = model_of("y(X) :- <[1,2]> f(X). y/1 [default=[5,6]]", backend=backend)
    output = model(model.ground(one_sample([R.y(3), R.y(1), R.y(4)], FACTS)))
    assert output.tolist() == [[5, 6], [3, 6], [5, 6]]
    probe = torch.linspace(0.5, 2, 6, dtype=torch.float64).reshape(3, 2)
    torch.testing.assert_close(gradients(model, output), (probe[0] + probe[2],))


def test_a_customer_with_no_history_yet():
    events = {"who": ["ann"], "day": [5], "v": [2.0]}
    data = Dataset().add_sequence("x", events, key="who", time="day", values="v")
    data.add_queries("y", {"who": ["ann"] * 2, "day": [4, 5]}, terms="who", as_of="day")
    assert model_of("y(X) :- x(X, T). y/1 [default=<0>]").predict(data).tolist() == [0, 2]


def test_text_and_files_keep_it(tmp_path):
    template = Template([R.y(V.X) <= R.f(V.X)["w":2], R.y / 1 | Metadata(default=Weight.of(5))])
    assert Template.parse(str(template)) == template
    nsc.compile(template).save(tmp_path / "model.safetensors")
    data = one_sample([R.y(3)], FACTS)
    assert nsc.load(tmp_path / "model.safetensors").predict(data).tolist() == [5]
    assert values("y(X) :- $w=2 f(X). y/1 [default=$w]", [R.y(3)], FACTS) == [2]


def test_a_rule_has_none():
    with pytest.raises(NscError, match="default is a setting of predicates"):
        Template.parse("y(X) :- f(X). [default=0]")


def test_the_queries_of_many_predicates_keep_their_order():
    rules = [f"p{n}(X) :- <{n}> f(X). p{n}/1 [default=-{n}]" for n in range(1, 41)]
    asked = [(n, x) for x in ("b", "none", "a") for n in range(40, 0, -1)]
    sample = nsc.Sample([R.get(f"p{n}")(x) for n, x in asked], [R.f("a")[1.0], R.f("b")[0.5]])
    model = nsc.compile(nsc.Template.parse("\n".join(rules)))
    expected = [n * {"a": 1, "b": 0.5, "none": -1}[x] for n, x in asked]
    assert model.predict(nsc.Dataset([sample])).tolist() == expected
