"""The native loops of the grounder, against plain Python."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nsc.arrays import offsets_of
from nsc.grounding.numbering import number_runs, sort_runs
from nsc.grounding.relation import Relation
from nsc.grounding.wiring import Link

seeded = settings(derandomize=True, deadline=None, max_examples=60)
small = st.integers(0, 4)
runs = st.lists(st.lists(small, max_size=3), max_size=12)


def link_of(rows):
    items = np.array([item for row in rows for item in row], np.int64)
    return Link.of(np.array([len(row) for row in rows], np.int64), items)


def rows_of(link):
    bounds = offsets_of(link.counts())
    return [link.targets()[bounds[row] : bounds[row + 1]].tolist() for row in range(link.rows)]


@seeded
@given(st.lists(st.lists(st.tuples(small, small, small), max_size=20), max_size=4))
def test_a_growing_relation_numbers_and_matches_like_a_dict(chunks):
    relation, known = Relation(3), {}
    for chunk in chunks:
        columns = list(np.array(chunk, np.int64).reshape(-1, 3).T)
        numbers = relation.add(columns, len(chunk)).tolist()
        assert numbers == [known.setdefault(row, len(known)) for row in chunk]
        keys, rows = relation.match((1,), [np.arange(6)], 6).pairs()
        assert list(zip(keys, rows, strict=True)) == sorted((r[1], n) for r, n in known.items())


@seeded
@given(runs)
def test_runs_are_numbered_and_sorted_like_tuples(rows):
    link, known = link_of(rows), {}
    offsets, items = offsets_of(link.counts()), link.targets()
    assert number_runs(offsets, items)[0].tolist() == [
        known.setdefault(tuple(r), len(known)) for r in rows
    ]
    assert sort_runs(offsets, items, 5).tolist() == [item for row in rows for item in sorted(row)]


@seeded
@given(runs, st.lists(st.lists(small, max_size=2), min_size=5, max_size=5))
def test_links_compose(first, second):
    expected = [[end for item in row for end in second[item]] for row in first]
    assert rows_of(link_of(first).follow(link_of(second))) == expected
