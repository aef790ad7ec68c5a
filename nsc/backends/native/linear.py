"""`Linear`: a strip of rows times a weight that was copied into scratch at the call's start.

The weight's gradient is a product over rows, which is efficient only for many. So the backward
pass lets rows pile up in scratch, across levels, and `settle`s them when there is no more room.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nsc.backends.native.lanes import elements_of
from nsc.backends.native.memory import PhaseCode
from nsc.backends.native.products import MatrixProduct, Strides
from nsc.backends.native.rows import Spot
from nsc.backends.native.strips import Strip, chunks, clear
from nsc.backends.native.totals import Running
from nsc.compiler.ir import Node
from nsc.jit.code import Pointer, Value, Whole


class _Packed(NamedTuple):
    """A matrix in scratch, a column of vectors after the other, as a product reads it."""

    start: Pointer
    rows: int
    width: int
    steps: Strides
    size: int
    is_transposed: bool  # of the weight

    @staticmethod
    def of(phase: PhaseCode, kind: str, node: Node, is_transposed: bool) -> _Packed:
        rows, width = (node.width, node.inputs[1].width)[:: -1 if is_transposed else 1]
        machine = phase.machine
        steps = Strides(machine.lanes, machine.pitch(rows * machine.lanes))
        start = phase.matrix((kind, node), machine.vectors(width), rows * machine.lanes)
        size = machine.vectors(width) * steps.column
        return _Packed(start, rows, width, steps, size, is_transposed)

    def pieces(self, phase: PhaseCode) -> Iterator[tuple[Pointer, Whole, int]]:
        """Each run of elements that are neighbours in the weight, with its offset and length."""
        code, lanes = phase.code, phase.machine.lanes
        for at in chunks(phase, self.width, lanes):
            column = self.start + at.start * (self.steps.column // lanes)
            for i in code.range(0, self.rows):
                row = column + i * lanes
                if not self.is_transposed:
                    yield row, i * self.width + at.start, at.lanes
                for j in code.range(0, at.lanes) if self.is_transposed else ():
                    yield row + j, (at.start + j) * self.rows + i, 1


def _weight(phase: PhaseCode, node: Node) -> _Packed:
    return _Packed.of(phase, "weight", node, not phase.direction.backward)


def _sums(phase: PhaseCode, node: Node) -> _Packed:
    """The weight's gradient, transposed if that fills its vectors better."""
    inner, vectors = node.inputs[1].width, phase.machine.vectors
    return _Packed.of(
        phase, "sums", node, inner * vectors(node.width) < node.width * vectors(inner)
    )


def prepare(phase: PhaseCode, node: Node) -> None:
    """Copy the weight, and clear its gradient."""
    weight, operand = node.inputs
    backward = phase.direction.backward
    if not backward or operand in phase.plan.active:
        for place, offset, count in _weight(phase, node).pieces(phase):
            place.store((phase.reals("values", weight) + offset).load(count))
    if backward and weight in phase.plan.active:
        clear(phase, *running_sum(phase, node))


def forward(strip: Strip, node: Node) -> None:
    operand = _in_place(strip, node.inputs[1]) or _copied(strip, node)
    _times_weight(strip, node, operand, strip.window("values", node, node.width))
    if node in strip.plan.stored:
        for row, at in elements_of(strip, node.width):
            row.store(node, at, row.load(row.window("values", node)._replace(start=at.start), at))


def backward(strip: Strip, node: Node) -> None:
    phase, (weight, operand) = strip.phase, node.inputs
    if node in strip.plan.shared:
        for row, at in elements_of(strip, node.width):
            place = row.window("gradient", node)._replace(start=at.start)
            row.write(place, at, row.gradient(node, at))
    if weight in strip.plan.active:
        _copied(strip, node)
    if operand not in strip.plan.active:
        return
    results = phase.matrix(("operand's gradient", node), phase.workspace.strip_rows, operand.width)
    pitch = strip.machine.pitch(operand.width)
    _times_weight(strip, node, strip.window("gradient", node, node.width), (results, pitch))
    for row, at in elements_of(strip, operand.width):
        assert row.slot is not None
        row.push(operand, at, row.load(Spot(results, row.slot, pitch, at.start), at))


def settle(phase: PhaseCode, node: Node, pending: Value) -> None:
    """Add what the pending rows give to the weight's gradient."""
    sums, pitch, room = _sums(phase, node), phase.machine.pitch, phase.workspace.pending_rows
    left, right = ("operand", "gradient") if sums.is_transposed else ("gradient", "operand")
    steps = (
        Strides(1, pitch(sums.rows)),
        Strides(pitch(sums.width), phase.machine.lanes),
        sums.steps,
    )
    product = MatrixProduct(sums.rows, None, sums.width, *steps, adds=True)
    a, b = (
        phase.matrix((left, node), room, sums.rows),
        phase.matrix((right, node), room, sums.width),
    )
    phase.code.call(product.function(phase.code.unit, phase.machine), sums.start, a, b, pending)


def running_sum(phase: PhaseCode, node: Node) -> Running:
    """What `settle` adds to."""
    sums = _sums(phase, node)
    return Running(sums.start, sums.size)


def finish(phase: PhaseCode, node: Node) -> None:
    """Hand the weight's gradient out."""
    for place, offset, count in _sums(phase, node).pieces(phase):
        (phase.reals("gradient", node.inputs[0]) + offset).add(place.load(count))


def _times_weight(
    strip: Strip, node: Node, rows: tuple[Pointer, int], results: tuple[Pointer, int]
) -> None:
    """Both are a strip's first row, and the distance to the next."""
    weight, machine = _weight(strip.phase, node), strip.machine
    steps = Strides(rows[1], 1), weight.steps, Strides(results[1], machine.lanes)
    product = MatrixProduct(None, weight.rows, weight.width, *steps)
    function = product.function(strip.code.unit, machine)
    strip.code.call(function, results[0], rows[0], weight.start, strip.count)


def _in_place(strip: Strip, operand: Node) -> tuple[Pointer, int] | None:
    """The rows of an operand that lies in memory, unless its columns would crowd the cache."""
    if strip.phase.has_slot("values", operand) and operand.space is not None:
        start = strip.phase.reals("values", operand) + strip.first * operand.width
        return (start, operand.width) if operand.width * strip.machine.itemsize % 1024 else None
    if operand in strip.plan.computed and operand not in strip.plan.stored:
        return strip.window("values", operand, operand.width)
    return None


def _copied(strip: Strip, node: Node) -> tuple[Pointer, int]:
    operand = node.inputs[1]
    for row, at in elements_of(strip, operand.width):
        place = row.window("operand", node, operand.width)._replace(start=at.start)
        row.write(place, at, row.value(operand, at))
    return strip.window("operand", node, operand.width)
