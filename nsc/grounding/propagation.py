"""One pass over a graph, each node after those that it waits for."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nsc.arrays import Ints
from nsc.jit.loops import native


class Edges(NamedTuple):
    """From `sources[i] + source_base` to `targets[i] + target_base`. None is 0, 1, 2, ..."""

    size: int
    sources: Ints | None
    source_base: int
    targets: Ints | None
    target_base: int
    length: int = 0  # or 1


def propagate(needed: Ints, edges: Iterable[Edges]) -> Ints:
    """Reach each node once `needed` of its incoming edges come from reached nodes.

    Gives -1 for a node that is never reached, and for the others the longest path to them.
    Overwrites `needed`.
    """
    edges = list(edges)
    last, depths = np.zeros(len(needed), np.int64), np.zeros(len(needed), np.int64)
    cells, at = np.empty(2 * sum(each.size for each in edges) + 2, np.int64), 2
    for count, sources, source_base, targets, target_base, length in edges:
        at = _list_edges(last, cells, at, count, sources, source_base, targets, target_base, length)
    _propagate(len(needed), needed, last, cells, depths, np.empty(len(needed), np.int64))
    depths[needed > 0] = -1
    return depths


@native
def _list_edges(
    last: Ints,
    cells: Ints,
    at: int,
    count: int,
    sources: Ints | None,
    source_base: int,
    targets: Ints | None,
    target_base: int,
    length: int,
) -> int:
    """A node's edges are a linked list of cells: twice the target plus the length, and the next."""
    for i in range(count):
        source = i
        target = i
        if sources:
            source = sources[i]
        if targets:
            target = targets[i]
        cells[at] = 2 * (target + target_base) + length
        cells[at + 1] = last[source + source_base]
        last[source + source_base] = at
        at += 2
    return at


@native
def _propagate(
    count: int, missing: Ints, last: Ints, cells: Ints, depths: Ints, stack: Ints
) -> int:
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
    return 0
