"""Split a loop's rows into parts that share nothing, one for each thread.

Rows that no chain of links connects (sequences, trees) never read each other. So each thread
takes whole components through all levels, and no thread ever waits for another.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nsc.arrays import Ints
from nsc.backends.native.binding import Binding
from nsc.backends.native.plan import Plan
from nsc.batching.frame import Frame
from nsc.compiler.ir import Linear, Node
from nsc.jit.loops import native
from nsc.tuning import TUNING

_WORK_PER_ELEMENT = 4  # of any other operation, in multiply-adds


class Division(NamedTuple):
    parts: int
    part_of: dict[int | None, Ints]  # per space and row; it may be longer than the space
    # Inputs of few rows, which could tie everything together. Each part sums their gradients apart.
    private: Collection[Node]


def divide(plan: Plan, frame: Frame, binding: Binding, threads: int) -> Division:
    sizes = [frame.rows(space) for space in plan.spaces]
    parts = min(threads, max(sizes) // max(binding.depth, 1) // TUNING.rows_per_thread)
    if parts > 1:
        work = sum(frame.rows(node.space) * _work(node) for node in plan.loop.body)
        parts = min(parts, work // TUNING.work_per_thread)
    if parts <= 1:
        return Division(1, dict.fromkeys(plan.spaces, np.zeros(max(sizes), np.int64)), ())

    private = {node for node in plan.wanted if frame.rows(node.space) * parts <= max(sizes)}
    ignored = set(plan.loop.inputs).difference(plan.wanted) | private
    ties = [crossing for crossing in plan.crossings if crossing.source not in ignored]
    # One forest holds the loop's rows, and then those of the inputs that it adds gradients to.
    spaces = list(dict.fromkeys([*plan.spaces, *(tie.source.space for tie in ties)]))
    *firsts, total = accumulate(map(frame.rows, spaces), initial=0)
    first = dict(zip(spaces, firsts, strict=True))
    parents = np.arange(total, dtype=np.int64)
    for reader, source, route in {(t.reader.space, t.source.space, t.route) for t in ties}:
        _join(parents, first[reader], frame.rows(reader), *binding.routes[route], first[source])

    rows = sum(sizes)
    loads, labels = np.zeros((2, rows), np.int64)
    parts = _deal(parents, rows, loads, -(-rows // parts), labels)
    return Division(parts, {space: labels[first[space] :] for space in plan.spaces}, private)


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
