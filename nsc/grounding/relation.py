"""The true atoms of one predicate, as distinct rows of integers that only ever grow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nsc.arrays import Ints, no_ints
from nsc.grounding.numbering import Numbering
from nsc.jit.loops import native


@dataclass(frozen=True, slots=True)
class Matches:
    """The result of a join, counted but not yet made."""

    counts: Ints  # per key
    last: Ints  # per key, the last row that matches
    previous: Ints  # per row, the one before it with the same key

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def pairs(self) -> tuple[Ints, Ints]:
        """For each match its key and its row, in increasing order."""
        keys, rows = np.empty((2, self.total), np.int64)
        _list_pairs(self.counts, self.last, self.previous, len(self.counts), keys, rows)
        return keys, rows


class Relation(Numbering):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self._indexes: dict[tuple[int, ...], _Index] = {}

    def match(self, positions: tuple[int, ...], columns: Sequence[Ints], count: int) -> Matches:
        """For each of `count` keys, the rows that hold it at `positions`."""
        if positions not in self._indexes:
            self._indexes[positions] = _Index(len(positions))
        index = self._indexes[positions]
        if index.rows < len(self):
            index.extend([self.column(p)[index.rows :] for p in positions], len(self) - index.rows)
        numbers = index.keys.find(columns, count)  # -1 reads the spare entry at the end
        return Matches(index.counts[numbers], index.last[numbers], index.previous)

    def restricted(self, rows: Ints) -> Relation:
        relation = Relation(self.width)
        relation.add([self.column(position)[rows] for position in range(self.width)], len(rows))
        return relation


class _Index:
    """The rows with each key, as a linked list, so that a new row costs constant time."""

    def __init__(self, width: int) -> None:
        self.keys = Numbering(width)
        self.rows = 0
        self.counts, self.last = np.zeros((2, 1), np.int64)
        self.previous = no_ints()

    def extend(self, columns: Sequence[Ints], count: int) -> None:
        numbers = self.keys.add(columns, count)
        self.counts = _with_room(self.counts, len(self.keys) + 1)
        self.last = _with_room(self.last, len(self.keys) + 1)
        self.previous = _with_room(self.previous, self.rows + count)
        _link_rows(numbers, count, self.rows, self.counts, self.last, self.previous)
        self.rows += count


def _with_room(array: Ints, size: int) -> Ints:
    if size <= len(array):
        return array
    larger = np.zeros(max(size, 2 * len(array)), np.int64)
    larger[: len(array)] = array
    return larger


@native
def _link_rows(keys: Ints, count: int, first: int, counts: Ints, last: Ints, previous: Ints) -> int:
    for i in range(count):
        previous[first + i] = last[keys[i]]
        last[keys[i]] = first + i
        counts[keys[i]] += 1
    return 0


@native
def _list_pairs(
    counts: Ints, last: Ints, previous: Ints, count: int, keys: Ints, rows: Ints
) -> int:
    end = 0
    for key in range(count):
        end += counts[key]
        row = last[key]
        for j in range(counts[key]):
            keys[end - 1 - j] = key
            rows[end - 1 - j] = row
            row = previous[row]
    return 0
