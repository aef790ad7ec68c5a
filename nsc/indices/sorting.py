"""Sort rows of integers, and find the runs of equal ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nsc.arrays import Ints, Mask, offsets_of, owners_of
from nsc.indices.index import Index, Listed, identity
from nsc.jit.loops import addresses, native
from nsc.tuning import TUNING


def sort_rows(columns: Sequence[Ints], count: int) -> tuple[list[Ints], Index]:
    """The rows in increasing order, and where each was. Equal rows keep their order.

    No item is negative. As many columns as fit are packed into one integer with the row's number.
    Sorting those reads memory in order, which a hash table or a counting sort does not.
    """
    columns = [np.ascontiguousarray(column) for column in columns]
    if count < 2 or _is_sorted(addresses(columns), len(columns), count):
        return columns, identity(count)
    widths = [int(column.max()).bit_length() for column in columns]
    row_bits, order, end = count.bit_length(), None, len(columns)
    while end:
        start = end - 1
        while start and row_bits + sum(widths[start - 1 : end]) <= TUNING.sort_key_bits:
            start -= 1
        part = [c if order is None else c[order] for c in columns[start:end]]
        keys, bits = np.empty(count, np.int64), [*widths[start:end], row_bits]
        _pack(addresses(part), np.array([1 << n for n in bits]), len(part), count, keys)
        keys.sort()
        rows = keys & ((1 << row_bits) - 1)
        if len(part) == len(columns):
            return _unpacked(keys, bits), Listed(rows)
        order, end = rows if order is None else order[rows], start
    assert order is not None
    return [column[order] for column in columns], Listed(order)


def _unpacked(keys: Ints, bits: Sequence[int]) -> list[Ints]:
    """All the fields but the last. The first takes the keys' array."""
    columns = []
    for below, own in zip(bits[:1:-1], bits[-2:0:-1], strict=True):
        keys >>= below
        columns.append(keys & ((1 << own) - 1))
    keys >>= bits[1]
    return [keys, *reversed(columns)]


def run_starts(columns: Sequence[Ints], count: int) -> Mask:
    """Whether each row differs from the one before it."""
    starts = np.zeros(count, bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def group(keys: Ints, distinct: int) -> tuple[Ints, Ints | None]:
    """The count of each key, and a stable order that sorts the keys (None if they are sorted)."""
    counts = np.bincount(keys, minlength=distinct)
    if (keys[1:] >= keys[:-1]).all():
        return counts, None
    order = np.empty(len(keys), np.int64)
    _place(np.ascontiguousarray(keys), len(keys), offsets_of(counts), order)
    return counts, order


def sort_runs(offsets: Ints, items: Ints) -> Ints:
    """The items in increasing order within each run."""
    return sort_rows([owners_of(offsets), items], len(items))[0][1]


@native
def _is_sorted(columns: Ints, width: int, count: int) -> int:
    for row in range(1, count):
        for j in range(width):
            if columns[j][row] < columns[j][row - 1]:
                return 0
            if columns[j][row] > columns[j][row - 1]:
                break
    return 1


@native
def _pack(columns: Ints, spans: Ints, width: int, count: int, keys: Ints) -> None:
    for row in range(count):
        key = 0
        for j in range(width):
            key = key * spans[j] + columns[j][row]
        keys[row] = key * spans[width] + row


@native
def _place(keys: Ints, count: int, cursors: Ints, order: Ints) -> None:
    for i in range(count):
        order[cursors[keys[i]]] = i
        cursors[keys[i]] += 1
