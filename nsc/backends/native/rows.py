"""Read the values of a row and add to its gradients, through whatever nodes are inlined."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nsc.backends.accumulation import LONG
from nsc.backends.native.memory import Memory
from nsc.compiler.ir import Binary, Gather, Linear, Node, Route, Take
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


class Block:
    """The `count` rows of one phase and level that are listed at `numbers`.

    Backward, `pending` earlier rows are still waiting to enter the gradients of the weights.
    """

    def __init__(self, memory: Memory, numbers: Pointer, count: Value, pending: Value) -> None:
        self.memory, self.numbers, self.count, self.pending = memory, numbers, count, pending
        self.code, self.plan, self.machine = memory.code, memory.plan, memory.machine

    def rows(self) -> Iterator[Row]:
        for slot in self.code.range(0, self.count):
            yield Row(self, self.numbers[slot], slot)

    def chunks(self, width: int) -> Iterator[Chunk]:
        lanes = self.machine.chunk
        whole = width - width % lanes
        for start in self.code.range(0, whole, lanes):
            yield Chunk(start, lanes)
        if whole < width:
            yield Chunk(whole, width - whole)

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
        """Scratch with a row for each of the block's. A `Linear` keeps the pending rows too."""
        if self.memory.layout.backward and isinstance(node.op, Linear):
            slot = self.pending + slot
        return self.memory.matrix((kind, node), self.memory.layout.block_rows, width, slot)


@dataclass(frozen=True, slots=True)
class Row:
    """Row `number` of a space. Without a `slot` in the block, only its stored nodes are there."""

    block: Block
    number: Whole
    slot: Whole | None = None

    def along(self, route: Route, entry: Whole) -> Row:
        if not route:
            return self
        return Row(self.block, self.block.memory.integers("index", route)[entry])

    def window(self, kind: str, node: Node, width: int | None = None) -> Pointer:
        assert self.slot is not None
        return self.block.window(kind, node, width or node.width, self.slot)

    def _place(self, kind: str, node: Node, at: Chunk) -> Pointer | None:
        """Where the values or the gradient of a node lie, if they are in memory."""
        memory, plan = self.block.memory, self.block.plan
        node = plan.resolve(node)
        if (kind, node) in memory.layout.slots:
            row = 0 if node.space is None else self.number
            return memory.reals(kind, node) + row * node.width + at.start
        if node in plan.stages and memory.layout.backward == (kind == "gradient"):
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
        return place.load(at.lanes).to(self.block.machine.real)

    def push(self, node: Node, at: Chunk, gradient: Value) -> None:
        """Add to the gradient of a node, if it takes one."""
        if node not in self.block.plan.active:
            return
        amount = gradient.spread(at.lanes)
        if place := self._place("gradient", node, at):
            place.add(amount)
        else:
            self.differentiate(node, at, amount)

    def compute(self, node: Node, at: Chunk) -> Value:
        """The value of a view or a `Binary`, from its inputs."""
        if isinstance(node.op, Binary):
            left, right = (self._operand(source, at) for source in node.inputs)
            return _OPERATORS[node.op.name](left, right)
        row, at = self._viewed(node, at)
        return row.value(node.inputs[0], at)

    def differentiate(self, node: Node, at: Chunk, gradient: Value) -> None:
        """Pass the gradient of a view or a `Binary` on to its inputs."""
        if not isinstance(node.op, Binary):
            row, at = self._viewed(node, at)
            row.push(node.inputs[0], at, gradient)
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
            if source not in self.block.plan.active:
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
            case Take(indices):
                return self, at.shifted(int(indices.array[0]))
        return self, at
