"""Levels of the rows of a recursion, or the cycle that leaves them without."""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from nsc.arrays import Ints, offsets_of
from nsc.grounding.cutting import Network
from nsc.grounding.propagation import Edges, propagate


class Cycle(Exception):
    def __init__(self, rows: list[tuple[int, int]]) -> None:
        self.rows = rows  # (space, row), each reading the next, and the last the first


def levels(network: Network, spaces: Sequence[int], back: Container[int]) -> dict[int, Ints]:
    """The lowest levels at which no row reads a later one, nor its own through a `back` link."""
    starts = offsets_of(np.array([network.sizes[space] for space in spaces]))
    first = dict(zip(spaces, starts.tolist(), strict=False))
    needed, edges = np.zeros(starts[-1], np.int64), []
    for number, (link, (reader, source)) in enumerate(
        zip(network.links, network.ends, strict=True)
    ):
        if reader in first and source in first:
            needed[first[reader] : first[reader] + link.rows] += (
                1 if link.offsets is None else link.counts()
            )
            owners = None if link.offsets is None else link.owners()
            edges.append(
                Edges(
                    link.entries,
                    link.index,
                    first[source],
                    owners,
                    first[reader],
                    int(number in back),
                )
            )
    found = propagate(needed, edges)
    if (found < 0).any():
        reads = np.empty(len(found), np.int64)
        for count, index, source, owners, reader, _ in edges:
            sources = source + (np.arange(count) if index is None else index)
            stuck = np.flatnonzero(found[sources] < 0)
            reads[reader + (stuck if owners is None else owners[stuck])] = sources[stuck]
        path: dict[int, int] = {}
        node = int(np.argmin(found))
        while node not in path:
            path[node], node = len(path), int(reads[node])
        cycle = np.array(list(path)[path[node] :])
        holders = np.searchsorted(starts, cycle, "right") - 1
        raise Cycle([(spaces[o], int(n - starts[o])) for n, o in zip(cycle, holders, strict=True)])
    return dict(zip(spaces, np.split(found, starts[1:-1]), strict=True))
