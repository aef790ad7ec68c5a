"""Keep the sums over all rows of a call accurate, such as a weight's gradient.

Terms are added in the kernel's own precision, which is fast. Every so many terms those running sums
move into totals in double precision, and start again from 0. A short call never gets that far.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from nsc.backends.native.memory import Memory
from nsc.jit.code import Cell, Pointer, Type, Whole


class Running(NamedTuple):
    """`size` running sums, side by side."""

    key: Hashable
    start: Pointer
    size: int


class Totals:
    """Of some running sums that take their terms together, `period` of them between two moves."""

    def __init__(self, memory: Memory, sums: Sequence[Running], period: int) -> None:
        self.memory, self.code, self.period = memory, memory.code, period
        self.real = memory.machine.real
        self.sums = sums if self.real == "float" else ()
        self.terms, self.moves = (Cell(self.code.index(0)) for _ in range(2))

    def added(self, terms: Whole) -> None:
        """Note that each sum has taken so many more terms."""
        if not self.sums:
            return
        self.terms.add(terms)
        with self.code.when(self.terms.get() >= self.period):
            for running, total, lanes in self._vectors():
                before = (self.moves.get() > 0).select(total.load(lanes), 0)
                total.store(before + running.load(lanes).to("double"))
                running.store(self.code.constant(Type(self.real, lanes), 0))
            self.terms.set(0)
            self.moves.add(1)

    def finish(self) -> None:
        """Leave the whole of each sum where it was running."""
        if not self.sums:
            return
        with self.code.when(self.moves.get() > 0):
            for running, total, lanes in self._vectors():
                running.store((total.load(lanes) + running.load(lanes).to("double")).to(self.real))

    def _vectors(self) -> Iterator[tuple[Pointer, Pointer, int]]:
        lanes = self.memory.machine.lanes
        for key, running, size in self.sums:
            total, whole = self.memory.doubles(("total", key), size), size - size % lanes
            for start in self.code.range(0, whole, lanes):
                yield running + start, total + start, lanes
            if whole < size:
                yield running + whole, total + whole, size - whole
