"""A constant that matches nothing, but looks like one of the data's, is pointed out."""

import pytest

import nsc
from nsc import C, Check, Dataset, NscWarning, R, V
from tests.core.support import model_of, one_sample, values

SAME, CASE = "looks the same", "differs only in letter case"
TWINS = [
    ("caf\u00e9", "cafe\u0301", SAME),
    ("red", "red ", SAME),
    ("red", "\tred", SAME),
    ("new york", "new\u00a0york", SAME),
    ("red", "\ufeffred", SAME),
    ("7", "7\u00a0", SAME),
    ("red", "Red", CASE),
    ("caf\u00e9", "CAFE\u0301 ", CASE),
]
each_pair = pytest.mark.parametrize(
    ("written", "given", "words"), [*TWINS, *((b, a, words) for a, b, words in TWINS)], ids=ascii
)


def facts(*tags):
    return [R.base[1.0], *(R.tag(C(tag))[2.0] for tag in ("a\0b", 3, *tags, "Other"))]


def told(record, written, given, words):
    (message,) = (warning.message.message for warning in record)
    assert f"constant {written!a}" in message
    assert message.endswith(f"has {given!a}, which {words}")
    return message


@each_pair
def test_in_a_rule(written, given, words):
    with pytest.warns(NscWarning) as record:
        found = values([R.y <= R.base, R.y <= R.tag(C(written))], [R.y], facts(given))
    assert found == [1.0]
    assert "y :- tag(" in told(record, written, given, words)


@each_pair
def test_in_a_query(written, given, words):
    model = model_of("y(X) :- tag(X).")
    with pytest.warns(NscWarning) as record:
        found = model.predict(one_sample([R.y(3), R.y(C(written))], facts(given)), missing="mask")
    assert found.mask == [True, False]
    assert "the query y(" in told(record, written, given, words)


@pytest.mark.parametrize(
    "entries",
    [
        [R.y <= (R.base, ~R.tag("red"))],
        [R.h(V.X) <= R.tag(V.X), R.y <= R.h("red")],
        [R.y <= (R.tag(V.X), R.special.eq(V.X, "red"))],
        [R.y <= R.tag(name)[2.0] for name in ("a", "b", "red", "c", "d")],
        [R.size("red")[1.0], R.y <= R.tag("red")],
        [Check(R.tag("red"), "it is red")],
    ],
    ids=["negated", "derived", "special", "family", "given elsewhere", "check"],
)
def test_wherever_it_stands_in_a_body(entries):
    with pytest.warns(NscWarning) as record:
        values([R.y <= R.base, *entries], [R.y], facts("Red"))
    told(record, "red", "Red", CASE)


@pytest.mark.parametrize("function", [nsc.ask, nsc.why_not])
def test_in_a_question(function):
    with pytest.warns(NscWarning) as record:
        function(model_of("y(X) :- tag(X)."), one_sample([], facts("Red")), "y(red)")
    told(record, "red", "Red", CASE)


def test_a_query_from_a_table_names_its_row():
    data = Dataset().add_facts("tag", {"id": ["Ann", "Bob"]}, terms="id")
    data.add_queries("y", {"id": ["Ann", "bob"]}, terms="id")
    with pytest.warns(NscWarning, match=r"y\(bob\) \(.*row \d"):
        model_of("y(X) :- tag(X).").ground(data, missing="mask")


@pytest.mark.parametrize(
    ("text", "queries", "tags", "expected"),
    [
        ("y :- base. y :- tag(red).", [R.y], ["blue"], [1]),
        ("y :- tag(red).", [R.y], ["red", "Red"], [2]),
        ('y :- tag(co). y :- 3 tag("Co").', [R.y], ["Co"], [6]),
        ("part(a) :- base. y :- part(a).", [R.y, R.part("a")], ["A"], [1, 1]),
        ("5 size(a). y :- size(a).", [R.y, R.size("a")], ["A"], [5, 5]),
    ],
    ids=["absent", "both in data", "both in rules", "a head's", "a fact's"],
)
def test_right_programs_are_not_warned(text, queries, tags, expected):
    assert values(text, queries, facts(*tags)) == expected


def test_a_twin_in_another_column_is_no_slip():
    assert values("y :- base. y :- pair(a, X).", [R.y], [*facts(), R.pair("b", C("A"))]) == [1]


def test_ids_that_are_queried_in_both_cases_are_two_ids():
    data = one_sample([R.y("aB"), R.y(C("Ab"))], facts("aB"))
    assert model_of("y(X) :- tag(X).").predict(data, missing="mask").tolist() == [2, None]


def test_a_constant_of_a_table_of_weights_is_no_slip():
    template = [nsc.Weights("size", [["a", "b"]], 1, values=[[5], [6]]), R.y <= R.size("a")]
    assert values(template, [R.y, R.size("b")], facts("A", "B")) == [[5], [6]]
