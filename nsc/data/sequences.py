"""Tables as sequences: a fact for each event, and the facts that go with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from nsc.arrays import Floats
from nsc.data import values
from nsc.data.aligned import align, check_same_times
from nsc.data.arguments import given, predicate_name
from nsc.data.bundles import FactBundle, Timing
from nsc.data.constants import group_rows
from nsc.data.facts import read_samples, read_terms
from nsc.data.horizons import Relative
from nsc.data.missing import FactValues, Missing, check_missing, complete_rows, read_values
from nsc.data.origins import Chained, Named, Origin
from nsc.data.steps import EventSteps, number_steps
from nsc.data.store import Store
from nsc.data.tables.names import Column
from nsc.data.times import seconds_between
from nsc.errors import ArgumentError, DataError
from nsc.language.shapes import SCALAR, size
from nsc.language.terms import Predicate

if TYPE_CHECKING:
    from nsc.data.tables.table import Table

Elapsed: TypeAlias = bool | str | Callable[[Floats], Any]

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}


@dataclass(frozen=True, slots=True, kw_only=True)
class SequenceRequest:
    """The arguments of `Dataset.add_sequence`."""

    name: str
    key: Sequence[Column]
    time: Sequence[Column]
    values: Sequence[Column]
    sample: Column | None
    elapsed: Elapsed | None
    categories: Sequence[Column]
    category_names: Sequence[str]  # empty if the predicates are called as their columns are
    last: str | None
    missing: Missing
    aligned: bool
    fill: float | Sequence[float] | None
    relative: Relative

    @property
    def columns(self) -> list[Column]:
        return given(*self.key, *self.values, *self.categories, self.sample, *self.time)

    def __post_init__(self) -> None:
        check_missing(self.missing)
        if self.last == self.name:
            raise ArgumentError(f"last={self.last!r} must differ from the name of the sequence")
        if not isinstance(self.aligned, bool | np.bool_):
            raise ArgumentError(f"aligned must be True or False, not {self.aligned!r:.80}")
        if self.aligned and not self.time:
            raise ArgumentError("aligned=True needs time=")
        if self.fill is not None and not (self.aligned and self.values):
            hint = 'it stands for rows that are absent; for cells, see missing="flag"'
            raise ArgumentError("fill= needs aligned=True and values=", hint=hint)


def load_sequence(store: Store, table: Table, request: SequenceRequest) -> None:
    owners = given(*request.key, request.sample)
    table = complete_rows(table, request.missing, ids=owners, numbers=request.time)
    events = _number_rows(store, table, request)
    if request.missing == "skip" and (absent := table.missing(request.values)).any():
        rows = np.flatnonzero(~absent)
        table, events = table.take(rows), events.only(rows)
    found, origin = read_values(table, request.values, request.missing), table.origin
    if request.aligned and table.length:
        events, found, origin = _aligned(store, table, request, events, found)
    _check_separate(store, events, origin)
    if request.elapsed is not None and request.elapsed is not False:
        gaps = _elapsed(events, origin, request.elapsed)
        found = found.followed_by(gaps[:, None], [_elapsed_name(request.elapsed)])
    store.sequences.append(events)
    bundles = [_facts(events.name, events, origin, found)]
    for name, column in _categories(table, request).items():
        bundles.append(_category(store, name, events, table, column, request.missing))
    if request.last is not None:
        bundles.append(_last(request.last, events, origin))
    if request.key and not request.aligned:
        bundles = [replace(own, step_times=own.since) for own in bundles]
    store.facts += request.relative.applied(bundles, events)


def _number_rows(store: Store, table: Table, request: SequenceRequest) -> EventSteps:
    samples = read_samples(store, table, request.sample)
    keys = read_terms(store, table, request.key)
    times, zone = table.times(request.time)
    owners = [*keys] if samples is None else [*keys, samples]
    steps, successors = number_steps(owners, times, table.length)
    return EventSteps(
        request.name,
        tuple(map(table.name, request.key)),
        tuple(map(table.name, request.time)),
        samples,
        np.vstack([keys, steps]),
        times,
        successors,
        table.row_labels,
        zone,
    )


def _aligned(
    store: Store, table: Table, request: SequenceRequest, events: EventSteps, found: FactValues
) -> tuple[EventSteps, FactValues, Origin]:
    """The events that are filled in follow those of the table, whose rows keep their numbers."""
    fill = None if request.fill is None else _fill(table, request, size(found.shape))
    events = align(store, events, table.origin, None if fill is None else len(fill))
    if events.filled is None or fill is None or found.rows is None:
        return events, found, table.origin
    rows = values.extended(found.rows, np.tile(fill, (len(events) - table.length, 1)), axis=0)
    origins = table.origin, Named(f"{table.source}, a row that fill= gave")
    return events, found._replace(rows=rows), Chained(origins, np.array([0, table.length]))


def _fill(table: Table, request: SequenceRequest, width: int) -> Floats:
    """The value of an absent row, with its indicators."""
    count = len(request.values)
    flags = np.ones(count if request.missing == "flag" else 0)
    try:
        fill = np.array(request.fill, np.float64)
    except (TypeError, ValueError):
        fill = np.array(np.nan)
    if fill.shape not in ((), (count,)) or not np.isfinite(fill).all():
        raise ArgumentError(
            f"fill must be a finite number, or one for each of the {count} columns of values=, "
            f"not {request.fill!r:.80}"
        )
    widths = [table.gaps(column).shape[1] for column in request.values] if fill.ndim else None
    return np.concatenate([np.repeat(fill, widths or width - len(flags)), flags])


def _facts(
    name: str, events: EventSteps, origin: Origin, found: FactValues | None = None
) -> FactBundle:
    """A fact `name(key..., step)` for each event."""
    rows, shape, value_names = found or (None, SCALAR, ())
    timing = None if (since := events.known_since()) is None else Timing(since, zone=events.zone)
    own = events.samples, events.terms, shape, rows, origin, timing
    names = (*events.key_names, None)
    return FactBundle(Predicate(name, len(names)), *own, names=names, value_names=value_names)


def _categories(table: Table, request: SequenceRequest) -> Mapping[str, Column]:
    names = map(predicate_name, request.category_names or map(table.name, request.categories))
    return dict(zip(names, request.categories, strict=True))


def _category(
    store: Store, name: str, events: EventSteps, table: Table, column: Column, missing: Missing
) -> FactBundle:
    """An event without a category is still an event, and lacks only this fact."""
    rows = np.arange(table.length)
    if missing != "error":
        rows = rows[~table.missing([column], ids=True)]
    table = table.take(rows)
    names = (*events.key_names, None, table.name(column))
    return FactBundle(
        Predicate(name, len(names)),
        None if events.samples is None else events.samples[rows],
        np.vstack([events.terms[:, rows], table.ids(column, store.book)]),
        SCALAR,
        None,
        table.origin,
        None if events.times is None else Timing(events.times[rows], zone=events.zone),
        names=names,
        value_names=(),
    )


def _last(name: str, events: EventSteps, origin: Origin) -> FactBundle:
    """With times, each step is the last until the next is known."""
    bundle, final = _facts(name, events, origin), events.successors < 0
    if bundle.timing is None:
        samples = None if events.samples is None else events.samples[final]
        return bundle.take(np.flatnonzero(final), samples)
    until = bundle.timing.since[events.successors]
    return replace(bundle, timing=replace(bundle.timing, until=until, final=final))


def _elapsed_name(elapsed: Elapsed) -> str:
    unit = "a function" if callable(elapsed) else "seconds" if elapsed is True else elapsed
    return "elapsed" if unit == "seconds" else f"elapsed ({unit})"


def _elapsed(events: EventSteps, origin: Origin, elapsed: Elapsed) -> Floats:
    """The time since the step before, which is 0 at the first."""
    if events.times is None:
        raise ArgumentError("elapsed= needs time=")
    dated = events.times.dtype.kind == "M"
    earlier = np.flatnonzero(events.successors >= 0)
    later = events.successors[earlier]
    gaps = np.zeros(len(events))
    gaps[later] = seconds_between(events.times[earlier], events.times[later])
    if callable(elapsed):
        gaps = np.array(elapsed(gaps), np.float64)
        if gaps.shape != (len(events),):
            raise ArgumentError(f"elapsed= must give a number for each row, not shape {gaps.shape}")
    elif isinstance(elapsed, str) and elapsed in _SECONDS:
        if not dated and len(events):
            raise ArgumentError(
                f'elapsed="{elapsed}" needs dates, but {events.time_names[0]!r} holds plain '
                "numbers",
                hint="pass elapsed=True for their differences, or date_format= if they are dates",
            )
        gaps /= _SECONDS[elapsed]
    elif elapsed is not True:
        units = ", ".join(map(repr, _SECONDS))
        raise ArgumentError(f"elapsed must be True, a function or one of {units}, not {elapsed!r}")
    if fault := values.first_not_finite(gaps[:, None]):
        raise DataError(f"{origin.describe(fault[0])}: elapsed= gives {fault[1]}")
    return gaps


def _check_separate(store: Store, events: EventSteps, origin: Origin) -> None:
    """Steps are numbered a table at a time, so two tables must not share a sequence."""
    hint = "join the tables into one, or use another name"
    for other in store.sequences:
        if (other.name, len(other.keys)) != (events.name, len(events.keys)):
            continue
        if len(other.owners) != len(events.owners) or (other.times is None) != (
            events.times is None
        ):
            raise ArgumentError(
                f"sequence {events.name} was added before with another use of sample= or time=",
                hint=hint,
            )
        theirs, ours = np.flatnonzero(other.steps == 1), np.flatnonzero(events.steps == 1)
        pairs = zip(events.owners, other.owners, strict=True)
        columns = [np.concatenate([new[ours], old[theirs]]) for new, old in pairs]
        groups, _ = group_rows(columns, len(ours) + len(theirs))
        repeated = ours[np.isin(groups[: len(ours)], groups[len(ours) :])]
        if len(repeated):
            place = origin.describe(int(repeated[0]))
            raise DataError(f"{place}: {events.name} already has steps for this key", hint=hint)
        if len(other) and len(events) and other.aligned != events.aligned:
            message = f"sequence {events.name} was added before with aligned={other.aligned}"
            raise ArgumentError(message, hint=hint)
        if other.aligned and events.aligned:
            check_same_times(store, events, other, origin)
