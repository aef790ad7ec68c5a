"""The table of operations: the code of each, followed by that of its derivative."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from nsc.backends.native import linear, reductions
from nsc.backends.native.reductions import larger
from nsc.backends.native.rows import FIRST, Block, Chunk, Row
from nsc.compiler import ir
from nsc.compiler.ir import MatMul, Node, Simplex, Stack, Take, Unary
from nsc.jit.code import Cell, Value, Whole
from nsc.jit.elementary import exp

# A `Take` from and to so few vectors is done in registers, and any other an element at a time.
_SHUFFLED_FROM, _SHUFFLED_TO = 4, 64


def expression(row: Row, node: Node) -> None:
    for at in row.block.chunks(node.width):
        row.store(node, at, row.compute(node, at))


def expression_backward(row: Row, node: Node) -> None:
    for at in row.block.chunks(node.width):
        row.differentiate(node, at, row.gradient(node, at))


def unary(row: Row, node: Node) -> None:
    op = node.op
    assert isinstance(op, Unary)
    for at in row.block.chunks(node.width):
        row.store(node, at, op.function.forward(row.value(node.inputs[0], at), *op.parameters))


def unary_backward(row: Row, node: Node) -> None:
    op = node.op
    assert isinstance(op, Unary)
    kept = node if op.function.keeps == "result" else node.inputs[0]
    for at in row.block.chunks(node.width):
        share = op.function.backward(row.value(kept, at), row.gradient(node, at), *op.parameters)
        row.push(node.inputs[0], at, share)


def copy(row: Row, node: Node) -> None:
    source, lanes = node.inputs[0], row.block.machine.chunk
    few = source.width <= _SHUFFLED_FROM * lanes and node.width <= _SHUFFLED_TO * lanes
    if isinstance(node.op, Take) and few:
        whole, indices = row.value(source, Chunk(0, source.width)), node.op.indices.array.tolist()
        for start in range(0, node.width, lanes):
            chosen = indices[start : start + lanes]
            row.store(node, Chunk(start, len(chosen)), whole.lanes(chosen))
        return
    for to, origin, source, at in _pieces(row, node):
        row.store(node, to, origin.value(source, at))


def copy_backward(row: Row, node: Node) -> None:
    for to, origin, source, at in _pieces(row, node):
        origin.push(source, at, row.gradient(node, to))


def _pieces(row: Row, node: Node) -> Iterator[tuple[Chunk, Row, Node, Chunk]]:
    """The chunks of a `Take`, `Stack` or `Concat`, each with the place that it comes from."""
    block, source = row.block, node.inputs[0]
    match node.op:
        case Take(indices):
            chosen = block.code.table(indices.array.tolist())
            for column in block.code.range(0, node.width):
                yield Chunk(column), row, source, Chunk(chosen[column])
        case Stack(route):
            count = node.width // source.width
            for entry in block.code.range(0, count):
                origin = row.along(route, row.number * count + entry)
                for at in block.chunks(source.width):
                    yield at.shifted(entry * source.width), origin, source, at
        case _:
            offset = 0
            for source in node.inputs:
                for at in block.chunks(source.width):
                    yield at.shifted(offset), row, source, at
                offset += source.width


def total(row: Row, node: Node) -> None:
    (source,) = node.inputs
    row.store(node, FIRST, row.block.sum(source.width, lambda at: row.value(source, at)))


def total_backward(row: Row, node: Node) -> None:
    (source,) = node.inputs
    for at in row.block.chunks(source.width):
        row.push(source, at, row.gradient(node, FIRST))


def matmul(row: Row, node: Node) -> None:
    assert isinstance(node.op, MatMul)
    block, (left, right), k, n = row.block, node.inputs, node.op.k, node.op.n

    def dot(i: Whole) -> Value:
        return block.sum(k, lambda at: row.value(left, at.shifted(i * k)) * row.value(right, at))

    for i in block.code.range(0, node.op.m):
        if n == 1:
            row.store(node, Chunk(i), dot(i))
            continue
        for at in block.chunks(n):
            result = Cell(block.real(0, at.lanes))
            for p in block.code.range(0, k):
                factor = row.value(left, Chunk(i * k + p))
                result.set(factor.fma(row.value(right, at.shifted(p * n)), result.get()))
            row.store(node, at.shifted(i * n), result.get())


def matmul_backward(row: Row, node: Node) -> None:
    assert isinstance(node.op, MatMul)
    block, (left, right), k, n = row.block, node.inputs, node.op.k, node.op.n

    def terms(i: Whole) -> Iterator[tuple[Chunk, Chunk, Chunk]]:
        """Chunks of the result and of both factors. Vectors run along `n`, or else along `k`."""
        if n == 1:
            for at in block.chunks(k):
                yield Chunk(i), at.shifted(i * k), at
            return
        for p in block.code.range(0, k):
            for at in block.chunks(n):
                yield at.shifted(i * n), Chunk(i * k + p), at.shifted(p * n)

    for i in block.code.range(0, node.op.m):
        for at, at_left, at_right in terms(i):
            gradient = row.gradient(node, at)
            if left in block.plan.active:
                share = gradient * row.value(right, at_right)
                row.push(left, at_left, share if n == 1 else share.sum())
            if right in block.plan.active:
                row.push(right, at_right, gradient * row.value(left, at_left))


def simplex(row: Row, node: Node) -> None:
    """Works in the result's own row, which starts as the input less its maximum."""
    assert isinstance(node.op, Simplex)
    block, (source,), soft = row.block, node.inputs, node.op.name == "softmax"
    top = block.fold(node.width, lambda at: row.value(source, at), larger, -math.inf)
    for at in block.chunks(node.width):
        shifted = row.value(source, at) - top
        row.store(node, at, exp(shifted) if soft else shifted)
    bound = block.sum(node.width, lambda at: row.value(node, at)) if soft else _threshold(row, node)
    for at in block.chunks(node.width):
        value = row.value(node, at)
        row.store(node, at, value / bound if soft else (value - bound).at_least(0))


def _threshold(row: Row, node: Node) -> Value:
    """What sparsemax subtracts. Michelot's method: raise it until no more elements drop out."""
    block = row.block
    bound, count, before = (Cell(block.real(start)) for start in (-1, 2 * node.width, math.inf))

    def above(at: Chunk) -> Value:
        return row.value(node, at) > bound.get()

    with block.code.repeat(lambda: count.get() < before.get()):
        before.set(count.get())
        count.set(block.sum(node.width, lambda at: above(at).select(block.real(1, at.lanes), 0)))
        mass = block.sum(node.width, lambda at: above(at).select(row.value(node, at), 0))
        bound.set((mass - 1) / count.get())
    return (count.get() > 0).select(bound.get(), math.nan)


def simplex_backward(row: Row, node: Node) -> None:
    """Both derivatives centre the gradient: softmax by its shares, sparsemax over its support."""
    assert isinstance(node.op, Simplex)
    block, soft = row.block, node.op.name == "softmax"

    def weight(at: Chunk) -> Value:
        share = row.value(node, at)
        return share if soft else (share > 0).select(1, share)

    mean = block.sum(node.width, lambda at: weight(at) * row.gradient(node, at))
    if not soft:
        mean = mean / block.sum(node.width, weight)
    for at in block.chunks(node.width):
        row.push(node.inputs[0], at, weight(at) * (row.gradient(node, at) - mean))


Stage: TypeAlias = Callable[[Block, Node], None]


def _by_row(*directions: Callable[[Row, Node], None]) -> tuple[Stage, ...]:
    def stage(write: Callable[[Row, Node], None]) -> Stage:
        def run(block: Block, node: Node) -> None:
            for row in block.rows():
                write(row, node)

        return run

    return tuple(map(stage, directions))


EXPRESSION = _by_row(expression, expression_backward)
_COPY = _by_row(copy, copy_backward)
# Per operation, what writes its forward code and what its backward code.
STAGES: dict[type, tuple[Stage, ...]] = {
    ir.Repeat: EXPRESSION,
    ir.Gather: EXPRESSION,
    ir.Binary: EXPRESSION,
    ir.Take: _COPY,
    ir.Stack: _COPY,
    ir.Concat: _COPY,
    ir.Unary: _by_row(unary, unary_backward),
    ir.Total: _by_row(total, total_backward),
    ir.MatMul: _by_row(matmul, matmul_backward),
    ir.Simplex: _by_row(simplex, simplex_backward),
    ir.Reduce: (reductions.forward, reductions.backward),
    ir.Linear: (linear.forward, linear.backward),
}
