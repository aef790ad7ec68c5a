"""Cut out of a layout the rows that some queries reach, at a cost in proportion to those rows."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from nsc.arrays import Ints
from nsc.batching.blocks import between_blocks
from nsc.batching.frame import Frame
from nsc.graph.layout import GraphLayout
from nsc.indices.index import RECORD, Index, Listed, identity, item
from nsc.indices.link import Link
from nsc.indices.wiring import (
    IS_POINTER,
    NUMBER,
    OFFSETS,
    TABLE,
    TARGET,
    TARGETS,
    LinkRecords,
    Walker,
)
from nsc.jit.loops import address, addresses, native

# The fields of a space, as the native loops read it.
(
    RECURSION,  # its number, or -1
    ROWS,  # room for the rows of the chosen blocks; 0 if each block is a row
    SORTED,  # room for those in the order of their levels
    PLACES,  # for each row that is chosen, its number in the batch
    BOUNDS,  # the record of the index of its blocks
) = range(5)
LEVELS = BOUNDS + RECORD  # and of its rows' levels

# What a cut reports, by space or by link. The last three are places in the output, or -1.
REPORTS = 6
SIZE, DEPTH, ENTRIES, LEVELS_AT, OFFSETS_AT, TARGETS_AT = range(REPORTS)


class Cutter:
    """Takes whole blocks, in the order of their first use, and their rows in their inner order.

    The rows of a recursion are then sorted by level. The working arrays are as long as the spaces,
    but a cut touches only as much as it takes.
    """

    def __init__(self, layout: GraphLayout, bounds: list[Index]) -> None:
        self._wiring = wiring = layout.wiring
        is_plain = all(own.is_identity for own in bounds)
        self._walker = walker = Walker(wiring if is_plain else between_blocks(wiring, bounds))
        self._records = walker.records if is_plain else LinkRecords(wiring)
        self._recursions = {s: n for n, spaces in enumerate(layout.recursions) for s in spaces}
        self._lock = threading.Lock()
        self._kept: list[object] = [layout, bounds]  # all that the addresses point into

        def kept(array: Ints) -> int:
            self._kept.append(array)
            return address(array)

        def record(space: int) -> int:
            size, own, recursion = (
                wiring.sizes[space],
                bounds[space],
                self._recursions.get(space, -1),
            )
            levels = identity(0) if recursion < 0 else layout.recursions[recursion][space]
            wanted = not own.is_identity, recursion >= 0, True
            arrays = (kept(np.empty(size, np.int64)) if each else 0 for each in wanted)
            return kept(np.array([recursion, *arrays, *own.record(), *levels.record()]))

        count = len(wiring.sizes)
        self._report = np.zeros((REPORTS, max(count, len(wiring.links))), np.int64)
        spaces, chosen = np.array([*map(record, range(count))]), np.zeros(count, np.int64)
        shared = spaces, self._records.links, self._records.starts, chosen, addresses(self._report)
        self._shared: list[Any] = [*map(kept, shared), count]
        self._found: list[Any] = [*map(address, (walker.found_at, walker.counts, walker.marks_at))]

    def cut(self, seeds: Mapping[int, Ints]) -> Frame:
        """`seeds` are rows, maybe repeated, of the spaces that no link leads to."""
        with self._lock:
            self._walker.walk(seeds)
            out = np.empty(_measure(*self._shared, *self._found), np.int64)
            _write(out, *self._shared)
            sizes, depths, entries, levels_at, offsets_at, targets_at = self._report.tolist()
        links = [
            Link(
                identity(count + 1) if at < 0 else Listed(out[at : at + sizes[reader] + 1]),
                identity(count) if start < 0 else Listed(out[start : start + count]),
            )
            for (reader, _), count, at, start in zip(
                self._wiring.ends, entries, offsets_at, targets_at, strict=False
            )
        ]
        levels = {
            space: out[levels_at[space] : levels_at[space] + depths[recursion] + 1]
            for space, recursion in self._recursions.items()
        }
        return Frame(sizes[: len(self._wiring.sizes)], links, levels)


@native
def _measure(
    spaces: Ints,
    links: Ints,
    starts: Ints,
    chosen: Ints,
    report: Ints,
    count: int,
    found: Ints,
    found_counts: Ints,
    marks: Ints,
) -> int:
    """List the rows of the blocks that were found, clear their marks, and size the output."""
    for number in range(count):
        report[DEPTH][number] = 0
    room = 0
    for number in range(count):
        space = spaces[number]
        blocks = found[number]
        rows = blocks
        size = found_counts[number]
        for i in range(size):
            marks[number][blocks[i]] = 0
        if space[ROWS]:
            rows = space[ROWS]
            size = 0
            for i in range(found_counts[number]):
                for row in range(
                    item(space, BOUNDS, blocks[i]), item(space, BOUNDS, blocks[i] + 1)
                ):
                    rows[size] = row
                    size += 1
        chosen[number] = rows
        report[SIZE][number] = size
        for k in range(starts[number], starts[number + 1]):
            link = links[k]
            entries = size
            if not link[IS_POINTER]:
                entries = 0
                for i in range(found_counts[number]):
                    entries += item(link, OFFSETS, item(space, BOUNDS, blocks[i] + 1))
                    entries -= item(link, OFFSETS, item(space, BOUNDS, blocks[i]))
                room += size + 1
            report[ENTRIES][link[NUMBER]] = entries
            room += entries
        if space[RECURSION] >= 0:
            places = space[PLACES]  # they hold the levels for now
            depth = report[DEPTH][space[RECURSION]]
            for i in range(size):
                places[rows[i]] = item(space, LEVELS, rows[i])
                depth = max(depth, places[rows[i]] + 1)
            report[DEPTH][space[RECURSION]] = depth
    for number in range(count):
        if spaces[number][RECURSION] >= 0:
            room += report[DEPTH][spaces[number][RECURSION]] + 2
    return room


@native
def _write(
    out: Ints, spaces: Ints, links: Ints, starts: Ints, chosen: Ints, report: Ints, count: int
) -> None:
    """Number the chosen rows, and write the levels and the links with those numbers."""
    at = 0
    for number in range(count):
        space = spaces[number]
        if space[RECURSION] < 0:
            for i in range(report[SIZE][number]):
                space[PLACES][chosen[number][i]] = i
            continue
        depth = report[DEPTH][space[RECURSION]]
        _sort_by_level(space, chosen[number], report[SIZE][number], depth, out, at)
        chosen[number] = space[SORTED]
        report[LEVELS_AT][number] = at
        at += depth + 1
    for number in range(count):
        for k in range(starts[number], starts[number + 1]):
            places = 0
            if links[k][TARGET] != TABLE:
                places = spaces[links[k][TARGET]][PLACES]
            at = _write_link(
                links[k], chosen[number], report[SIZE][number], places, report, out, at
            )


@native
def _sort_by_level(space: Ints, rows: Ints, size: int, depth: int, out: Ints, at: int) -> None:
    """A counting sort, whose cursors end as the first row of each level."""
    places = space[PLACES]
    for level in range(depth + 2):
        out[at + level] = 0
    for i in range(size):
        out[at + places[rows[i]] + 2] += 1
    for level in range(depth):
        out[at + level + 2] += out[at + level + 1]
    for i in range(size):
        cursor = at + places[rows[i]] + 1
        place = out[cursor]
        out[cursor] = place + 1
        places[rows[i]] = place
        space[SORTED][place] = rows[i]


@native
def _write_link(
    link: Ints, rows: Ints, size: int, places: Any, report: Ints, out: Ints, at: int
) -> int:
    """Gives where the next array goes. Targets that only count up are not kept."""
    written = 0
    report[OFFSETS_AT][link[NUMBER]] = -1
    if link[IS_POINTER]:
        for i in range(size):
            out[at + i] = item(link, TARGETS, rows[i])
        written = size
    else:
        offsets = at
        report[OFFSETS_AT][link[NUMBER]] = offsets
        out[offsets] = 0
        at += size + 1
        for i in range(size):
            for entry in range(item(link, OFFSETS, rows[i]), item(link, OFFSETS, rows[i] + 1)):
                out[at + written] = item(link, TARGETS, entry)
                written += 1
            out[offsets + i + 1] = written
    moved = 0
    for i in range(written):
        if places:
            out[at + i] = places[out[at + i]]
        moved |= out[at + i] ^ i
    report[TARGETS_AT][link[NUMBER]] = -1
    if not moved:
        return at
    report[TARGETS_AT][link[NUMBER]] = at
    return at + written
