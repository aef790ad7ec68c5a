"""`Linear`: a strip of rows times a weight that was copied into scratch at the call's start.

The weight's gradient is a product over rows, which is efficient only for many. So the backward
pass lets rows pile up in scratch, across levels, and `settle`s them when there is no more room.
"""

from collections.abc import Iterator

from nsc.backends.native.memory import PhaseCode
from nsc.backends.native.products import TiledProduct
from nsc.backends.native.rows import Strip, clear
from nsc.backends.native.totals import Running
from nsc.compiler.ir import Node
from nsc.jit.code import Pointer, Value, Whole

_BAND = 8  # columns that are transposed together, so that their sources stay in the cache


def prepare(phase: PhaseCode, node: Node) -> None:
    """Copy the weight so that the products read it along its rows, and clear its gradient."""
    weight, operand = node.inputs
    backward = phase.direction.backward
    if not backward or operand in phase.plan.active:
        for place, offset in _elements(phase, "weight", node, transposed=not backward):
            place.store((phase.reals("values", weight) + offset).load(1))
    if backward and weight in phase.plan.active:
        rows, width = _shape(node, _sums_transposed(phase, node))
        clear(phase, phase.matrix(("sums", node), rows, width), rows * phase.machine.pitch(width))


def forward(strip: Strip, node: Node) -> None:
    phase, inner = strip.phase, node.inputs[1].width
    _load_operand(strip, node)
    _multiply(
        phase,
        TiledProduct(None, inner, node.width, strip.machine.pitch(inner), 1),
        strip.window("values", node, node.width),
        strip.window("operand", node, inner),
        phase.matrix(("weight", node), inner, node.width),
        strip.count,
    )
    if node in strip.plan.stored:
        for row, at in strip.elements(node.width):
            row.store(node, at, (row.window("values", node) + at.start).load(at.lanes))


def backward(strip: Strip, node: Node) -> None:
    phase, (weight, operand) = strip.phase, node.inputs
    if node in strip.plan.shared:
        for row, at in strip.elements(node.width):
            (row.window("gradient", node) + at.start).store(row.gradient(node, at))
    if weight in strip.plan.active:
        _load_operand(strip, node)
    if operand not in strip.plan.active:
        return
    key, rows = ("operand's gradient", node), phase.workspace.strip_rows
    _multiply(
        phase,
        TiledProduct(None, node.width, operand.width, strip.machine.pitch(node.width), 1),
        phase.matrix(key, rows, operand.width),
        strip.window("gradient", node, node.width),
        phase.matrix(("weight", node), node.width, operand.width),
        strip.count,
    )
    for row, at in strip.elements(operand.width):
        assert row.slot is not None
        place = phase.matrix(key, rows, operand.width, row.slot) + at.start
        row.push(operand, at, place.load(at.lanes))


def settle(phase: PhaseCode, node: Node, pending: Value) -> None:
    """Add what the pending rows give to the weight's gradient."""
    transposed = _sums_transposed(phase, node)
    rows, width = _shape(node, transposed)
    left, right = ("operand", "gradient") if transposed else ("gradient", "operand")
    _multiply(
        phase,
        TiledProduct(rows, None, width, 1, phase.machine.pitch(rows), adds=True),
        phase.matrix(("sums", node), rows, width),
        phase.matrix((left, node), phase.workspace.strip_rows, rows),
        phase.matrix((right, node), phase.workspace.strip_rows, width),
        pending,
    )


def running_sum(phase: PhaseCode, node: Node) -> Running:
    """What `settle` adds to."""
    rows, width = _shape(node, _sums_transposed(phase, node))
    size = rows * phase.machine.pitch(width)
    return Running(phase.matrix(("sums", node), rows, width), size)


def finish(phase: PhaseCode, node: Node) -> None:
    """Hand the weight's gradient out."""
    for place, offset in _elements(phase, "sums", node, _sums_transposed(phase, node)):
        (phase.reals("gradient", node.inputs[0]) + offset).add(place.load(1))


def _load_operand(strip: Strip, node: Node) -> None:
    operand = node.inputs[1]
    for row, at in strip.elements(operand.width):
        (row.window("operand", node, operand.width) + at.start).store(row.value(operand, at))


def _multiply(
    phase: PhaseCode, product: TiledProduct, c: Pointer, a: Pointer, b: Pointer, size: Value
) -> None:
    phase.code.call(product.function(phase.code.unit, phase.machine), c, a, b, size)


def _shape(node: Node, transposed: bool) -> tuple[int, int]:
    inner = node.inputs[1].width
    return (inner, node.width) if transposed else (node.width, inner)


def _sums_transposed(phase: PhaseCode, node: Node) -> bool:
    """Whether the weight's gradient fills its vectors better when it is summed transposed."""
    inner, vectors = node.inputs[1].width, phase.machine.vectors
    return inner * vectors(node.width) < node.width * vectors(inner)


def _elements(
    phase: PhaseCode, kind: str, node: Node, transposed: bool
) -> Iterator[tuple[Pointer, Whole]]:
    """Each element of a weight's copy in scratch, and its offset in the weight itself."""
    rows, width = _shape(node, transposed)
    code = phase.code
    band = _BAND if transposed else width
    for first in code.range(0, width, band):
        last = code.index(first + band).at_most(width)
        for i in code.range(0, rows):
            row = phase.matrix((kind, node), rows, width, i)
            for j in code.range(first, last):
                yield row + j, j * rows + i if transposed else i * width + j
