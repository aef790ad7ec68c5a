"""Tables as facts, one for each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nsc.arrays import Ints
from nsc.data.arguments import given
from nsc.data.bundles import FactBundle, Timing, joined
from nsc.data.constants import Codebook
from nsc.data.horizons import Relative
from nsc.data.missing import FactValues, Missing, complete_rows, read_values
from nsc.data.origins import Origin, chained
from nsc.data.store import Intake, Store
from nsc.data.tables.names import Column
from nsc.data.tables.options import TableFormat
from nsc.data.tails import FactChange, Tails
from nsc.data.times import Times, Zone, check_alike, joined_times
from nsc.language.terms import Predicate

if TYPE_CHECKING:
    from nsc.data.tables.table import Table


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


@dataclass(frozen=True, slots=True, eq=False)
class FactRows:
    samples: Ints | None
    terms: Ints
    found: FactValues
    times: Times | None
    zone: Zone
    names: tuple[str, ...]
    origin: Origin

    def __len__(self) -> int:
        return self.terms.shape[1]


@dataclass(frozen=True, slots=True, kw_only=True)
class FactReader:
    """The arguments of `Dataset.add_facts`, as a `RowReader`."""

    name: str
    terms: Sequence[Column]
    values: Sequence[Column]
    sample: Column | None
    time: Sequence[Column]
    missing: Missing
    relative: Relative
    options: TableFormat

    @property
    def columns(self) -> list[Column]:
        return given(*self.terms, *self.values, self.sample, *self.time)

    def read(self, store: Store, table: Table, earlier: Sequence[FactRows] = ()) -> FactRows:
        ids, numbers = given(*self.terms, self.sample), [*self.values, *self.time]
        table = complete_rows(table, self.missing, ids=ids, numbers=numbers)
        found, (times, zone) = read_values(table, self.values, self.missing), table.times(self.time)
        if earlier and len(first := earlier[0]) and table.length:
            found.require_like(first.found, table.source)
            check_alike((self.name, first.times, first.zone), (table.source, times, zone))
        samples, terms = (
            read_samples(store, table, self.sample),
            read_terms(store, table, self.terms),
        )
        names = tuple(map(table.name, self.terms))
        return FactRows(samples, terms, found, times, zone, names, table.origin)

    def join(self, parts: Sequence[FactRows]) -> FactRows:
        first, found = parts[0], FactValues.joined([part.found for part in parts])
        if len(parts) == 1:
            return replace(first, found=found)
        return FactRows(
            joined(part.samples for part in parts),
            np.hstack([part.terms for part in parts]),
            found,
            *joined_times([(part.times, part.zone) for part in parts]),
            first.names,
            chained((part.origin, len(part)) for part in parts),
        )

    def write(self, store: Store, rows: FactRows) -> None:
        store.facts += self.change(rows, ()).facts

    def is_continued_by(self, rows: FactRows, other: Intake) -> bool:
        return False

    def tails(self, intake: Intake) -> list[Tails]:
        return []

    def change(self, rows: FactRows, tails: Sequence[Tails]) -> FactChange:
        numbers, shape, value_names = rows.found
        timing = None if rows.times is None else Timing(rows.times, zone=rows.zone)
        own = rows.samples, rows.terms, shape, numbers, rows.origin, timing
        predicate = Predicate(self.name, len(rows.terms))
        facts = FactBundle(predicate, *own, names=rows.names, value_names=value_names)
        return FactChange(self.relative.applied([facts]))
