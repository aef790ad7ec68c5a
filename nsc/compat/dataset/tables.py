"""Facts and queries from CSV files and database tables, an atom a row."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import Any

from nsc.compat.core.constructs.editable import frozen
from nsc.compat.core.constructs.factories import R
from nsc.compat.core.constructs.relation import BaseRelation
from nsc.compat.core.constructs.term import editable_term
from nsc.compat.dataset.logic import ConvertibleDataset, Dataset, Sample
from nsc.errors import ArgumentError, DataError
from nsc.language import C
from nsc.language.files import read_text

Row = tuple[str, Sequence[str]]  # its place, for errors, and its cells


class Mode(Enum):
    """Which rows form an example: all, those of one source, or the i-th of every source."""

    ONE_EXAMPLE = "one"
    EXAMPLE_PER_SOURCE = "example_per_source"
    ZIP = "zip"


@dataclass(eq=False)
class CSVFile:
    """Terms are in lower case. `csv_source` is a path or an open file."""

    relation_name: str
    csv_source: Any
    sep: str = ","
    value_column: str | int | None = None
    default_value: float | None = None
    value_mapper: Callable[[Any], Any] | None = None
    term_columns: Sequence[str | int] | None = None
    header: bool = False
    skip_rows: int = 0
    n_rows: int | None = None
    replace_empty_column: Any = 0

    def to_logic_form(self) -> list[BaseRelation]:
        rows = self._rows()
        place, cells = next(rows, ("", None)) if self.header else ("", [])
        if cells is None:
            return []
        names = [cell.strip() for cell in cells]

        def position(column: str | int) -> int:
            if isinstance(column, str) and column not in names:
                hint = f"the header has {', '.join(names)}" if names else "pass header=True"
                raise ArgumentError(
                    f"{place or self.relation_name}: no column {column!r}", hint=hint
                )
            return names.index(column) if isinstance(column, str) else column

        terms = None if self.term_columns is None else list(map(position, self.term_columns))
        value = None if self.value_column is None else position(self.value_column)
        return _atoms(self, rows, terms, value)

    def _rows(self) -> Iterator[Row]:
        source = self.csv_source
        if isinstance(source, str | os.PathLike):
            name, text = os.fspath(source), read_text(source)
        else:  # rewound, so that the dataset can be built again
            start = source.tell() if source.seekable() else None
            name, text = self.relation_name, source.read()
            if start is not None:
                source.seek(start)
        lines = io.StringIO(text, newline=None)
        split = csv.reader(lines, delimiter=self.sep) if len(self.sep) == 1 else None
        for number, cells in enumerate(split or (line.split(self.sep) for line in lines), 1):
            yield f"{name}, row {number}", cells


@dataclass(eq=False)
class DBSource:
    """As `CSVFile`, for a table. NULL is an empty cell."""

    relation_name: str
    table_name: str
    term_columns: Sequence[str]
    value_column: str | None = None
    default_value: float | None = 1.0
    value_mapper: Callable[[Any], Any] | None = None
    skip_rows: int = 0
    n_rows: int | None = None
    replace_empty_column: Any = 0
    sep: str = ","

    def _read(self, cursor: Any) -> list[BaseRelation]:
        count, valued = len(self.term_columns), self.value_column is not None
        names = [*self.term_columns, *([self.value_column] if self.value_column else [])]
        # Qualified, since SQLite takes a quoted name that it does not know for a string.
        columns = ", ".join(f"t.{_identifier(name)}" for name in names)
        table = ".".join(map(_identifier, self.table_name.split(".")))
        cursor.execute(f"SELECT {columns} FROM {table} t")
        rows = (
            (f"{self.table_name}, row {number}", ["" if c is None else str(c) for c in cells])
            for number, cells in enumerate(cursor.fetchall(), 1)
        )
        return _atoms(self, rows, range(count), count if valued else None)


class CSVDataset(ConvertibleDataset):
    def __init__(
        self,
        csv_files: CSVFile | list[CSVFile],
        csv_queries: CSVFile | None = None,
        mode: Mode = Mode.ONE_EXAMPLE,
    ) -> None:
        self.csv_files = [csv_files] if isinstance(csv_files, CSVFile) else csv_files
        self.csv_queries, self.mode = csv_queries, mode

    def add_csv_file(self, file: CSVFile) -> None:
        self.csv_files.append(file)

    def set_query_csv_file(self, file: CSVFile) -> None:
        self.csv_queries = file

    def to_dataset(self) -> Dataset:
        queries = self.csv_queries.to_logic_form() if self.csv_queries else []
        return _paired([file.to_logic_form() for file in self.csv_files], queries, self.mode)


class DBDataset(ConvertibleDataset):
    """`connection` is of any DB-API driver."""

    def __init__(
        self,
        connection: Any,
        db_sources: DBSource | list[DBSource],
        queries_db_source: DBSource | None = None,
        mode: Mode = Mode.ONE_EXAMPLE,
    ) -> None:
        self.db_sources = [db_sources] if isinstance(db_sources, DBSource) else db_sources
        self.connection, self.queries_db_source, self.mode = connection, queries_db_source, mode

    def add_db_source(self, db_source: DBSource) -> None:
        self.db_sources.append(db_source)

    def set_queries(self, db_source: DBSource) -> None:
        self.queries_db_source = db_source

    def to_dataset(self) -> Dataset:
        with _cursor(self.connection) as cursor:
            queries = self.queries_db_source._read(cursor) if self.queries_db_source else []
            return _paired([source._read(cursor) for source in self.db_sources], queries, self.mode)


def _cursor(connection: Any) -> Any:
    cursor = connection.cursor()
    return cursor if hasattr(cursor, "__enter__") else closing(cursor)


def _identifier(name: str) -> str:
    """A plain name stays bare, so that the database folds its case and no dialect matters."""
    return name if re.fullmatch(r"[^\W\d]\w*", name) else '"' + name.replace('"', '""') + '"'


def _atoms(
    source: CSVFile | DBSource, rows: Iterable[Row], terms: Sequence[int] | None, value: int | None
) -> list[BaseRelation]:
    relation, empty, default = (
        R.get(source.relation_name),
        source.replace_empty_column,
        source.default_value,
    )
    rest = islice(rows, source.skip_rows, None)
    filled = (
        row
        for row in rest
        if isinstance(source, DBSource) or len(row[1]) > 1 or "".join(row[1]).strip()
    )
    atoms = []
    for place, cells in islice(filled, source.n_rows):
        try:
            chosen = cells if terms is None else [cells[column] for column in terms]
            cell = None if value is None else cells[value].strip()
        except IndexError:
            raise DataError(f"{place} has only {len(cells)} columns") from None
        atom = relation([_term(term.strip().lower() or empty) for term in chosen])
        if cell is None:
            atoms.append(atom if default is None else atom[float(default)])
            continue
        given = cell or (empty if default is None else default)
        try:
            atoms.append(atom[(source.value_mapper or float)(given)])
            frozen(atoms[-1])  # what the mapper gave is checked here, where its row is known
        except ValueError as error:
            raise DataError(f"{place}: {given!r:.80} cannot be read as a value") from error
    return atoms


def _term(cell: Any) -> Any:
    return editable_term(C(cell)) if isinstance(cell, str) else cell


def _paired(sources: list[list[BaseRelation]], queries: list[BaseRelation], mode: Mode) -> Dataset:
    mode = Mode(mode)
    if mode is Mode.ONE_EXAMPLE:
        examples = [[fact for source in sources for fact in source]] * max(len(queries), 1)
    elif mode is Mode.EXAMPLE_PER_SOURCE:
        examples = sources
    elif len(counts := {len(source) for source in sources}) > 1:
        raise DataError(f"Mode.ZIP needs sources with equally many rows, not {sorted(counts)}")
    else:
        examples = [list(facts) for facts in zip(*sources, strict=True)]
    if queries and len(queries) != len(examples):
        raise DataError(f"{mode} gives {len(examples):,} examples for {len(queries):,} queries")
    asked: Sequence[BaseRelation | None] = queries or [None] * len(examples)
    return Dataset([Sample(*pair) for pair in zip(asked, examples, strict=True)])
