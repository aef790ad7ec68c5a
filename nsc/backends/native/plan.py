"""Decide which nodes of a loop are computed together, and where each value lives.

A level is computed phase by phase, a phase in blocks of rows, and a block stage by stage. A node
that is no stage is *inlined*: it is evaluated in registers by whatever reads it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nsc.compiler.ir import (
    Binary,
    Concat,
    Gather,
    Linear,
    Node,
    Op,
    Reduce,
    Repeat,
    Route,
    Simplex,
    Stack,
    Take,
    Total,
    Unary,
    reads,
)
from nsc.compiler.schedule import Loop
from nsc.tuning import TUNING


class Phase(NamedTuple):
    """Nodes of one space, of which no row reads another row of the same phase and level."""

    space: int | None
    stages: list[Node]


class Crossing(NamedTuple):
    """`reader` reads rows of `source` along a route that is not empty."""

    reader: Node
    source: Node
    route: Route
    each: int | None = None  # entries for each row, where the code takes it for granted
    partner: Route | None = None  # whose entries these pair up with


class Plan:
    """For a loop, and those of its inputs whose gradients are wanted."""

    def __init__(self, loop: Loop, wanted: tuple[bool, ...]) -> None:
        self.loop = loop
        self.wanted = [node for node, flag in zip(loop.inputs, wanted, strict=True) if flag]
        self.outputs = list(dict.fromkeys(map(self.resolve, loop.outputs)))
        self.crossings = [crossing for node in loop.body for crossing in _crossings(node)]
        self.active = self._active()  # the nodes that take a gradient

        self._readers: dict[Node, list[Node]] = defaultdict(list)
        for node in loop.body:
            for source in node.inputs:
                self._readers[source].append(node)
        groups = self._groups()
        # Read outside their block, so values and gradients need a row for each of the space's.
        self.shared = self._shared(groups)
        # The shared nodes, and those that the backward pass reads: values only.
        self.stored = self._stored()
        self.stages = self._stages()
        self.phases = [Phase(g[0].space, [n for n in g if n in self.stages]) for g in groups]

        self.spaces = list(dict.fromkeys(node.space for node in loop.body))
        self.routes = list(dict.fromkeys(crossing.route for crossing in self.crossings))
        self.saved = [n for n in loop.body if n in self.stored and n not in self.outputs]
        self.carried = [n for n in loop.body if n in self.shared and n in self.active]
        # Their gradients are sums over however many rows read each of theirs.
        self.linked = {self.resolve(c.source) for c in self.crossings} & self.active
        # The routes along which sums are made: of values forward, and of gradients backward.
        self.summed = {
            c.route for c in self.crossings if getattr(c.reader.op, "how", None) == "sum"
        }
        self.returning = {c.route for c in self.crossings if self.resolve(c.source) in self.linked}

    def resolve(self, node: Node) -> Node:
        return self.loop.states.get(node, node)

    def _active(self) -> set[Node]:
        if not self.wanted:
            return set()
        active = {*self.wanted, *self.loop.states, *self.loop.states.values(), *self.outputs}
        for node in self.loop.body:
            if not active.isdisjoint(node.inputs):
                active.add(node)
        return active

    def _groups(self) -> list[list[Node]]:
        """The nodes of each phase. Each comes as late as it can, so next to its first reader."""
        crossed = {(crossing.reader, crossing.source) for crossing in self.crossings}
        waiting, later = self.loop.body[::-1], set[Node]()
        groups: list[list[Node]] = []
        while waiting:
            group: dict[Node, None] = {}
            for node in waiting:
                if node.space == waiting[0].space and all(
                    reader in later or (reader in group and (reader, node) not in crossed)
                    for reader in self._readers[node]
                ):
                    group[node] = None
            later.update(group)
            waiting = tuple(node for node in waiting if node not in group)
            groups.append(list(group)[::-1])
        return groups[::-1]

    def _shared(self, groups: list[list[Node]]) -> set[Node]:
        shared = {*self.outputs, *self.loop.states.values()}
        for group in map(set, groups):
            shared.update(node for node in group if not group.issuperset(self._readers[node]))
        return shared

    def _stored(self) -> set[Node]:
        body = self.loop.body
        needed = {kept for node in body if node in self.active for kept in self._keeps(node)}
        stored = set(self.shared)
        cost = dict.fromkeys([*self.loop.inputs, *self.loop.states], 0.0)  # of computing it again
        for node in body:
            own = 0 if is_view(node) else 1 if isinstance(node.op, Binary) else np.inf
            cost[node] = own + sum(cost[source] for source in node.inputs)
            if node in stored or (node in needed and cost[node] > TUNING.most_recomputed):
                stored.add(node)
                cost[node] = 0
        return stored

    def _keeps(self, node: Node) -> list[Node]:
        """The values that the derivative of a node reads."""
        match node.op:
            case Op(linearity="linear"):
                return []
            case Unary() as op:
                return [node] if op.function.keeps == "result" else [node.inputs[0]]
            case Op(linearity="bilinear"):
                left, right = node.inputs
                return [a for a, b in ((left, right), (right, left)) if b in self.active]
            case Binary("div"):
                return list(node.inputs if node.inputs[1] in self.active else node.inputs[1:])
            case Reduce("sum"):
                pairs = [(r.source, r.scale) for r in reads(node) if r.scale is not None]
                return [a for pair in pairs for a, b in (pair, pair[::-1]) if b in self.active]
            case Reduce():
                return list(node.inputs)
            case Simplex():
                return [node]
        return [node, *node.inputs]

    def _stages(self) -> set[Node]:
        stages: set[Node] = set()
        depth: dict[Node, int] = defaultdict(int)
        for node in self.loop.body:
            readers = self._readers[node]
            once = len(readers) == 1 and _reads_once(readers[0], node)
            nesting = 1 + max(depth[source] for source in node.inputs)
            inlined = is_view(node) or (isinstance(node.op, Binary) and once)
            if inlined and node not in self.stored and nesting <= TUNING.deepest_inlined:
                depth[node] = nesting
            else:
                stages.add(node)
        return stages


def is_view(node: Node) -> bool:
    """Whether a node's row is a run of elements of one row of its input."""
    match node.op:
        case Take(indices):
            return bool((np.diff(indices.array) == 1).all())
        case Gather() | Repeat():
            return True
    return False


def _reads_once(reader: Node, node: Node) -> bool:
    """Whether inlining `node` has each of its elements computed just once."""
    if isinstance(reader.op, Binary):
        return reader.width == node.width
    return isinstance(reader.op, Unary | Linear | Reduce | Concat | Total | Simplex | Stack)


def _crossings(node: Node) -> Iterator[Crossing]:
    for source, route, scale, scale_route in reads(node):
        if route:
            each = None if isinstance(node.op, Reduce) else node.width // source.width
            yield Crossing(node, source, route, each)
            if scale is not None and scale_route:
                yield Crossing(node, scale, scale_route, partner=route)
        elif scale is not None and scale_route:
            yield Crossing(node, scale, scale_route, each=1)
