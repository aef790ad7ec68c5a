import pytest
import torch

import nsc
from nsc import F, R, V
from nsc.errors import ArgumentError, GroundingError
from nsc.modules import GRU, Embedding
from tests.explain.support import data, model, sequence


def ranked(explanation):
    return [(each.fact, pytest.approx(each.influence)) for each in explanation.influences]


def test_the_whole_text():
    rules = model(
        """
        h(X) :- 2 f(X).
        h(X) :- <-1> f(Y), *near(Y, X), !blocked(Y), @neq(X, Y).
        h/1 [transformation=relu]
        near(X, Y) :- *edge(X, Y).
        out :- h(a), h(a).
        """
    )
    with torch.no_grad():
        next(iter(rules.weights.values())).fill_(3)
    facts = data("4 f(a), 1 f(b), 2 f(c), 9 f(d), edge(c, a), edge(b, a), edge(d, a), blocked(d).")
    assert str(nsc.why(rules, facts, "out")) == (
        """\
out = 21
  out :- h(a), h(a).
    h(a) = 10.5, h(a) = 10.5
h(a) = 10.5
  h(X) :- 3 f(X).
    f(a) = 4
  h(X) :- <-1> f(Y), *near(Y, X), !blocked(Y), @neq(X, Y).
    f(b) = 1, *near(b, a), !blocked(b), @neq(a, b)
    f(c) = 2, *near(c, a), !blocked(c), @neq(a, c)
  then relu
near(b, a)
  near(X, Y) :- *edge(X, Y).
    *edge(b, a)
near(c, a)
  near(X, Y) :- *edge(X, Y).
    *edge(c, a)

Influence on out, as gradient times value:
         +24  f(a) = 4  (sample 0)
          -2  f(c) = 2  (sample 0)
          -1  f(b) = 1  (sample 0)"""
    )


def test_equal_valueless_and_repeated_facts_each_have_their_own_influence():
    rules = model("g(X) :- f(X). y :- <2> g(a), <-3> g(b), <5> on(a), <7> on(b), <4> g(z).")
    explanation = nsc.why(rules, data("1 f(a), 1 f(b), 1 f(b), 0 f(z), on(a), on(b), on(c)."), "y")
    assert ranked(explanation) == [
        ("on(b)", 7),
        ("on(a)", 5),
        ("f(b)", -3),
        ("f(a)", 2),
        ("f(z)", 0),
    ]
    assert explanation.to_pandas()["gradient"].tolist() == [7, 5, -3, 2, 4]


def test_influences_through_a_gru_match_finite_differences():
    template = nsc.Template([GRU(2, 3, "h", "x", bias=True), R.y <= R.h("a", 4)[1, 3]])
    rules = nsc.compile(template, dtype=torch.float64, seed=0)

    def dataset(step=None, factor=1.0):
        scales = {t: factor if t == step else 1.0 for t in range(1, 6)}
        return nsc.Dataset(nsc.Sample(R.y, [R.x("a", t)[[0.5 * s, -s]] for t, s in scales.items()]))

    def slope(step):
        up, down = (rules.predict(dataset(step, 1 + d)).tolist()[0] for d in (1e-6, -1e-6))
        return (up - down) / 2e-6

    found = {each.fact: each.influence for each in nsc.why(rules, dataset(), 0).influences}
    assert found == pytest.approx({f"x(a, {t})": slope(t) for t in range(1, 5)}, abs=1e-8)


def test_facts_of_the_template_are_ranked():
    rules = nsc.compile(nsc.Template(Embedding(list("abcde"), 1, "y", "word")), seed=0)
    explanation = nsc.why(rules, data("word(s, b), word(s, d)."), "y(s)")
    _, b, _, d, _ = (weight.item() for weight in rules.weights.values())
    found = {each.fact: each.influence for each in explanation.influences}
    assert found == pytest.approx({"y__table(b)": b, "y__table(d)": d})
    assert {each.origin for each in explanation.influences} == {"template"}


def test_a_share_of_a_softmax_hangs_on_its_whole_group():
    rule = (R.share(V.X) <= R.f(V.X)) | [nsc.Aggregation.SOFTMAX(agg_terms=["X"])]
    explanation = nsc.why(nsc.Template([rule]), data("2 f(a), 2 f(b)."), "share(a)")
    assert ranked(explanation) == [("f(a)", 0.5), ("f(b)", -0.5)]


def test_the_element_to_explain():
    rules = model("y(X) :- <[1,0]> a(X), <[0,1]> b(X).")
    dataset = data("1 a(n), 3 b(n).")
    dataset.add_queries("y", {"id": ["n", "n"], "kind": ["cat", "dog"]}, terms="id", target="kind")
    rules.ground(dataset)
    assert "element 1 (dog) of y(n)" in str(largest := nsc.why(rules, dataset, 0))
    assert ranked(largest) == [("b(n)", 3), ("a(n)", 0)]
    for element in (0, -2, "cat"):
        assert ranked(nsc.why(rules, dataset, 0, element=element)) == [("a(n)", 1), ("b(n)", 0)]
    for element in (2, "cow", 0.5):
        with pytest.raises(ArgumentError, match="2 elements, and none is"):
            nsc.why(rules, dataset, 0, element=element)


@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_model_data_and_generator_are_left_alone(context):
    norm = torch.nn.BatchNorm1d(2)
    template = nsc.Template(
        [(R.h <= R.f[2, 2]) | [F.dropout(0.5)], (R.y <= R.h) | [F.module(norm)]]
    )
    rules, value = nsc.compile(template, seed=0), torch.tensor([1.0, 2.0], requires_grad=True)
    dataset, state = nsc.Dataset(nsc.Sample(R.y, R.f[value])), torch.get_rng_state()
    with context():
        explanation = nsc.why(rules, dataset, 0)
    assert explanation.value == pytest.approx(rules.predict(dataset).tolist()[0])
    assert explanation.influences[0].influence == pytest.approx(max(explanation.value))
    assert all(module.training for module in rules.modules())
    assert all(tensor.grad is None for tensor in (value, *rules.parameters()))
    assert norm.num_batches_tracked == 0
    assert torch.equal(state, torch.get_rng_state())


def test_the_proof_of_a_hidden_atom_is_not_circular():
    rules = model("r(Y) :- r(X), *e(X, Y). r(X) :- *start(X). y(X) :- f(X), *r(X).")
    facts = data("2 f(a), e(b, a), e(a, b), e(c, b), e(a, c), e(d, c), start(d).")
    lines = str(nsc.why(rules, facts, "y(a)")).splitlines()
    assert [line.strip() for line in lines if line.startswith("    ") and "=" not in line] == [
        "r(b), *e(b, a)",
        "r(c), *e(c, b)",
        "r(d), *e(d, c)",
        "*start(d)",
    ]


def test_an_atom_on_a_cycle_has_a_derivation_but_no_value():
    rules = model("h(X) :- f(X). h(X) :- h(Y), *e(Y, X).")
    explanation = nsc.why(rules, data("1 f(1), e(1, 2), e(2, 1)."), "h(1)")
    assert "h(2), *e(2, 1)" in str(explanation)
    assert "h(1) is true, but has no value" in str(explanation)
    for name in ("value", "influences"):
        with pytest.raises(GroundingError, match="depends on itself"):
            getattr(explanation, name)


def test_facts_and_stated_values():
    rules = model("<5> k(X) :- *f(X).")
    assert str(nsc.why(rules, data("2 f(a)."), "f(a)")).startswith(
        "f(a) = 2\n  is a fact (sample 0)"
    )
    assert str(nsc.why(rules, data("2 f(a)."), "k(a)")).endswith("No fact's value goes into k(a).")


def test_a_long_sequence():
    rules = model("<0> h(a, 0). h(X, T) :- x(X, T), h(X, Z), @next(Z, T).")
    explanation = nsc.why(rules, sequence(range(1, 5001)), "h(a, 5000)")
    assert sum(each.influence for each in explanation.influences) == explanation.value == 7501
    assert len(str(explanation).splitlines()) < 60
    assert explanation.text(atoms=1200).count("@next(Z, T)") == 1200


def test_a_hub():
    explanation = nsc.why(model("y :- x(X, T)."), sequence(range(20_000)), "y")
    lines = str(explanation).splitlines()
    assert lines[2:4] == ["    x(a, 0) = 0.5", "    x(a, 1) = 1.5"]
    assert "    ... 20,000 groundings in all" in lines
    assert len(lines) < 30
    assert explanation.influences[0].influence == pytest.approx(2.5 / 20_000)


def test_a_family_shows_the_members_that_fire():
    rules = model(" ".join(f"<{n}> y(X) :- f(X), *kind(X, k{n})." for n in range(50)))
    text = str(nsc.why(rules, data("2 f(a), kind(a, k7), kind(a, k30)."), "y(a)"))
    assert text.splitlines()[:5] == [
        "y(a) = 74",
        "  <7> y(X) :- f(X), *kind(X, k7).",
        "    f(a) = 2, *kind(a, k7)",
        "  <30> y(X) :- f(X), *kind(X, k30).",
        "    f(a) = 2, *kind(a, k30)",
    ]


def test_the_query_must_be_one_true_atom():
    rules = model("h(X) :- f(X).")
    samples = [nsc.Sample(R.h(n), [R.f(1)[n], R.f(2)[10 * n]]) for n in (1, 2)]
    dataset = nsc.Dataset(samples)
    assert nsc.why(rules, dataset, "h(2)").value == 20
    assert nsc.why(rules, dataset, "h(2)", sample=0).value == 10
    with pytest.raises(ArgumentError, match="2 samples"):
        nsc.why(rules, dataset, "f(1)")
    with pytest.raises(ArgumentError, match="query 1 belongs to sample 1"):
        nsc.why(rules, dataset, 1, sample=0)
    with pytest.raises(ArgumentError, match="has 2 answers"):
        nsc.why(rules, dataset, "h(X)", sample=0)
    with pytest.raises(GroundingError, match=r"f\(3\) is missing"):
        nsc.why(rules, dataset, "h(3)", sample=0)
