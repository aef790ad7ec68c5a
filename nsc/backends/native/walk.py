"""The whole generated program: a walk over the levels, up or down, that runs each phase."""

from nsc.backends.accumulation import BLOCK
from nsc.backends.native import linear
from nsc.backends.native.jobs import job_source
from nsc.backends.native.memory import Layout, Memory
from nsc.backends.native.operations import EXPRESSION, STAGES
from nsc.backends.native.plan import Phase, is_view
from nsc.backends.native.rows import Block
from nsc.backends.native.totals import Running, Totals
from nsc.compiler import ir
from nsc.jit.code import INDEX, Cell, Code, Pointer, Unit, Whole


def generate(layout: Layout) -> str:
    """The source of a job, whose tables have this layout."""
    return job_source(_walk(Unit(), layout), len(layout.slots), layout.machine)


def _walk(unit: Unit, layout: Layout) -> Code:
    code = Code(unit, "walk", ["i64"])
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
        self.function = _phase(self.code.unit, memory.layout, phase)
        self.pending = Cell(self.code.index(0))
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

    def level(self, level: Whole) -> None:
        memory, code, room = self.memory, self.code, self.memory.layout.block_rows
        bounds = memory.integers("levels", self.phase.space) + level
        parts = memory.integers("parts", self.phase.space)
        row = Cell(bounds[0])
        with code.repeat(lambda: row.get() < bounds[1]):
            count = Cell(code.index(0))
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


def _phase(unit: Unit, layout: Layout, phase: Phase) -> Code:
    code = Code(unit, f"phase{len(unit.functions)}", ["i64", "i64"], 2)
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
        directions = EXPRESSION if is_view(node) else STAGES[type(node.op)]
        directions[layout.backward](block, node)
    return code
