"""One table of a database, read; and the names of the predicates that it gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nsc.arrays import Floats, Ints, Mask
from nsc.data.constants import Codebook
from nsc.data.origins import Origin
from nsc.data.steps import number_steps
from nsc.data.tables.names import Column
from nsc.data.times import DAY, Times, Zone, comparable, seconds_between
from nsc.database.attributes import Attribute, Filled, Kind, read_attribute, read_ids
from nsc.errors import DataError

if TYPE_CHECKING:
    from nsc.data.tables.table import Table


class ForeignKey(NamedTuple):
    column: str
    target: str  # a table
    keys: Filled


class KeyedSteps(NamedTuple):
    """The rows of a timed table that have one link, as a sequence for each key."""

    steps: Ints
    successors: Ints
    gaps: Floats  # the time since the step before


@dataclass(frozen=True, slots=True, eq=False)
class Entity:
    """A table. A row is called by its key or, without one, by its number from 1."""

    name: str
    origin: Origin
    key: str | None
    ids: Ints
    time: str | None
    times: Times | None
    zone: Zone
    links: Sequence[ForeignKey]
    attributes: Sequence[Attribute]

    def predicate(self, *parts: str) -> str:
        """The name of the facts of a column, or of those that go with a link."""
        return "_".join([self.name, *parts])

    @property
    def contents(self) -> str:
        """The name of the facts `(Column, Kind)` that tell what the table had."""
        return f"{self.name}__has"

    def up_to(self, until: Times | None) -> Mask:
        if until is None or self.times is None:
            return np.ones(len(self.ids), bool)
        times, limit = comparable([(self.name, self.times), ("until", until)])
        return times <= limit

    def steps(self, link: ForeignKey) -> KeyedSteps:
        assert self.times is not None
        times = self.times[link.keys.rows]
        steps, successors = number_steps([link.keys.cells], times, len(times))
        gaps, earlier = np.zeros(len(times)), np.flatnonzero(successors >= 0)
        gaps[successors[earlier]] = days_between(times[earlier], times[successors[earlier]])
        return KeyedSteps(steps, successors, gaps)

    def __str__(self) -> str:
        parts = [f"key {self.key}"] * bool(self.key) + [f"time {self.time}"] * bool(self.time)
        lines = [", ".join([f"{self.name}: {len(self.ids):,} rows", *parts])]
        groups = {"links": [f"{link.column} to {link.target}" for link in self.links]}
        for title, kind in (("numbers", "number"), ("categories", "category"), ("dates", "date")):
            groups[title] = [own.name for own in self.attributes if own.kind == kind]
        groups["left out"] = [f"{a.name} ({a.reason})" for a in self.attributes if a.kind is None]
        return "\n".join(lines + [f"  {k}: {', '.join(own)}" for k, own in groups.items() if own])


def days_between(earlier: Times, later: Times) -> Floats:
    """For plain numbers, their difference. It may be negative."""
    earlier, later = comparable([("one time", earlier), ("another", later)])
    ahead = seconds_between(np.minimum(earlier, later), np.maximum(earlier, later))
    return np.where(later < earlier, -ahead, ahead) / (DAY if later.dtype.kind == "M" else 1)


def read_entity(
    name: str,
    table: Table,
    book: Codebook,
    key: Column | None,
    time: Sequence[Column],
    links: Mapping[Column, str],
    choices: Mapping[Column, Any],
    others: bool,
) -> Entity:
    """`choices` has the kind of some columns, or whether to use them; `others`, for the rest."""
    ids = np.arange(1, table.length + 1) if key is None else _keys(table, key, book)
    times, zone = table.times(time)
    foreign = [ForeignKey(table.name(c), to, read_ids(table, c, book)) for c, to in links.items()]
    taken = {table.position(column) for column in (*time, *links, key) if column is not None}
    return Entity(
        name,
        table.origin,
        None if key is None else table.name(key),
        ids,
        " and ".join(map(table.name, time)) or None,
        times,
        zone,
        foreign,
        [*_attributes(table, book, taken, choices, others)],
    )


def _keys(table: Table, column: Column, book: Codebook) -> Ints:
    ids = table.ids(column, book)
    _, first, positions = np.unique(ids, return_index=True, return_inverse=True)
    if (repeats := first[positions] != np.arange(len(ids))).any():
        row = int(repeats.argmax())
        raise DataError(
            f"{table.origin.describe(row)}, column {table.name(column)!r}: the key "
            f"{book.spellings(ids[[row]])[0]!r} is also that of "
            f"{table.origin.describe(int(first[positions[row]]))}",
            hint="a key names one row; a table that nothing links to needs none",
        )
    return ids


def _attributes(
    table: Table, book: Codebook, taken: set[int], choices: Mapping[Column, Any], others: bool
) -> Iterator[Attribute]:
    chosen: dict[int, Kind | bool | None] = {table.position(c): own for c, own in choices.items()}
    for name in dict.fromkeys(table.header):
        column = name if isinstance(name, str | int) else str(name)
        if (position := table.position(column)) in taken:
            continue
        if (choice := chosen.get(position, False if others else None)) is None:
            yield Attribute(str(name), None, {}, "not chosen")
        else:
            yield read_attribute(table, column, book, choice)
