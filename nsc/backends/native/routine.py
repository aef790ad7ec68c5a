"""A plan's compiled code, and the buffers that one call of it needs."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nsc.backends.frame import Frame
from nsc.backends.native import jobs
from nsc.backends.native.binding import Binding
from nsc.backends.native.division import Division
from nsc.backends.native.machine import LINE, Machine
from nsc.backends.native.memory import Layout
from nsc.backends.native.plan import Plan
from nsc.backends.native.walk import generate
from nsc.compiler.ir import Node
from nsc.jit.loops import address

_SMALL = (
    1 << 20
)  # bytes; torch would wake its threads to fill less, and spread it over their caches


class _Direction:
    def __init__(self, plan: Plan, machine: Machine, backward: bool) -> None:
        layout = Layout(plan, machine, backward)
        self.function = jobs.compiled(generate(layout))
        self.scratch_bytes = layout.scratch_size * machine.itemsize


class _Call:
    """What all calls on one batch with one count of threads have in common."""

    def __init__(self, plan: Plan, machine: Machine, frame: Frame, thread_count: int) -> None:
        self.binding = binding = Binding(plan, frame)
        self.division = Division(plan, frame, binding, thread_count)
        self.wiring = [binding.depth]
        for bounds, parts in zip(binding.levels, self.division.part_of.values(), strict=True):
            self.wiring += [address(bounds), address(parts)]
        for route in plan.routes:
            self.wiring += binding.routes[route]
        self.saved_offsets, self.saved_bytes = [], 0
        for node in plan.saved:
            self.saved_offsets.append(self.saved_bytes)
            size = frame.rows(node.space) * node.width * machine.itemsize
            self.saved_bytes += size + -size % LINE

    def run(
        self, direction: _Direction, values: list[int], gradients: Sequence[tuple[int, int]] = ()
    ) -> None:
        """Each gradient is an address, and the bytes from one part's copy of it to the next."""
        parts = self.division.parts
        scratch = torch.empty(parts * direction.scratch_bytes, dtype=torch.uint8, device="cpu")
        tables = []
        for part in range(parts):
            table = [part, scratch.data_ptr() + part * direction.scratch_bytes, *self.wiring]
            tables.append(table + values + [start + part * step for start, step in gradients])
        jobs.run(direction.function, tables)


class Routine:
    """All tensors that come in are contiguous, on the CPU, and of the right shape and dtype."""

    def __init__(self, plan: Plan, machine: Machine, dtype: torch.dtype) -> None:
        self.plan, self.machine, self.dtype = plan, machine, dtype
        self._forward = _Direction(plan, machine, backward=False)

    @cached_property
    def _backward(self) -> _Direction:
        return _Direction(self.plan, self.machine, backward=True)

    def forward(self, frame: Frame, inputs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The plan's outputs, and the bytes that `backward` needs besides."""
        call = self._call(frame)
        outputs = [self._empty(frame, node) for node in self.plan.outputs]
        saved = torch.empty(call.saved_bytes, dtype=torch.uint8, device="cpu")
        call.run(self._forward, _addresses(call, [*inputs, *outputs], saved))
        return outputs, saved

    def backward(
        self,
        frame: Frame,
        values: Sequence[Tensor],
        saved: Tensor,
        seeds: Sequence[Tensor | None],
    ) -> list[Tensor]:
        """The wanted gradients, from the inputs and outputs and the outputs' gradients."""
        call, plan = self._call(frame), self.plan
        seed_of = dict(zip(plan.outputs, seeds, strict=True))
        buffers = [_filled(self._empty(frame, node), seed_of.get(node)) for node in plan.carried]
        places = [(buffer.data_ptr(), 0) for buffer in buffers]
        results = []
        for node in plan.wanted:
            if call.division.parts > 1 and node in call.division.private:
                result = _filled(self._empty(frame, node, call.division.parts))
                places.append((result.data_ptr(), result.stride(0) * self.machine.itemsize))
            else:
                result = _filled(self._empty(frame, node))
                places.append((result.data_ptr(), 0))
            results.append(result)
        call.run(self._backward, _addresses(call, values, saved), places)
        return [result.sum(0) if result.dim() == 3 else result for result in results]

    def _call(self, frame: Frame) -> _Call:
        count = jobs.thread_count()
        return frame.derive((self, count), lambda: _Call(self.plan, self.machine, frame, count))

    def _empty(self, frame: Frame, node: Node, *copies: int) -> Tensor:
        shape = (*copies, frame.rows(node.space), node.width)
        return torch.empty(shape, dtype=self.dtype, device="cpu")


def _filled(buffer: Tensor, seed: Tensor | None = None) -> Tensor:
    """With the seed, or zeros."""
    if buffer.nbytes > _SMALL:
        return buffer.zero_() if seed is None else buffer.copy_(seed)
    if seed is None:
        ctypes.memset(buffer.data_ptr(), 0, buffer.nbytes)
    else:
        np.copyto(buffer.numpy(), seed.numpy(force=True))
    return buffer


def _addresses(call: _Call, tensors: Sequence[Tensor], saved: Tensor) -> list[int]:
    start = saved.data_ptr()
    return [tensor.data_ptr() for tensor in tensors] + [start + at for at in call.saved_offsets]
