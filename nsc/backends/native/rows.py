"""Read the values of a row and add to its gradients, through whatever nodes are inlined."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nsc.backends.accumulation import LONG
from nsc.backends.native.memory import Long, PhaseCode
from nsc.batching.frame import OFFSETS, TARGETS
from nsc.compiler.ir import Binary, Constant, Data, Gather, Linear, Lookup, Node, Route, Take
from nsc.jit.code import Cell, Pointer, Type, Value, Whole

_OPERATORS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


class Chunk(NamedTuple):
    """Neighbouring elements of a row, which make one vector."""

    start: Whole
    lanes: int = 1

    def shifted(self, offset: Whole) -> Chunk:
        return Chunk(self.start + offset, self.lanes)


FIRST = Chunk(0)


def chunks(phase: PhaseCode, width: int, lanes: int | None = None) -> Iterator[Chunk]:
    lanes = lanes or phase.machine.chunk
    whole = width - width % lanes
    for start in phase.code.range(0, whole, lanes):
        yield Chunk(start, lanes)
    if whole < width:
        yield Chunk(whole, width - whole)


def clear(phase: PhaseCode, start: Pointer, count: int) -> None:
    for at in chunks(phase, count):
        start[at.start] = phase.code.constant(Type(start.element, at.lanes), 0)


class Strip:
    """`count` rows of one phase and level, from `first` on.

    Backward, `pending` earlier rows are still waiting to enter the gradients of the weights.
    """

    def __init__(self, phase: PhaseCode, first: Whole, count: Value, pending: Whole) -> None:
        self.phase, self.first, self.count, self.pending = phase, first, count, pending
        self.code, self.plan, self.machine = phase.code, phase.plan, phase.machine

    def rows(self) -> Iterator[Row]:
        for slot in self.code.range(0, self.count):
            yield Row(self, self.first + slot, slot)

    def chunks(self, width: int) -> Iterator[Chunk]:
        return chunks(self.phase, width)

    def elements(self, width: int) -> Iterator[tuple[Row, Chunk]]:
        for row in self.rows():
            for chunk in self.chunks(width):
                yield row, chunk

    def real(self, number: float, lanes: int = 1, real: str | None = None) -> Value:
        return self.code.constant(Type(real or self.machine.real, lanes), number)

    def sum(self, width: int, term: Callable[[Chunk], Value]) -> Value:
        if width <= LONG * self.machine.chunk:
            return self.fold(width, term, operator.add, 0)
        total = self.fold(width, lambda at: term(at).to("double"), operator.add, 0, "double")
        return total.to(self.machine.real)

    def fold(
        self,
        width: int,
        term: Callable[[Chunk], Value],
        combine: Callable[[Value, Value], Value],
        neutral: float,
        real: str | None = None,
    ) -> Value:
        """The terms of all elements of a row, combined into one number."""
        lanes = self.machine.chunk
        whole = width - width % lanes
        result = self.real(neutral, real=real)
        if whole:
            partial = Cell(self.real(neutral, lanes, real))
            for chunk in self.chunks(whole):
                partial.set(combine(partial.get(), term(chunk)))
            result = partial.get().fold(combine)
        if whole < width:
            result = combine(result, term(Chunk(whole, width - whole)).fold(combine))
        return result

    def window(self, kind: str, node: Node, width: int, slot: Whole = 0) -> Pointer:
        """Scratch with a row for each of the strip's. A `Linear` keeps the pending rows too."""
        if isinstance(node.op, Linear):
            slot = self.pending + slot
        return self.phase.matrix((kind, node), self.phase.workspace.strip_rows, width, slot)


@dataclass(frozen=True, slots=True)
class Row:
    """Row `number` of a space. Without a `slot` in the strip, only its stored nodes are there."""

    strip: Strip
    number: Whole
    slot: Whole | None = None

    def along(self, route: Route, entry: Whole) -> Row:
        if not route:
            return self
        return Row(self.strip, self.strip.phase.link(TARGETS, route)[entry])

    def span(self, route: Route) -> tuple[Whole, Whole] | None:
        """Where the row's entries along a route start and end; None if it always has just one."""
        if self.strip.plan.region.pointers.issuperset(route):
            return None
        offsets = self.strip.phase.link(OFFSETS, route) + self.number
        return offsets[0], offsets[1]

    def window(self, kind: str, node: Node, width: int | None = None) -> Pointer:
        assert self.slot is not None
        return self.strip.window(kind, node, width or node.width, self.slot)

    def _place(self, kind: str, node: Node, at: Chunk) -> Pointer | None:
        """Where the values or the gradient of a node lie, if they are in memory."""
        phase, plan = self.strip.phase, self.strip.plan
        node = plan.resolve(node)
        if phase.has_slot(kind, node):
            row = 0 if node.space is None else self.number
            return phase.reals(kind, node) + row * node.width + at.start
        if node in plan.computed and phase.direction.backward == (kind == "gradient"):
            return self.window(kind, node) + at.start
        return None

    def value(self, node: Node, at: Chunk) -> Value:
        place = self._place("values", node, at)
        return self.compute(node, at) if place is None else place.load(at.lanes)

    def store(self, node: Node, at: Chunk, value: Value) -> None:
        place = self._place("values", node, at)
        assert place is not None
        place.store(value.spread(at.lanes))

    def gradient(self, node: Node, at: Chunk) -> Value:
        place = self._place("gradient", node, at)
        assert place is not None
        return place.load(at.lanes).to(self.strip.machine.real)

    def push(self, node: Node, at: Chunk, gradient: Value) -> None:
        """Add to the gradient of a node, if it takes one."""
        if node not in self.strip.plan.active:
            return
        amount = gradient.spread(at.lanes)
        if place := self._place("gradient", node, at):
            place.add(amount)
        else:
            self.differentiate(node, at, amount)

    def compute(self, node: Node, at: Chunk) -> Value:
        """The value of a view or a `Binary`, from its inputs."""
        phase = self.strip.phase
        match node.op:
            case Binary(name):
                return _OPERATORS[name](*(self._operand(source, at) for source in node.inputs))
            case Constant(values) if (values.array == values.array[0]).all():
                return self.strip.real(values.array[0], at.lanes)
            case Constant(values):
                return (phase.constant(node, values.array) + at.start).load(at.lanes)
            case Data(table):
                return (phase.reals("table", table) + self._viewed(node, at)[1].start).load(
                    at.lanes
                )
        row, at = self._viewed(node, at)
        return row.value(node.inputs[0], at)

    def differentiate(self, node: Node, at: Chunk, gradient: Value) -> None:
        """Pass the gradient of a view or a `Binary` on to its inputs."""
        if not isinstance(node.op, Binary):
            (row, at), (source,), phase = self._viewed(node, at), node.inputs, self.strip.phase
            if isinstance(node.op, Lookup) and Long.LOOKUPS in phase.direction.long:
                (phase.wide(("looked up", source), source.width) + at.start).add(gradient)
            else:
                row.push(source, at, gradient)
            return
        left, right = node.inputs

        def quotient() -> Value:
            divisor = self._operand(right, at)
            return -gradient * (self._operand(left, at) / divisor / divisor)

        shares: dict[str, tuple[Callable[[], Value], Callable[[], Value]]] = {
            "add": (lambda: gradient, lambda: gradient),
            "sub": (lambda: gradient, lambda: -gradient),
            "mul": (
                lambda: gradient * self._operand(right, at),
                lambda: gradient * self._operand(left, at),
            ),
            "div": (lambda: gradient / self._operand(right, at), quotient),
        }
        for source, share in zip(node.inputs, shares[node.op.name], strict=True):
            if source not in self.strip.plan.active:
                continue
            if source.width == 1:
                self.push(source, FIRST, share().sum())
            else:
                self.push(source, at, share())

    def _operand(self, node: Node, at: Chunk) -> Value:
        return self.value(node, FIRST if node.width == 1 else at)

    def _viewed(self, node: Node, at: Chunk) -> tuple[Row, Chunk]:
        match node.op:
            case Gather(route):
                return self.along(route, self.number), at
            case Lookup(link) | Data(_, link):
                return self, at.shifted(self.along((link,), self.number).number * node.width)
            case Take(indices):
                return self, at.shifted(int(indices.array[0]))
        return self, at
