"""Queries with a time are told if they see later events."""

import numpy as np
import pytest

from nsc import Dataset
from nsc.errors import NscWarning
from tests.data.readable import seen

EVENTS = {"k": ["a", "a", "b"], "t": ["2024-01-01", "2024-01-05", "2024-01-02"]}
LABELS = {"k": ["b", "a"], "t": ["2024-01-02", "2024-01-01"]}


def events(data=None, **more):
    data = Dataset() if data is None else data
    return data.add_sequence("x", EVENTS, key="k", time="t", last="last", **more)


def counts(data):
    return [len(visible) for visible in seen(data, "x")]


def test_it_is_told_once_whichever_came_first():
    first = events().add_queries("y", LABELS, terms="k", time="t")
    second = Dataset().add_queries("y", LABELS, terms="k", time="t")
    second.add_facts("x", EVENTS, terms=["k", "t"], time="t")
    for data in first, second:
        words = r"(?s)later events are visible.*row 2.*2024-01-01.*x/2 of 2024-01-05.*as_of=False"
        with pytest.warns(NscWarning, match=words) as caught:
            assert counts(data) == [3, 3]
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("more", "expected"),
    [({"as_of": False}, [3, 3]), ({"as_of": "t"}, [2, 1]), ({"step_of": "x"}, [3, 3])],
)
def test_queries_that_say_what_they_see_are_not_told(more, expected):
    assert counts(events().add_queries("y", LABELS, terms="k", time="t", **more)) == expected


@pytest.mark.parametrize("time", ["2024-01-05", np.datetime64("2024-01-05T00:00:00.000000001"), 3])
def test_nor_those_that_no_event_is_known_to_follow(time):
    assert counts(events().add_queries("y", {"t": [time]}, time="t")) == [3]


def test_only_the_events_of_a_querys_own_sample_count():
    def asked(key):
        rows = {"k": [key], "t": ["2024-01-02"]}
        return events(sample="k").add_queries("y", rows, time="t", sample="k")

    assert counts(asked("b")) == [1]
    with pytest.warns(NscWarning, match="later events"):
        assert counts(asked("a")) == [2]
