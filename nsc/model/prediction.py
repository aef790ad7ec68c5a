"""The values of some queries, with their terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nsc.arrays import Floats, Ints
from nsc.batching.queries import QueryTable
from nsc.data.columns import Queries
from nsc.data.constants import as_integers
from nsc.language.shapes import tensor_shape
from nsc.language.terms import Predicate

if TYPE_CHECKING:
    import pandas


class Prediction:
    """Made by `Model.predict`. A masked query has None for its value and label."""

    def __init__(
        self,
        queries: QueryTable,
        rows: Ints,
        values: Mapping[int, Floats],
        classes: Mapping[Predicate, Sequence[str]],
    ) -> None:
        self._queries, self._rows, self._classes = queries, rows, classes
        self._values = values  # by output: a row for each query that has its value there

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __repr__(self) -> str:
        return f"<Prediction of {len(self):,} queries>"

    def tolist(self) -> list[Any]:
        """A float for a scalar, a flat list for a column, else a list of rows."""
        values = {output: iter(rows.tolist()) for output, rows in self._values.items()}
        return [
            next(values[n]) if n >= 0 else None for n in self._queries.output[self._rows].tolist()
        ]

    @property
    def mask(self) -> list[bool]:
        """True for the queries that have a value."""
        return (self._queries.output[self._rows] >= 0).tolist()

    @property
    def labels(self) -> list[str | None]:
        """The class with the largest output; of two, the second if a scalar is above 0."""
        queries = self._queries
        options = [self._classes.get(bundle.predicate, ()) for bundle in queries.bundles]
        bundles = queries.bundle[self._rows].tolist()
        return [_label(value, options[n]) for value, n in zip(self.tolist(), bundles, strict=True)]

    @property
    def terms(self) -> list[tuple[str, ...]]:
        """The constants of each query, spelled as they were given."""
        queries = self._queries
        pairs = zip(
            queries.bundle[self._rows].tolist(), queries.row[self._rows].tolist(), strict=True
        )
        return [
            tuple(queries.constants[c] for c in queries.bundles[b].terms[:, r]) for b, r in pairs
        ]

    def to_dict(self) -> dict[str, list[Any]]:
        """A list per column of `to_pandas`, by name. It does not need pandas."""
        queries, rows = self._queries, self._rows
        numbers = queries.bundle[rows].tolist()
        bundles = {number: queries.bundles[number] for number in dict.fromkeys(numbers)}
        terms = self._term_columns()
        before: dict[str, list[Any]] = {}
        if queries.sample_count > 1 or queries.sample_names:
            samples, names = queries.samples[rows].tolist(), as_integers(queries.sample_names or ())
            before["sample"] = [names[s] for s in samples] if names else samples
        if len({bundle.predicate.name for bundle in bundles.values()}) > 1:
            before["predicate"] = [bundles[number].predicate.name for number in numbers]
        after = {"value": self.tolist()}
        if any(bundle.predicate in self._classes for bundle in bundles.values()):
            after["label"] = self.labels
        if any(bundle.targets is not None for bundle in bundles.values()):
            after["target"] = self._targets()

        def beside_terms(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
            return {name + "_" * (name in terms): column for name, column in columns.items()}

        return beside_terms(before) | terms | beside_terms(after)

    def to_pandas(self) -> pandas.DataFrame:
        """A row per query: its sample and predicate if they vary, terms, value, label, target."""
        import pandas

        return pandas.DataFrame(self.to_dict())

    def _term_columns(self) -> dict[str, list[Any]]:
        """Ids that were text stay text, so that the table joins the one that they came from."""
        bundles, numbers = self._queries.bundles, self._queries.bundle[self._rows].tolist()
        headers = {number: _headers(bundles[number]) for number in dict.fromkeys(numbers)}
        columns: dict[str, list[Any]] = {
            name: [None] * len(self) for names in headers.values() for name in names
        }
        for position, (number, constants) in enumerate(zip(numbers, self.terms, strict=True)):
            for name, constant in zip(headers[number], constants, strict=True):
                columns[name][position] = constant
        text = {names[n] for number, names in headers.items() for n in bundles[number].text_terms}
        return {n: column if n in text else as_integers(column) for n, column in columns.items()}

    def _targets(self) -> list[Any]:
        queries = self._queries
        found: list[list[Any]] = []
        for bundle in queries.bundles:
            if bundle.targets is None:
                found.append([None] * len(bundle))
            elif bundle.classes is not None:
                found.append([bundle.classes[int(code)] for code in bundle.targets[:, 0]])
            else:
                found.append(bundle.targets.reshape(-1, *tensor_shape(bundle.shape)).tolist())
        pairs = zip(
            queries.bundle[self._rows].tolist(), queries.row[self._rows].tolist(), strict=True
        )
        return [found[bundle][row] for bundle, row in pairs]


def _headers(bundle: Queries) -> list[str]:
    names = bundle.names or [f"term{n}" for n in range(bundle.predicate.arity)]
    return [name if name not in names[:n] else f"{name}{n}" for n, name in enumerate(names)]


def _label(value: Any, classes: Sequence[str]) -> str | None:
    if value is None or not classes or np.isnan(scores := np.ravel(value)).any():
        return None
    position = int(scores[0] > 0) if len(scores) == 1 else int(scores[: len(classes)].argmax())
    return classes[position] if position < len(classes) else None
