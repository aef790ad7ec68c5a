"""A program as a flat list of instructions, so that a call only runs tensor operations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from nsc.backends.context import Context, Setting
from nsc.backends.frame import Frame
from nsc.backends.levelwise import Levelwise
from nsc.backends.operations import operation
from nsc.compiler import ir
from nsc.compiler.ir import Node, Program
from nsc.compiler.schedule import Loop, Step, schedule
from nsc.grounding.batch import Batch


class Instruction(NamedTuple):
    run: Callable[..., Any]
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]  # of a loop, which gives a tuple
    output: Node | None  # of anything else
    spent: tuple[Node, ...] = ()  # values that nothing reads afterwards


class Executable:
    """What depends on no parameter, chance or `live` table is computed once per batch."""

    def __init__(self, program: Program, setting: Setting, live: Collection[int]) -> None:
        self.program, self.setting = program, setting
        self.steps = schedule(program, fuse=setting.native)
        self.obstacles = {
            step: self._obstacle(step) for step in self.steps if isinstance(step, Loop)
        }
        known: set[Node] = set()
        fixed: list[Instruction] = []
        each_call: list[Instruction] = []
        for step in self.steps:
            nodes = (*step.body, *step.states) if isinstance(step, Loop) else (step,)
            is_fixed = known.issuperset(self._inputs(step)) and not any(
                _varies(n, live) for n in nodes
            )
            known.update(nodes if is_fixed else ())
            (fixed if is_fixed else each_call).append(self._instruction(step, known))
        needed = {node for instruction in each_call for node in instruction.inputs}
        self._fixed = _with_spending(fixed, needed.union(program.outputs))
        self._each_call = _with_spending(each_call, program.outputs)

    def __call__(self, batch: Batch, parameters: Sequence[Tensor]) -> list[Tensor]:
        call = Context(Frame(batch.wiring), batch.tables, parameters, self.setting.device)
        values = dict(call.frame.derive(self, lambda: self._fixed_values(call)))
        _run(self._each_call, call, values)
        return [values[output] for output in self.program.outputs]

    def _fixed_values(self, call: Context) -> dict[Node, Tensor]:
        """In a frame of its own, since the index arrays that it derives are needed only once."""
        wiring = replace(call.frame.wiring, derived={})
        return _run(self._fixed, replace(call, frame=Frame(wiring)), {})

    def trace(self, batch: Batch, parameters: Sequence[Tensor]) -> dict[Node, Tensor]:
        """The value of every node, for finding where something went wrong."""
        call = Context(Frame(batch.wiring), batch.tables, parameters, self.setting.device)
        instructions = []
        for step in self.steps:
            if isinstance(step, Loop):
                step = Loop(step.body, step.states, step.inputs, (*step.body, *step.states))
                levelwise = Levelwise(step, self.setting.device, self.setting.modules)
                instructions.append(
                    Instruction(_loop_runner(levelwise, None), step.inputs, step.outputs, None)
                )
            else:
                instructions.append(self._instruction(step))
        return _run(instructions, call, {})

    def _obstacle(self, loop: Loop) -> str | None:
        """Why the loop runs by torch operations, if it does."""
        if not self.setting.native:
            return "native kernels are not in use"
        from nsc.backends.native import obstacle

        return obstacle(loop)

    def _inputs(self, step: Step) -> tuple[Node, ...]:
        if isinstance(step, Node) and isinstance(step.op, ir.State):
            return (self.program.feedback[step.op.number],)
        return step.inputs

    def _instruction(self, step: Step, fixed: Container[Node] = ()) -> Instruction:
        if isinstance(step, Node):
            return Instruction(operation(step, self.setting, fixed), self._inputs(step), (), step)
        kernel = None
        if self.obstacles[step] is None:
            from nsc.backends.native import Kernel

            kernel = Kernel(step, self.setting.dtype)
        levelwise = Levelwise(step, self.setting.device, self.setting.modules)
        return Instruction(_loop_runner(levelwise, kernel), step.inputs, step.outputs, None)


def _loop_runner(levelwise: Levelwise, kernel: Any) -> Callable[..., Sequence[Tensor]]:
    def run(call: Context, *inputs: Tensor) -> Sequence[Tensor]:
        if kernel is None:
            return levelwise(call.frame, inputs)
        return kernel(call.frame, inputs, lambda *given: levelwise(call.frame, given))

    return run


def _run(
    instructions: Sequence[Instruction], call: Context, values: dict[Node, Tensor]
) -> dict[Node, Tensor]:
    for run, inputs, outputs, output, spent in instructions:
        result = run(call, *[values[node] for node in inputs])
        if output is None:
            values.update(zip(outputs, result, strict=True))
        else:
            values[output] = result
        for node in spent:
            del values[node]
    return values


def _varies(node: Node, live: Collection[int]) -> bool:
    if isinstance(node.op, ir.Data):
        return node.op.table in live
    return isinstance(node.op, ir.Parameter | ir.Mask | ir.Call)


def _with_spending(
    instructions: Sequence[Instruction], kept: Collection[Node]
) -> list[Instruction]:
    later, result = set(kept), []
    for instruction in reversed(instructions):
        result.append(instruction._replace(spent=tuple(set(instruction.inputs) - later)))
        later.update(instruction.inputs)
    return result[::-1]
