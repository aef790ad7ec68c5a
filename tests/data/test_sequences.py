"""Steps, the queries that ask for them, and what a query sees as of a date."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nsc
from nsc import Dataset, R, Sample
from nsc.errors import ArgumentError, DataError, LimitError, NscWarning
from tests.data.readable import facts, queries, seen

EVENTS = pd.DataFrame(
    {
        "who": ["a", "b", "a", "a", "a"],
        "day": pd.to_datetime([f"2024-01-0{day}" for day in (8, 2, 1, 3, 3)]),
        "v": [40.0, 5, 10, 20, 30],
        "kind": ["Pay", "Ask", "Ask", "Buy", "Ask"],
    }
)


def events(**more):
    return Dataset().add_sequence("x", EVENTS, key="who", time="day", **more)


def atoms(data):
    return [atom for _, atom, _ in queries(data)]


def test_steps_follow_time_and_ties_keep_row_order():
    assert facts(events(values="v", elapsed="days", last="last")) == [
        {
            "x(a,1)": [10, 0],
            "x(a,2)": [20, 2],
            "x(a,3)": [30, 0],
            "x(a,4)": [40, 5],
            "x(b,1)": [5, 0],
            "last(a,4)": None,
            "last(b,1)": None,
        }
    ]


def test_without_time_steps_follow_the_rows_of_each_sample():
    data = Dataset().add_sequence("x", EVENTS, values="v", sample="who", last="end")
    assert facts(data) == [
        {"x(1)": 40, "x(2)": 10, "x(3)": 20, "x(4)": 30, "end(4)": None},
        {"x(1)": 5, "end(1)": None},
    ]


def test_numbers_in_a_file_order_by_value(tmp_path):
    (tmp_path / "t.csv").write_text("t,v\n10,1\n9.5,2\n-1,3\n")
    data = Dataset().add_sequence("x", tmp_path / "t.csv", time="t", values="v", elapsed=True)
    assert facts(data) == [{"x(1)": [3, 0], "x(2)": [2, 10.5], "x(3)": [1, 0.5]}]


def test_a_nanosecond_decides_the_order():
    stamps = ["2024-01-01 00:00:00.000000002", "2024-01-01 00:00:00.000000001"]
    for times in (stamps, np.array(stamps, "datetime64[ns]"), [2**60 + 1, 2**60]):
        data = Dataset().add_sequence("x", {"t": times, "v": [2, 1]}, time="t", values="v")
        assert facts(data) == [{"x(1)": 1, "x(2)": 2}]


def test_categories_become_facts_and_elapsed_time_can_be_scaled():
    data = events(categories={"is": "kind"}, elapsed=lambda seconds: np.log1p(seconds) / 10)
    assert facts(data, "x")[0]["x(a,2)"] == np.log1p(2 * 86400) / 10
    assert list(facts(data, "is")[0])[:2] == ["is(a,4,Pay)", "is(b,1,Ask)"]
    assert data.vocabulary("is") == ["Ask", "Buy", "Pay"]
    assert {"x(b,1)": None, "kind(b,1,Ask)": None}.items() < facts(events(categories="kind"))[
        0
    ].items()


def test_step_of_finds_each_row_in_any_order():
    def steps(rows, **more):
        return atoms(events().add_queries("y", rows, terms="who", step_of="x", **more))

    assert steps(EVENTS) == ["y(a,4)", "y(b,1)", "y(a,1)", "y(a,2)", "y(a,3)"]
    assert steps(EVENTS.iloc[[4, 0]], time="day") == ["y(a,3)", "y(a,4)"]
    labels = {
        "who": ["a", "a", "b", "a", "b"],
        "on": [f"2024-01-0{day}" for day in (3, 8, 2, 3, 2)],
    }
    assert steps(labels, time="on") == ["y(a,2)", "y(a,4)", "y(b,1)", "y(a,3)", "y(b,1)"]
    later = {"who": ["a", "b", "a"], "day": ["2024-01-05", "2024-02-01", "2024-01-01"]}
    assert steps(later, as_of="day") == ["y(a,3)", "y(b,1)", "y(a,1)"]


@pytest.mark.parametrize(
    ("rows", "more", "words"),
    [
        ({"who": ["a"], "t": ["2024-01-03"]}, {"time": "t"}, "ambiguous.*2 events"),
        ({"who": ["a"], "t": ["2024-01-04"]}, {"time": "t"}, "row 1.*no event"),
        ({"who": ["c"], "t": ["2024-01-04"]}, {"as_of": "t"}, "no event"),
        ({"who": ["b"], "t": ["2024-01-01"]}, {"as_of": "t"}, "no event"),
        ({"who": ["a"], "t": [3]}, {"time": "t"}, "plain numbers"),
        ({"who": ["a"]}, {}, "needs time="),
        (EVENTS.iloc[1:], {"target": "v", "ahead": 1}, "not in this table"),
        (EVENTS, {"ahead": 1}, "target="),
    ],
)
def test_a_row_without_one_step_is_refused(rows, more, words):
    with pytest.raises((DataError, ArgumentError), match=words):
        events().add_queries("y", rows, terms="who", step_of="x", **more)


def test_without_time_only_whole_sequences_or_a_pandas_index_give_steps():
    data = Dataset().add_sequence("x", EVENTS, key="who")
    data.add_queries("y", EVENTS.iloc[3:], terms="who", step_of="x")
    data.add_queries("y", {"who": ["b"]}, terms="who", step_of="x")
    assert atoms(data) == ["y(a,3)", "y(a,4)", "y(b,1)"]
    with pytest.raises(DataError, match="ambiguous"):
        data.add_queries("y", {"who": ["a"]}, terms="who", step_of="x")


def test_each_step_is_labelled_by_a_later_event():
    data = events()
    data.add_queries("n", EVENTS, terms="who", step_of="x", target="kind", ahead=1, end="END")
    data.add_queries("v", EVENTS, terms="who", step_of="x", target="v", ahead=2)
    assert {atom: target for _, atom, target in queries(data)} == {
        "n(a,1)": "Buy",
        "n(a,2)": "Ask",
        "n(a,3)": "Pay",
        "n(a,4)": "END",
        "n(b,1)": "END",
        "v(a,1)": 30,
        "v(a,2)": 40,
    }


def test_two_tables_may_hold_different_sequences_but_not_the_same():
    more = {"who": ["c", "c"], "day": ["2024-01-02", "2024-01-01"]}
    data = events().add_sequence("x", more, key="who", time="day")
    assert atoms(data.add_queries("y", more, terms="who", step_of="x")) == ["y(c,2)", "y(c,1)"]
    with pytest.raises(DataError, match="already has steps"):
        data.add_sequence("x", more, key="who", time="day")


SMALL = st.integers(0, 2)
DAY = st.integers(0, 6)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(SMALL, SMALL, DAY), min_size=1, max_size=10),
    st.lists(st.tuples(SMALL, DAY), min_size=1, max_size=3),
    st.lists(st.tuples(SMALL, DAY), min_size=1, max_size=5),
    st.sampled_from([None, 0]),
)
def test_a_query_sees_what_a_dataset_made_on_its_day_would_hold(log, links, asked, sample):
    def build(day=np.inf):
        data = Dataset().add_facts("own", {"s": [0, 1, 2]}, terms="s", sample="s")
        data.add_facts("fixed", {"n": [7]}, terms="n")
        rows = np.array([(*row, n) for n, row in enumerate(log) if row[2] <= day]).reshape(-1, 4)
        data.add_sequence("x", rows, key=1, time=2, values=3, sample=sample, elapsed=True, last="l")
        rows = np.array([row for row in links if row[1] <= day]).reshape(-1, 2)
        return data.add_facts("link", rows, terms=0, time=1)

    data = build().add_queries("y", np.array(asked), sample=0, as_of=1)
    data.add_queries("always", {"s": [1]}, sample="s")
    wanted = [facts(build(day))[owner] for owner, day in [*asked, (1, np.inf)]]
    assert seen(data) == wanted
    columns = data.columns()
    assert [sample for sample, _, _ in queries(data)] == [*(owner for owner, _ in asked), 1]
    assert [b.samples is None for b in columns.facts if b.predicate.name == "fixed"] == [True]


def test_cutoffs_that_see_the_same_events_share_a_tick():
    days = {"on": ["2024-01-03", "2024-01-07 23:59", "2024-01-02 23:59", "2020-01-01"]}
    data = Dataset([Sample([], R.f("t:a"))]).add_sequence("x", EVENTS, key="who", time="day")
    data.add_queries("y", days, as_of="on")
    assert [len(visible) for visible in seen(data, "x")] == [4, 4, 2, 0]
    assert data.columns().tick_count == 3


def test_as_of_counts_its_copies_before_making_them():
    rows = {"t": np.arange(100_000)}
    data = Dataset().add_sequence("x", rows, time="t").add_queries("y", rows, as_of="t")
    with pytest.raises(LimitError, match=r"y :- x\(T\)\. would have 5,000,050,000"):
        nsc.compile(nsc.Template.parse("y :- x(T).")).ground(data)
    with pytest.raises(LimitError, match="5,000,050,000 facts of x/1"):
        nsc.compile(nsc.Template.parse("x(0). y :- x(1).")).ground(data)


def test_as_of_needs_events_with_comparable_times():
    with pytest.raises(DataError, match="x has no times"):
        Dataset().add_sequence("x", EVENTS).add_queries("y", EVENTS, as_of="day").columns()
    with pytest.warns(NscWarning, match="z has no times"):
        events().add_sequence("z", EVENTS).add_queries("y", EVENTS, as_of="day").columns()
    with pytest.raises(DataError, match="plain numbers"):
        events().add_queries("y", EVENTS, as_of="v").columns()
