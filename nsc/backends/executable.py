"""A program as a flat list of instructions, so that a call only runs tensor operations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nsc.backends.context import Context, Setting
from nsc.backends.levelwise import Levelwise
from nsc.backends.operations import operation
from nsc.batching.batch import Batch
from nsc.batching.frame import PerFrame
from nsc.compiler import ir
from nsc.compiler.ir import Node, Program
from nsc.compiler.regions import inputs_of
from nsc.compiler.schedule import Loop, Step

Runner = Callable[..., Sequence[Tensor]]
_ALLOCATING = ir.Binary | ir.Linear | ir.LinearSum | ir.Total


class Instruction(NamedTuple):
    run: Callable[..., Any]
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]  # of a loop, which gives a tuple
    output: Node | None  # of anything else
    spent: tuple[Node, ...] = ()  # values that nothing reads afterwards


class Executable:
    """What depends on no parameter, chance or `live` table is computed once per batch."""

    def __init__(
        self, program: Program, steps: Sequence[Step], setting: Setting, live: Collection[int]
    ) -> None:
        self.program, self.steps, self.setting = program, steps, setting
        self.obstacles = {step: self._obstacle(step) for step in steps if isinstance(step, Loop)}
        fixed = fixed_nodes(program, steps, live)
        self._flat = set(program.outputs)
        for step in reversed(steps):
            self._flat.update(self._needed_flat(step))
        # Outputs that may be a weight, a fact's tensor or kept for backward or the next call.
        saved = {node for loop in self.obstacles for node in loop.outputs}
        self._borrowed = [
            node in fixed or node in saved or not isinstance(node.op, _ALLOCATING)
            for node in program.outputs
        ]
        once, always = (
            [
                self._instruction(step, fixed)
                for step in steps
                if fixed.issuperset(_nodes(step)) == is_fixed
            ]
            for is_fixed in (True, False)
        )
        needed = {node for instruction in always for node in instruction.inputs}
        self._once = _with_spending(once, needed.union(program.outputs))
        self._kept = PerFrame[None, dict[Node, Tensor]]()  # what `_once` gives
        self._always = _with_spending(always, program.outputs)

    def __call__(self, batch: Batch, parameters: Sequence[Tensor]) -> list[Tensor]:
        call = Context(batch.frame, batch.tables, parameters, self.setting)
        values = dict(
            self._kept.get(batch.frame, None, lambda: self._fixed_values(call, batch.is_whole))
        )
        _run(self._always, call, values)
        pairs = zip(self.program.outputs, self._borrowed, strict=True)
        return [values[node].to(self.setting.dtype, copy=borrowed) for node, borrowed in pairs]

    def _fixed_values(self, call: Context, is_reused: bool) -> dict[Node, Tensor]:
        if is_reused:  # the index arrays that these steps derive need not stay
            call = replace(call, frame=call.frame.twin())
        return _run(self._once, call, {})

    def trace(self, batch: Batch, parameters: Sequence[Tensor]) -> dict[Node, Tensor]:
        """The value of every node, for finding where something went wrong."""
        call = Context(batch.frame.twin(), batch.tables, parameters, self.setting)
        instructions = []
        for step in self.steps:
            if isinstance(step, Loop):
                step = replace(step, outputs=_nodes(step))
                instructions.append(
                    Instruction(self._by_torch(step), step.inputs, step.outputs, None)
                )
            else:
                run = operation(step, self.setting, ())
                instructions.append(Instruction(run, inputs_of(step, self.program), (), step))
        values = _run(instructions, call, {})
        return values | {node: values[node].to(self.setting.dtype) for node in self.program.outputs}

    def _obstacle(self, loop: Loop) -> str | None:
        """Why the loop runs by torch operations, if it does."""
        if not self.setting.native:
            return "native kernels are not in use"
        from nsc.backends.native import obstacle

        return obstacle(loop)

    def _needed_flat(self, step: Step) -> tuple[Node, ...]:
        """The inputs that must be rows. A parameter that need not is spared a view each call."""
        is_lookup = isinstance(step, Node) and isinstance(step.op, ir.Lookup)
        if self.setting.dtype != self.setting.working and not is_lookup:
            return step.inputs  # rows are in the working dtype
        if isinstance(step, Loop):
            return step.inputs if self.obstacles[step] else ()
        if self._stacks_matrices(step):
            return ()
        return {ir.Linear: step.inputs[1:], ir.LinearSum: step.inputs[:-1], ir.Lookup: ()}.get(
            type(step.op), step.inputs
        )

    def _stacks_matrices(self, node: Node) -> bool:
        is_weight = isinstance(node.op, ir.Concat) and node.space is None and node not in self._flat
        return is_weight and all(isinstance(part.op, ir.Parameter) for part in node.inputs)

    def _instruction(self, step: Step, fixed: Container[Node]) -> Instruction:
        if isinstance(step, Loop):
            run = self._by_torch(step) if self.obstacles[step] else self._by_kernel(step)
            return Instruction(run, step.inputs, step.outputs, None)
        if self._stacks_matrices(step):
            return Instruction(_end_to_end, step.inputs, (), step)
        if isinstance(step.op, ir.Parameter) and step not in self._flat:
            number = step.op.number
            return Instruction(lambda call: call.parameters[number], (), (), step)
        return Instruction(
            operation(step, self.setting, fixed), inputs_of(step, self.program), (), step
        )

    def _by_torch(self, loop: Loop) -> Runner:
        if loop.states:
            levelwise = Levelwise(loop, self.setting)
            return lambda call, *inputs: levelwise(call.frame, inputs)
        body = [Instruction(operation(n, self.setting, ()), n.inputs, (), n) for n in loop.body]

        def run(call: Context, *inputs: Tensor) -> list[Tensor]:
            values = _run(body, call, dict(zip(loop.inputs, inputs, strict=True)))
            return [values[node] for node in loop.outputs]

        return run

    def _by_kernel(self, loop: Loop) -> Runner:
        from nsc.backends.native import Kernel

        kernel, by_torch = Kernel(loop, self.setting.working), self._by_torch(loop)

        def run(call: Context, *inputs: Tensor) -> Sequence[Tensor]:
            def fallback(*given: Tensor) -> Sequence[Tensor]:
                pairs = zip(loop.inputs, given, strict=True)
                return by_torch(call, *(value.reshape(-1, node.width) for node, value in pairs))

            return kernel(call.frame, inputs, fallback)

        return run


def fixed_nodes(program: Program, steps: Sequence[Step], live: Collection[int]) -> set[Node]:
    def varies(node: Node) -> bool:
        if isinstance(node.op, ir.Data):
            return node.op.table in live
        return isinstance(node.op, ir.Parameter | ir.Mask | ir.Call)

    fixed: set[Node] = set()
    for step in steps:
        if fixed.issuperset(inputs_of(step, program)) and not any(map(varies, _nodes(step))):
            fixed.update(_nodes(step))
    return fixed


def _end_to_end(call: Context, *weights: Tensor) -> Tensor:
    alike = all(weight.ndim and weight.shape[1:] == weights[0].shape[1:] for weight in weights)
    return torch.cat(weights if alike else [weight.reshape(-1) for weight in weights])


def _nodes(step: Step) -> tuple[Node, ...]:
    return (*step.body, *step.states) if isinstance(step, Loop) else (step,)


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


def _with_spending(
    instructions: Sequence[Instruction], kept: Collection[Node]
) -> list[Instruction]:
    later, result = set(kept), []
    for instruction in reversed(instructions):
        result.append(instruction._replace(spent=tuple(set(instruction.inputs) - later)))
        later.update(instruction.inputs)
    return result[::-1]
