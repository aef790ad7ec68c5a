"""Columns of text inside DuckDB, where they are parsed without a Python object per row.

No name or value of the user's is ever part of a statement: columns are `c0`, `c1`, ..., and
paths and cells are bound as parameters.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nsc.data.tables.cells import Coded, missing

_INTEGER = "(0|-?[1-9][0-9]{0,17})"


def connect() -> Any:
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
    }
    connection = duckdb.connect(config=settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal_path(path: str) -> str:
    """A path that DuckDB takes for neither a pattern nor an address."""
    return glob.escape(os.path.abspath(path))


def fetch(connection: Any, statement: str, parameters: Sequence[Any] = ()) -> list[NDArray[Any]]:
    return list(connection.execute(statement, parameters).fetchnumpy().values())


@dataclass(frozen=True, slots=True, eq=False)
class Text:
    """A VARCHAR column of the table `cells`."""

    connection: Any
    column: str
    untyped: bool = False  # from a text file, where numbers are text too
    delimiter: str | None = None
    others: tuple[str, ...] = ()  # the file's columns, as evidence of its conventions

    @staticmethod
    def of(spellings: list[str]) -> Text:
        connection = connect()
        # One long string crosses into DuckDB far faster than many short ones.
        joined = "\x1f".join(text.replace("\x1f", "?") for text in spellings)
        joined = joined.encode(errors="replace").decode()
        connection.execute("CREATE TABLE cells AS SELECT unnest(split(?, chr(31))) c0", [joined])
        return Text(connection, "c0")

    def select(self, *expressions: str, parameters: Sequence[Any] = ()) -> list[NDArray[Any]]:
        """An array for each expression in `cell`."""
        listed = ", ".join(f"{text} AS e{number}" for number, text in enumerate(expressions))
        return fetch(self.connection, f"SELECT {listed} FROM {self._rows}", parameters)

    def first(self, condition: str) -> tuple[int, str] | None:
        """The first row whose `cell` meets the condition, and that cell."""
        statement = f"SELECT position, cell FROM {self._rows} WHERE {condition} LIMIT 1"
        return self.connection.execute(statement).fetchone()

    def every(self, condition: str) -> bool:
        return self.first(f"NOT ({condition})") is None

    def at(self, row: int) -> str:
        found = self.first(f"position = {int(row)}")
        return found[1] if found else ""

    def equals(self, other: Text) -> bool:
        statement = f"FROM cells WHERE {self.column} IS DISTINCT FROM {other.column} LIMIT 1"
        return self.connection.execute(statement).fetchone() is None

    def refuse_missing(self) -> None:
        blank = "regexp_full_match(cell, ' *')" if self.untyped else "cell = ''"
        if found := self.first(f"cell IS NULL OR {blank}"):
            raise missing(found[0])

    def integers(self) -> NDArray[np.int64] | None:
        """The cells as integers, if that loses nothing of how they are written.

        In a text file, a column of nothing but `1.0`, `2.0`, ... is a float column of integers.
        """
        for suffix in ("", r"\.0", ",0") if self.untyped else ("",):
            if self.every(f"regexp_full_match(cell, '{_INTEGER}{suffix}')"):
                return self.select("CAST(cell[:-3] AS BIGINT)" if suffix else "cell::BIGINT")[0]
        return None

    def coded(self) -> Coded:
        self.connection.execute(
            "CREATE OR REPLACE TABLE spellings AS "
            f"SELECT cell FROM {self._rows} GROUP BY cell ORDER BY min(position)"
        )
        (spellings,) = fetch(self.connection, "SELECT cell FROM spellings")
        rows, numbers = fetch(
            self.connection,
            f"SELECT position, spellings.rowid FROM {self._rows} JOIN spellings USING (cell)",
        )
        codes = np.empty(len(rows), np.int64)
        codes[rows] = numbers
        return Coded(codes, spellings.tolist())

    @property
    def _rows(self) -> str:
        return f"(SELECT rowid AS position, {self.column} AS cell FROM cells)"
