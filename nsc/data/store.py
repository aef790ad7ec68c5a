"""What a dataset holds while it grows."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from nsc.arrays import Ints
from nsc.data.bundles import FactBundle, QueryBundle
from nsc.data.constants import Codebook, rank_codes
from nsc.data.steps import EventSteps
from nsc.language.terms import Variable


@dataclass(slots=True, eq=False)
class Store:
    """Everything here is only ever appended to, which makes undoing an addition simple."""

    book: Codebook = field(default_factory=Codebook)
    facts: list[FactBundle] = field(default_factory=list)
    queries: list[QueryBundle] = field(default_factory=list)
    types: list[tuple[int, int, str]] = field(default_factory=list)  # sample, code, label
    sequences: list[EventSteps] = field(default_factory=list)
    variables: list[tuple[Variable, str]] = field(default_factory=list)  # each with its query
    sample_names: list[str] = field(default_factory=list)
    query_count: int = 0
    has_named_samples: bool = False

    def copy(self) -> Store:
        """A store that grows apart from this one. The bundles never change, so they are shared."""
        return Store(*(copy.copy(getattr(self, part.name)) for part in fields(self)))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all that is added inside, or none of it."""
        lists: list[list[Any]] = [self.facts, self.queries, self.types, self.sequences]
        lists += [self.variables, self.sample_names]
        lengths = [len(items) for items in lists]
        names, counters = len(self.book.names), (self.query_count, self.has_named_samples)
        try:
            yield
        except BaseException:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            self.book.truncate(names)
            self.query_count, self.has_named_samples = counters
            raise

    def new_samples(self, count: int) -> int:
        """Open `count` samples, each named by its position, and return the first."""
        first = len(self.sample_names)
        self.sample_names.extend(map(str, range(first, first + count)))
        return first

    def samples_named(self, codes: Ints, book: Codebook) -> Ints:
        """The sample of each row. New names open samples, in order of appearance."""
        distinct, positions = rank_codes(codes)
        first_rows = np.full(len(distinct), len(codes))
        np.minimum.at(first_rows, positions, np.arange(len(codes)))
        order = np.argsort(first_rows)
        known = {name: number for number, name in reversed(list(enumerate(self.sample_names)))}
        numbers = np.empty(len(distinct), np.int64)
        for position, name in zip(order.tolist(), book.spellings(distinct[order]), strict=True):
            numbers[position] = known.get(name, len(self.sample_names))
            if name not in known:
                self.sample_names.append(name)
        self.has_named_samples = True
        return numbers[positions]

    def new_queries(self, count: int) -> int:
        """Reserve `count` positions among the queries, and return the first."""
        self.query_count += count
        return self.query_count - count
