"""Specials compute with the numbers that constants spell, not with the nearest floats."""

import pytest

from nsc import R, V
from tests.core.support import values

LONG = 1_700_000_000_000_000_001


@pytest.mark.parametrize(
    ("special", "left", "right", "expected"),
    [
        ("sub_eval", LONG + 100, LONG, 100),
        ("sub_eval", 10**30 + 1, 10**30, 1),
        ("add_eval", LONG + 7, -LONG, 7),
        ("mod_eval", LONG, 10, 1),
        ("sub_eval", "1700000000.000002", "1700000000.000001", 1e-6),
    ],
)
def test_an_evaluation_is_exact(special, left, right, expected):
    rule = f"y :- *pair(A, B), @{special}(A, B)."
    assert values(rule, [R.y], [R.pair(left, right)]) == [expected]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("@next(A, B)", [10]),
        ("@add(A, 2, B)", [100]),
        ("@sub(B, 2, A)", [100]),
        ("@shift(A, 1, B)", [10]),
        ("@eq(A, B)", [1]),
        ("@lt(A, B)", [110]),
        ("@geq(A, B)", [1]),
        ("@geq(B, A), @mod(B, 2, 0)", [10]),
    ],
)
def test_neighbouring_long_integers_are_told_apart(test, expected):
    facts = [R.start(LONG), *(R.f(LONG + n)[10**n] for n in range(3))]
    assert values(f"y :- *start(A), f(B), {test}. [aggregation=sum]", [R.y], facts) == expected


def test_a_shift_makes_the_exact_constant():
    rule = R.y(V.B) <= (R.f(V.A), R.special.shift(V.A, 1, V.B))
    assert values([rule], [R.y(LONG + 1)], [R.f(LONG)[3]]) == [3]
