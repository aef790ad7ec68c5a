"""The buffers of one call of a routine, and the slots of each thread's part of it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Ints
from nsc.backends.native import jobs
from nsc.backends.native.binding import Binding
from nsc.backends.native.division import divide
from nsc.backends.native.machine import LINE
from nsc.backends.native.routine import Course, Routine
from nsc.backends.native.walk import (
    ROW_BUFFERS,
    SCRATCH,
    UNIFORM_BUFFERS,
    allocate,
    long_sums,
    walk,
)
from nsc.batching.frame import ENTRIES, FIELDS, ROWS, Frame
from nsc.compiler.ir import Node
from nsc.jit.loops import address

_CPU = torch.device("cpu")


class Prepared:
    """What all calls on one frame with one count of threads have in common.

    All tensors that come in are contiguous, on the CPU, and of the right shape and dtype.
    """

    def __init__(
        self, routine: Routine, frame: Frame, tables: Mapping[int, int], threads: int
    ) -> None:
        self.routine, self.plan = routine, routine.plan
        # The frame itself is not kept, as this object must not keep it alive.
        has_all = all(len(route) == 1 for route in self.plan.links)
        self._source = (has_all and frame.cut) or Binding(self.plan, frame, tables)
        self.record = record = self._source.record
        self._rows = record[ROWS::FIELDS].tolist()
        self.division = divide(self.plan, record, threads)
        counts = np.empty(max(record[ENTRIES::FIELDS].tolist()) // 16 + 2, np.int64)
        self._long = long_sums(record, routine.watched, counts)

    def rows(self, node: Node) -> int:
        return 1 if node.space is None else self._rows[node.space]

    def forward(self, tensors: Sequence[Tensor]) -> Tensor:
        """From the inputs, the outputs to fill and the tables: the bytes that `backward` needs."""
        course = self.routine.course(False, self._long)
        parts = self._slots(course, tensors)
        saved = self._placed(parts, course.saved, _bytes)
        self._run(course, parts)
        return saved

    def backward(
        self, tensors: Sequence[Tensor | None], saved: Tensor, seeds: Sequence[Tensor]
    ) -> list[Tensor]:
        """The wanted gradients, from what `forward` had and gave, and the outputs' gradients."""
        course, plan = self.routine.course(True, self._long), self.plan
        doubled, private = course.direction.doubled, self.division.private
        parts, given = self._slots(course, tensors), dict(zip(plan.region.inputs, tensors))  # noqa: B905
        self._placed(parts, course.saved, lambda _: saved)
        carried = self._placed(parts, course.carried, lambda size: _cleared(_bytes(size)))
        gradients, steps = [], []
        for node in plan.wanted:
            value = given[node]
            assert value is not None
            is_copied = len(parts) > 1 and node in private
            shape = (len(parts), *value.shape) if is_copied else value.shape
            dtype = torch.float64 if node in doubled else value.dtype
            gradients.append(_cleared(value.new_empty(shape, dtype=dtype)))
            steps.append(is_copied * value.numel() * dtype.itemsize)
        seeds = [  # the code adds to the gradient of an output that it reads itself
            seed.to(torch.float64 if node in doubled else seed.dtype, copy=plan.is_read(node))
            for node, seed in zip(plan.outputs, seeds, strict=True)
        ]
        first = self.routine.slots["gradient", plan.wanted[0]]
        starts = [tensor.data_ptr() for tensor in (*gradients, *seeds)]
        for part, slots in enumerate(parts):
            slots[first : first + len(starts)] = starts
            if part:
                slots[first : first + len(steps)] += part * np.array(steps)
        self._run(course, parts)
        del carried
        sums = (each.sum(0) if step else each for each, step in zip(gradients, steps, strict=True))
        return [each.to(self.routine.machine.dtype) for each in sums] if doubled else list(sums)

    def _slots(self, course: Course, tensors: Sequence[Tensor | None]) -> list[Ints]:
        starts = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        parts = [np.zeros(self.routine.slot_count, np.int64) for _ in range(self.division.parts)]
        for part, slots in enumerate(parts):
            own = address(course.fields), address(self.record), 0, 0, part
            slots[: len(own) + 1 + len(starts)] = *own, address(self.division.parts_at), *starts
        return parts

    def _placed(self, parts: list[Ints], buffers: Ints, memory: Callable[[int], Tensor]) -> Tensor:
        """The parts share the buffers with rows, and each has its own uniform ones."""
        shared, own = (allocate(parts[0], buffers, 0, n) for n in (ROW_BUFFERS, UNIFORM_BUFFERS))
        whole = memory(shared + len(parts) * own)
        for part, slots in enumerate(parts):
            end = allocate(slots, buffers, whole.data_ptr(), ROW_BUFFERS)
            allocate(slots, buffers, end + part * own, UNIFORM_BUFFERS)
        return whole

    def _run(self, course: Course, parts: list[Ints]) -> None:
        size = course.scratch_size + LINE
        scratch = _bytes(len(parts) * size)
        for part, slots in enumerate(parts):
            slots[SCRATCH] = scratch.data_ptr() + part * size
        jobs.run(walk, parts)


def _bytes(count: int) -> Tensor:
    return torch.empty(count, dtype=torch.uint8, device=_CPU)


def _cleared(buffer: Tensor) -> Tensor:
    """Not by `zero_`, which wakes torch's threads and spreads the buffer over their caches."""
    ctypes.memset(buffer.data_ptr(), 0, buffer.nbytes)
    return buffer
