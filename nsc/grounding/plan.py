"""Part a graph of stages into a plan, which the compiler takes, and a network of index arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nsc.analysis.expressions import Expression
from nsc.arrays import Ints
from nsc.grounding.alignment import align, uniform_stages
from nsc.grounding.cutting import TABLE, Network
from nsc.grounding.levels import Cycle, levels
from nsc.grounding.stages import Fold, Graph, components
from nsc.grounding.wiring import Link
from nsc.language.shapes import Shape
from nsc.language.syntax import Rule
from nsc.language.terms import Predicate

LARGE = 4096  # entries


class Wire(NamedTuple):
    source: int  # a block; one that is not earlier in the plan is read at earlier levels only
    link: int | None  # None: the same row of the same space, or a block whose rows are all equal


@dataclass(frozen=True, slots=True)
class Block:
    """A stage without its arrays."""

    op: Expression | Fold
    shape: Shape
    space: int
    inputs: tuple[Wire, ...]
    picks: int | None  # the link into the tables
    origin: Rule | Predicate = field(compare=False)


@dataclass(frozen=True)
class Plan:
    """Datasets with equal plans run the same program."""

    blocks: tuple[Block, ...]
    outputs: tuple[int, ...]
    pointers: frozenset[int]  # the links that give each row exactly one entry
    narrow: frozenset[int]  # those that give it at most one
    template: str  # its fingerprint
    is_large: bool  # whether the dataset is worth more time to compile

    @cached_property
    def _hash(self) -> int:
        return hash((self.blocks, self.outputs))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:  # hashes differ between processes
        return Plan, (
            self.blocks,
            self.outputs,
            self.pointers,
            self.narrow,
            self.template,
            self.is_large,
        )


def lay_out(graph: Graph, template: str, aligned: bool) -> tuple[Plan, Network]:
    """The graph must be as `prune` leaves it."""
    if not aligned:
        return _lay_out(graph, template, list(range(len(graph.stages))), merging=False)
    try:
        return _lay_out(graph, template, align(graph, boldly=True), merging=True)
    except Cycle:
        return _lay_out(graph, template, align(graph, boldly=False), merging=True)


def _lay_out(
    graph: Graph, template: str, leaders: list[int], merging: bool
) -> tuple[Plan, Network]:
    """With `merging`, links that are equal are one, and those that tell nothing are none."""
    spaces = {leader: number for number, leader in enumerate(sorted(set(leaders)))}
    network = Network([graph.stages[leader].size for leader in spaces], [], [])
    between: dict[tuple[int, int], list[int]] = {}
    back, uniform = set(), uniform_stages(graph) if merging else set()

    def add(link: Link, ends: tuple[int, int]) -> int:
        known = between.setdefault(ends, [])
        for number in known if merging and ends[1] != TABLE else ():
            if _equal(network.links[number], link):
                return number
        known.append(len(network.links))
        network.links.append(link)
        network.ends.append(ends)
        return known[-1]

    blocks = []
    for number, stage in enumerate(graph.stages):
        space, wires = spaces[leaders[number]], []
        for source, link in stage.inputs:
            same_row = link.is_identity and leaders[source] == leaders[number] and source < number
            if same_row or (source in uniform and link.offsets is None):
                wires.append(Wire(source, None))
                continue
            wires.append(Wire(source, added := add(link, (space, spaces[leaders[source]]))))
            if source >= number:
                back.add(added)
        picks = None if stage.picks is None else add(Link.pointer(stage.picks), (space, TABLE))
        blocks.append(Block(stage.op, stage.shape, space, tuple(wires), picks, stage.origin))
    for members, cyclic in components(len(spaces), (e for e in network.ends if e[1] != TABLE)):
        if cyclic:
            network.recursions.append(levels(network, members, back))
    pointers = frozenset(n for n, link in enumerate(network.links) if link.offsets is None)
    narrow = pointers.union(
        n for n, link in enumerate(network.links) if n not in pointers and link.counts().max() <= 1
    )
    is_large = sum(link.entries for link in network.links) >= LARGE
    return Plan(tuple(blocks), tuple(graph.roots), pointers, narrow, template, is_large), network


def _equal(a: Link, b: Link) -> bool:
    def same(x: Ints | None, y: Ints | None) -> bool:
        return x is y or (x is not None and y is not None and np.array_equal(x, y))

    return a.entries == b.entries and same(a.offsets, b.offsets) and same(a.index, b.index)
