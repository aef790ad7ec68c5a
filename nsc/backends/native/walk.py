"""The whole generated program: a walk over the levels, up or down, that runs each phase."""

from collections.abc import Callable
from typing import TypeAlias

from nsc.backends.accumulation import BLOCK
from nsc.backends.native import linear, reductions, rowwise
from nsc.backends.native.code import INDEX, Function, Module, Picker, Pointer, Variable
from nsc.backends.native.jobs import job_source
from nsc.backends.native.memory import Layout, Memory
from nsc.backends.native.plan import Phase, is_view
from nsc.backends.native.rows import Block, Row
from nsc.backends.native.totals import Running, Totals
from nsc.compiler import ir
from nsc.compiler.ir import Node

Stage: TypeAlias = Callable[[Block, Node], None]


def _by_row(*directions: Callable[[Row, Node], None]) -> tuple[Stage, ...]:
    def stage(write: Callable[[Row, Node], None]) -> Stage:
        def run(block: Block, node: Node) -> None:
            for row in block.rows():
                write(row, node)

        return run

    return tuple(map(stage, directions))


_EXPRESSION = _by_row(rowwise.expression, rowwise.expression_backward)
_COPY = _by_row(rowwise.copy, rowwise.copy_backward)
# Per operation, what writes its forward code and what its backward code.
STAGES: dict[type, tuple[Stage, ...]] = {
    ir.Repeat: _EXPRESSION,
    ir.Gather: _EXPRESSION,
    ir.Binary: _EXPRESSION,
    ir.Take: _COPY,
    ir.Stack: _COPY,
    ir.Concat: _COPY,
    ir.Unary: _by_row(rowwise.unary, rowwise.unary_backward),
    ir.Total: _by_row(rowwise.total, rowwise.total_backward),
    ir.MatMul: _by_row(rowwise.matmul, rowwise.matmul_backward),
    ir.Simplex: _by_row(rowwise.simplex, rowwise.simplex_backward),
    ir.Reduce: (reductions.forward, reductions.backward),
    ir.Linear: (linear.forward, linear.backward),
}


def generate(layout: Layout) -> str:
    """The source of a job, whose tables have this layout."""
    return job_source(_walk(Module(), layout), len(layout.slots), layout.machine)


def _walk(module: Module, layout: Layout) -> Function:
    code = Function(module, "walk", ["i64"])
    memory, plan = Memory(layout, code), layout.plan
    for node in plan.loop.body:
        if isinstance(node.op, ir.Linear):
            linear.prepare(memory, node)
    numbers = code.reserve(INDEX, layout.block_rows)
    uniform = Totals(memory, _uniform_gradients(memory), 2 * BLOCK)
    runners = [_Runner(memory, phase, numbers, uniform) for phase in plan.phases]
    depth = memory.integer("depth")
    for step in code.range(0, depth):
        for runner in reversed(runners) if layout.backward else runners:
            runner.level(depth - 1 - step if layout.backward else step)
    uniform.finish()
    for runner in runners:
        runner.settle()
        runner.products.finish()
        for node in runner.learning:
            linear.finish(memory, node)
    return code


def _uniform_gradients(memory: Memory) -> list[Running]:
    """Those that every row adds to. A `Linear` keeps a sum of its own for its weight."""
    plan = memory.plan
    read = {s for n in plan.loop.body for s in n.inputs[isinstance(n.op, ir.Linear) :]}
    return [
        Running(("gradient", node), memory.reals("gradient", node), node.width)
        for node in plan.wanted
        if memory.layout.backward and node.space is None and node in read
    ]


class _Runner:
    """Calls one phase, block by block."""

    def __init__(self, memory: Memory, phase: Phase, numbers: Pointer, uniform: Totals) -> None:
        self.memory, self.code, self.phase, self.numbers = memory, memory.code, phase, numbers
        self.function = _phase(self.code.module, memory.layout, phase)
        self.pending = Variable(self.code.index(0))
        self.learning = [
            node
            for node in phase.stages
            if memory.layout.backward
            and isinstance(node.op, ir.Linear)
            and node.inputs[0] in memory.plan.active
        ]
        self.uniform = uniform
        self.products = Totals(
            memory, [linear.running_sum(memory, n) for n in self.learning], BLOCK
        )

    def level(self, level: Picker) -> None:
        memory, code, room = self.memory, self.code, self.memory.layout.block_rows
        bounds = memory.integers("levels", self.phase.space) + level
        parts = memory.integers("parts", self.phase.space)
        row = Variable(bounds[0])
        with code.repeat(lambda: row.get() < bounds[1]):
            count = Variable(code.index(0))
            with code.repeat(lambda: (row.get() < bounds[1]) & (count.get() < room)):
                self.numbers[count.get()] = row.get()
                count.add(parts[row.get()].equals(memory.integer("part")).cast("zext", "i64"))
                row.add(1)
            if self.learning:
                with code.when(self.pending.get() + count.get() > room):
                    self.settle()
                    self.products.added(1)
            code.call(self.function, memory.table, self.numbers, count.get(), self.pending.get())
            self.uniform.added(count.get())
            if self.learning:
                self.pending.add(count.get())

    def settle(self) -> None:
        for node in self.learning:
            linear.settle(self.memory, node, self.pending.get())
        self.pending.set(0)


def _phase(module: Module, layout: Layout, phase: Phase) -> Function:
    code = Function(module, f"phase{len(module.functions)}", ["i64", "i64"], 2)
    numbers = Pointer(code, "i64", code.pointers[1].name)
    block, plan = Block(Memory(layout, code), numbers, *code.integers), layout.plan
    stages = phase.stages
    if layout.backward:
        stages = [node for node in reversed(stages) if node in plan.active]
        for row in block.rows():
            for node in stages:
                if node not in plan.shared:
                    for at in block.chunks(node.width):
                        (row.window("gradient", node) + at.start).store(block.real(0, at.lanes))
    for node in stages:
        directions = _EXPRESSION if is_view(node) else STAGES[type(node.op)]
        directions[layout.backward](block, node)
    return code
