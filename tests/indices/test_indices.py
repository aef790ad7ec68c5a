"""Indices, links and walks over them, against plain Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nsc.indices.index import Affine, Listed, Pool, Tiled, item
from nsc.indices.link import Link
from nsc.indices.numbering import number_runs
from nsc.indices.sorting import sort_rows, sort_runs
from nsc.indices.wiring import Wiring
from nsc.tuning import tuned

SOURCES = 5
small = st.integers(0, SOURCES - 1)
runs = st.lists(st.lists(small, max_size=3), max_size=12)


def listed(items):
    return Listed(np.array(items, np.int64))


def link_of(rows):
    counts = np.array([len(row) for row in rows], np.int64)
    return Link.of(counts, listed([entry for row in rows for entry in row])).pooled(Pool())


def rows_of(link):
    bounds, targets = link.offsets.array(), link.targets.array().tolist()
    return [targets[bounds[row] : bounds[row + 1]] for row in range(link.rows)]


@st.composite
def nearly_regular(draw):
    pattern, stride = draw(st.lists(small, min_size=1, max_size=5)), draw(st.integers(0, 7))
    size = len(pattern) * draw(st.integers(0, 6)) + draw(st.integers(0, 2))
    items = [pattern[i % len(pattern)] + i // len(pattern) * stride for i in range(size)]
    if items and draw(st.booleans()):
        items[draw(st.integers(0, size - 1))] += 1
    return items


@given(nearly_regular())
def test_a_compact_index_has_the_same_items_however_they_are_read(items):
    with tuned(shortest_tiled=4):
        index = listed(items).compact()
    backwards = np.arange(len(items))[::-1]
    assert index.array().tolist() == items
    assert index.at(backwards).tolist() == items[::-1]
    assert index.take(listed(backwards).compact()).array().tolist() == items[::-1]
    assert [item(np.array(index.record()), 0, i) for i in range(len(items))] == items


@pytest.mark.parametrize("steps", [2, 7, 50, 1000])
@pytest.mark.parametrize("sequences", [2, 300])
def test_the_previous_step_of_equal_sequences_is_a_formula(sequences, steps):
    previous = np.arange(sequences * (steps + 1)).reshape(sequences, -1)[:, :-1].ravel()
    with tuned(shortest_tiled=4):
        index = Listed(previous).compact()
    assert isinstance(index, Tiled)
    assert index.pattern.size == steps


def test_equal_indices_are_kept_once():
    pool = Pool()
    assert pool(listed([3, 1, 4])) is pool(listed([3, 1, 4]))
    assert pool(listed([3, 1, 4])) != pool(listed([3, 1, 5]))
    assert pool(listed([3, 5, 7])) == Affine(3, 2, 3)


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        ([[0], [1], [2]], "identity"),
        ([[0, 1], [], [2]], "runs"),
        ([[1], [3], [5]], "affine"),
        ([[n + 1] for n in range(900) if n % 3], "tiled"),
        ([[2], [0], [1, 1]], "general"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_link_knows_its_kind(rows, kind):
    assert link_of(rows).kind == kind


@given(runs, st.lists(st.lists(small, max_size=2), min_size=SOURCES, max_size=SOURCES))
def test_links_compose(first, second):
    expected = [[end for entry in row for end in second[entry]] for row in first]
    assert rows_of(link_of(first).follow(link_of(second))) == expected


@given(runs)
def test_links_are_taken_and_transposed(rows):
    link, chosen = link_of(rows), [n for n in reversed(range(len(rows))) if n % 3]
    assert rows_of(link.take(listed(chosen))) == [rows[n] for n in chosen]
    readers = [[n for n, row in enumerate(rows) for e in row if e == s] for s in range(SOURCES)]
    assert rows_of(link.transposed(SOURCES)[0]) == readers


@given(runs)
def test_runs_are_numbered_and_sorted_like_tuples(rows):
    link, known = link_of(rows), {}
    offsets, items = link.offsets.array(), link.targets.array()
    numbers = [known.setdefault(tuple(row), len(known)) for row in rows]
    assert number_runs(offsets, items)[0].tolist() == numbers
    assert sort_runs(offsets, items).tolist() == [entry for row in rows for entry in sorted(row)]


@given(st.lists(st.tuples(small, st.integers(0, 2**40), st.sampled_from([0, 2**50])), max_size=30))
def test_rows_of_any_width_are_sorted_stably(rows):
    columns, order = sort_rows(list(np.array(rows, np.int64).reshape(-1, 3).T), len(rows))
    assert list(zip(*columns, strict=True)) == sorted(rows)
    assert order.array().tolist() == sorted(range(len(rows)), key=rows.__getitem__)


@given(st.data())
def test_the_rows_that_a_root_reaches(data):
    one_link = st.lists(st.lists(small, max_size=1), min_size=SOURCES, max_size=SOURCES)
    ends = data.draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), max_size=7))
    links = [data.draw(one_link) for _ in ends]
    found = [(3, row) for row in range(SOURCES)]
    for space, row in found:
        for (reader, source), rows in zip(ends, links, strict=True):
            found += {(source, entry) for entry in rows[row] if reader == space} - {*found}
    reached = Wiring([SOURCES] * 4, list(map(link_of, links)), ends).reached([3])
    assert [(s, row) for s, own in enumerate(reached) for row in own.array()] == sorted(found)
