"""Tables as queries: their steps, targets and cutoffs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nsc.arrays import Floats, Ints
from nsc.data.arguments import given
from nsc.data.atoms import detached
from nsc.data.bundles import QueryBundle
from nsc.data.columns import Origin, Queries
from nsc.data.constants import Codebook, rank_codes, sorted_labels
from nsc.data.facts import read_samples, read_terms
from nsc.data.origins import Picked
from nsc.data.steps import EventSteps, Unmatched, latest_events, matching_events, same_rows
from nsc.data.store import Store
from nsc.data.tables.names import Column, fold, spell
from nsc.data.times import Times, check_zones
from nsc.errors import ArgumentError, DataError
from nsc.language.shapes import SCALAR, Shape
from nsc.language.terms import Predicate

if TYPE_CHECKING:
    from nsc.data.tables.table import Table


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """The arguments of `Dataset.add_queries`."""

    name: str
    terms: Sequence[Column]
    target: Sequence[Column]
    sample: Column | None
    step_of: str | None
    time: Sequence[Column]
    as_of: Sequence[Column]
    importance: Column | None
    classes: bool | Iterable[Any] | None
    ahead: int
    end: Any

    @property
    def columns(self) -> list[Column]:
        times = *self.time, *self.as_of
        return given(*self.terms, *self.target, self.sample, *times, self.importance)

    @property
    def lists_classes(self) -> bool:
        return isinstance(self.classes, Iterable) and not isinstance(self.classes, set | frozenset)

    def __post_init__(self) -> None:
        if isinstance(self.ahead, bool) or not isinstance(self.ahead, int) or self.ahead < 0:
            raise ArgumentError(f"ahead must be a number of steps, not {self.ahead!r}")
        if self.ahead and (self.step_of is None or not self.target):
            raise ArgumentError("ahead= needs step_of= and target=")
        if self.end is not None and not self.ahead:
            raise ArgumentError("end= needs ahead=")
        if self.classes is not None and self.classes is not False and len(self.target) != 1:
            raise ArgumentError("classes= needs one target column")
        if isinstance(self.classes, str) or not isinstance(self.classes, bool | Iterable | None):
            raise ArgumentError(f"classes must be True or a list of labels, not {self.classes!r}")


def load_queries(store: Store, table: Table, request: Request) -> None:
    samples = read_samples(store, table, request.sample)
    terms = read_terms(store, table, request.terms)
    names = tuple(map(table.name, request.terms))
    times, zone = table.times(request.time)
    cutoffs, cutoff_zone = table.times(request.as_of)
    rows = answers = np.arange(table.length)
    if request.step_of is not None:
        events = _sequence(store, request.step_of)
        if times is None and all(map(table.has, events.time_names)):
            times, zone = table.times(events.time_names)
        if cutoffs is None or request.time:  # those of as_of are checked with all the events
            check_zones([(events.name, events.zone), (table.source, zone)])
        try:
            found = _find_events(store, table, request, events, samples, times, cutoffs)
            answers = _rows_ahead(events, found, request.ahead) if request.ahead else rows
        except Unmatched as fault:
            place = table.origin.describe(fault.row)
            raise DataError(f"{place}: {fault.problem}", hint=fault.hint) from None
        terms = np.vstack([terms, events.steps[found]])
        names += ("step" if "step" not in names else f"step_of_{events.name}",)
        if request.end is None:
            rows, answers = rows[answers >= 0], answers[answers >= 0]

    targets, shape, classes = _targets(table, request, answers)
    moments = times if cutoffs is None else cutoffs
    origin: Origin = table.origin if len(rows) == table.length else Picked(table.origin, rows)
    queries = Queries(
        Predicate(request.name, len(terms)),
        store.new_queries(len(rows)) + np.arange(len(rows)),
        np.zeros(len(rows), np.int64) if samples is None else samples[rows],
        terms.take(rows, axis=1),
        shape,
        targets,
        origin,
        classes,
        names,
        None if request.importance is None else _importance(table, request.importance)[rows],
        None if moments is None else _seconds(moments[rows]),
        request.lists_classes,
        tuple(n for n, column in enumerate(request.terms) if table.gave_text(column)),
    )
    if len(rows):
        cutoffs = None if cutoffs is None else cutoffs[rows]
        store.queries.append(QueryBundle(queries, samples is not None, cutoffs, cutoff_zone))


def _sequence(store: Store, name: str) -> EventSteps:
    parts = [events for events in store.sequences if events.name == name]
    if not parts:
        known = ", ".join(dict.fromkeys(events.name for events in store.sequences)) or "none"
        raise ArgumentError(
            f"step_of={name!r} names no sequence; this dataset has {known}",
            hint="call add_sequence first",
        )
    if len({len(part.keys) for part in parts}) > 1:
        raise ArgumentError(f"step_of={name!r} names sequences with keys of different lengths")
    return EventSteps.joined(parts)


def _find_events(
    store: Store,
    table: Table,
    request: Request,
    events: EventSteps,
    samples: Ints | None,
    times: Times | None,
    cutoffs: Times | None,
) -> Ints:
    owners = [*read_terms(store, table, _key_columns(table, request.terms, events))]
    if events.samples is not None:
        if samples is None:
            raise ArgumentError(f"sequence {events.name} is split by sample=, so give it here too")
        owners.append(samples)
    found = same_rows(events, owners, times, table.row_labels, table.length)
    if found is not None:
        return found
    if events.times is None:
        if times is not None:
            raise ArgumentError(f"time= cannot find a step of {events.name}, which has no times")
        return matching_events(events, owners, None, table.length)
    dated_only = not request.time and (
        times is None or [*map(fold, request.as_of)] == [*map(fold, events.time_names)]
    )
    if dated_only and cutoffs is not None:
        return latest_events(events, owners, cutoffs, table.length)
    if times is None:
        raise ArgumentError(
            f"step_of={events.name!r} needs time= or as_of=, since its steps are ordered by "
            f"{' and '.join(map(repr, events.time_names))}",
            hint="for one query a sequence, ask for a final state instead of a step",
        )
    return matching_events(events, owners, times, table.length)


def _key_columns(table: Table, terms: Sequence[Column], events: EventSteps) -> Sequence[Column]:
    """The columns that name a row's sequence: those called as its key is, else the terms."""
    key = events.key_names
    named = {fold(table.name(column)): column for column in terms}
    if all(fold(name) in named for name in key):
        return [named[fold(name)] for name in key]
    if len(terms) == len(key):
        return terms
    if all(map(table.has, key)):
        return key
    raise ArgumentError(
        f"step_of={events.name!r} needs the key of that sequence, {list(key)}, among the terms"
    )


def _rows_ahead(events: EventSteps, found: Ints, ahead: int) -> Ints:
    """For each row, the row of the event so many steps later, or -1 past the end."""
    later = found
    for _ in range(min(ahead, int(events.steps.max(initial=0)))):
        later = np.where(later < 0, -1, events.successors[later])
    row_of = np.full(len(events) + 1, -1)
    row_of[found] = np.arange(len(found))
    if (row_of[found] != np.arange(len(found))).any():
        row = int(np.argmax(row_of[found] != np.arange(len(found))))
        raise Unmatched(row, "ahead= needs one row for each event, but this event has several")
    if (absent := (later >= 0) & (row_of[later] < 0)).any():
        raise Unmatched(
            int(np.argmax(absent)),
            "the later event that holds its target is not in this table",
            "with ahead=, pass whole sequences",
        )
    return row_of[later]


def _targets(
    table: Table, request: Request, answers: Ints
) -> tuple[Floats | None, Shape, tuple[str, ...] | None]:
    """The targets in rows `answers`, where -1 stands for `end`."""
    if not request.target:
        return None, SCALAR, None
    if request.classes is None:
        labelled = len(request.target) == 1 and (
            isinstance(request.end, str) or table.holds_labels(request.target[0])
        )
    else:
        labelled = request.classes is not False
    if labelled:
        return _labels(table, request, answers)
    rows, shape = table.values(request.target)
    targets = detached(rows)[answers]
    if request.end is not None:
        try:
            targets[answers < 0] = np.asarray_chkfinite(request.end, np.float64).ravel()
        except (TypeError, ValueError):
            raise ArgumentError(f"end={request.end!r} does not fit the targets") from None
    return targets, shape, None


def _labels(table: Table, request: Request, answers: Ints) -> tuple[Floats, Shape, tuple[str, ...]]:
    book = Codebook()
    ends = [] if request.end is None else [spell(request.end)]
    codes = np.append(table.ids(request.target[0], book), book.codes(ends))
    distinct, positions = rank_codes(codes[answers])
    found = book.spellings(distinct)
    listed = request.classes if isinstance(request.classes, Iterable) else found
    classes = tuple(dict.fromkeys([*map(spell, listed), *ends]))
    classes = classes if request.lists_classes else sorted_labels(classes)
    numbers = {label: float(number) for number, label in enumerate(classes)}
    for position, label in enumerate(found):
        if label not in numbers:
            place = table.origin.describe(int(answers[np.argmax(positions == position)]))
            column = table.name(request.target[0])
            raise DataError(f"{place}, column {column!r}: {label!r} is not among classes=")
    return np.array([numbers[label] for label in found])[positions, None], SCALAR, classes


def _importance(table: Table, column: Column) -> Floats:
    rows, shape = table.values([column])
    if shape:
        raise ArgumentError(f"importance={column!r} must be one number a row")
    return detached(rows)[:, 0].astype(np.float64)


def _seconds(times: Times) -> Floats:
    if times.dtype.kind == "M":
        return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return times.astype(np.float64)
