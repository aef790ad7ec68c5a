"""`Linear`: a block of rows times a weight that was copied into scratch at the call's start.

The weight's gradient is a product over rows, which is efficient only for many. So the backward
pass lets rows pile up in scratch, across levels, and `settle`s them when there is no more room.
"""

from collections.abc import Iterator

from nsc.backends.native.memory import Memory
from nsc.backends.native.products import Product
from nsc.backends.native.rows import Block
from nsc.backends.native.totals import Running
from nsc.compiler.ir import Node
from nsc.jit.code import Pointer, Type, Value, Whole

_STRIP = 8  # columns that are transposed together, so that their sources stay in the cache


def prepare(memory: Memory, node: Node) -> None:
    """Copy the weight so that the products read it along its rows, and clear its gradient."""
    weight, operand = node.inputs
    backward = memory.layout.backward
    if not backward or operand in memory.plan.active:
        for place, offset in _elements(memory, "weight", node, transposed=not backward):
            place.store((memory.reals("values", weight) + offset).load(1))
    if backward and weight in memory.plan.active:
        rows, width = _shape(node, _sums_transposed(memory, node))
        sums, lanes = memory.matrix(("sums", node), rows, width), memory.machine.lanes
        for start in memory.code.range(0, rows * memory.machine.pitch(width), lanes):
            sums[start] = memory.code.constant(Type(memory.machine.real, lanes), 0)


def forward(block: Block, node: Node) -> None:
    memory, inner = block.memory, node.inputs[1].width
    _load_operand(block, node)
    _multiply(
        memory,
        Product(None, inner, node.width, block.machine.pitch(inner), 1),
        block.window("values", node, node.width),
        block.window("operand", node, inner),
        memory.matrix(("weight", node), inner, node.width),
        block.count,
    )
    if node in block.plan.stored:
        for row, at in block.elements(node.width):
            row.store(node, at, (row.window("values", node) + at.start).load(at.lanes))


def backward(block: Block, node: Node) -> None:
    memory, (weight, operand) = block.memory, node.inputs
    if node in block.plan.shared:
        for row, at in block.elements(node.width):
            (row.window("gradient", node) + at.start).store(row.gradient(node, at))
    if weight in block.plan.active:
        _load_operand(block, node)
    if operand not in block.plan.active:
        return
    key, rows = ("operand's gradient", node), memory.layout.block_rows
    _multiply(
        memory,
        Product(None, node.width, operand.width, block.machine.pitch(node.width), 1),
        memory.matrix(key, rows, operand.width),
        block.window("gradient", node, node.width),
        memory.matrix(("weight", node), node.width, operand.width),
        block.count,
    )
    for row, at in block.elements(operand.width):
        assert row.slot is not None
        place = memory.matrix(key, rows, operand.width, row.slot) + at.start
        row.push(operand, at, place.load(at.lanes))


def settle(memory: Memory, node: Node, pending: Value) -> None:
    """Add what the pending rows give to the weight's gradient."""
    transposed = _sums_transposed(memory, node)
    rows, width = _shape(node, transposed)
    left, right = ("operand", "gradient") if transposed else ("gradient", "operand")
    _multiply(
        memory,
        Product(rows, None, width, 1, memory.machine.pitch(rows), adds=True),
        memory.matrix(("sums", node), rows, width),
        memory.matrix((left, node), memory.layout.block_rows, rows),
        memory.matrix((right, node), memory.layout.block_rows, width),
        pending,
    )


def running_sum(memory: Memory, node: Node) -> Running:
    """What `settle` adds to."""
    rows, width = _shape(node, _sums_transposed(memory, node))
    size = rows * memory.machine.pitch(width)
    return Running(("sums", node), memory.matrix(("sums", node), rows, width), size)


def finish(memory: Memory, node: Node) -> None:
    """Hand the weight's gradient out."""
    for place, offset in _elements(memory, "sums", node, _sums_transposed(memory, node)):
        (memory.reals("gradient", node.inputs[0]) + offset).add(place.load(1))


def _load_operand(block: Block, node: Node) -> None:
    operand = node.inputs[1]
    for row, at in block.elements(operand.width):
        (row.window("operand", node, operand.width) + at.start).store(row.value(operand, at))


def _multiply(
    memory: Memory, product: Product, c: Pointer, a: Pointer, b: Pointer, size: Value
) -> None:
    memory.code.call(product.function(memory.code.unit, memory.machine), c, a, b, size)


def _shape(node: Node, transposed: bool) -> tuple[int, int]:
    inner = node.inputs[1].width
    return (inner, node.width) if transposed else (node.width, inner)


def _sums_transposed(memory: Memory, node: Node) -> bool:
    """Whether the weight's gradient fills its vectors better when it is summed transposed."""
    inner, vectors = node.inputs[1].width, memory.machine.vectors
    return inner * vectors(node.width) < node.width * vectors(inner)


def _elements(
    memory: Memory, kind: str, node: Node, transposed: bool
) -> Iterator[tuple[Pointer, Whole]]:
    """Each element of a weight's copy in scratch, and its offset in the weight itself."""
    rows, width = _shape(node, transposed)
    code = memory.code
    strip = _STRIP if transposed else width
    for first in code.range(0, width, strip):
        last = code.index(first + strip).at_most(width)
        for i in code.range(0, rows):
            row = memory.matrix((kind, node), rows, width, i)
            for j in code.range(first, last):
                yield row + j, j * rows + i if transposed else i * width + j
