import pytest

import nsc
from nsc.errors import GroundingError
from nsc.modules import GRU
from tests.explain.support import data, graph_rules, model, sequence

CELL = "h(X, T) :- x(X, T), h(X, Z), @next(Z, T)."
START = "<0> h(a, 0)."


def why_not(rules, facts, query):
    return nsc.why_not(nsc.Template.parse(rules), data(facts), query)


def test_the_whole_text():
    obstacles = nsc.why_not(graph_rules(), data("f(1), edge(1, 2), edge(7, 5)."), "out(5)")
    assert str(obstacles) == (
        """\
out(5) is not derived
  out(X) :- {1,8} h(X).
    h(5) is missing
h(5) is not derived
  h(X) :- {8,8} f(Y), *edge(Y, X).
    f(7) is missing
  h(X) :- {8,8} f(X).
    f(5) is missing

It comes down to:
  f(7) is missing
  f(5) is missing"""
    )
    assert obstacles.missing == ["f(7)", "f(5)"]
    assert [(r.atom, r.rule) for r in obstacles.reasons][-1] == ("h(5)", graph_rules()[0])


@pytest.mark.parametrize(
    ("rules", "facts", "query", "cause"),
    [
        ("p(X) :- a(X), b(X), c(X).", "a(1), b(2), c(2).", "p(1)", "b(1) is missing"),
        ("p(X) :- f(Y), *e(Y, X).", "f(1), e(1, 2).", "p(3)", "e(Y, 3) is missing"),
        ("p(X) :- f(X), !q(X).", "f(1), q(1).", "p(1)", "q(1) is a fact (sample 0)"),
        ("p(X) :- f(X), !q(X). q(X) :- f(X).", "f(1).", "p(1)", "q(1) is derived"),
        ("p(X) :- f(X), @gt(X, 5).", "f(1).", "p(1)", "@gt(1, 5) does not hold"),
        ("p(X) :- f(X), @false.", "f(1).", "p(1)", "@false does not hold"),
        ("p(X) :- f(X), *egde(X).", "f(1), edge(1).", "p(1)", "(did you mean edge/1?)"),
        ("p(X) :- f(X, X).", "f(1).", "p(1)", "no fact or rule gives f/2 (did you mean f/1?)"),
        ("p(cat:X) :- f(X).", "f(dog:rex).", "p(rex)", "rex does not have the type cat"),
        ("p(X) :- !f(X).", "f(1).", "p(2)", "2 is no constant of the sample"),
        ("p(a) :- f(a).", "f(b).", "p(b)", "the head of no rule for p/1 matches it."),
        ("p(a) :- f(a).", "f(b).", "f(a)", "It is no fact, and no rule gives it."),
        ("out(a) :- f(a).", "f(b).", "outt(a)", "(did you mean out/1?)."),
        ("p(X, Y) :- e(X, Y).", "e(1, 2).", "p(A, A)", "@eq(1, 2) does not hold"),
        ("p(X) :- f(X), g(X).", "f(1), g(2).", "p(X)", "g(1) is missing"),
        ("p(X) :- p(Y), *e(Y, X).", "e(1, 2), e(2, 1).", "p(1)", "nothing starts the recursion."),
        (
            "h(T) :- h(Z), @next(Z, T), x(T).",
            "x(1), x(2).",
            "h(2)",
            "nothing starts the recursion.",
        ),
        ("h(T) :- h(Z), @next(Z, T), x(T).", "h(1), x(2), x(5).", "h(5)", "x(3) is missing"),
        ("p(T) :- f(N), @shift(T, 1, N), *g(T).", "g(1), f(7).", "p(1)", "f(2) is missing"),
        ("p(X) :- f(X).", "f(1).", "p(1)", "p(1) is derived; nsc.why shows how"),
        ("p(X) :- f(X).", "f(1).", "p(X)", "p(X) is derived, as p(1); nsc.why shows how"),
    ],
)
def test_the_last_word(rules, facts, query, cause):
    obstacles = why_not(rules, facts, query)
    assert str(obstacles).endswith(cause)
    assert obstacles.derived == ("nsc.why" in cause)


def test_a_cycle_is_left_by_another_edge():
    rules = "r(Y) :- *e(X, Y), r(X). r(X) :- start(X)."
    obstacles = why_not(rules, "e(b, a), e(a, b), e(c, b), start(z).", "r(a)")
    assert set(obstacles.missing) == {"e(X, c)", "start(a)", "start(b)", "start(c)"}


def test_each_member_of_a_family_is_a_rule():
    rules = " ".join(f"<{n}> y(X) :- *kind(X, k{n}), f(X)." for n in range(200))
    obstacles = why_not(rules, "kind(a, k150), kind(a, other), f(b).", "y(a)")
    assert len(obstacles.reasons) == 200
    assert obstacles.missing[:2] == ["f(a)", "kind(a, k0)"]
    assert str(obstacles).splitlines()[1] == "  <150> y(X) :- *kind(X, k150), f(X)."
    assert len(str(obstacles).splitlines()) < 30


def test_a_gap_in_a_long_sequence():
    steps = sequence(step for step in range(1, 20_001) if step != 3)
    obstacles = nsc.why_not(model(CELL + START), steps, "h(a, 20000)")
    assert obstacles.missing == ["x(a, 3)"]
    assert len(str(obstacles).splitlines()) < 30
    assert obstacles._search._joins < 50


def test_a_gap_in_a_long_chain_of_names():
    links = {"from": [f"n{i}" for i in range(5000)], "to": [f"n{i + 1}" for i in range(5000)]}
    dataset = nsc.Dataset().add_facts("after", links, terms=["from", "to"])
    obstacles = nsc.why_not(model("h(T) :- h(Z), *after(Z, T). h(start)."), dataset, "h(n5000)")
    assert obstacles.missing == ["after(Z, n0)"]


def test_a_search_that_gives_up_says_so(monkeypatch):
    monkeypatch.setattr("nsc.diagnose.blockers.MOST_JOINS", 30)
    obstacles = why_not("h(T) :- h(Z), @next(Z, T), x(T).", "h(0), x(1000000).", "h(1000000)")
    assert "The search stopped" in str(obstacles)


def test_a_gru_with_a_gap_or_without_its_initial_state():
    template = nsc.Template(GRU(1, 2, "h", "x"))
    obstacles = nsc.why_not(template, sequence([1, 2, 4, 5]), "h(a, 5)")
    assert obstacles.missing == ["x(a, 3)"]
    assert "The data fails a check" in str(obstacles)
    template = nsc.Template(GRU(1, 2, "h", "x", "h0"))
    assert nsc.why_not(template, sequence([1, 2]), "h(a, 2)").missing[0] == "h0(a)"


@pytest.mark.parametrize("gap", [3, 4990])
def test_grounding_names_the_query_and_the_absent_fact(gap):
    steps = [step for step in range(1, 5001) if step != gap]
    table = {"s": [0] * 10 + [1] * len(steps), "k": ["a"] * (10 + len(steps))}
    table["t"] = [*range(1, 11), *steps]
    dataset = nsc.Dataset().add_facts("x", table, terms=["k", "t"], values="t", sample="s")
    queries = {"s": [0, 1], "k": ["a", "a"], "t": [10, 5000]}
    dataset.add_queries("h", queries, terms=["k", "t"], sample="s")
    with pytest.raises(GroundingError) as caught:
        model(CELL + START).ground(dataset)
    lines = caught.value.message.splitlines()
    assert lines[0].startswith("the query h(a, 5000)")
    assert lines[1].startswith("  h(a, 4999) is missing")
    assert lines[-1].startswith(f"  x(a, {gap}) is missing")
    assert len(lines) < 10
