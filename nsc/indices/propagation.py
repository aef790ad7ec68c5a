"""One walk over a graph, each node after those that it waits for."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nsc.arrays import Ints
from nsc.indices.index import RECORD, Index, item
from nsc.jit.loops import native


class Arcs(NamedTuple):
    """From the nodes `sources[i] + source_base` to the nodes `targets[i] + target_base`."""

    sources: Index
    source_base: int
    targets: Index
    target_base: int
    length: int = 0  # or 1


def propagate(needed: Ints, arcs: Iterable[Arcs]) -> Ints:
    """Reach each node once `needed` of its incoming arcs come from reached nodes.

    Gives -1 for a node that is never reached, and for the others the longest path to them.
    Overwrites `needed`.
    """
    arcs = list(arcs)
    last, depths = np.zeros(len(needed), np.int64), np.zeros(len(needed), np.int64)
    cells, at = np.empty(2 * sum(each.sources.size for each in arcs) + 2, np.int64), 2
    for sources, source_base, targets, target_base, length in arcs:
        ends = np.array([*sources.record(), *targets.record()])
        at = _list_arcs(last, cells, at, sources.size, ends, source_base, target_base, length)
    _propagate(len(needed), needed, last, cells, depths, np.empty(len(needed), np.int64))
    depths[needed > 0] = -1
    return depths


@native
def _list_arcs(
    last: Ints,
    cells: Ints,
    at: int,
    count: int,
    ends: Ints,
    source_base: int,
    target_base: int,
    length: int,
) -> int:
    """A node's arcs are a linked list of cells: twice the target plus the length, and the next."""
    for i in range(count):
        source = item(ends, 0, i) + source_base
        cells[at] = 2 * (item(ends, RECORD, i) + target_base) + length
        cells[at + 1] = last[source]
        last[source] = at
        at += 2
    return at


@native
def _propagate(
    count: int, missing: Ints, last: Ints, cells: Ints, depths: Ints, stack: Ints
) -> None:
    """Depth first, which follows one sequence to its end while its rows are in the cache."""
    top = 0
    for node in range(count):
        if missing[node] == 0:
            stack[top] = node
            top += 1
    while top:
        top -= 1
        node = stack[top]
        cell = last[node]
        while cell:
            target = cells[cell] >> 1
            depths[target] = max(depths[target], depths[node] + (cells[cell] & 1))
            missing[target] -= 1
            if missing[target] == 0:
                stack[top] = target
                top += 1
            cell = cells[cell + 1]
