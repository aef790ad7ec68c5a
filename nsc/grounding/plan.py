"""Part a graph of stages into a plan, which the compiler takes, and a network of index arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nsc.analysis.expressions import Apply, Expression, walk
from nsc.grounding.cutting import TABLE, Network
from nsc.grounding.levels import levels
from nsc.grounding.stages import Fold, Graph, components
from nsc.grounding.wiring import Link
from nsc.language.shapes import Shape
from nsc.language.syntax import Rule
from nsc.language.terms import Predicate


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

    @cached_property
    def _hash(self) -> int:
        return hash((self.blocks, self.outputs))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:  # hashes differ between processes
        return Plan, (self.blocks, self.outputs, self.pointers, self.narrow, self.template)


def lay_out(graph: Graph, template: str, align: bool) -> tuple[Plan, Network]:
    """The graph must be as `prune` leaves it."""
    leaders = _aligned(graph) if align else list(range(len(graph.stages)))
    spaces = {leader: number for number, leader in enumerate(sorted(set(leaders)))}
    network = Network([graph.stages[leader].size for leader in spaces], [], [])
    between: dict[tuple[int, int], list[int]] = {}
    back, uniform = set(), _uniform(graph) if align else set()

    def add(link: Link, ends: tuple[int, int]) -> int:
        known = between.setdefault(ends, [])
        for number in known if align and ends[1] != TABLE else ():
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
            if leaders[source] != source or (source in uniform and link.offsets is None):
                wires.append(Wire(source, None))
                continue
            wires.append(Wire(source, added := add(link, (space, spaces[source]))))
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
    return Plan(tuple(blocks), tuple(graph.roots), pointers, narrow, template), network


def _aligned(graph: Graph) -> list[int]:
    """For each stage, the one whose space it shares.

    A stage that only one space reads, row for row, has that space's rows. It then needs no index
    arrays of its own, and a kernel computes both in one loop.
    """
    leaders: dict[int, int] = {}
    readers: list[set[int | None]] = [set() for _ in graph.stages]
    for number, stage in enumerate(graph.stages):
        for source, _ in stage.inputs:
            if source >= number:
                readers[source].add(None)
    for number, stage in reversed(list(enumerate(graph.stages))):
        only = next(iter(readers[number])) if len(readers[number]) == 1 else None
        leaders[number] = number if only is None else only
        for source, link in stage.inputs:
            row_for_row = link.offsets is None and link.index is None
            readers[source].add(leaders[number] if row_for_row else None)
    return [leaders[number] for number in range(len(graph.stages))]


def _uniform(graph: Graph) -> set[int]:
    """The stages that are sums and products of weights alone, so that any row will do."""
    uniform: set[int] = set()
    for number, stage in enumerate(graph.stages):
        if isinstance(stage.op, Fold) or stage.picks is not None:
            continue
        functions = {part.function.name for part in walk(stage.op) if isinstance(part, Apply)}
        if functions <= {"SUM", "AVG"} and uniform.issuperset(s for s, _ in stage.inputs):
            uniform.add(number)
    return uniform


def _equal(a: Link, b: Link) -> bool:
    pairs = ((a.offsets, b.offsets), (a.index, b.index))
    return a.entries == b.entries and all(x is y or np.array_equal(x, y) for x, y in pairs)  # type: ignore[arg-type]
