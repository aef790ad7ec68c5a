"""Passes that keep gathers and sums from making a tensor per grounding."""

from __future__ import annotations

from collections.abc import Callable

from nsc.compiler.build import Builder
from nsc.compiler.ir import (
    Binary,
    Constant,
    Count,
    Gather,
    Linear,
    Node,
    Parameter,
    Program,
    Read,
    Reduce,
    Repeat,
    Route,
    reads,
    reduction,
)
from nsc.compiler.rewriting import rewrite, use_counts

DEEPEST = 32  # operations that one sum is moved through


def fuse_gathers(program: Program) -> Program:
    """Read rows straight from where they are: rows of picked rows are picked rows."""

    def through(node: Node, route: Route) -> tuple[Node, Route]:
        return (
            (node.inputs[0], route + node.op.route)
            if isinstance(node.op, Gather)
            else (node, route)
        )

    def direct(read: Read) -> Read:
        if read.scale is None or read.scale_route is None:
            return Read(*through(read.source, read.route))
        return Read(*through(read.source, read.route), *through(read.scale, read.scale_route))

    def fuse(node: Node, _: Node) -> Node | None:
        match node.op:
            case Gather(route):
                return Builder(node.space, node.origin).gather(*through(node.inputs[0], route))
            case Reduce(how):
                return reduction(how, list(map(direct, reads(node))), node.space, node.origin)
        return None

    return rewrite(program, fuse)


def fuse_sums(program: Program) -> Program:
    """Add up the atoms first, and do the linear part of each grounding once per head.

    A sum commutes with products by a weight, splits over additions, and takes a scalar factor
    per entry in its stride. What is left of a linear rule is a sparse product. Only plain weights
    move, since a computed one might be NaN and would then reach heads that have no grounding.
    """
    uses, shared = use_counts(program), set[Node]()

    def fuse(node: Node, old: Node) -> Node:
        if isinstance(node.op, Reduce) and node.op.how == "sum":
            node = _Sum(node, shared.__contains__).of(reads(node), program.narrow)
        if uses[old] > 1:
            shared.add(node)
        return node

    return rewrite(program, fuse)


class _Sum:
    def __init__(self, node: Node, is_shared: Callable[[Node], bool]) -> None:
        self.make, self.is_shared = Builder(node.space, node.origin), is_shared

    def of(self, entries: list[Read], narrow: frozenset[int]) -> Node:
        """A read with at most one entry a row makes no more rows than its sum has, so it stays."""
        terms, plain = [], []
        for read in entries:
            if read.route and read.route[0] not in narrow:
                terms.append(self.summed(read, DEEPEST))
            else:
                plain.append(read)
        return self.make.chain("add", ([self.plain(plain)] if plain else []) + terms)

    def plain(self, entries: list[Read]) -> Node:
        return reduction("sum", entries, self.make.space, self.make.origin)

    def summed(self, read: Read, depth: int) -> Node:
        make, source = self.make, read.source

        def inner(node: Node) -> Node:
            if node.space is None:
                return make.binary("mul", self.total_weight(read), node)
            return self.summed(read._replace(source=node), depth - 1)

        if not depth or (self.is_shared(source) and not isinstance(source.op, Gather | Repeat)):
            return self.plain([read])
        match source.op, source.inputs:
            case Gather(route), (atoms,):
                # Past a gather the rows are atoms, and few. Only a weight is still worth moving.
                further = read._replace(source=atoms, route=read.route + route)
                return self.summed(further, 1 if isinstance(atoms.op, Linear) else 0)
            case Repeat(), (weight,) if _is_plain(weight):
                return inner(weight)
            case Linear(), (weight, operand) if _is_plain(weight):
                return make.linear(weight, inner(operand))
            case Binary("add" | "sub" as name), (left, right) if all(map(_is_cheap, source.inputs)):
                return make.binary(name, inner(left), inner(right))
            case (Binary("mul"), (weight, operand)) if _is_plain(weight):
                return make.binary("mul", weight, inner(operand))
            case Binary("mul"), (left, right):
                if _is_plain(right):
                    return make.binary("mul", right, inner(left))
                operand, factor = (left, right) if right.width == 1 else (right, left)
                if factor.width == 1 < operand.width and operand.space is not None:
                    return self.scaled(read, operand, factor, depth)
        return self.plain([read])

    def scaled(self, read: Read, operand: Node, factor: Node, depth: int) -> Node:
        if factor.space is None or read.scale_route not in (None, read.route):
            return self.plain([read])
        if read.scale is not None:
            factor = Builder(factor.space, read.source.origin).binary("mul", read.scale, factor)
        return self.summed(Read(operand, read.route, factor, read.route), depth - 1)

    def total_weight(self, read: Read) -> Node:
        if read.scale is None or read.scale_route is None:
            return Node(Count(read.route[:1]), (), self.make.space, 1, self.make.origin)
        return self.plain([Read(read.scale, read.scale_route)])


def _is_plain(node: Node) -> bool:
    return isinstance(node.op, Parameter | Constant)


def _is_cheap(node: Node) -> bool:
    """Whether a sum of this node can do without its rows, so that splitting a sum pays."""
    for _ in range(DEEPEST):
        if _is_plain(node) or isinstance(node.op, Gather):
            return True
        if not isinstance(node.op, Linear | Binary) or node.space is None:
            return False
        node = max(node.inputs, key=lambda source: (source.space is not None, source.width))
    return False
