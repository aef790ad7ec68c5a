"""Tables as facts, one for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nsc.arrays import Ints
from nsc.data.arguments import given
from nsc.data.bundles import FactBundle, Timing
from nsc.data.constants import Codebook
from nsc.data.missing import Missing, complete_rows, read_values
from nsc.data.store import Store
from nsc.data.tables.names import Column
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


def read_facts(
    store: Store,
    name: str,
    table: Table,
    terms: Sequence[Column],
    values: Sequence[Column],
    sample: Column | None,
    time: Sequence[Column],
    missing: Missing,
) -> FactBundle:
    table = complete_rows(table, missing, ids=given(*terms, sample), numbers=[*values, *time])
    rows, shape, value_names = read_values(table, values, missing)
    times, zone = table.times(time)
    return FactBundle(
        Predicate(name, len(terms)),
        read_samples(store, table, sample),
        read_terms(store, table, terms),
        shape,
        rows,
        table.origin,
        None if times is None else Timing(times, zone=zone),
        names=tuple(map(table.name, terms)),
        value_names=value_names,
    )
