"""When facts hold, in *ticks*: the distinct `as_of` dates of a dataset, numbered in order.

A query without a date has the last tick. The tick after that one stands for "never".
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nsc.arrays import Floats, Ints, Mask
from nsc.data.times import DAY, Times, seconds_between
from nsc.errors import DataError


class Departures(NamedTuple):
    """When the events of some sequences leave their window, whose steps then count from 1 again."""

    ticks: Ints  # by sequence and step, each raised by `stride` times the number of its sequence
    stride: int
    sequences: Ints  # of each fact or query
    position: int  # of the step among its terms

    def before(self, rows: Ints, ticks: Ints) -> Ints:
        """How many events have left the sequence of each of these rows by its tick."""
        starts = self.sequences[rows] * self.stride
        return self.ticks.searchsorted(starts + ticks, "right") - self.ticks.searchsorted(starts)


class Ages(NamedTuple):
    """Values that are the time from an event to the date of the query."""

    name: str
    events: Times  # of each fact
    dates: Times  # of each tick that has one

    def at(self, rows: Ints, ticks: Ints) -> Floats:
        if ticks.max(initial=-1) >= len(self.dates):
            raise DataError(
                f"the rules read the ages {self.name} for a query that has no date",
                hint="give as_of= to add_queries",
            )
        passed = seconds_between(self.events[rows], self.dates[ticks])
        return (passed / DAY if self.dates.dtype.kind == "M" else passed)[:, None]


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    """For each fact, the first tick at which it holds, and the first at which it no longer does."""

    since: Ints
    until: Ints | None = None
    fades: bool = False  # whether constants go with the facts, as no other fact keeps them
    departures: Departures | None = None
    ages: Ages | None = None

    @property
    def only_grows(self) -> bool:
        """Whether each fact stays as it is, once it holds."""
        return self.until is None and self.ages is None

    def holds(self, tick: int) -> Mask:
        return (self.since <= tick) & (True if self.until is None else tick < self.until)
