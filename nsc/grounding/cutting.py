"""Cut out of a network the rows that some queries reach, at a cost in proportion to them."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nsc.arrays import Ints
from nsc.grounding.stages import Edge, Graph, Stage
from nsc.grounding.wiring import Link, Wiring
from nsc.jit.loops import address, addresses, native

TABLE = -1  # as the target of a link: a table of values, whose rows keep their numbers
ALL = 1 << 62
MOST_LINKS_FOR_ONE_BY_ONE = 256  # each step of each seed looks at all links


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    """Spaces and links. Cutting is fastest if each space comes after those that it reads."""

    sizes: list[int]
    links: list[Link]
    ends: list[tuple[int, int]]  # per link, the space that it leads from and to
    recursions: list[dict[int, Ints]] = field(default_factory=list)  # per space, each row's level


class Cutter:
    """Rows are renumbered in the order of their first use, and in a recursion, by level."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._lock = threading.Lock()
        sizes, links = network.sizes, network.links
        self._chosen = [np.empty(size, np.int64) for size in sizes]
        self._marks = [np.zeros(size, np.int64) for size in sizes]
        levels = {space: own for spaces in network.recursions for space, own in spaces.items()}
        groups = {space: n for n, spaces in enumerate(network.recursions) for space in spaces}
        self._levelled = sorted(levels)
        order = sorted(range(len(links)), key=lambda link: -network.ends[link][0])
        columns = {
            CHOSEN: addresses(self._chosen),
            MARKS: addresses(self._marks),
            LEVELS: addresses(levels.get(space) for space in range(len(sizes))),
            GROUP: np.array([groups.get(space, 0) for space in range(len(sizes))], np.int64),
            ORDER: np.array(order, np.int64),
            FROM: np.array([ends[0] for ends in network.ends], np.int64),
            TO: np.array([ends[1] for ends in network.ends], np.int64),
            OFFSETS: addresses(link.offsets for link in links),
            INDEX: addresses(link.index for link in links),
        }
        self._table = np.zeros((COLUMNS, max(len(sizes), len(links), 1)), np.int64)
        for column, values in columns.items():
            self._table[column, : len(values)] = values
        self._columns = addresses(self._table)
        self._arguments = self._columns, len(sizes), len(links)

    def __reduce__(self) -> tuple[type[Cutter], tuple[Network]]:
        return Cutter, (self.network,)

    def cut(self, seeds: Mapping[int, Ints], stride: int = ALL) -> Wiring:
        """`seeds` are rows, maybe repeated, of spaces that no link leads to.

        They are followed to the end `stride` at a time, so what those reach ends up together.
        """
        table, spaces, links = self._table, len(self._chosen), len(self.network.links)
        with self._lock:
            table[COUNT : SEEDS + 1] = 0
            for space, rows in seeds.items():
                if len(rows) and not 0 <= rows.min() <= rows.max() < self.network.sizes[space]:
                    raise IndexError(f"space {space} has no such row")
                table[CHOSEN, space], table[SEEDS, space] = address(rows), len(rows)
            out = np.empty(_choose(*self._arguments, stride), np.int64)
            _emit(*self._arguments, out)
            sizes, _, entries, at_offsets, at_index, at_levels, depths = table[COUNT:].tolist()
        cut = []
        for link in range(links):
            start, count = at_offsets[link], sizes[self.network.ends[link][0]]
            offsets = None if start < 0 else out[start : start + count + 1]
            start = at_index[link]
            index = None if start < 0 else out[start : start + entries[link]]
            cut.append(Link(offsets, index, entries[link]))
        levels = {s: out[at_levels[s] : at_levels[s] + depths[s] + 1] for s in self._levelled}
        return Wiring(sizes[:spaces], cut, levels)

    def chosen(self, space: int, count: int) -> Ints:
        """The old numbers of the rows that the last cut took from a space without seeds."""
        return self._chosen[space][:count]


def network_of(stages: Sequence[Stage]) -> Network:
    """A space for each stage, and a link for each input."""
    edges = [(number, edge) for number, stage in enumerate(stages) for edge in stage.inputs]
    ends = [(number, edge.source) for number, edge in edges]
    return Network([stage.size for stage in stages], [edge.link for _, edge in edges], ends)


def prune(graph: Graph) -> tuple[Graph, dict[int, Stage]]:
    """Just the rows that the roots need, in postorder; and each stage by its old number."""
    stages = _renumbered(graph, order := graph.postorder())
    roots = [order.index(root) for root in graph.roots]
    cutter = Cutter(network_of(stages))
    # A batch reads few sequences in full, so the steps of each had best lie together.
    ends = cutter.network.ends
    one_by_one = len(ends) <= MOST_LINKS_FOR_ONE_BY_ONE and any(b >= a for a, b in ends)
    seeds = {root: np.arange(stages[root].size) for root in roots}
    wiring = cutter.cut(seeds, 1 if one_by_one else ALL)
    links = iter(wiring.links)
    for number, (stage, size) in enumerate(zip(stages, wiring.sizes, strict=True)):
        rows = slice(None) if number in roots else cutter.chosen(number, size)
        stages[number] = replace(
            stage,
            size=size,
            inputs=tuple(Edge(source, _tightened(next(links))) for source, _ in stage.inputs),
            picks=None if stage.picks is None else stage.picks[rows],
            atoms=None if stage.atoms is None else stage.atoms[rows],
        )
    kept = Graph(stages, roots).postorder()
    pruned = Graph(_renumbered(Graph(stages, roots), kept), [kept.index(root) for root in roots])
    return pruned, {order[number]: stages[number] for number in kept}


def _renumbered(graph: Graph, order: list[int]) -> list[Stage]:
    position = {old: new for new, old in enumerate(order)}
    return [
        replace(
            stage, inputs=tuple(Edge(position[s], link) for s, link in stage.inputs if link.entries)
        )
        for stage in (graph.stages[old] for old in order)
    ]


def _tightened(link: Link) -> Link:
    """A pointer where it can be, in arrays of its own that keep no larger one alive."""
    index = None if link.index is None else link.index.copy()
    return (
        Link(None, index, link.entries) if link.offsets is None else Link.of(link.counts(), index)
    )


# The columns of the cutter's table. Each has a value per space, or per link.
COLUMNS = 18
(
    CHOSEN,  # space: the rows taken so far
    MARKS,  # space: for each row its new number plus one, or 0; all 0 between cuts
    LEVELS,  # space: each row's level, or no array
    GROUP,  # space: its recursion
    DONE,  # space: how many of the chosen rows have been followed
    TOP,  # recursion: how many levels the cut has
    ORDER,  # the links, sorted by the space that they lead from, downward
    FROM,
    TO,
    OFFSETS,
    INDEX,
    COUNT,  # space: how many rows are chosen
    SEEDS,  # space: how many it has; they count as chosen once their turn has come
    ENTRIES,
    AT_OFFSETS,  # link: where its new array is in the output, or -1 if it needs none
    AT_INDEX,
    AT_LEVELS,
    DEPTH,
) = range(COLUMNS)


@native
def _choose(table: Ints, spaces: int, links: int, stride: int) -> int:
    """Mark all that the seeds reach. Gives a bound on the size of the output."""
    counts = table[COUNT]
    for space in range(spaces):
        table[DONE][space] = 0
        table[TOP][space] = 0
    for link in range(links):
        table[ENTRIES][link] = 0
    progress = 0
    while True:
        if not progress:
            for space in range(spaces):
                more = min(max(table[SEEDS][space] - counts[space], 0), stride)
                counts[space] += more
                progress += more
            if not progress:
                break
        progress = 0
        k = 0
        while k < links:
            space = table[FROM][table[ORDER][k]]
            rows = table[CHOSEN][space]
            first = table[DONE][space]
            last = counts[space]
            table[DONE][space] = last
            progress += last - first
            while k < links and table[FROM][table[ORDER][k]] == space:
                link = table[ORDER][k]
                k += 1
                offsets = table[OFFSETS][link]
                index = table[INDEX][link]
                target = table[TO][link]
                if target == TABLE:
                    table[ENTRIES][link] += last - first
                    continue
                marks = table[MARKS][target]
                chosen = table[CHOSEN][target]
                count = counts[target]
                entries = 0
                for i in range(first, last):
                    start = rows[i]
                    stop = start + 1
                    if offsets:
                        stop = offsets[stop]
                        start = offsets[start]
                    entries += stop - start
                    for entry in range(start, stop):
                        row = entry
                        if index:
                            row = index[entry]
                        if not marks[row]:
                            chosen[count] = row
                            count += 1
                            marks[row] = count
                counts[target] = count
                table[ENTRIES][link] += entries
    room = 0
    for space in range(spaces):
        if table[LEVELS][space]:
            top = table[TOP][table[GROUP][space]]
            for i in range(counts[space]):
                top = max(top, table[LEVELS][space][table[CHOSEN][space][i]] + 1)
            table[TOP][table[GROUP][space]] = top
    for space in range(spaces):
        if table[LEVELS][space]:
            room += table[TOP][table[GROUP][space]] + 2 + counts[space]
    for link in range(links):
        room += table[ENTRIES][link] + counts[table[FROM][link]] + 1
    return room


@native
def _emit(table: Ints, spaces: int, links: int, out: Ints) -> int:
    """Sort recursive rows by level, write the new links, and clear the marks."""
    counts = table[COUNT]
    at = 0
    for space in range(spaces):
        levels = table[LEVELS][space]
        if not levels:
            continue
        rows = table[CHOSEN][space]
        depth = table[TOP][table[GROUP][space]]
        table[AT_LEVELS][space] = at
        table[DEPTH][space] = depth
        spare = at + depth + 2
        for level in range(depth + 2):
            out[at + level] = 0
        for i in range(counts[space]):
            out[spare + i] = rows[i]
            out[at + levels[rows[i]] + 2] += 1
        for level in range(depth):
            out[at + level + 2] += out[at + level + 1]
        for i in range(counts[space]):
            row = out[spare + i]
            cursor = at + levels[row] + 1
            rows[out[cursor]] = row
            out[cursor] += 1
            table[MARKS][space][row] = out[cursor]
        at += depth + 1
    for link in range(links):
        rows = table[CHOSEN][table[FROM][link]]
        count = counts[table[FROM][link]]
        offsets = table[OFFSETS][link]
        index = table[INDEX][link]
        target = table[TO][link]
        table[AT_OFFSETS][link] = -1
        if offsets:
            table[AT_OFFSETS][link] = at
            out[at] = 0
            for i in range(count):
                out[at + i + 1] = out[at + i] + offsets[rows[i] + 1] - offsets[rows[i]]
            at += count + 1
        written = 0
        moved = 0
        for i in range(count):
            start = rows[i]
            stop = start + 1
            if offsets:
                stop = offsets[stop]
                start = offsets[start]
            for entry in range(start, stop):
                row = entry
                if index:
                    row = index[entry]
                if target != TABLE:
                    row = table[MARKS][target][row] - 1
                out[at + written] = row
                if row != written:
                    moved = 1
                written += 1
        table[AT_INDEX][link] = -1
        if moved:
            table[AT_INDEX][link] = at
            at += written
    for link in range(links):
        target = table[TO][link]
        if target != TABLE and table[DONE][target] >= 0:
            table[DONE][target] = -1
            for i in range(counts[target]):
                table[MARKS][target][table[CHOSEN][target][i]] = 0
    return at
