"""Give equal keys equal numbers, in linear time and without sorting.

Constants and atoms are dense integers. The hash of a key keeps its last integer as it is, so a
single column is indexed directly, and neighbouring keys land in neighbouring buckets.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nsc.arrays import Ints
from nsc.jit.loops import addresses, native

MIX = 0x2545F4914F6CDD1D
FIND, ADD = 0, 1


class Numbering:
    """Distinct tuples of `width` integers, numbered in the order of their first adding."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._count = 0
        self._keys = np.empty((0, width), np.int64)
        self._chain = np.empty(0, np.int64)
        self._buckets = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return self._count

    def column(self, position: int) -> Ints:
        return self._keys[: self._count, position]

    def add(self, columns: Sequence[Ints], count: int) -> Ints:
        """The number of each of `count` keys."""
        if self._count + count > len(self._chain):
            self._grow(max(self._count + count, 2 * len(self._chain)))
        return self._look_up(columns, count, ADD)

    def bytes_to_add(self, count: int) -> int:
        """How much memory `add` takes at most for so many keys."""
        if self._count + count <= len(self._chain):
            return 0
        return 8 * (self.width + 3) * max(self._count + count, 2 * len(self._chain))

    def find(self, columns: Sequence[Ints], count: int) -> Ints:
        """The number of each of `count` keys, or -1."""
        return self._look_up(columns, count, FIND)

    def _look_up(self, columns: Sequence[Ints], count: int, mode: int) -> Ints:
        columns = [np.ascontiguousarray(column, np.int64) for column in columns]
        if len(columns) != self.width or any(len(column) != count for column in columns):
            raise ValueError(f"expected {self.width} columns of {count} keys")
        numbers = np.empty(count, np.int64)
        if count:
            table = (self._buckets, len(self._buckets) - 1, self._chain, self._keys, self._count)
            self._count = _look_up(*table, addresses(columns), self.width, count, mode, numbers)
        return numbers

    def _grow(self, capacity: int) -> None:
        old, count = [self.column(position) for position in range(self.width)], self._count
        self._keys = np.empty((capacity, self.width), np.int64)
        self._chain = np.empty(capacity, np.int64)
        self._buckets = np.zeros(1 << capacity.bit_length(), np.int64)
        self._count = 0
        self._look_up(old, count, ADD)


def number_rows(columns: Sequence[Ints], count: int) -> tuple[Ints, int]:
    """A number for each row, equal for equal rows, and how many numbers there are."""
    numbering = Numbering(len(columns))
    return numbering.add(columns, count), len(numbering)


def number_runs(offsets: Ints, items: Ints) -> tuple[Ints, int]:
    """Like `number_rows`, for the runs `items[offsets[i]:offsets[i + 1]]`."""
    count = len(offsets) - 1
    numbers, chain, firsts_ = (np.empty(count, np.int64) for _ in range(3))
    buckets = np.zeros(1 << count.bit_length(), np.int64)
    distinct = _number_runs(
        buckets, len(buckets) - 1, chain, firsts_, offsets, items, count, numbers
    )
    return numbers, distinct


def firsts(numbers: Ints, distinct: int) -> Ints:
    """Where each number first occurs. Every number below `distinct` must occur."""
    found = np.empty(distinct, np.int64)
    _firsts(numbers, len(numbers), found)
    return found


@native
def _look_up(
    buckets: Ints,
    mask: int,
    chain: Ints,
    keys: Ints,
    known: int,
    columns: Ints,
    width: int,
    count: int,
    mode: int,
    numbers: Ints,
) -> int:
    """Buckets and chain hold a key's number plus one, and 0 for none."""
    for row in range(count):
        code = 0
        for j in range(width):
            code = code * MIX
            code = (code ^ (code >> 29)) + columns[j][row]
        number = buckets[code & mask] - 1
        while number >= 0:
            j = 0
            while j < width and keys[number * width + j] == columns[j][row]:
                j += 1
            if j == width:
                break
            number = chain[number] - 1
        if number < 0 and mode == ADD:
            number = known
            known += 1
            for j in range(width):
                keys[number * width + j] = columns[j][row]
            chain[number] = buckets[code & mask]
            buckets[code & mask] = known
        numbers[row] = number
    return known


@native
def _number_runs(
    buckets: Ints,
    mask: int,
    chain: Ints,
    firsts: Ints,
    offsets: Ints,
    items: Ints,
    count: int,
    numbers: Ints,
) -> int:
    known = 0
    for run in range(count):
        start = offsets[run]
        length = offsets[run + 1] - start
        code = length
        for j in range(length):
            code = (code ^ items[start + j]) * MIX
            code ^= code >> 32
        number = buckets[code & mask] - 1
        while number >= 0:
            other = offsets[firsts[number]]
            if offsets[firsts[number] + 1] - other == length:
                j = 0
                while j < length and items[other + j] == items[start + j]:
                    j += 1
                if j == length:
                    break
            number = chain[number] - 1
        if number < 0:
            number = known
            known += 1
            firsts[number] = run
            chain[number] = buckets[code & mask]
            buckets[code & mask] = known
        numbers[run] = number
    return known


@native
def _firsts(numbers: Ints, count: int, found: Ints) -> None:
    for i in range(count):
        found[numbers[count - 1 - i]] = count - 1 - i
