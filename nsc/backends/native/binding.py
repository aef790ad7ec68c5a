"""A batch's index arrays as addresses, checked first: generated code checks nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from nsc.arrays import Ints
from nsc.backends.native.plan import Plan
from nsc.batching.frame import Frame
from nsc.errors import BackendError
from nsc.indices.index import Index
from nsc.jit.loops import address, native

_INT64 = np.dtype(np.int64)


class Binding:
    """Keeps alive the arrays that it has the addresses of."""

    def __init__(self, plan: Plan, frame: Frame) -> None:
        self._arrays: list[Ints] = []
        claims: list[int] = []  # see `_all_hold`

        if plan.loop.states:
            self.depth = len(frame.levels_of(plan.spaces[0])) - 1
            _require(self.depth >= 0)
            self.levels = [self._address(frame.levels_of(s), self.depth + 1) for s in plan.spaces]
        else:  # all rows are one level
            self.depth, ends = 1, [n for space in plan.spaces for n in (0, frame.rows(space))]
            start = self._address(np.array(ends, np.int64), len(ends))
            self.levels = list(
                range(start, start + len(ends) * _INT64.itemsize, 2 * _INT64.itemsize)
            )
        for space, bounds in zip(plan.spaces, self.levels, strict=True):
            claims += bounds, self.depth, 0, frame.rows(space), frame.rows(space)

        links = {route: frame.link(route) for route in plan.routes}
        sizes = {route: (link.rows, link.entries) for route, link in links.items()}
        self.arrays = {route: tuple(map(_stored, link)) for route, link in links.items()}
        arrays = {
            route: (self._address(offsets, rows + 1), self._address(index, entries))
            for (route, (offsets, index)), (rows, entries) in zip(
                self.arrays.items(), sizes.values(), strict=True
            )
        }
        for reader, source, route, each, partner in plan.crossings:
            (rows, entries), (offsets, index) = sizes[route], arrays[route]
            _require(
                (offsets != 0 or rows == entries)
                and 0 <= rows == frame.rows(reader.space)
                and (each is None or entries == rows * each)
                and (partner is None or entries == sizes[partner][1])
            )
            claims += offsets, rows, index, entries, frame.rows(source.space)
        _require(_all_hold(np.array(claims, np.int64), len(claims)) == 1)

        longest = max(map(max, sizes.values()), default=0)
        counting = self._address(np.arange(longest + 1, dtype=np.int64), longest + 1)
        # An absent array is 0, 1, 2, ... So one piece of code serves every form of link.
        self.routes = {
            route: (offsets or counting, index or counting)
            for route, (offsets, index) in arrays.items()
        }

    def _address(self, numbers: Ints | None, length: int) -> int:
        if numbers is None:
            return 0
        _require(
            numbers.dtype == _INT64 and numbers.shape == (length,) and numbers.flags.c_contiguous
        )
        self._arrays.append(numbers)
        return address(numbers)


def _stored(index: Index) -> Ints | None:
    return None if index.is_identity else index.array()


def _require(holds: bool) -> None:
    if not holds:
        raise BackendError(
            "the levels or links of this batch do not fit the program",
            hint="ground the data with this model, and do not write to a batch's arrays",
        )


@native
def _all_hold(claims: Any, length: int) -> int:
    """Each five integers claim that `offsets` divide `entries` among `rows`, and that `index`
    leads those to rows below `limit`. An absent array has the address 0."""
    at = 0
    while at < length:
        offsets = claims[at]
        rows = claims[at + 1]
        index = claims[at + 2]
        entries = claims[at + 3]
        limit = claims[at + 4]
        if offsets:
            if offsets[0] != 0 or offsets[rows] != entries:
                return 0
            for row in range(rows):
                if offsets[row] > offsets[row + 1]:
                    return 0
        if index:
            for entry in range(entries):
                if index[entry] < 0 or index[entry] >= limit:
                    return 0
        elif entries > limit:
            return 0
        at += 5
    return 1
