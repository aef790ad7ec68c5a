"""From what a dataset has stored to the columns that are grounded."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nsc.data.bundles import merge_facts, merge_queries
from nsc.data.columns import ColumnNames, Columns, Facts, Inputs
from nsc.data.constants import number_densely
from nsc.data.cutoffs import apply_cutoffs
from nsc.data.foresight import warn_of_later_events
from nsc.data.live import Live
from nsc.data.store import Store
from nsc.data.supplies import Supplied
from nsc.data.values import first_not_finite
from nsc.errors import DataError, warn
from nsc.language.terms import Predicate


@dataclass(frozen=True, slots=True, eq=False)
class Assembly:
    """Columns that can be kept, though the tensors among their values may change."""

    kept: Columns

    def columns(self) -> Columns:
        """Checks that the tensors are still finite."""
        for bundle in self.kept.facts:
            if isinstance(bundle.values, Live) and (fault := first_not_finite(bundle.values())):
                place = bundle.origin.describe(fault[0])
                raise DataError(f"{place}: a value of {bundle.predicate} holds {fault[1]}")
        return self.kept


def assemble(store: Store) -> Assembly:
    _check_placed(store)
    _check_variables(store)
    warn_of_later_events(store)
    ticked = apply_cutoffs(store)
    facts = merge_facts(bundle for bundle in ticked.facts if len(bundle))
    queries = merge_queries(ticked.queries)
    typed = np.array([code for _, code, _ in store.types], np.int64)
    codes = [*(bundle.terms for bundle in facts), *(bundle.terms for bundle in queries), typed]
    constants, numbered = number_densely(store.book, codes)
    terms = iter(numbered)

    bundles = []
    for bundle in facts:
        rows = bundle.values
        rows = Supplied(rows, str(bundle.predicate)) if isinstance(rows, Live) else rows
        own = bundle.samples, next(terms), bundle.shape, rows, bundle.origin, bundle.window
        bundles.append(
            Facts(bundle.predicate, *own, bundle.names, bundle.step_times, bundle.fed_by)
        )
    columns = Columns(
        constants,
        max(len(store.sample_names), 1),
        tuple(bundles),
        tuple(replace(bundle, terms=next(terms)) for bundle in queries),
        tuple(
            (sample, constant, label)
            for (sample, _, label), constant in zip(store.types, next(terms).tolist(), strict=True)
        ),
        tuple(store.sample_names) if store.has_named_samples else None,
        ticked.tick_count,
        _layouts(store),
        frozenset(bundle.predicate for bundle in store.facts if bundle.may_be_empty),
    )
    return Assembly(columns)


def _layouts(store: Store) -> Inputs:
    found: dict[Predicate, dict[ColumnNames, None]] = {}
    for bundle in store.facts:
        if bundle.value_names is not None:
            names = ColumnNames(bundle.names, bundle.value_names)
            found.setdefault(bundle.predicate, {})[names] = None
    return {predicate: tuple(layouts) for predicate, layouts in found.items()}


def _check_placed(store: Store) -> None:
    for bundle in store.queries:
        if not bundle.placed and len(store.sample_names) > 1:
            raise DataError(
                f"the dataset has {len(store.sample_names)} samples, but the queries of "
                f"{bundle.queries.predicate} do not say which is theirs",
                hint="give sample= to add_queries",
            )


def _check_variables(store: Store) -> None:
    """A query's variable that is spelled like one of the constants was probably meant as that."""
    for variable, place in store.variables:
        name = variable.name
        if name in store.book and (variable.from_string or len(name) > 1):
            message = f"in {place}, {name} reads as a variable, though the data has such a constant"
            hint = (
                f'for the constant, write C("{name}") in Python or "{name}" in a file; '
                "for a variable, choose another name"
            )
            if variable.from_string:
                raise DataError(message, hint=hint)
            warn(message, hint=hint)
            return
