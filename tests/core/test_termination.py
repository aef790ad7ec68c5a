"""A shift may stand in a recursion if its numbers run out. Then it means what it does elsewhere."""

from itertools import product

import pytest

import nsc
from nsc import NscError, R, Template, V

FACTS = {("s", 0), ("s", 2), ("f", 1), ("f", 2), ("f", 3), ("f", 5)}


@pytest.mark.parametrize(
    "text",
    [
        "p(T) :- q(Z), @shift(Z, 1, T). q(T) :- p(T).",
        "p(T) :- q(Z), @shift(Z, 1, T). q(T) :- p(T), *f(T). q(T) :- p(T), !f(T).",
        "p(T) :- p(Z), @shift(Z, 1, N), @shift(N, 1, T).",
        "p(B, T) :- p(A, B), *f(C), @shift(A, C, T).",
    ],
)
def test_numbers_that_go_round_are_refused(text):
    with pytest.raises(NscError, match="might never end"):
        nsc.compile(Template.parse(text))


def random_rule(draw):
    """`head(T) :- source(Z), @shift(Z, by, T)`, with conditions on Z or T."""
    conditions = [(draw.choice("ffpq"), draw.choice("ZT")) for _ in range(draw.randrange(3))]
    return draw.choice("pq"), draw.choice("pq"), draw.choice([-2, -1, 1, 2]), conditions


def consequences(rules):
    true = FACTS | {(name, n) for name in "pq" for source, n in FACTS if source == "s"}
    for _ in range(100):
        new = {
            (head, z + by)
            for (head, source, by, conditions), (name, z) in product(rules, true)
            if name == source and all((c, z + by * (v == "T")) in true for c, v in conditions)
        }
        if new <= true:
            return true
        true |= new
    raise AssertionError(f"{rules} never end")


def test_accepted_recursions_end_with_the_atoms_of_a_plain_fixpoint(random):
    accepted = 0
    for _ in range(60):
        rules = [random_rule(random) for _ in range(3)]
        template = Template.parse("p(T) :- *s(T). q(T) :- *s(T). y(T) :- one, *p(T).")
        for head, source, by, conditions in dict.fromkeys((*r[:3], (*r[3],)) for r in rules):
            tests = [R.hidden.get(c)(v) for c, v in conditions]
            body = R.hidden.get(source)(V.Z), R.special.shift(V.Z, by, V.T), *tests
            template += R.get(head)(V.T) <= body
        try:
            model = nsc.compile(template, backend="torch")
        except NscError as error:
            assert "might never end" in str(error)
            continue
        accepted += 1
        steps = sorted(n for name, n in consequences(rules) if name == "p")
        facts = [R.one[1.0], *(R.get(name)(n) for name, n in sorted(FACTS))]
        for queries in [R.y(V.T)], [R.y(n) for n in steps]:
            found = model.predict(nsc.Dataset([nsc.Sample(queries, facts)]))
            assert len(found.tolist()) == len(steps)
        with pytest.raises(NscError, match="cannot be derived"):
            model.predict(nsc.Dataset([nsc.Sample([R.y(steps[-1] + 1)], facts)]))
    assert accepted > 5
