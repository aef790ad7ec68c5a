"""CSV and its relatives, as people save them.

The header is the line that names the wanted columns, which settles both the delimiter and how
many title lines there are. DuckDB then reads a UTF-8 copy of the rest, guessing nothing.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from nsc.data.tables.options import Format
from nsc.data.tables.sql import Text, connect, literal_path
from nsc.data.tables.table import Column, Table, fold
from nsc.errors import DataError, warn

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a single column, whose commas are then its own
_HEAD_LINES = 100
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_IS_TOTAL = "regexp_full_match(lower(cell), ' *((grand )?totals?|sum):? *')"
_ENCODING_HINT = 'pass encoding=, such as encoding="cp1252" for Western European Windows'


@dataclass(frozen=True, slots=True)
class Layout:
    """How one file is written. As the origin of its rows, it finds their lines on demand."""

    path: str
    encoding: str
    delimiter: str
    header: tuple[str, ...]
    skipped: int  # lines, the header's included
    padded: bool  # with spaces around the cells

    def describe(self, row: int) -> str:
        with suppress(OSError, ValueError, DataError):
            for line, _ in islice(self.records(), row, row + 1):
                return f"{self.path}, row {row + 1} (line {line})"
        return f"{self.path}, row {row + 1}"

    def open_body(self) -> IO[str]:
        file = _open(self.path, self.encoding)
        for _ in range(self.skipped):
            file.readline()
        return file

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The slow, forgiving reading: each row that holds something, with its line."""
        with self.open_body() as file:
            lines = (line.rstrip(" \n") + "\n" for line in file) if self.padded else file
            reader = csv.reader(
                lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=True
            )
            line = self.skipped + 1
            try:
                for cells in reader:
                    cells = [cell.strip(" \t") for cell in cells] if self.padded else cells
                    if self._holds_data(cells):
                        yield line, cells
                    line = self.skipped + reader.line_num + 1
            except csv.Error as error:
                raise DataError(
                    f"{self.path}, line {line}: a quoted cell does not end properly ({error})",
                    hint='close the quote, and write a quote inside a quoted cell as ""',
                ) from None

    def _holds_data(self, cells: list[str]) -> bool:
        if len(self.header) == 1:
            return cells == [""] or any(cell.strip(" ") for cell in cells)
        return any(cell.strip(" ") for cell in cells) and tuple(cells) != self.header


def read_delimited(path: str, wanted: Sequence[Column], options: Format) -> Table:
    encoding = options.get("encoding")
    try:
        encoding = _find_encoding(path, encoding)
        layout = _find_layout(path, encoding, wanted, options.get("delimiter"))
        connection = _load(layout)
    except UnicodeError:
        raise _undecodable(path, encoding or "utf-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    columns = tuple(f"c{position}" for position in range(len(layout.header)))
    (length,) = connection.execute("SELECT count(*) FROM cells").fetchone()

    def cells(position: int) -> Text:
        return Text(connection, columns[position], True, layout.delimiter, columns)

    total = cells(0).first(f"position = {length - 1} AND {_IS_TOTAL}")
    if total and len(columns) > 1:
        warn(f"{layout.describe(total[0])}: {total[1]!r} looks like a total, but is read as data")
    return Table(path, layout.header, length, cells, layout)


def _open_bytes(path: str) -> Any:
    with open(path, "rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if compressed else open(path, "rb")


def _open(path: str, encoding: str, errors: str = "strict") -> IO[str]:
    return io.TextIOWrapper(_open_bytes(path), encoding, errors)


def _find_encoding(path: str, given: str | None) -> str:
    with _open_bytes(path) as file:
        start = file.read(4096)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DataError(
            f"{path} is a workbook or an archive, not a text table",
            hint="save the sheet as CSV, or pass pandas.read_excel(path)",
        )
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if given is None and b"\0" in start:
        raise DataError(
            f"{path} is not UTF-8 text: it holds zero bytes",
            hint='if it is UTF-16, pass encoding="utf-16-le" or encoding="utf-16-be"',
        )
    return given or "utf-8"


def _undecodable(path: str, encoding: str) -> DataError:
    with suppress(UnicodeError), _open(path, encoding, "replace") as file:
        for number, line in enumerate(file, 1):
            if (column := line.find("\ufffd")) >= 0:
                near = line[max(column - 20, 0) : column + 20].strip()
                message = f"{path}, line {number}: {near!r} is not in the encoding {encoding}"
                return DataError(message, hint=_ENCODING_HINT)
    return DataError(f"{path} is not in the encoding {encoding}", hint=_ENCODING_HINT)


def _find_layout(path: str, encoding: str, wanted: Sequence[Column], given: str | None) -> Layout:
    with _open(path, encoding) as file:
        lines = list(islice(file, _HEAD_LINES))
    names = {fold(name) for name in wanted if isinstance(name, str)}
    best, best_rank = None, (0, False, 0, 0)
    for delimiter in given or _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                filled = sum(bool(cell.strip()) for cell in cells)
                if not filled or lines[reader.line_num - 1].lower().startswith("sep="):
                    continue
                found = len(names.intersection(map(fold, cells)))
                # A title may be a column's name, but is one cell. With no name to go by, the
                # header is the first of the widest lines.
                rank = (found, filled > 1 and bool(found), 0 if found else len(cells))
                if best is None or (*rank, -reader.line_num) > best_rank:
                    best, best_rank = (delimiter, cells), (*rank, -reader.line_num)
    if best is None:
        raise DataError(f"{path} is empty: it has no header")
    (delimiter, cells), skipped = best, -best_rank[-1]
    written = next(csv.reader([lines[skipped - 1]], delimiter=delimiter), [])
    padded = any(cell != cell.strip() for cell in written)
    if len(cells) == 1 and given is None:
        delimiter = _NO_DELIMITER
    return Layout(path, encoding, delimiter, tuple(cell.strip() for cell in cells), skipped, padded)


def _load(layout: Layout) -> Any:
    import duckdb

    connection = connect()
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "body.csv")
        if not layout.padded and len(layout.header) > 1:
            with layout.open_body() as body, open(copy, "w", encoding="utf-8", newline="") as file:
                shutil.copyfileobj(body, file, 1 << 20)
            with suppress(duckdb.Error):
                _import(connection, copy, layout.delimiter, layout.header)
                return connection
        _write_tidy(layout, copy)
        try:
            _import(connection, copy, ",", (*layout.header, ""))
        except duckdb.Error as error:
            raise DataError(f"cannot read {layout.path}: {str(error).splitlines()[0]}") from None
    return connection


def _import(connection: Any, path: str, delimiter: str, header: Sequence[str]) -> None:
    columns = [f"c{position}" for position in range(len(header))]
    filled = " OR ".join(f"regexp_matches({column}, '[^ ]')" for column in columns)
    connection.execute(
        f"""CREATE OR REPLACE TABLE cells AS FROM read_csv(
            ?, delim = ?, columns = {dict.fromkeys(columns, "VARCHAR")}, auto_detect = false,
            header = false, quote = '"', escape = '"', new_line = '\\n', strict_mode = true,
            hive_partitioning = false)
        WHERE ({filled}) AND NOT (c0 IS NOT DISTINCT FROM ? AND [{", ".join(columns)}] = ?)""",
        [literal_path(path), delimiter, header[0], list(header)],
    )


def _write_tidy(layout: Layout, path: str) -> None:
    """Write the rows in one width, with a last cell that keeps each from counting as empty."""
    width = len(layout.header)
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row, (line, cells) in enumerate(layout.records(), 1):
            if any(cell.strip() for cell in cells[width:]):
                raise DataError(
                    f"{layout.path}, row {row} (line {line}): it has {len(cells)} cells, but "
                    f"the header has {width}",
                    hint=f"put quotes around a cell that holds {layout.delimiter!r}",
                )
            if len(cells) == 1 < width:
                raise DataError(
                    f"{layout.path}, row {row} (line {line}), column {layout.header[1]!r}: the "
                    f"value is missing, since the line holds only {cells[0][:60]!r}",
                    hint="remove notes from among the rows",
                )
            writer.writerow([*cells[:width], *[""] * (width - len(cells)), "row"])
