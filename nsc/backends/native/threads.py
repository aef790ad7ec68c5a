"""Split a loop's rows into parts that share nothing, and run the parts on torch's threads.

Rows that no chain of links connects (sequences, trees) never read each other. So each thread
takes whole components through all levels, and no thread ever waits for another.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from nsc.arrays import Ints
from nsc.backends.frame import Frame
from nsc.backends.native.binding import Binding
from nsc.backends.native.plan import Plan
from nsc.compiler.ir import Linear, Node
from nsc.jit.loops import address, native

_WORK_PER_PART = 4_000_000  # multiply-adds; less does not repay waking a thread
_WORK_PER_ELEMENT = 4  # of any other operation, in multiply-adds
_ROWS_PER_PART = 4  # in the average level
_PROCESS = os.getpid()


def available() -> int:
    """A forked child gets one thread: it inherits OpenMP's pool without the threads in it."""
    return torch.get_num_threads() if os.getpid() == _PROCESS and _openmp() else 1


def launch(function: Callable[..., int], job: int, parts: int) -> None:
    if parts == 1:
        function(job)
    else:  # the whole team, as in torch: OpenMP ends the threads that a smaller one leaves out
        _openmp()(function, job, torch.get_num_threads(), 0)


@cache
def _openmp() -> Any:
    """Torch's own pool. Its threads spin between operations, so others would compete with them."""
    if not torch.backends.openmp.is_available():
        return None
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel


class Division:
    """The part that each row belongs to, for at most `threads` parts."""

    def __init__(self, plan: Plan, frame: Frame, binding: Binding, threads: int) -> None:
        sizes = [frame.rows(space) for space in plan.spaces]
        self.parts = 1
        if threads > 1:
            work = sum(frame.rows(node.space) * _work(node) for node in plan.loop.body)
            breadth = max(sizes) // max(binding.depth, 1)
            self.parts = max(1, min(threads, work // _WORK_PER_PART, breadth // _ROWS_PER_PART))
        # Inputs of few rows, which may tie everything together: each part sums a gradient apart.
        self.private = {n for n in plan.wanted if frame.rows(n.space) * self.parts <= max(sizes)}
        self.private.update(node for node in plan.wanted if node.space is None)

        self._part_of = np.zeros(sum(sizes), np.int64)
        starts = [sum(sizes[:position]) for position in range(len(sizes))]
        if self.parts > 1:
            self._divide(plan, frame, binding, dict(zip(plan.spaces, starts, strict=True)))
        first = address(self._part_of)
        self.addresses = [first + 8 * start for start in starts]

    def _divide(
        self, plan: Plan, frame: Frame, binding: Binding, starts: dict[int | None, int]
    ) -> None:
        ignored = set(plan.loop.inputs).difference(set(plan.wanted) - self.private)
        ties = {(r.space, s.space, route) for r, s, route in plan.crossings if s not in ignored}
        rows = total = len(self._part_of)
        for _, space, _ in ties:
            if space not in starts:
                starts[space], total = total, total + frame.rows(space)
        parents: Any = np.arange(total, dtype=np.int64)
        for reader, source, route in ties:
            offsets, index = binding.routes[route]
            _join(parents, starts[reader], frame.rows(reader), offsets, index, starts[source])
        loads = np.zeros(rows, np.int64)
        self.parts = _deal(parents, rows, loads, -(-rows // self.parts), self._part_of)


def _work(node: Node) -> int:
    return node.inputs[0].width if isinstance(node.op, Linear) else node.width * _WORK_PER_ELEMENT


@native
def _join(parents: Ints, first: int, rows: int, offsets: Any, index: Any, target: int) -> int:
    """Union-find, with path halving. A parent is never above its child."""
    for row in range(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            one = first + row
            other = target + index[entry]
            while parents[one] != one:
                parents[one] = parents[parents[one]]
                one = parents[one]
            while parents[other] != other:
                parents[other] = parents[parents[other]]
                other = parents[other]
            parents[max(one, other)] = min(one, other)
    return 0


@native
def _deal(parents: Ints, rows: int, loads: Ints, share: int, part_of: Ints) -> int:
    """Give whole components in order to parts of about `share` rows. Returns how many parts."""
    for row in range(rows):
        parents[row] = parents[parents[row]]
        loads[parents[row]] += 1
    part = 0
    dealt = 0
    for row in range(rows):
        if parents[row] == row:
            if dealt > 0 and 2 * dealt + loads[row] > 2 * share * (part + 1):
                part += 1
            dealt += loads[row]
            part_of[row] = part
        part_of[row] = part_of[parents[row]]
    return part + 1
