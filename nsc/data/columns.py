"""A whole dataset as integer columns: what the readers make and the grounder takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np

from nsc.arrays import Floats, Ints, Mask, to_floats
from nsc.data.constants import Spellings
from nsc.data.values import Values
from nsc.language.shapes import Shape, tensor_shape
from nsc.language.syntax import Literal
from nsc.language.terms import ConstantTerm, Predicate, Variable


class Origin(Protocol):
    """Where the rows of a bundle came from. Small, and it pickles."""

    def describe(self, row: int) -> str:
        """A place for an error message, such as `events.csv, row 12`."""


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    """For each fact, the first tick at which it holds, and the first at which it no longer does."""

    since: Ints
    until: Ints

    def holds(self, rows: Ints, ticks: Ints | int) -> Mask:
        return (self.since[rows] <= ticks) & (ticks < self.until[rows])


@dataclass(frozen=True, slots=True, eq=False)
class Facts:
    """Facts of one predicate and one shape, in the order given. Repeats are still there."""

    predicate: Predicate
    samples: Ints | None  # None: these belong to every sample
    terms: Ints  # [arity, rows], positions in `Columns.constants`
    shape: Shape
    values: Values | None  # [rows, size], all finite; None: no value given, so 1
    origin: Origin
    window: Window | None = None  # only for a predicate's one bundle, which has no samples
    names: tuple[str | None, ...] = ()  # of the columns that gave the terms; None for a step

    def __len__(self) -> int:
        return self.terms.shape[1]

    def numbers(self, rows: Ints) -> Floats:
        """The present values of these facts, a row each."""
        if self.values is None:
            return np.ones((len(rows), 1))
        values = self.values[rows]
        return to_floats(values()) if callable(values) else values

    def describe_value(self, row: int) -> str:
        value = self.numbers(np.array([row])).reshape(tensor_shape(self.shape))
        text = np.array2string(
            value, separator=", ", threshold=8, formatter={"all": "{:.12g}".format}
        )
        return f"{text} ({self.origin.describe(int(row))})"


@dataclass(frozen=True, slots=True, eq=False)
class Queries:
    """Queries of one predicate whose targets have one shape."""

    predicate: Predicate
    positions: Ints  # of each among all the dataset's queries, which count from 0 without gaps
    samples: Ints
    terms: Ints  # [arity, rows]; -1, -2, ... are the distinct variables of that query
    shape: Shape
    targets: Floats | None  # [rows, size]; None: no label given, so 1
    origin: Origin
    classes: tuple[str, ...] | None = None  # the labels, if the targets are positions among such
    names: tuple[str, ...] | None = None  # of the columns, or the variables, that gave the terms
    importance: Floats | None = None  # [rows]
    times: Floats | None = None  # [rows], from `as_of` or `time`: dates as seconds since 1970
    lists_classes: bool = False  # the user gave their order; else it is that of `sorted_labels`
    text_terms: tuple[int, ...] = ()  # positions of the terms whose column was text, not numbers

    def __len__(self) -> int:
        return len(self.positions)

    def atom(self, row: int, constants: Sequence[str]) -> Literal:
        terms = self.terms[:, row].tolist()
        return Literal(
            self.predicate.name,
            tuple(ConstantTerm(constants[t]) if t >= 0 else Variable(f"X{-1 - t}") for t in terms),
        )


@dataclass(frozen=True, slots=True)
class ColumnNames:
    """The names of the columns from which one table gave the facts of a predicate."""

    terms: tuple[str | None, ...]  # None for a step
    values: tuple[str, ...]


# For each predicate, the columns of each table that gave facts of it.
Inputs: TypeAlias = Mapping[Predicate, tuple[ColumnNames, ...]]


@dataclass(frozen=True, slots=True, eq=False)
class Columns:
    constants: Spellings
    sample_count: int  # at least 1
    facts: tuple[Facts, ...]  # per predicate, bundles and rows keep the order of their adding
    queries: tuple[Queries, ...]
    types: tuple[tuple[int, int, str], ...] = ()  # distinct (sample or -1 for all, constant, label)
    # `as_of` makes a sample per cutoff. This gives the user's sample that each was cut from.
    parents: Ints | None = None
    sample_names: Sequence[str] | None = None  # of the user's samples, where a column named them
    ticks: Ints | None = None  # with `parents`: the time of each sample
    layouts: Inputs = field(default_factory=dict)

    def in_sample(self, sample: int) -> str:
        """Words that tell which of the user's samples this is, if there are several."""
        if self.sample_count == 1:
            return ""
        sample = sample if self.parents is None else int(self.parents[sample])
        return f" in sample {sample if self.sample_names is None else self.sample_names[sample]}"

    def rows_in(self, bundle: Facts, sample: int) -> Ints:
        """The facts of a bundle that hold in one sample."""
        rows = np.arange(len(bundle))
        if bundle.window is not None and self.ticks is not None:
            return rows[bundle.window.holds(rows, self.ticks[sample])]
        return rows if bundle.samples is None else rows[bundle.samples == sample]
