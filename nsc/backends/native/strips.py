"""The loops of a node: over the rows of a strip, and over the vectors of a row."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nsc.backends.accumulation import LONG
from nsc.backends.native.memory import PhaseCode
from nsc.compiler.ir import Linear, Node
from nsc.jit.code import Cell, Pointer, Type, Value, Whole


class Chunk(NamedTuple):
    """Neighbouring elements of a row, which make one vector. They begin at `counter + shift`."""

    counter: Whole
    lanes: int = 1
    shift: int = 0

    @property
    def start(self) -> Whole:
        return self.counter + self.shift if self.shift else self.counter

    def shifted(self, offset: Whole) -> Chunk:
        if isinstance(offset, int):
            return self._replace(shift=self.shift + offset)
        return self._replace(counter=offset + self.counter)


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

    def chunks(self, width: int) -> Iterator[Chunk]:
        return chunks(self.phase, width)

    def masked(self, start: Whole, end: Whole) -> Iterator[tuple[Whole, Value]]:
        """The first of each vector of these numbers, and a mask of those that exist."""
        lanes = self.machine.lanes
        for first in self.code.range(self.code.index(start), end, lanes):
            yield first, self.code.counting(lanes) < (self.code.index(end) - first).vector()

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
        lanes, parts = self.machine.chunk, []
        if whole := width - width % lanes:
            partial = Cell(self.real(neutral, lanes, real))
            for chunk in self.chunks(whole):
                partial.set(combine(partial.get(), term(chunk)))
            parts.append(partial.get().fold(combine))
        if whole < width:
            parts.append(term(Chunk(whole, width - whole)).spread(width - whole).fold(combine))
        return combine(*parts) if len(parts) > 1 else parts[0]

    def window(self, kind: str, node: Node, width: int) -> tuple[Pointer, int]:
        """Scratch with a row for each of the strip's, and the distance between its rows.

        A `Linear` keeps the pending rows before those.
        """
        phase, rows = self.phase, self.phase.workspace.strip_rows
        if isinstance(node.op, Linear):
            rows = phase.workspace.pending_rows
            return phase.matrix((kind, node), rows, width, self.pending), self.machine.pitch(width)
        if width == 1:
            return phase.matrix((kind, node), 1, rows), 1
        return phase.matrix((kind, node), rows, width), self.machine.pitch(width)
