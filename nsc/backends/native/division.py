"""Split a loop's rows into parts that share nothing, one for each thread.

Rows that no chain of links connects (sequences, trees) never read each other. So each thread
takes whole components through all levels, and no thread ever waits for another.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from nsc.arrays import Ints
from nsc.backends.frame import Frame
from nsc.backends.native.binding import Binding
from nsc.backends.native.plan import Plan
from nsc.compiler.ir import Linear, Node
from nsc.jit.loops import native

_WORK_PER_PART = 4_000_000  # multiply-adds; less does not repay waking a thread
_WORK_PER_ELEMENT = 4  # of any other operation, in multiply-adds
_ROWS_PER_PART = 4  # in the average level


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

        labels = np.zeros(sum(sizes), np.int64)
        starts = dict(zip(plan.spaces, accumulate(sizes, initial=0), strict=False))
        self.part_of = {s: labels[start : start + frame.rows(s)] for s, start in starts.items()}
        if self.parts > 1:
            parents = self._components(plan, frame, binding, starts, len(labels))
            share = -(-len(labels) // self.parts)
            self.parts = _deal(parents, len(labels), np.zeros_like(labels), share, labels)

    def _components(
        self, plan: Plan, frame: Frame, binding: Binding, starts: dict[int | None, int], total: int
    ) -> Ints:
        """A forest on the rows of the loop, and of the inputs that it adds gradients to."""
        ignored = set(plan.loop.inputs).difference(set(plan.wanted) - self.private)
        ties = {(r.space, s.space, route) for r, s, route in plan.crossings if s not in ignored}
        for _, space, _ in ties:
            if space not in starts:
                starts[space], total = total, total + frame.rows(space)
        parents = np.arange(total, dtype=np.int64)
        for reader, source, route in ties:
            offsets, index = binding.routes[route]
            _join(parents, starts[reader], frame.rows(reader), offsets, index, starts[source])
        return parents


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
