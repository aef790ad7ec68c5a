"""The facts and queries that a model is grounded on."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from nsc.data.arguments import Selection, column_list, given, one_column, predicate_name
from nsc.data.assemble import Assembly, assemble
from nsc.data.columns import Columns
from nsc.data.constants import FIRST_NAME
from nsc.data.facts import Elapsed, load_events, load_facts, load_steps
from nsc.data.files import Path, load_files
from nsc.data.graphs import load_graphs
from nsc.data.queries import Request, load_queries
from nsc.data.samples import Sample, load_samples
from nsc.data.store import Store
from nsc.data.tables.names import Column
from nsc.data.tables.options import TableFormat
from nsc.errors import ArgumentError
from nsc.language.spelling import suggestion
from nsc.language.terms import Predicate
from nsc.limits import Limits

if TYPE_CHECKING:
    from nsc.data.tables.table import Table


class Dataset:
    """Facts and queries from Python samples, text files, tables or graphs, in any mixture.

    A table is the path of a CSV, TSV, Parquet or Excel file, a pandas, Polars or Arrow
    frame, a dict of columns, a 2-D array or a database cursor. Columns are given by name or
    position; `time` and `as_of` may be several, such as a day and a time of day. A call that fails
    leaves the dataset as it was.

    The methods that read tables also take these, for a table that could be read in two ways:

        header: whether a file's first row names the columns.
        delimiter: the text between cells, or "whitespace" for any run of spaces and tabs.
        quote: the character around cells that hold delimiters, or None if there is none.
        encoding: that of a file that is not UTF-8, -16 or -32, such as "cp1252".
        sheet: the name or position of a workbook's sheet.
        null: the markers of missing cells, which are refused; [] if there are none.
        decimal: "." or ",".
        dayfirst: whether 03/04/2024 is in April.
        date_format: a format as for `strptime`, or "%s" for seconds since 1970.
        timezone: that of times without one, such as "Asia/Tokyo".
    """

    def __init__(self, samples: Sample | Iterable[Sample] = ()) -> None:
        self._store = Store()
        self._written: list[Sample] | None = []  # None once anything else has been added
        self._assembly: Assembly | None = None
        self.extend([samples] if isinstance(samples, Sample) else samples)

    @classmethod
    def from_files(
        cls,
        examples: Path | None = None,
        queries: Path | None = None,
        *,
        one_sample: bool | None = None,
        limits: Limits | None = None,
    ) -> Dataset:
        """Read a file of examples, a file of queries, or both, in the text syntax.

        Each statement of `examples`, up to its full stop, is the facts of one sample. With
        `one_sample=True` the whole file is, as in Prolog. Unless `one_sample` is given, a file
        that seems to be meant so gets a warning. `limits` bounds sparse values and comments.
        """
        dataset = cls()
        with dataset._changing() as store:
            load_files(store, examples, queries, one_sample, limits)
        return dataset

    @classmethod
    def from_pyg(
        cls,
        graphs: Any,
        *,
        mask: Any = None,
        level: str | None = None,
        names: Mapping[str, str | None] | None = None,
    ) -> Dataset:
        """A new dataset with `add_graph(graphs, ...)`."""
        return cls().add_graph(graphs, mask=mask, level=level, names=names)

    def append(self, sample: Sample) -> None:
        self.extend([sample])

    def extend(self, samples: Iterable[Sample]) -> None:
        listed = list(samples) if isinstance(samples, Iterable) else [samples]
        for sample in listed:
            if not isinstance(sample, Sample):
                raise ArgumentError(
                    f"a dataset is made of Sample objects, not of {type(sample).__name__}",
                    hint="write Dataset([Sample(queries, facts)]), or use from_files or add_facts",
                )
        if listed:
            written = self._written
            with self._changing() as store:
                load_samples(store, listed)
            if written is not None:
                written.extend(listed)
                self._written = written

    def add_facts(
        self,
        name: str,
        table: Any,
        *,
        terms: Selection,
        values: Selection = (),
        sample: Column | None = None,
        time: Selection | None = None,
        **options: Unpack[TableFormat],
    ) -> Dataset:
        """Add a fact `name(terms...)` for each row.

        One column of `values` is a scalar, several are a column vector. `sample` splits the rows
        into samples; without it they belong to every sample. A fact with a `time` is hidden from
        queries whose `as_of` is earlier.
        """
        name = predicate_name(name)
        terms, values = column_list("terms", terms), column_list("values", values)
        sample, time = one_column("sample", sample), column_list("time", time)
        rows = _open_table(table, name, given(*terms, *values, sample, *time), options)
        with self._changing() as store:
            load_facts(store, name, rows, terms, values, sample, time)
        return self

    def add_sequence(
        self,
        name: str,
        table: Any,
        *,
        key: Selection = (),
        time: Selection | None = None,
        values: Selection = (),
        sample: Column | None = None,
        elapsed: Elapsed | None = None,
        categories: Selection | Mapping[str, Column] = (),
        last: str | None = None,
        **options: Unpack[TableFormat],
    ) -> Dataset:
        """Add a fact `name(key..., step)` for each row.

        Steps are 1, 2, ... for each key in order of `time`; ties keep the order of the rows.

        `elapsed` appends the time since the step before to the values: True for seconds (or the
        plain difference), a unit such as "days", or a function of the array of seconds.
        `categories` adds `column(key..., step, cell)` for each of these columns; a dict from
        predicate to column gives other names. `last` names a predicate `last(key..., step)` that
        holds for the last step of each key.
        """
        name = predicate_name(name)
        last = None if last is None else predicate_name(last)
        key, values = column_list("key", key), column_list("values", values)
        sample, time = one_column("sample", sample), column_list("time", time)
        renamed = categories if isinstance(categories, Mapping) else {}
        kinds = column_list("categories", renamed.values() if renamed else categories)
        rows = _open_table(table, name, given(*key, *values, *kinds, sample, *time), options)
        names = map(predicate_name, renamed or map(rows.name, kinds))
        named = dict(zip(names, kinds, strict=True))
        if last == name:
            raise ArgumentError(f"last={last!r} must differ from the name of the sequence")
        with self._changing() as store:
            events = load_steps(store, name, rows, key, time, sample)
            load_events(store, events, rows, values, elapsed, named, last)
        return self

    def add_queries(
        self,
        name: str,
        table: Any,
        *,
        terms: Selection = (),
        target: Selection | None = None,
        sample: Column | None = None,
        step_of: str | None = None,
        time: Selection | None = None,
        as_of: Selection | None = None,
        ahead: int = 0,
        end: Any = None,
        classes: bool | Iterable[Any] | None = None,
        importance: Column | None = None,
        **options: Unpack[TableFormat],
    ) -> Dataset:
        """Add a query `name(terms...)` for each row, in row order.

        `target` is a column of numbers or of class labels, or several columns of numbers.
        `classes=True` takes numbers as labels too, and a list gives all labels that there are.

        `step_of` appends the row's step in that sequence, found by its key and `time`. With
        `ahead=k` the target is that of the row k steps later; the last k rows of a sequence get
        the target `end`, or no query if there is none.

        `as_of` is a column of dates: the query sees no event after its own.
        """
        request = Request(
            name=predicate_name(name),
            terms=column_list("terms", terms),
            target=column_list("target", target),
            sample=one_column("sample", sample),
            step_of=None if step_of is None else predicate_name(step_of),
            time=column_list("time", time),
            as_of=column_list("as_of", as_of),
            importance=one_column("importance", importance),
            classes=classes,
            ahead=ahead,
            end=end,
        )
        rows = _open_table(table, request.name, request.columns, options)
        with self._changing() as store:
            load_queries(store, rows, request)
        return self

    def add_graph(
        self,
        graphs: Any,
        *,
        mask: Any = None,
        level: str | None = None,
        names: Mapping[str, str | None] | None = None,
    ) -> Dataset:
        """Add a sample for a PyG graph or a dict of its fields, or for each of a list of them.

        The facts are `node(N)`, `edge(Source, Target)`, `x(N)`, `pos(N)`, `node_type(N, Type)`,
        `edge_type(Source, Type, Target)`, `edge_attr(Source, Target)` and `edge_weight(Source,
        Target)`. A `TemporalData` adds `t(Source, Target, Step)` and `msg(Source, Target, Step)`,
        where the steps count the events of that pair in time order.

        The queries are `y`, `y(N)` or `y(Source, Target)`, as the size of `y` or `level` ("graph",
        "node" or "edge") says. With `level="event"` they are `y(Source, Target, Step)`, and each
        sees no later event. `mask`, a field's name or a Boolean array, selects queries.

        `names` maps a field to its predicate, or to None to leave it out. Any other field is read
        only if `names` has it, and is otherwise named in a warning.
        """
        if not isinstance(names, Mapping | None):
            raise ArgumentError(f"names must map fields to predicates, not be {names!r:.80}")
        renamed = {
            field: None if name is None else predicate_name(name)
            for field, name in (names or {}).items()
        }
        with self._changing() as store:
            load_graphs(store, graphs, mask, level, renamed)
        return self

    def vocabulary(self, name: str | Predicate, position: int = -1) -> list[str]:
        """The distinct constants at one position of the facts `name`, or else of its queries.

        `R.name / 3` chooses one arity. Integers come first, by value, and then the rest in
        alphabetical order.
        """
        name = name if isinstance(name, Predicate) else predicate_name(name)
        facts = [(block.predicate, block.terms) for block in self._store.facts]
        queries = [(b.queries.predicate, b.queries.terms) for b in self._store.queries]
        found = [t for p, t in facts if name in (p, p.name)]
        found = found or [t for p, t in queries if name in (p, p.name)]
        if not found:
            known = dict.fromkeys(
                p.name if isinstance(name, str) else str(p) for p, _ in facts + queries
            )
            message = f"the dataset has no facts or queries of {name}"
            raise ArgumentError(message, hint=suggestion(str(name), known) if known else None)
        if not all(isinstance(position, int) and -len(t) <= position < len(t) for t in found):
            shortest = Predicate(name, min(map(len, found))) if isinstance(name, str) else name
            raise ArgumentError(f"{shortest} has no position {position!r}")
        codes = np.unique(np.concatenate([terms[position] for terms in found]))
        spell = self._store.book.spellings
        return spell(codes[np.abs(codes) < FIRST_NAME]) + sorted(spell(codes[codes >= FIRST_NAME]))

    def columns(self, limits: Limits | None = None) -> Columns:
        """Everything as integer columns, for the grounder. Not part of the public API."""
        if self._assembly is None:
            self._assembly = assemble(self._store, limits or Limits())
        return self._assembly.columns()

    def __len__(self) -> int:
        """The number of samples."""
        store = self._store
        return len(store.sample_names) or int(bool(store.facts or store.queries))

    def __iter__(self) -> Iterator[Sample]:
        return iter(self._samples())

    def __getitem__(self, index: int | slice) -> Any:
        """A sample, or a dataset of a slice of them."""
        chosen = self._samples()[index]
        return chosen if isinstance(chosen, Sample) else Dataset(chosen)

    def __repr__(self) -> str:
        counts: dict[str, int] = {}
        for block in self._store.facts:
            final = block.timing.final if block.timing else None
            rows = len(block) if final is None else int(final.sum())
            counts[str(block.predicate)] = counts.get(str(block.predicate), 0) + rows
        facts = ", ".join(f"{count:,} {predicate}" for predicate, count in counts.items())
        sizes = f"samples: {len(self):,}; queries: {self._store.query_count:,}"
        return f"<Dataset {sizes}; facts: {facts or 'none'}>"

    def __copy__(self) -> Dataset:
        """A dataset that shares these rows, and to which others can be added separately."""
        twin = type(self)()
        twin._store, twin._written = self._store.copy(), copy.copy(self._written)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_assembly": None}

    def _samples(self) -> list[Sample]:
        if self._written is None:
            raise ArgumentError(
                "only a dataset made of Sample objects can list them",
                hint="split or index model.ground(dataset) instead",
            )
        return self._written

    @contextmanager
    def _changing(self) -> Iterator[Store]:
        with self._store.transaction():
            yield self._store
        self._written = self._assembly = None


def _open_table(table: Any, name: str, wanted: list[Column], options: TableFormat) -> Table:
    from nsc.data.tables.sources import open_table  # which imports PyArrow

    return open_table(table, name, wanted, options)
