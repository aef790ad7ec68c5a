"""A plan's compiled code, in the form that `walk` takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from nsc.arrays import Ints
from nsc.backends.native.machine import Machine
from nsc.backends.native.memory import Direction, Long, Workspace, slots_of
from nsc.backends.native.phases import PhaseFunctions, write_phase
from nsc.backends.native.plan import KernelPlan
from nsc.backends.native.walk import HEADER, UNIFORM
from nsc.compiler.ir import Node
from nsc.jit.engine import Library
from nsc.jit.loops import address, addresses


class Routine:
    """Each direction is compiled when it is first needed, for the long sums of that batch."""

    def __init__(self, plan: KernelPlan, machine: Machine) -> None:
        self.plan, self.machine, self.slots = plan, machine, slots_of(plan)
        self.slot_count = HEADER + len(self.slots)
        self._courses: dict[tuple[bool, Long], Course] = {}
        routes = {
            Long.ENTRIES: plan.summed,
            Long.ROWS: plan.returning,
            Long.LOOKUPS: plan.looked_up,
        }
        watched = dict.fromkeys(
            (plan.links[crossing.route], _number(crossing.reader), int(flag))
            for crossing in plan.crossings
            for flag, own in routes.items()
            if crossing.route in own and machine.real == "float"  # no sum is too long for doubles
        )
        self.watched = _counted(watched)  # the links that `long_sums` looks at

    def course(self, backward: bool, long: int) -> Course:
        key = backward, Long(long) & (Long.ROWS | Long.LOOKUPS if backward else Long.ENTRIES)
        if key not in self._courses:  # of two threads' courses, both must go on with the same
            self._courses.setdefault(key, Course(Direction(self.plan, self.machine, *key)))
        return self._courses[key]


class Course:
    """Keeps alive all that its `fields` point into."""

    def __init__(self, direction: Direction) -> None:
        plan, self.direction = direction.plan, direction
        written = list(written_phases(direction))
        self._library = library = _compiled(direction.unit.source())
        self._references = [np.array(own.references, np.int64) for _, own, _, _ in written]
        rows = [
            [
                *(library.address(name) if name else 0 for name in functions),
                *(address(references), scratch, _number(own.phase.nodes[0]), levelled),
            ]
            for (functions, own, scratch, levelled), references in zip(
                written, self._references, strict=True
            )
        ]
        itemsize = direction.machine.itemsize
        self.scratch_size = max((at + own.size * itemsize for _, own, at, _ in written), default=0)
        self._phases = np.array(rows, np.int64)
        self._listed = addresses(self._phases)
        self.saved = self.buffers("values", plan.saved)
        self.carried = self.buffers("gradient", (n for n in plan.carried if n not in plan.outputs))
        phases = len(rows), address(self._listed), self.scratch_size
        buffers = address(self.saved), address(self.carried)
        self.fields = np.array([direction.backward, *phases, *buffers], np.int64)

    def buffers(self, kind: str, nodes: Iterable[Node]) -> Ints:
        """What `allocate` takes."""
        direction = self.direction

        def row_size(node: Node) -> int:
            is_double = kind == "gradient" and node in direction.doubled
            return node.width * (8 if is_double else direction.machine.itemsize)

        return _counted((direction.slots[kind, n], _number(n), row_size(n)) for n in nodes)


def written_phases(direction: Direction) -> Iterator[tuple[PhaseFunctions, Workspace, int, int]]:
    """In running order, with where the scratch of each starts, and its `LEVELLED`.

    Sections run one after the other, so they share their scratch.
    """
    order = -1 if direction.backward else 1
    for phases, has_levels in direction.plan.sections[::order]:
        scratch = 0
        for done, phase in enumerate(phases[::order]):
            functions = write_phase(workspace := Workspace(direction, phase))
            yield functions, workspace, scratch, has_levels * (len(phases) - done)
            scratch += workspace.size * direction.machine.itemsize


@lru_cache(maxsize=256)
def _compiled(source: str) -> Library:
    return Library(source, 1)


def _number(node: Node) -> int:
    return UNIFORM if node.space is None else node.space


def _counted(triples: Iterable[tuple[int, int, int]]) -> Ints:
    listed = list(triples)
    return np.array([len(listed), *(number for triple in listed for number in triple)], np.int64)
