"""Sequences on one clock: the steps of a sample are its distinct times, for every key."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nsc.arrays import Ints, offsets_of
from nsc.data.constants import group_rows
from nsc.data.origins import Origin
from nsc.data.steps import EventSteps
from nsc.data.store import Store
from nsc.data.tables.names import spell
from nsc.data.times import check_zones, comparable
from nsc.errors import DataError, LimitError
from nsc.limits import Limits


def align(store: Store, events: EventSteps, origin: Origin, fill_width: int | None) -> EventSteps:
    """The events with steps that all keys share, followed by those that had to be filled in.

    `fill_width` is the size of a filled value, or None if an absent row is an error.
    """
    grid = _Timetable(events)
    _check_ties(store, events, grid, origin)
    if grid.size == len(events):
        return replace(events, aligned=True)
    if fill_width is None:
        row, other = grid.first_hole()
        raise DataError(
            f"{_sequence_of(store, events, row)} has no row at {spell(grid.times[other])}, the "
            f"time of {origin.describe(other)}",
            hint="aligned=True needs a row for each key at each time; pass fill= for the others",
        )
    _check_size(events, grid, fill_width)
    return grid.filled()


def check_same_times(store: Store, events: EventSteps, other: EventSteps, origin: Origin) -> None:
    """Two aligned tables of one predicate must agree on the times of each sample that both have."""
    assert events.times is not None and other.times is not None
    names = f"an earlier table of {events.name}", f"this table of {events.name}"
    check_zones(zip(names, (other.zone, events.zone), strict=True))
    times = np.concatenate(comparable([(names[0], other.times), (names[1], events.times)]))
    theirs, ours = _samples(other), _samples(events)
    samples = np.concatenate([theirs, ours])
    moments, _ = group_rows([samples, np.unique(times, return_inverse=True)[1]], len(times))
    odd = np.isin(moments, np.setxor1d(moments[: len(other)], moments[len(other) :]))
    if (odd := odd & np.isin(samples, np.intersect1d(theirs, ours))).any():
        row = int(odd.argmax())
        where = "" if events.samples is None else f" in sample {store.sample_names[samples[row]]}"
        at = f"a row at {spell(times[row])}{where}"
        raise DataError(
            f"{names[0]} has {at}, and this one has none"
            if row < len(other)
            else f"{origin.describe(row - len(other))} is {at}, and {names[0]} has none",
            hint="aligned tables of one predicate need the same times; join them into one",
        )


class _Timetable:
    """A place for each key at each time of its sample: key after key, in time order."""

    def __init__(self, events: EventSteps) -> None:
        assert events.times is not None
        self._events, self.times, samples = events, events.times, _samples(events)
        ticks = np.unique(self.times, return_inverse=True)[1]
        moments, self._moment_rows = _groups([samples, ticks])
        self._keys, self._key_rows = _groups([samples, *events.keys])
        counts = np.bincount(samples[self._moment_rows])
        self._first_moments = offsets_of(counts)[samples]  # of each row's sample
        self._steps = moments - self._first_moments  # from 0
        self._starts = offsets_of(counts[samples[self._key_rows]])
        self.size, self.key_count = int(self._starts[-1]), len(self._key_rows)

    def first_hole(self) -> tuple[int, int]:
        """A row of a key that lacks a time, and a row that has this time."""
        lengths = np.diff(self._starts)
        row = int(self._key_rows[np.bincount(self._keys) < lengths].min())
        key = self._keys[row]
        step = np.setdiff1d(np.arange(lengths[key]), self._steps[self._keys == key])[0]
        return row, int(self._moment_rows[self._first_moments[row] + step])

    def filled(self) -> EventSteps:
        events, count = self._events, len(self._events)
        rows = np.full(self.size, -1)  # at each place
        rows[self._starts[self._keys] + self._steps] = np.arange(count)
        holes = np.flatnonzero(rows < 0)
        rows[holes] = np.arange(count, self.size)
        keys = np.searchsorted(self._starts, holes, "right") - 1
        alike = np.concatenate([np.arange(count), self._key_rows[keys]])  # a row of the same key
        steps = np.concatenate([self._steps, holes - self._starts[keys]])
        successors = np.empty(self.size, np.int64)
        successors[rows[:-1]] = rows[1:]
        successors[rows[self._starts[1:] - 1]] = -1
        return replace(
            events,
            samples=None if events.samples is None else events.samples[alike],
            terms=np.vstack([events.keys[:, alike], steps + 1]),
            times=self.times[self._moment_rows[self._first_moments[alike] + steps]],
            successors=successors,
            row_labels=None,
            aligned=True,
            filled=np.arange(self.size) >= count,
        )


def _samples(events: EventSteps) -> Ints:
    return np.zeros(len(events), np.int64) if events.samples is None else events.samples


def _groups(columns: list[Ints]) -> tuple[Ints, Ints]:
    """Each row's group, in the order of the columns' values, and the first row of each group."""
    groups, _ = group_rows(columns, len(columns[0]))
    return groups, np.unique(groups, return_index=True)[1]


def _check_ties(store: Store, events: EventSteps, grid: _Timetable, origin: Origin) -> None:
    tied = (events.successors >= 0) & (grid.times[events.successors] == grid.times)
    if tied.any():
        row = int(tied.argmax())
        raise DataError(
            f"{origin.describe(int(events.successors[row]))}: {_sequence_of(store, events, row)} "
            f"has a row at {spell(grid.times[row])} already, in {origin.describe(row)}",
            hint="aligned=True needs one row for each key and time, so add such rows up first",
        )


def _check_size(events: EventSteps, grid: _Timetable, width: int) -> None:
    subject = (
        f"aligning the {grid.key_count:,} keys of {events.name} makes {{}} facts from "
        f"{len(events):,} rows"
    )
    room = 8 * grid.size * (10 + 2 * len(events.keys) + 2 * width)
    try:
        Limits().check("groundings_per_rule", grid.size, subject, size=room)
    except LimitError as error:  # whose hint names an argument that `add_sequence` lacks
        hint = "round the times to a common grid, such as days, or leave out aligned="
        raise LimitError(error.message, hint=hint) from None


def _sequence_of(store: Store, events: EventSteps, row: int) -> str:
    """Words for the sequence that a row belongs to."""
    cells = zip(events.key_names, store.book.spellings(events.keys[:, row]), strict=True)
    key = " and ".join(f"{name} {cell!r}" for name, cell in cells)
    words = f"{events.name} of {key}" if key else events.name
    if events.samples is None:
        return words
    return f"{words} in sample {store.sample_names[events.samples[row]]}"
