"""`Reduce`: each row folds its entries."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from nsc.backends.native.memory import Long
from nsc.backends.native.rows import FIRST, Chunk, Row, Strip
from nsc.compiler.ir import Node, Reduce, reads
from nsc.jit.code import Cell, Type, Value


class _Entry(NamedTuple):
    row: Row
    source: Node
    scale: _Entry | None = None

    def value(self, at: Chunk) -> Value:
        return self.row.value(self.source, at)

    def wants_gradient(self) -> bool:
        return self.source in self.row.strip.plan.active

    def push(self, at: Chunk, gradient: Value) -> None:
        self.row.push(self.source, at, gradient)


def forward(strip: Strip, node: Node) -> None:
    assert isinstance(node.op, Reduce)
    for row in strip.rows():
        if node.op.how in ("largest", "smallest"):
            for entry in _winner(row, node):
                for at in strip.chunks(node.width):
                    row.store(node, at, entry.value(at))
        else:
            for at in strip.chunks(node.width):
                row.store(node, at, _fold(row, node, at))


def backward(strip: Strip, node: Node) -> None:
    assert isinstance(node.op, Reduce)
    for row in strip.rows():
        if node.op.how in ("largest", "smallest"):
            for entry in _winner(row, node):
                for at in strip.chunks(node.width):
                    entry.push(at, row.gradient(node, at))
        else:
            spread = {"sum": _spread_sum, "prod": _spread_product}.get(node.op.how, _spread_extreme)
            for at in strip.chunks(node.width):
                spread(row, node, at, row.gradient(node, at))


def larger(best: Value, other: Value) -> Value:
    """NaN wins."""
    return ((other > best) | other.is_nan()).select(other, best)


def _entries(row: Row, node: Node) -> Iterator[_Entry]:
    strip = row.strip
    for read in reads(node):
        span = row.span(read.route)
        for number in [row.number] if span is None else strip.code.range(*span):
            scale = None
            if read.scale is not None:
                scale = _Entry(row.along(read.scale_route or (), number), read.scale)
            yield _Entry(row.along(read.route, number), read.source, scale)


def _fold(row: Row, node: Node, at: Chunk) -> Value:
    assert isinstance(node.op, Reduce)
    if node.op.how == "sum":
        return _sum(row, node, at)
    neutral = {"prod": 1, "max": -math.inf, "min": math.inf}[node.op.how]
    result = Cell(row.strip.real(neutral, at.lanes))
    for entry in _entries(row, node):
        value, so_far = entry.value(at), result.get()
        match node.op.how:
            case "prod":
                result.set(so_far * value)
            case "max":
                result.set(larger(so_far, value))
            case "min":
                result.set(-larger(-so_far, -value))
    return result.get()


def _sum(row: Row, node: Node, at: Chunk) -> Value:
    strip = row.strip
    real = "double" if Long.ENTRIES in strip.phase.direction.long else strip.machine.real
    total = Cell(strip.real(0, at.lanes, real))
    for entry in _entries(row, node):
        value = entry.value(at).to(real)
        if entry.scale:
            total.set(value.fma(entry.scale.value(FIRST).to(real), total.get()))
        else:
            total.add(value)
    return total.get().to(strip.machine.real)


def _spread_sum(row: Row, node: Node, at: Chunk, gradient: Value) -> None:
    for entry in _entries(row, node):
        if entry.wants_gradient():
            entry.push(at, gradient * entry.scale.value(FIRST) if entry.scale else gradient)
        if entry.scale and entry.scale.wants_gradient():
            entry.scale.push(FIRST, (gradient * entry.value(at)).sum())


def _spread_product(row: Row, node: Node, at: Chunk, gradient: Value) -> None:
    """An entry gets the product of the others. Zeros are counted, since they cannot divide."""
    product, zeros = (Cell(row.strip.real(start, at.lanes)) for start in (1, 0))
    for entry in _entries(row, node):
        value = entry.value(at)
        product.set(value.equals(0).select(product.get(), product.get() * value))
        zeros.set(value.equals(0).select(zeros.get() + 1, zeros.get()))
    for entry in _entries(row, node):
        value = entry.value(at)
        others = value.equals(0).select(product.get(), product.get() / value)
        other_zeros = value.equals(0).select(zeros.get() - 1, zeros.get())
        entry.push(at, gradient * (other_zeros > 0).select(0, others))


def _spread_extreme(row: Row, node: Node, at: Chunk, gradient: Value) -> None:
    best, ties = _fold(row, node, at), Cell(row.strip.code.constant(Type("i32", at.lanes), 0))

    def wins(entry: _Entry) -> Value:
        value = entry.value(at)
        return value.equals(best) | value.is_nan()

    for entry in _entries(row, node):
        ties.add(wins(entry).cast("zext", "i32"))
    share = gradient / ties.get().cast("uitofp", gradient.type.element)
    for entry in _entries(row, node):
        entry.push(at, wins(entry).select(share, 0))


def _winner(row: Row, node: Node) -> Iterator[_Entry]:
    """The first entry whose sum is NaN, or else the largest or the smallest."""
    assert isinstance(node.op, Reduce)
    strip, code = row.strip, row.strip.code
    sign = 1 if node.op.how == "largest" else -1
    best = Cell(strip.real(-math.inf))
    position, winner = Cell(code.index(0)), Cell(code.index(0))
    for entry in _entries(row, node):
        total = strip.sum(node.width, entry.value) * sign
        with code.when(~(total <= best.get()) & ~best.get().is_nan()):
            best.set(total)
            winner.set(position.get())
        position.add(1)
    position.set(0)
    for entry in _entries(row, node):
        with code.when(position.get().equals(winner.get())):
            yield entry
        position.add(1)
