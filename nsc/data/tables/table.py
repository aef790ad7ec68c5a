"""A table, whatever holds it: columns found by name and read as what they are for."""

import difflib
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsc.arrays import Floats, Ints, no_ints
from nsc.data import values
from nsc.data.columns import Origin
from nsc.data.constants import FIRST_NAME, Codebook
from nsc.data.tables.cells import (
    BadCells,
    Cells,
    Text,
    Zoned,
    missing,
    refuse_missing,
    to_array,
    to_cells,
    to_text,
)
from nsc.data.tables.dates import with_spaces
from nsc.data.tables.moments import read_times
from nsc.data.tables.names import Column, fold, name_columns, spell
from nsc.data.tables.numbers import holds_labels, parse_numbers, telling_cell
from nsc.data.tables.options import TableFormat
from nsc.data.times import Times, Zone
from nsc.data.values import Values
from nsc.errors import ArgumentError, DataError, warn
from nsc.language.shapes import SCALAR, Shape

_INTEGER = "(0|-?[1-9][0-9]{0,17})"
# What databases, spreadsheets and data frames write for no value. `NA`, `None` and `?` are also
# a country, a category and a word.
_NO_VALUE = {"\\N", "NULL", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "#N/A", "#REF!", "#VALUE!"}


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
        with self._placing([column]):
            cells = _flat(self._cells(column))
            codes = _integers(cells, partial(self._doubt, [column]))
            codes = self._constants(column, to_text(cells), book) if codes is None else codes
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
        parts: list[Any] = []
        for column in columns:
            with self._placing([column]):
                cells = self._cells(column)
                parts.append(
                    cells if isinstance(cells, Zoned) and not columns[1:] else _flat(cells)
                )
        with self._placing(columns):
            whole = (
                with_spaces([to_text(part).strings for part in parts]) if parts[1:] else parts[0]
            )
            numbers, doubt = partial(self._numbers, column, ()), partial(self._doubt, columns)
            return read_times(whole, self.name(column), self.options, numbers, doubt)

    def holds_labels(self, column: Column) -> bool:
        with self._placing([column]):
            cells = self._cells(column)
            return bool(self.length) and isinstance(cells, Text) and holds_labels(cells)

    def values(self, columns: Sequence[Column]) -> tuple[Values, Shape]:
        """One column as it is, or the elements of several as one column vector."""
        parts = []
        for column in columns:
            with self._placing([column]):
                cells = self._cells(column)
                cells = self._numbers(column, columns, cells) if isinstance(cells, Text) else cells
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
    def _placing(self, columns: Sequence[Column]) -> Iterator[None]:
        try:
            yield
        except BadCells as fault:
            raise DataError(self._describe(columns, fault), hint=fault.hint) from None

    def _doubt(self, columns: Sequence[Column], doubt: BadCells) -> None:
        if (message := self._describe(columns, doubt)) not in self._doubts:
            self._doubts.add(message)
            warn(message, hint=doubt.hint)

    def _describe(self, columns: Sequence[Column], fault: BadCells) -> str:
        place = self.source if fault.row is None else self.origin.describe(fault.row)
        names = " and ".join(repr(self.header[self.position(part)]) for part in columns)
        return f"{place}, column {names}: {fault.problem}"

    def _constants(self, column: Column, text: Text, book: Codebook) -> Ints:
        spellings, positions = text.distinct()
        if text.numbers is True:
            spellings = [spell(Decimal(number)) for number in spellings]

        def row(spelling: str) -> int:
            return int(np.argmax(positions == spellings.index(spelling)))

        if "" in (bare := list(map(str.strip, spellings)) if text.untyped else spellings):
            raise missing(row(spellings[bare.index("")]))
        known, codes = len(book.names), book.codes(spellings)
        if self.options.get("null") is None and (found := sorted(_NO_VALUE.intersection(bare))):
            problem = f"{found[0]!r} looks like a missing value, but is read as a constant"
            hint = f"pass null={found} to refuse it as missing, or null=[] if it is an id"
            self._doubt([column], BadCells(problem, row(spellings[bare.index(found[0])]), hint))
        if twins := book.find_twins(known):
            problem = f"{twins[0]!a} and {twins[1]!a} look alike, but are two constants"
            self._doubt([column], BadCells(problem, row(twins[0]), "write them one way"))
        return codes[positions]

    def _numbers(self, column: Column, fellows: Sequence[Column], text: Text) -> Floats:
        """`fellows` are known to hold numbers too, so their decimal mark can be trusted."""

        def ask(doubt: BadCells) -> str | None:
            others = map(self.column, range(len(self.header))) if self.delimiter else ()
            votes = {i: vote for i, other in enumerate(others) if (vote := telling_cell(other))}
            if len({mark for mark, _ in votes.values()}) > 1:
                raise doubt
            for position, (mark, row) in votes.items():
                usual = mark == "." and self.delimiter == "\t" and text.first(".*,.*") is None
                if not usual and votes.keys().isdisjoint(map(self.position, fellows)):
                    cell, name = self.column(position).at(row), self.header[position]
                    doubt.problem += f'; it is read with decimal="{mark}" because of {cell}'
                    doubt.problem += f" in row {row + 1}, column {name!r}"
                    self._doubt([column], doubt)
                return mark
            return None

        # Text in a sheet may come from any country, as that between semicolons does.
        delimiter = self.delimiter or (";" if text.untyped else None)
        return parse_numbers(text, self.options.get("decimal"), delimiter, ask)


def _integers(cells: NDArray[Any] | Text, doubt: Callable[[BadCells], None]) -> Ints | None:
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
            doubt(BadCells(problem, int(np.abs(cells).argmax()), "keep ids as integers or text"))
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
    _refuse_not_finite(values.evaluate(rows))
    return rows, (*each, 1)[:2] if each else SCALAR


def _flat(cells: Cells) -> NDArray[Any] | Text:
    """Text, or an array with one cell a row and none of them missing."""
    if isinstance(cells, Text | Zoned):
        return cells if isinstance(cells, Text) else cells.utc
    if isinstance(cells, list):
        cells = torch.stack(cells)
    if isinstance(cells, Tensor):
        cells = (cells.float() if cells.dtype == torch.bfloat16 else cells).numpy(force=True)
    if cells.shape[1:] not in ((), (1,)):
        raise BadCells(f"one item a row is needed here, not an array of shape {cells.shape[1:]}")
    array = cells.reshape(-1)
    if array.dtype.kind in "mM":
        refuse_missing(np.isnat(array))
    if array.dtype.kind == "f":
        _refuse_not_finite(array[:, None])
    return array


def _refuse_not_finite(rows: Floats | Tensor) -> None:
    if fault := values.first_not_finite(rows):
        row, value = fault
        raise missing(row, "NaN") if np.isnan(value) else BadCells(f"{value} is not finite", row)


def _refuse_marker(cells: Cells, marker: str) -> None:
    """Refuse the cells that `null=` names. A whole number may be written with zeros after it."""
    if isinstance(cells, Text):
        zeros = "([.,]0*)?" * bool(re.fullmatch("-?[0-9]+", marker))
        if (row := cells.first(f" *{re.escape(marker)}{zeros} *")) is not None:
            raise missing(row, repr(marker))
    elif isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        with suppress(ValueError):
            for row, *_ in np.argwhere(cells == float(marker)):
                raise missing(int(row), marker)
