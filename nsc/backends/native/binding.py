"""The record of a frame that no cutter has made, checked first: generated code checks nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nsc.arrays import Ints
from nsc.backends.native.plan import KernelPlan
from nsc.batching.frame import DEPTH, ENTRIES, FIELDS, LEVELS, OFFSETS, ROWS, TARGETS, Frame
from nsc.compiler.ir import Data, Lookup
from nsc.errors import BackendError
from nsc.jit.loops import address, native


class Binding:
    """Keeps alive the arrays that it has the addresses of. `tables` has the rows of each."""

    def __init__(self, plan: KernelPlan, frame: Frame, tables: Mapping[int, int]) -> None:
        self._arrays: list[Ints] = []
        count = max(len(frame.sizes), max(plan.links.values(), default=0) + 1)
        self.record = np.zeros(FIELDS * count, np.int64)
        fields, claims = self.record.reshape(count, FIELDS), list[int]()  # see `_all_hold`
        fields[: len(frame.sizes), ROWS] = frame.sizes

        for phases, has_levels in plan.sections:
            depth = len(frame.levels_of(phases[0].space)) - 1 if has_levels else 0
            for space in (phase.space for phase in phases if has_levels):
                bounds, rows = self._address(frame.levels_of(space), depth + 1), frame.rows(space)
                fields[space, LEVELS], fields[space, DEPTH] = bounds, depth
                claims += bounds, depth, 0, rows, rows
            _require(depth >= 0)

        links = {route: frame.link(route) for route in plan.links}
        longest = max((max(link.rows, link.entries) for link in links.values()), default=0)
        counting = self._address(np.arange(longest + 1), longest + 1)  # for each identity
        for route, link in links.items():
            own = fields[plan.links[route]]
            own[ENTRIES] = link.entries
            own[OFFSETS], own[TARGETS] = (
                counting if index.is_identity else self._address(index.array(), index.size)
                for index in link
            )
            _require(link.is_pointer or not plan.region.pointers.issuperset(route))

        for reader, source, route, each, partner in plan.crossings:
            link, own, limit = links[route], fields[plan.links[route]], frame.rows(source.space)
            if isinstance(reader.op, Data | Lookup):
                is_data = isinstance(reader.op, Data)
                limit = tables[reader.op.table] if is_data else source.width // reader.width  # type: ignore[union-attr]
            _require(
                0 <= link.rows == frame.rows(reader.space)
                and (each is None or link.entries == link.rows * each)
                and (partner is None or link.entries == links[partner].entries)
            )
            claims += own[OFFSETS], link.rows, own[TARGETS], link.entries, limit
        _require(_all_hold(np.array(claims, np.int64), len(claims)) == 1)

    def _address(self, numbers: Ints, length: int) -> int:
        is_plain = numbers.dtype == np.int64 and numbers.flags.c_contiguous
        _require(is_plain and numbers.shape == (length,))
        self._arrays.append(numbers)
        return address(numbers)


def _require(holds: bool) -> None:
    if not holds:
        raise BackendError(
            "the levels or links of this batch do not fit the program",
            hint="ground the data with this model, and do not write to a batch's arrays",
        )


@native
def _all_hold(claims: Any, length: int) -> int:
    """Each five integers claim that `offsets` divide `entries` among `rows`, and that `targets`,
    unless its address is 0, leads those to rows below `limit`."""
    for at in range(0, length, 5):
        offsets = claims[at]
        rows = claims[at + 1]
        targets = claims[at + 2]
        entries = claims[at + 3]
        limit = claims[at + 4]
        if offsets[0] != 0 or offsets[rows] != entries:
            return 0
        for row in range(rows):
            if offsets[row] > offsets[row + 1]:
                return 0
        if targets:
            for entry in range(entries):
                if targets[entry] < 0 or targets[entry] >= limit:
                    return 0
    return 1
