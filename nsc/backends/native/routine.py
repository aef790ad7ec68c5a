"""A plan's compiled code, and the buffers that one call of it needs."""

from __future__ import annotations

import ctypes
from collections.abc import Container, Mapping, Sequence

import torch
from torch import Tensor

from nsc.backends.accumulation import has_long_run, is_crowded
from nsc.backends.native import jobs
from nsc.backends.native.binding import Binding
from nsc.backends.native.division import divide
from nsc.backends.native.machine import LINE, Machine
from nsc.backends.native.memory import Layout
from nsc.backends.native.plan import Plan
from nsc.backends.native.walk import generate
from nsc.batching.frame import Frame, PerFrame
from nsc.compiler.ir import Node
from nsc.jit.loops import address

_CPU = torch.device("cpu")


class _Direction:
    def __init__(self, plan: Plan, machine: Machine, backward: bool, long: bool) -> None:
        layout = Layout(plan, machine, backward, long)
        self.doubled = layout.doubled
        self.function = jobs.compiled(generate(layout))
        self.scratch_bytes = layout.scratch_size * machine.itemsize


class _Arena:
    """Where the rows of some nodes lie in one allocation."""

    def __init__(
        self, nodes: Sequence[Node], frame: Frame, machine: Machine, doubled: Container[Node] = ()
    ) -> None:
        self.offsets, self.size = [], 0
        for node in nodes:
            self.offsets.append(self.size)
            itemsize = 8 if node in doubled else machine.itemsize
            self.size += -(-frame.rows(node.space) * node.width * itemsize // LINE) * LINE

    def addresses(self, memory: Tensor) -> list[int]:
        start = memory.data_ptr()
        return [start + offset for offset in self.offsets]


class _Call:
    """What all calls on one batch with one count of threads have in common."""

    def __init__(self, plan: Plan, machine: Machine, frame: Frame, threads: int) -> None:
        self.binding = binding = Binding(plan, frame)
        self.division = divide(plan, frame, binding, threads)
        self.saved = _Arena(plan.saved, frame, machine)
        # Whether links make long sums, forward and backward. In doubles no sum is too long.
        is_single = machine.real == "float"
        self.has_long_runs = is_single and any(
            has_long_run(binding.arrays[route][0]) for route in plan.summed
        )
        self.is_crowded = is_single and any(
            is_crowded(binding.arrays[route][1]) for route in plan.returning
        )
        self.carried = _Arena(plan.carried, frame, machine, plan.linked if self.is_crowded else ())
        self.wiring = [binding.depth]
        for bounds, parts in zip(binding.levels, self.division.part_of.values(), strict=True):
            self.wiring += bounds, address(parts)
        for addresses in binding.routes.values():
            self.wiring += addresses

    def run(
        self,
        direction: _Direction,
        tensors: Sequence[Tensor],
        saved: Tensor,
        gradients: Sequence[tuple[int, int]] = (),
    ) -> None:
        """Fill a table for each part, in the order of `Layout.slots`, and run them.

        Each gradient is an address, and the bytes from one part's copy of it to the next.
        """
        scratch = _bytes(self.division.parts * direction.scratch_bytes)
        common = self.wiring + [tensor.data_ptr() for tensor in tensors]
        common += self.saved.addresses(saved)
        tables = [
            [part, scratch.data_ptr() + part * direction.scratch_bytes, *common]
            + [start + part * step for start, step in gradients]
            for part in range(self.division.parts)
        ]
        jobs.run(direction.function, tables)


class Routine:
    """All tensors that come in are contiguous, on the CPU, and of the right shape and dtype."""

    def __init__(self, plan: Plan, machine: Machine, dtype: torch.dtype) -> None:
        self.plan, self.machine, self.dtype = plan, machine, dtype
        self._calls = PerFrame[int, _Call]()  # by the number of threads
        self._directions: dict[tuple[bool, bool], _Direction] = {}

    def _direction(self, backward: bool, long: bool) -> _Direction:
        if (key := (backward, long)) not in self._directions:
            self._directions[key] = _Direction(self.plan, self.machine, *key)
        return self._directions[key]

    def forward(self, frame: Frame, inputs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The plan's outputs, and the bytes that `backward` needs besides."""
        call = self._call(frame)
        outputs = [self._empty(frame, node) for node in self.plan.outputs]
        saved = _bytes(call.saved.size)
        call.run(self._direction(False, call.has_long_runs), [*inputs, *outputs], saved)
        return outputs, saved

    def backward(
        self,
        frame: Frame,
        values: Sequence[Tensor],
        saved: Tensor,
        seeds: Mapping[Node, Tensor],
    ) -> list[Tensor]:
        """The wanted gradients, from the inputs and outputs and some outputs' gradients."""
        call, plan = self._call(frame), self.plan
        direction = self._direction(True, call.is_crowded)
        carried = _cleared(_bytes(call.carried.size))
        places = []
        for node, start in zip(plan.carried, call.carried.addresses(carried), strict=True):
            places.append((start, 0))
            if node in seeds:
                seed = seeds[node].double() if node in direction.doubled else seeds[node]
                ctypes.memmove(start, seed.data_ptr(), seed.nbytes)
        results, private = {}, call.division.private
        given = dict(zip(plan.loop.inputs, values, strict=False))
        for node in plan.wanted:
            value = given[node]
            shape = (call.division.parts, *value.shape) if node in private else value.shape
            dtype = torch.float64 if node in direction.doubled else self.dtype
            results[node] = _cleared(value.new_empty(shape, dtype=dtype))
            step = value.numel() * dtype.itemsize if node in private else 0
            places.append((results[node].data_ptr(), step))
        call.run(direction, values, saved, places)
        sums = (result.sum(0) if node in private else result for node, result in results.items())
        return [each if each.dtype == self.dtype else each.to(self.dtype) for each in sums]

    def _call(self, frame: Frame) -> _Call:
        count = jobs.thread_count()
        return self._calls.get(frame, count, lambda: _Call(self.plan, self.machine, frame, count))

    def _empty(self, frame: Frame, node: Node) -> Tensor:
        shape = (frame.rows(node.space), node.width)
        return torch.empty(shape, dtype=self.dtype, device=_CPU)


def _bytes(count: int) -> Tensor:
    return torch.empty(count, dtype=torch.uint8, device=_CPU)


def _cleared(buffer: Tensor) -> Tensor:
    """Not by `zero_`, which wakes torch's threads and spreads the buffer over their caches."""
    ctypes.memset(buffer.data_ptr(), 0, buffer.nbytes)
    return buffer
