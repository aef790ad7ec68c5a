"""Tables as facts: one for each row, or for each event of a sequence."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from nsc.arrays import Floats, Ints
from nsc.data import values
from nsc.data.bundles import FactBundle, Timing
from nsc.data.constants import Codebook, group_rows
from nsc.data.steps import EventSteps, number_steps
from nsc.data.store import Store
from nsc.data.tables.names import Column
from nsc.data.times import seconds_between
from nsc.data.values import Values
from nsc.errors import ArgumentError, DataError
from nsc.language.shapes import SCALAR, Shape, size
from nsc.language.terms import Predicate

if TYPE_CHECKING:
    from nsc.data.tables.table import Table

Elapsed: TypeAlias = bool | str | Callable[[Floats], Any]

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}


def read_terms(store: Store, table: Table, columns: Sequence[Column]) -> Ints:
    terms = np.empty((len(columns), table.length), np.int64)
    for position, column in enumerate(columns):
        terms[position] = table.ids(column, store.book)
    return terms


def read_samples(store: Store, table: Table, column: Column | None) -> Ints | None:
    if column is None:
        return None
    book = Codebook()  # names of samples are not constants
    return store.samples_named(table.ids(column, book), book)


def load_facts(
    store: Store,
    name: str,
    table: Table,
    terms: Sequence[Column],
    value_columns: Sequence[Column],
    sample: Column | None,
    time: Sequence[Column],
) -> None:
    rows, shape = table.values(value_columns) if value_columns else (None, SCALAR)
    times, zone = table.times(time)
    bundle = FactBundle(
        Predicate(name, len(terms)),
        read_samples(store, table, sample),
        read_terms(store, table, terms),
        shape,
        rows,
        table.origin,
        None if times is None else Timing(times, zone=zone),
        names=tuple(map(table.name, terms)),
        value_names=tuple(map(table.name, value_columns)),
    )
    store.facts.append(bundle)


def load_steps(
    store: Store,
    name: str,
    table: Table,
    key: Sequence[Column],
    time: Sequence[Column],
    sample: Column | None,
) -> EventSteps:
    samples, keys = read_samples(store, table, sample), read_terms(store, table, key)
    times, zone = table.times(time)
    owners = [*keys] if samples is None else [*keys, samples]
    steps, successors = number_steps(owners, times, table.length)
    events = EventSteps(
        name,
        tuple(map(table.name, key)),
        tuple(map(table.name, time)),
        samples,
        np.vstack([keys, steps]),
        times,
        successors,
        table.row_labels,
        zone,
    )
    _check_separate(store, table, events)
    store.sequences.append(events)
    return events


def load_events(
    store: Store,
    events: EventSteps,
    table: Table,
    value_columns: Sequence[Column],
    elapsed: Elapsed | None,
    categories: Mapping[str, Column],
    last: str | None,
) -> None:
    """Add the facts of a sequence whose steps are numbered."""
    terms = events.terms
    timing = None if events.times is None else Timing(events.times, zone=events.zone)

    def add(
        name: str,
        terms: Ints,
        timing: Timing | None,
        rows: Values | None = None,
        shape: Shape = SCALAR,
        category: Sequence[str] = (),
        value_names: tuple[str, ...] = (),
    ) -> None:
        predicate, names = Predicate(name, len(terms)), (*events.key_names, None, *category)
        own = events.samples, terms, shape, rows, table.origin, timing
        store.facts.append(FactBundle(predicate, *own, names=names, value_names=value_names))

    rows, shape = table.values(value_columns) if value_columns else (None, SCALAR)
    value_names = tuple(map(table.name, value_columns))
    if elapsed is not None and elapsed is not False:
        unit = "a function" if callable(elapsed) else "seconds" if elapsed is True else elapsed
        value_names += ("elapsed" if unit == "seconds" else f"elapsed ({unit})",)
        gaps = _elapsed(events, table, elapsed)[:, None]
        if rows is None:
            rows = gaps
        else:
            single = str(values.evaluate(rows).dtype).endswith("float32")
            gaps = gaps.astype(np.float32) if single else gaps
            rows, shape = values.join([rows, gaps], axis=1), (size(shape) + 1, 1)
    add(events.name, terms, timing, rows, shape, value_names=value_names)
    for name, column in categories.items():
        cells = table.ids(column, store.book)
        add(name, np.vstack([terms, cells]), timing, category=[table.name(column)])
    if last is None:
        return
    final = events.successors < 0
    if events.times is not None:
        add(last, terms, Timing(events.times, events.times[events.successors], final, events.zone))
    else:
        add(last, terms, None)
        samples = None if events.samples is None else events.samples[final]
        store.facts[-1] = store.facts[-1].take(np.flatnonzero(final), samples)


def _elapsed(events: EventSteps, table: Table, elapsed: Elapsed) -> Floats:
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
        raise DataError(f"{table.origin.describe(fault[0])}: elapsed= gives {fault[1]}")
    return gaps


def _check_separate(store: Store, table: Table, events: EventSteps) -> None:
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
            place = table.origin.describe(int(repeated[0]))
            raise DataError(f"{place}: {events.name} already has steps for this key", hint=hint)
