"""Fit a program and a large dataset to each other, so that each batch has less to cut and to do.

What depends on no weight is computed for the whole dataset, and becomes a table. Each route that
the program follows becomes one link, and the spaces on its way go. Spaces whose rows every batch
needs together become one, and so do their equal links.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from nsc.arrays import Floats, Ints
from nsc.backends.context import Context, Setting
from nsc.backends.executable import Executable, fixed_nodes
from nsc.batching.blocks import blocks_of, owners_in
from nsc.batching.cutting import Cutter
from nsc.batching.frame import Frame
from nsc.batching.tables import ValueTable
from nsc.batching.tiles import Tiles
from nsc.compiler import ir
from nsc.compiler.checker import checked
from nsc.compiler.dots import fuse_dots
from nsc.compiler.ir import Node, Program, Route
from nsc.compiler.passes.common import merge_equal_nodes
from nsc.compiler.rewriting import rewrite
from nsc.compiler.schedule import schedule
from nsc.graph.layout import GraphLayout
from nsc.indices.index import Index, Listed, Pool, identity
from nsc.indices.link import Link, is_steady
from nsc.indices.wiring import TABLE, Wiring
from nsc.language.shapes import size
from nsc.tuning import TUNING


class Tailored(NamedTuple):
    """A program for the frames of a cutter. The spaces of its outputs have kept their numbers."""

    program: Program
    cutter: Cutter
    tables: Sequence[ValueTable]  # which follow those of the dataset
    queries: Mapping[int | None, int]  # for each output's space, a link to its rows' own numbers
    key: Hashable  # equal for equal programs, of those that are made from one


def tailor(
    program: Program,
    layout: GraphLayout,
    tables: Sequence[ValueTable],
    setting: Setting,
    live: Collection[int],
    groups: Mapping[int, Ints],
) -> Tailored:
    """`program` has no `LinearSum`. `groups` are as for `owners_in`; no batch may part one."""
    wiring, nodes = layout.wiring, program.nodes()
    whole = Frame(wiring.sizes, wiring.links, {})
    folded = _foldable(program, whole, tables, live)
    computed = _computed(folded, program, Context(whole, tables, (), setting))
    made = [table for table, _ in computed]
    places = {node: number for number, node in enumerate(folded)}

    links = _Links(wiring, Pool())
    roots = dict.fromkeys(node.space for node in program.outputs)

    def direct(node: Node, old: Node) -> Node:
        if old in places:
            link = links.add(Link.pointer(computed[places[old]][1]), node.space, TABLE)
            return Node(ir.Data(len(tables) + places[old], link), (), *_rest(node))
        data = node.inputs[0].op if isinstance(node.op, ir.Gather) else None
        if isinstance(data, ir.Data) and data.table not in live:
            link = links.add(
                links.before(whole.link(ir.reads(node)[0].route), data.link), node.space, TABLE
            )
            return Node(ir.Data(data.table, link), (), *_rest(node))
        return _relinked(node, lambda route: (links.along(whole, route),))

    program = rewrite(program, direct)
    queries = {space: links.own(space) for space in roots}
    used = {link for node in program.nodes() for link in _links_of(node)} | {*queries.values()}
    composed = links.wiring(sorted(used))

    owners, apart = (
        owners_in(composed, groups),
        {*roots, *(s for own in layout.recursions for s in own)},
    )
    first: dict[Hashable, int] = {}
    twin = {TABLE: TABLE} | {
        space: first.setdefault(space if space in apart else Listed(own), space)
        for space, own in enumerate(owners)
    }
    merged = _Links(wiring, links.pool)

    def moved(number: int) -> Route:
        reader, source = (twin[space] for space in links.ends[number])
        is_same_row = links.links[number].is_identity and reader == source and reader not in apart
        return () if is_same_row else (merged.add(links.links[number], reader, source),)

    def merge(node: Node, _: Node) -> Node:
        space = None if node.space is None else twin[node.space]
        return _relinked(replace(node, space=space), lambda route: moved(*route))

    program = rewrite(program, merge)
    queries = {space: moved(link)[0] for space, link in queries.items()}
    final = merged.wiring(range(len(merged.links)))
    pointers = frozenset(number for number, link in enumerate(final.links) if link.is_pointer)
    broad = {
        number: link.targets.is_identity
        for number, link in enumerate(final.links)
        if link.entries >= TUNING.fewest_in_lanes * link.rows and not link.is_pointer
    }
    steady = frozenset(number for number, link in enumerate(final.links) if is_steady([link]))
    program = replace(program, pointers=pointers, narrow=pointers, ends=final.ends)
    program = fuse_dots(replace(program, broad=broad, steady=steady))
    choices = map(nodes.index, folded), twin.values(), links.log, merged.log, broad.items()
    key: tuple[Hashable, ...] = pointers, steady, *(tuple(own) for own in choices)
    bounds = [
        identity(len(own) + 1) if space in roots else blocks_of(own)
        for space, own in enumerate(owners)
    ]
    root, *others = (space or 0 for space in roots)
    tiles = None if others else Tiles.of(final, layout.recursions, root)
    cutter = Cutter(final, layout.recursions, bounds, tiles=tiles)
    return Tailored(checked(merge_equal_nodes(program)), cutter, made, queries, key)


class _Links:
    """The links of a new wiring, on the spaces of an old one. Equal ones get one number."""

    def __init__(self, old: Wiring, pool: Pool) -> None:
        self._old, self.pool = old, pool
        self.links: list[Link] = []
        self.ends: list[tuple[int, int]] = []
        self.log: list[int] = []  # each number that was given
        self._numbers: dict[Hashable, int] = {}

    def add(self, link: Link, reader: int | None, source: int) -> int:
        assert reader is not None
        link = link.pooled(self.pool)
        self.log.append(self._numbers.setdefault((link, reader, source), len(self.links)))
        if self.log[-1] == len(self.links):
            self.links.append(link)
            self.ends.append((reader, source))
        return self.log[-1]

    def along(self, whole: Frame, route: Route) -> int:
        return self.add(
            whole.link(route), self._old.ends[route[0]][0], self._old.ends[route[-1]][1]
        )

    def before(self, link: Link, then: int) -> Link:
        return link.follow(self.links[then])

    def own(self, space: int | None) -> int:
        assert space is not None
        return self.add(Link.identity(self._old.sizes[space]), space, TABLE)

    def wiring(self, numbers: Collection[int]) -> Wiring:
        return Wiring(
            self._old.sizes, [self.links[n] for n in numbers], [self.ends[n] for n in numbers]
        )


def _rest(node: Node) -> tuple[int | None, int, ir.Origin]:
    return node.space, node.width, node.origin


def _links_of(node: Node) -> list[int]:
    found: list[int] = []
    _relinked(node, lambda route: found.extend(route) or route)  # type: ignore[func-returns-value]
    return found


def _relinked(node: Node, new: Callable[[Route], Route]) -> Node:
    """With `new` for each route that is not empty. A `Count` needs none: it becomes a table."""

    def routed(route: Route) -> Route:
        return route and new(route)

    op: ir.Op
    match node.op:
        case ir.Data(_, link) | ir.Lookup(link):
            op = replace(node.op, link=new((link,))[0])
        case ir.Gather(route) | ir.Stack(route):
            if not (route := routed(route)):
                return node.inputs[0]
            op = type(node.op)(route)
        case ir.Reduce(how, routes):
            op = ir.Reduce(how, tuple((routed(a), b and routed(b)) for a, b in routes))
        case _:
            return node
    return replace(node, op=op)


def _foldable(
    program: Program, whole: Frame, tables: Sequence[ValueTable], live: Collection[int]
) -> list[Node]:
    """The last nodes that depend on no weight, and are not much larger than the dataset."""
    steps = schedule(program, fuse=False)
    fixed, ready = fixed_nodes(program, steps, live), set[Node]()
    numbers = sum(table.rows * size(table.shape) for table in tables)
    most = TUNING.largest_folded * (numbers + sum(link.entries for link in whole.links))
    for node in steps:
        if isinstance(node, Node) and node in fixed and ready.issuperset(node.inputs):
            is_small = whole.rows(node.space) * node.width <= most or not node.inputs
            if is_small and not isinstance(node.op, ir.State):
                ready.add(node)
    read = [source for node in program.nodes() if node not in ready for source in node.inputs]
    waiting, found = [*read, *program.outputs, *program.feedback.values()], dict[Node, None]()
    for node in waiting:
        if node in ready and node.space is not None:
            if isinstance(node.op, ir.Gather | ir.Repeat | ir.Data):  # these are only views
                waiting += node.inputs
            else:
                found[node] = None
    return list(found)


def _computed(
    nodes: Sequence[Node], program: Program, call: Context
) -> list[tuple[ValueTable, Index]]:
    """The values of each node, and each row's among those."""
    shapes = tuple((node.width, 1) for node in nodes)
    part = replace(program, outputs=tuple(nodes), shapes=shapes)
    with torch.no_grad():
        values = Executable(part, part.nodes(), call.setting, ())(call, is_reused=False)
    return [_without_repeats(own.reshape(len(own), -1).numpy()) for own in values]


def _without_repeats(values: Floats) -> tuple[ValueTable, Index]:
    """Scalars that come round again, as the norms of one graph do at every step, are kept once."""
    picks: Index = identity(len(values))
    if values.shape[1] == 1:
        bits = Listed(values[:, 0].view(f"i{values.itemsize}").astype(np.int64)).compact()
        if (copies := bits.repeats(bits.size)) > 1 and not bits.rise(bits.size):
            first = bits.at(np.arange(bits.size // copies))
            _, rows, numbers = np.unique(first, return_index=True, return_inverse=True)
            values, picks = values[rows], Listed(np.tile(numbers, copies))
    return ValueTable(None, 0, len(values), (values.shape[1], 1), values), picks
