"""A table, whatever holds it: columns found by name and read as what they are for."""

import difflib
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsc.arrays import Ints, no_ints
from nsc.data import values
from nsc.data.columns import Origin
from nsc.data.constants import FIRST_NAME, Codebook
from nsc.data.tables.cells import (
    BadCells,
    Cells,
    Reading,
    Text,
    Zoned,
    missing,
    refuse_missing,
    refuse_not_finite,
    to_array,
    to_cells,
    to_text,
)
from nsc.data.tables.dates import parse_dates, with_spaces
from nsc.data.tables.moments import read_times
from nsc.data.tables.names import Column, fold, name_columns, spell
from nsc.data.tables.numbers import holds_labels, parse_numbers
from nsc.data.tables.options import TableFormat
from nsc.data.times import Times, Zone
from nsc.data.values import Values
from nsc.errors import ArgumentError, DataError, warn
from nsc.language.shapes import SCALAR, Shape

_INTEGER = "(0|-?[1-9][0-9]{0,17})"
# What databases, spreadsheets and data frames write for no value. `NA`, `None` and `?` are also
# a country, a category and a word.
_NO_VALUE = {"\\N", "NULL", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "#N/A"}
_NO_VALUE |= {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}


@dataclass(eq=False)
class Table:
    source: str
    header: Sequence[Hashable]
    length: int
    column: Callable[[int], Any]  # by position, as anything that `to_cells` takes
    origin: Origin
    delimiter: str | None = None  # of a text file
    row_labels: Ints | None = None  # a pandas index that survives filtering
    options: TableFormat = field(default_factory=TableFormat)
    _text_ids: set[Column] = field(default_factory=set, init=False)
    _doubts: set[str] = field(default_factory=set, init=False)

    def has(self, column: Column) -> bool:
        return bool(self._matches(column))

    def name(self, column: Column) -> str:
        """What to call a column: as the user did, unless that was by position."""
        return column if isinstance(column, str) else str(self.header[self.position(column)])

    def position(self, column: Column) -> int:
        if matches := self._matches(column):
            return matches[0]
        names = [str(name) for name in self.header]
        close = difflib.get_close_matches(str(column), names, n=1)
        listed = ", ".join(repr(name[:40]) for name in names[:30]) + ", ..." * (len(names) > 30)
        hint = f"did you mean {close[0]!r}?" if close and isinstance(column, str) else None
        if self.delimiter is not None and len(names) == 1:
            hint = 'if it has several columns, pass delimiter=, such as ":", "::" or "whitespace"'
        message = f"{self.source} has no column {column!r}; its columns are {listed or 'none'}"
        raise ArgumentError(message, hint=hint)

    def ids(self, column: Column, book: Codebook) -> Ints:
        """The codes of the constants in a column."""
        if not self.length:
            return no_ints()
        with self._reading([column]) as (cells, reading):
            codes = _integers(cells := _flat(cells), reading)
            codes = _constants(to_text(cells), book, reading) if codes is None else codes
        text = isinstance(cells, Text) and cells.numbers is not True
        if text and not (getattr(cells, "untyped", False) and codes.max() < FIRST_NAME):
            self._text_ids.add(column)
        return codes

    def gave_text(self, column: Column) -> bool:
        """Whether the `ids` that were read from a column are text, even those like "7"."""
        return column in self._text_ids

    def times(self, columns: Sequence[Column]) -> tuple[Times | None, Zone]:
        """The times in one column, or in the columns of their parts. None without columns."""
        if not columns or not self.length:
            return no_ints() if columns else None, Zone.UTC
        with self._reading(columns) as (cells, reading):
            if columns[1:]:  # or else the parts 1 and 100 would be the number 1 100
                cells = parse_dates(to_text(_flat(cells)), self.options)
            return read_times(cells if isinstance(cells, Zoned) else _flat(cells), reading)

    def holds_labels(self, column: Column) -> bool:
        """Whether a column of targets has text or dates, and not numbers."""
        with self._reading([column]) as (cells, _):
            if isinstance(cells, Text):
                return bool(self.length) and holds_labels(cells)
            return not isinstance(cells, Tensor | list) and _as_array(cells).dtype.kind == "M"

    def values(self, columns: Sequence[Column]) -> tuple[Values, Shape]:
        """One column as it is, or the elements of several as one column vector."""
        parts = []
        for column in columns:
            with self._reading([column], columns) as (cells, reading):
                cells = parse_numbers(cells, reading) if isinstance(cells, Text) else cells
                parts.append(_values(cells))
        if len(parts) == 1:
            return parts[0]
        width = sum(int(np.prod(shape)) for _, shape in parts)
        return values.join([part for part, _ in parts], axis=1), (width, 1)

    @cached_property
    def _names(self) -> dict[str, list[int]]:
        return name_columns(self.header)

    def _matches(self, column: Column) -> list[int]:
        """Those of one name up to case. Where they differ in case, those spelled exactly so."""
        alike = self._names.get(fold(column), [])
        exact = [position for position in alike if self.header[position] == column]
        if isinstance(column, int) and not exact:
            return [column] if 0 <= column < len(self.header) else []
        return exact or alike

    def _cells(self, column: Column) -> Cells:
        cells = to_cells(self.column(first := self.position(column)))
        for other in self._matches(column)[1:]:
            twins = _flat(cells), _flat(to_cells(self.column(other)))
            if not np.array_equal(*(to_text(twin).strings for twin in twins)):
                hint = f"pass a position instead of the name: {first} or {other}"
                raise BadCells("two columns that differ have this name", hint=hint)
        if (null := self.options.get("null")) is not None:
            for marker in [null] if np.isscalar(null) else null:  # type: ignore[union-attr]
                _refuse_marker(cells, spell(marker))
        return cells

    @contextmanager
    def _reading(
        self, columns: Sequence[Column], numeric: Sequence[Column] = ()
    ) -> Iterator[tuple[Cells, Reading]]:
        """The cells of a column, or of several joined. A fault found in them gets its place."""

        def describe(problem: str, row: int | None = None) -> str:
            place = self.source if row is None else self.origin.describe(row)
            names = " and ".join(repr(self.header[self.position(part)]) for part in columns)
            return f"{place}, column {names}: {problem}"

        def doubt(problem: str, row: int, hint: str) -> None:
            if (message := describe(problem, row)) not in self._doubts:
                self._doubts.add(message)
                warn(message, hint=hint)

        others = (
            (str(name), self.column(position), position in map(self.position, numeric))
            for position, name in enumerate(self.header if self.delimiter else ())
        )
        try:
            cells, *more = map(self._cells, columns)
            if more:
                cells = with_spaces([to_text(_flat(part)).strings for part in (cells, *more)])
            # Text in a sheet may come from any country, as that between semicolons does.
            delimiter = self.delimiter or (";" if getattr(cells, "untyped", False) else None)
            yield cells, Reading(self.name(columns[-1]), self.options, delimiter, doubt, others)
        except BadCells as fault:
            raise DataError(describe(fault.problem, fault.row), hint=fault.hint) from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(describe(f"it cannot be read: {error}")) from None


def _constants(text: Text, book: Codebook, reading: Reading) -> Ints:
    spellings, positions = text.distinct()
    if text.numbers is True:
        spellings = [spell(Decimal(number)) for number in spellings]
    bare = list(map(str.strip, spellings)) if text.untyped else spellings

    def row(spelling: str, among: list[str]) -> int:
        return int(np.argmax(positions == among.index(spelling)))

    if "" in bare:
        raise missing(row("", bare))
    if reading.options.get("null") is None and (found := sorted(_NO_VALUE.intersection(bare))):
        problem = f"{found[0]!r} looks like a missing value, but is read as a constant"
        hint = f"pass null={found} to refuse it as missing, or null=[] if it is an id"
        reading.doubt(problem, row(found[0], bare), hint)
    if text.untyped and (rounded := text.first(r"[1-9][.,][0-9]+[eE]\+[1-9][0-9]")) is not None:
        problem = f"{text.at(rounded)} looks like an id that a spreadsheet has rounded"
        reading.doubt(problem, rounded, "keep ids as integers or text")
    known, codes = len(book.names), book.codes(spellings)
    if twins := book.find_twins(known):
        problem = f"{twins[0]!a} and {twins[1]!a} look alike, but are two constants"
        reading.doubt(problem, row(twins[0], spellings), "write them one way")
    return codes[positions]


def _integers(cells: NDArray[Any] | Text, reading: Reading) -> Ints | None:
    """The cells as integers, if that loses nothing of how they are written."""
    if isinstance(cells, Text):
        if cells.every(_INTEGER):
            return to_array(cells.strings, np.int64)
        # In a text file, a column of nothing but 1.0, 2.0, ... is a float column of integers.
        if cells.untyped and (cells.every(_INTEGER + "[.]0") or cells.every(_INTEGER + ",0")):
            return to_array(pc.utf8_slice_codeunits(cells.strings, 0, -2), np.int64)
    elif cells.dtype.kind in "iu" or (cells.dtype.kind == "f" and not (cells % 1).any()):
        largest = max(int(cells.max()), -int(cells.min()))
        if cells.dtype.kind == "f" and largest > 2 ** (np.finfo(cells.dtype).nmant + 1):
            problem = f"{largest} is a {cells.dtype}, which rounds ids of this size"
            reading.doubt(problem, int(np.abs(cells).argmax()), "keep ids as integers or text")
        if largest < FIRST_NAME:
            return cells.astype(np.int64, copy=False)
    return None


def _values(cells: NDArray[Any] | Tensor | list[Tensor] | Zoned) -> tuple[Values, Shape]:
    rows: Values
    if isinstance(cells, list):
        rows, each = values.from_tensors(cells), tuple(cells[0].shape)
    elif isinstance(cells, Tensor):
        rows, each = values.from_tensor(cells), tuple(cells.shape[1:])
    elif isinstance(cells, Zoned) or cells.dtype.kind in "mM":
        raise BadCells("dates and durations are not numbers", hint="see time= and elapsed=")
    else:
        each = cells.shape[1:]
        precision: Any = np.float32 if cells.dtype in (np.float16, np.float32) else np.float64
        rows = np.array(cells, precision, order="C").reshape(len(cells), int(np.prod(each)))
    if len(each) > 2 or 0 in each:
        raise BadCells(f"a value is a scalar, a vector or a matrix, not of shape {list(each)}")
    refuse_not_finite(values.evaluate(rows))
    return rows, (*each, 1)[:2] if each else SCALAR


def _as_array(cells: NDArray[Any] | Tensor | list[Tensor] | Zoned) -> NDArray[Any]:
    if isinstance(cells, list):
        cells = torch.stack(cells)
    if isinstance(cells, Tensor):
        return (cells.float() if cells.dtype == torch.bfloat16 else cells).numpy(force=True)
    return cells.utc if isinstance(cells, Zoned) else cells


def _flat(cells: Cells) -> NDArray[Any] | Text:
    """Text, or an array with one cell a row and none of them missing."""
    if isinstance(cells, Text):
        return cells
    cells = _as_array(cells)
    if cells.shape[1:] not in ((), (1,)):
        raise BadCells(f"one item a row is needed here, not an array of shape {cells.shape[1:]}")
    array = cells.reshape(-1)
    if array.dtype.kind in "mM":
        refuse_missing(np.isnat(array))
    if array.dtype.kind == "f":
        refuse_not_finite(array)
    return array


def _refuse_marker(cells: Cells, marker: str) -> None:
    """Refuse the cells that `null=` names. A number may be written in any of its ways."""
    cells = cells if isinstance(cells, Text) else _as_array(cells)
    if isinstance(cells, Text) or cells.dtype.kind == "M":
        pattern = re.escape(marker)
        if number := re.fullmatch("(-?[0-9]+)(?:[.]([0-9]*?)0*)?", marker):
            pattern = f"{number[1]}([.,]{number[2] or ''}0*)" + "?" * (not number[2])
        if (row := to_text(cells).first(f" *{pattern} *")) is not None:
            raise missing(row, repr(marker))
    elif cells.dtype.kind in "iuf":
        with suppress(ValueError):
            for row, *_ in np.argwhere(cells == float(marker)):
                raise missing(int(row), marker)
