"""Levels of the rows of a recursion, or the cycle that leaves them without."""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from nsc.arrays import Ints, offsets_of
from nsc.grounding.cutting import Network
from nsc.grounding.propagation import propagate


class Cycle(Exception):
    def __init__(self, rows: list[tuple[int, int]]) -> None:
        self.rows = rows  # (space, row), each reading the next, and the last the first


def levels(network: Network, spaces: Sequence[int], back: Container[int]) -> dict[int, Ints]:
    """The lowest levels at which no row reads a later one, nor its own through a `back` link."""
    starts = offsets_of(np.array([network.sizes[space] for space in spaces]))
    first = dict(zip(spaces, starts.tolist(), strict=False))
    inside = [n for n, (a, b) in enumerate(network.ends) if a in first and b in first]
    links = [(network.links[n], *network.ends[n]) for n in inside]
    readers = np.concatenate([first[a] + link.owners() for link, a, _ in links])
    sources = np.concatenate([first[b] + link.targets() for link, _, b in links])
    lengths = np.repeat([int(n in back) for n in inside], [link.entries for link, _, _ in links])
    found = propagate(np.bincount(readers, minlength=starts[-1]), sources, readers, lengths)
    if (found < 0).any():
        stuck = found[sources] < 0
        reads = np.empty(len(found), np.int64)
        reads[readers[stuck]] = sources[stuck]
        path: dict[int, int] = {}
        node = int(np.argmin(found))
        while node not in path:
            path[node], node = len(path), int(reads[node])
        cycle = np.array(list(path)[path[node] :])
        owners = np.searchsorted(starts, cycle, "right") - 1
        raise Cycle([(spaces[o], int(n - starts[o])) for n, o in zip(cycle, owners, strict=True)])
    return dict(zip(spaces, np.split(found, starts[1:-1]), strict=True))
