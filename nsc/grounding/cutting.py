"""Cut out of a network the rows that some queries reach, at a cost in proportion to them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nsc.arrays import Ints
from nsc.grounding import cutting_loops as loops
from nsc.grounding.wiring import Link, Wiring
from nsc.jit.loops import address, addresses

TABLE = -1  # as the target of a link: a table of values, whose rows keep their numbers
ALL = 1 << 62


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    """Spaces and links. Cutting is fastest if each space comes after those that it reads."""

    sizes: list[int]
    links: list[Link]
    ends: list[tuple[int, int]]  # per link, the space that it leads from and to
    recursions: list[dict[int, Ints]] = field(default_factory=list)  # per space, each row's level


class Cutter:
    """Rows are renumbered in the order of their first use, and in a recursion, by level.

    The working arrays are as long as the network's, but a cut touches only as much as it takes.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._lock = threading.Lock()
        sizes, links, ends = network.sizes, network.links, network.ends
        self._levels = {space: own for each in network.recursions for space, own in each.items()}
        groups = {space: n for n, each in enumerate(network.recursions) for space in each}
        readers = Counter(target for _, target in ends)
        # Rows that only one entry leads to need no mark to be taken just once.
        marked = {
            target
            for link, (source, target) in zip(links, ends, strict=True)
            if link.index is not None or readers[target] > 1 or not readers[source]
        }
        self._from_seeds = [n for n, (source, _) in enumerate(ends) if not readers[source]]
        spaces = list(enumerate(sizes))
        self._arrays: dict[int, list[Ints | None]] = {
            loops.CHOSEN: [_room(size) for size in sizes],
            loops.MARKS: [np.zeros(size, np.int64) if s in marked else None for s, size in spaces],
            loops.LEVELS: [self._levels.get(space) for space, _ in spaces],
            loops.NEW_ROW: [_room(size) if s in groups else None for s, size in spaces],
            loops.OLD_ROW: [_room(size) if s in groups else None for s, size in spaces],
            loops.OFFSETS: [link.offsets for link in links],
            loops.INDEX: [link.index for link in links],
            loops.FOUND_OFFSETS: [None if k.offsets is None else _room(k.rows + 1) for k in links],
            loops.FOUND_INDEX: [_room(link.entries) for link in links],
        }
        numbers = {
            loops.GROUP: [groups.get(space, 0) for space, _ in spaces],
            loops.ORDER: sorted(range(len(links)), key=lambda link: -ends[link][0]),
            loops.FROM: [source for source, _ in ends],
            loops.TO: [target for _, target in ends],
        }
        self._table = np.zeros((loops.COLUMNS, max(len(sizes), len(links), 1)), np.int64)
        for column, arrays in self._arrays.items():
            self._table[column, : len(arrays)] = addresses(arrays)
        for column, values in numbers.items():
            self._table[column, : len(values)] = values
        self._columns = addresses(self._table)

    def __reduce__(self) -> tuple[type[Cutter], tuple[Network]]:
        return Cutter, (self.network,)

    def cut(self, seeds: Mapping[int, Ints]) -> Wiring:
        """`seeds` are rows, maybe repeated, of spaces that no link leads to."""
        network, table = self.network, self._table
        with self._lock:
            out = np.empty(self._choose(seeds, ALL), np.int64)
            loops.emit(self._columns, len(network.sizes), len(network.links), out)
            sizes, entries, at_offsets, at_index, at_levels, depths = table[loops.COUNT :].tolist()
        links = [
            Link(
                None if offsets < 0 else out[offsets : offsets + sizes[source] + 1],
                None if index < 0 else out[index : index + count],
                count,
            )
            for (source, _), count, offsets, index in zip(
                network.ends, entries, at_offsets, at_index, strict=False
            )
        ]
        levels = {s: out[at_levels[s] : at_levels[s] + depths[s] + 1] for s in self._levels}
        return Wiring(sizes[: len(network.sizes)], links, levels)

    def reach(self, seeds: Mapping[int, Ints], stride: int) -> tuple[list[Ints], list[Link]]:
        """The rows of each space that the seeds reach, in no order of levels, and their links.

        The seeds are followed to the end `stride` at a time, so what those reach lies together.
        The result takes over the working arrays, and the cutter is spent.
        """
        self._choose(seeds, stride)
        counts, entries = self._table[loops.COUNT : loops.ENTRIES + 1].tolist()
        chosen, marks, offsets, index = (
            self._arrays.pop(c)
            for c in (loops.CHOSEN, loops.MARKS, loops.FOUND_OFFSETS, loops.FOUND_INDEX)
        )
        links = []
        for number, (source, target) in enumerate(self.network.ends):
            bounds, count = offsets[number], entries[number]
            found = None if marks[target] is None else _first(index[number], count)
            if bounds is not None:
                bounds = _first(bounds, counts[source] + 1)
            links.append(Link(bounds, found, count).simplified())
        return [
            seeds[s] if s in seeds else _first(own, counts[s]) for s, own in enumerate(chosen)
        ], links

    def _choose(self, seeds: Mapping[int, Ints], stride: int) -> int:
        self._table[loops.SEEDS] = 0
        for space, rows in seeds.items():
            self._sow(space, rows)
        return loops.choose(self._columns, len(self.network.sizes), len(self.network.links), stride)

    def _sow(self, space: int, rows: Ints) -> None:
        network = self.network
        if len(rows) and rows.view(np.uint64).max() >= network.sizes[space]:
            raise IndexError(f"space {space} has no such row")
        self._table[loops.CHOSEN, space], self._table[loops.SEEDS, space] = address(rows), len(rows)
        for number in self._from_seeds:  # repeated seeds may have more entries than all the rows
            if network.ends[number][0] == space:
                offsets, entries = network.links[number].offsets, len(rows)
                if offsets is not None:
                    self._make_room(loops.FOUND_OFFSETS, number, len(rows) + 1)
                    entries = int((offsets[1:][rows] - offsets[rows]).sum())
                self._make_room(loops.FOUND_INDEX, number, entries)

    def _make_room(self, column: int, link: int, size: int) -> None:
        array = self._arrays[column][link]
        if array is None or len(array) < size:
            array = self._arrays[column][link] = _room(size)
            self._table[column, link] = address(array)


def _room(size: int) -> Ints:
    return np.empty(size, np.int64)


def _first(array: Ints | None, count: int) -> Ints:
    """The start of an array, which keeps no much larger one alive."""
    assert array is not None
    return array[:count] if 2 * count > len(array) else array[:count].copy()
