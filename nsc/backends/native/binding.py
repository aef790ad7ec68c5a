"""A batch's index arrays as addresses, checked first: generated code checks nothing."""

from __future__ import annotations

import numpy as np

from nsc.arrays import Ints
from nsc.backends.frame import Frame
from nsc.backends.native.plan import Crossing, Plan
from nsc.compiler.ir import Reduce, Route, reads
from nsc.errors import BackendError
from nsc.grounding.wiring import Link
from nsc.jit.loops import address, native


class Binding:
    """Keeps alive the arrays that it has the addresses of."""

    def __init__(self, plan: Plan, frame: Frame) -> None:
        self.levels = [frame.levels(space) for space in plan.spaces]
        self.depth = len(self.levels[0]) - 1
        for space, bounds in zip(plan.spaces, self.levels, strict=True):
            _require(
                _is_partition(bounds, self.depth, frame.rows(space)), f"space {space}'s levels"
            )
        self.links = {route: frame.link(route) for route in plan.routes}
        for crossing in plan.crossings:
            self._check(crossing, frame)
        longest = max((max(link.rows, link.entries) for link in self.links.values()), default=0)
        self._counting = np.arange(longest + 1, dtype=np.int64)  # stands in for an absent array
        counting = address(self._counting)
        self.routes = {
            route: (address(link.offsets) or counting, address(link.index) or counting)
            for route, link in self.links.items()
        }

    def _check(self, crossing: Crossing, frame: Frame) -> None:
        reader, source, route = crossing
        link, rows = self.links[route], frame.rows(reader.space)
        fits = frame.derive(
            ("fits", route, reader.space, source.space),
            lambda: link_fits(link, rows, frame.rows(source.space)),
        )
        if isinstance(reader.op, Reduce):  # a scale is read at the entries of its source
            pairs = [read for read in reads(reader) if read.scale_route == route]
            fits = fits and all(self._entries(r.route, rows) == link.entries for r in pairs)
        else:
            fits = fits and link.entries * source.width == rows * reader.width
        _require(fits, f"the links {route}")

    def _entries(self, route: Route, rows: int) -> int:
        return self.links[route].entries if route else rows


def link_fits(link: Link, rows: int, targets: int) -> bool:
    """Whether a link has this many rows, and leads them into a space of that many."""
    if link.rows != rows:
        return False
    if link.offsets is not None and not _is_partition(link.offsets, rows, link.entries):
        return False
    if link.index is None:
        return link.entries <= targets
    return _is_plain(link.index, link.entries) and bool(_below(link.index, link.entries, targets))


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise BackendError(
            f"{what} in this batch do not fit the program", hint="ground the data with this model"
        )


def _is_plain(array: Ints, length: int) -> bool:
    return array.dtype == np.int64 and array.shape == (length,) and array.flags.c_contiguous


def _is_partition(bounds: Ints, runs: int, items: int) -> bool:
    return runs >= 0 and _is_plain(bounds, runs + 1) and bool(_rises(bounds, runs, items))


@native
def _rises(bounds: Ints, runs: int, items: int) -> int:
    for run in range(runs):
        if bounds[run] > bounds[run + 1]:
            return 0
    if bounds[0] == 0 and bounds[runs] == items:
        return 1
    return 0


@native
def _below(index: Ints, entries: int, limit: int) -> int:
    for entry in range(entries):
        if index[entry] < 0 or index[entry] >= limit:
            return 0
    return 1
