"""A table, whatever holds it: columns found by name and read as what they are for."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsc.arrays import Ints, no_ints
from nsc.data import values
from nsc.data.blocks import Times
from nsc.data.columns import Origin
from nsc.data.constants import FIRST_NAME, Codebook
from nsc.data.tables.cells import BadCells, Coded, RowTensors, missing, refuse_missing
from nsc.data.tables.dates import numeric_date_format, parse_dates, refuse_dates_as_numbers
from nsc.data.tables.numbers import IS_ABSENT, IS_INTEGER, IS_NUMBER, parse_numbers
from nsc.data.tables.options import Format
from nsc.data.tables.sql import Text
from nsc.data.values import Values
from nsc.errors import ArgumentError, DataError, warn
from nsc.language.shapes import SCALAR, Shape

Column: TypeAlias = str | int  # a name, or a position
Cells: TypeAlias = NDArray[Any] | Tensor | RowTensors | Coded | Text

Result = TypeVar("Result")


def fold(name: Hashable) -> str:
    """A header without the differences that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows of a table that has no lines."""

    source: str

    def describe(self, row: int) -> str:
        return f"{self.source}, row {row + 1} (position {row})"


@dataclass(slots=True, eq=False)
class Table:
    source: str
    header: Sequence[Hashable]
    length: int
    cells: Callable[[int], Cells]  # by position; may raise `BadCells`
    origin: Origin
    row_labels: Ints | None = None  # a pandas index that survives filtering
    options: Format = field(default_factory=Format)
    _text_ids: set[int] = field(default_factory=set, init=False)  # positions of columns

    def has(self, column: Column) -> bool:
        return bool(self._matches(column))

    def name(self, column: Column) -> str:
        """What to call a column: as the user did, unless that was by position."""
        return column if isinstance(column, str) else str(self.header[self._position(column)])

    def ids(self, column: Column, book: Codebook) -> Ints:
        """The codes of the constants in a column."""

        def read(cells: Cells) -> Ints:
            codes = self._ids(cells, book)
            if _is_text(cells, codes):
                self._text_ids.add(self._position(column))
            return codes

        return self._read(column, read) if self.length else no_ints()

    def gave_text(self, column: Column) -> bool:
        """Whether the `ids` that were read from a column are text, even those like "7"."""
        return self._position(column) in self._text_ids

    def times(self, column: Column) -> Times:
        return self._read(column, self._times) if self.length else no_ints()

    def holds_labels(self, column: Column) -> bool:
        return bool(self.length) and self._read(column, _holds_labels)

    def values(self, columns: Sequence[Column]) -> tuple[Values, Shape]:
        """One column as it is, or the elements of several as one column vector."""
        parts = [self._read(column, self._values) for column in columns]
        if len(parts) == 1:
            return parts[0]
        width = sum(int(np.prod(shape)) for _, shape in parts)
        return values.join([part for part, _ in parts], axis=1), (width, 1)

    def require(self, columns: Sequence[Column]) -> None:
        for column in columns:
            self._position(column)

    def _matches(self, column: Column) -> list[int]:
        """Those of one name up to case. Where they differ in case, those spelled exactly so."""
        alike = [i for i, name in enumerate(self.header) if fold(name) == fold(column)]
        exact = [i for i in alike if self.header[i] == column]
        if isinstance(column, int) and not exact:
            return [column] if 0 <= column < len(self.header) else []
        return exact or alike

    def _position(self, column: Column) -> int:
        if matches := self._matches(column):
            return matches[0]
        names = [str(name) for name in self.header]
        close = difflib.get_close_matches(str(column), names, n=1)
        listed = ", ".join(repr(name[:40]) for name in names[:30]) + ", ..." * (len(names) > 30)
        raise ArgumentError(
            f"{self.source} has no column {column!r}; its columns are {listed or 'none'}",
            hint=f"did you mean {close[0]!r}?" if close else None,
        )

    def _read(self, column: Column, convert: Callable[[Cells], Result]) -> Result:
        first = self._position(column)
        try:
            cells = self.cells(first)
            for other in self._matches(column)[1:]:
                if not _same(cells, self.cells(other)):
                    raise BadCells(
                        "two columns that differ have this name",
                        hint=f"pass a position instead of the name: {first} or {other}",
                    )
            return convert(cells)
        except BadCells as fault:
            place = self.source if fault.row is None else self.origin.describe(fault.row)
            message = f"{place}, column {self.header[first]!r}: {fault.problem}"
            raise DataError(message, hint=fault.hint) from None

    def _ids(self, cells: Cells, book: Codebook) -> Ints:
        if isinstance(cells, Text):
            cells.refuse_missing()
            if (integers := cells.integers()) is not None:
                return integers
            from_text_file = cells.untyped
            cells = cells.coded()
            if from_text_file:
                self._warn_of_twins(cells)
        if not isinstance(cells, Coded):
            array = _flat(cells)
            whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and not (array % 1).any())
            if whole and max(int(array.max()), -int(array.min())) < FIRST_NAME:
                return array.astype(np.int64, copy=False)
            cells = _coded(array)
        return book.codes(cells.spellings)[cells.codes]

    def _warn_of_twins(self, cells: Coded) -> None:
        """Ids are kept as written, so two that look the same may be a slip."""
        looks = [unicodedata.normalize("NFC", text.strip()) for text in cells.spellings]
        if len(set(looks)) == len(looks):
            return
        firsts: dict[str, str] = {}
        for code, (look, text) in enumerate(zip(looks, cells.spellings, strict=True)):
            if firsts.setdefault(look, text) != text:
                place = self.origin.describe(int(np.argmax(cells.codes == code)))
                warn(f"{place}: {text!a} and {firsts[look]!a} look alike, but are two constants")
                return

    def _values(self, cells: Cells) -> tuple[Values, Shape]:
        rows: Values
        if isinstance(cells, RowTensors):
            rows, each = values.from_tensors(cells.tensors), tuple(cells.tensors[0].shape)
        elif isinstance(cells, Tensor):
            rows, each = values.from_tensor(cells), tuple(cells.shape[1:])
        else:
            if isinstance(cells, Coded | Text):
                numeric = isinstance(cells, Coded) and cells.numeric
                decimal = "." if numeric else self.options.get("decimal")
                cells = _parse(cells, lambda text: parse_numbers(text, decimal))
            if cells.dtype.kind in "mM":
                raise BadCells("dates and durations are not numbers", hint="see time= and elapsed=")
            each = cells.shape[1:]
            precision: Any = np.float32 if cells.dtype in (np.float16, np.float32) else np.float64
            rows = np.array(cells, precision, order="C").reshape(len(cells), int(np.prod(each)))
        if len(each) > 2 or 0 in each:
            raise BadCells(f"a value is a scalar, a vector or a matrix, not of shape {list(each)}")
        if fault := values.first_not_finite(values.evaluate(rows)):
            raise _not_finite(*fault)
        return rows, (*each, 1)[:2] if each else SCALAR

    def _times(self, cells: Cells) -> Times:
        if isinstance(cells, Coded | Text):
            cells = _parse(cells, self._parse_times)
        array = _flat(cells)
        if array.dtype.kind in "iuf" and self.options.get("date_format"):
            return _parse(_coded(array), self._parse_times)
        if array.dtype.kind == "M":
            coarse = array.astype("datetime64[us]")
            return coarse if (coarse == array).all() else array.astype("datetime64[ns]")
        if array.dtype.kind == "m":
            return array / np.timedelta64(1, "s")
        whole = array.dtype.kind != "f" and int(array.max()) < 2**63
        return array.astype(np.int64 if whole else np.float64)

    def _parse_times(self, text: Text) -> Times:
        date_format = self.options.get("date_format") or numeric_date_format(text)
        if date_format is None:
            if self.options.get("decimal") is None:
                refuse_dates_as_numbers(text)
            if text.every(IS_INTEGER):
                return text.select("cell::BIGINT")[0]
            if text.first(f"position = 0 AND {IS_NUMBER}"):
                return parse_numbers(text, self.options.get("decimal"))
        return parse_dates(text, self.options.get("dayfirst"), date_format)


def _parse(cells: Coded | Text, parser: Callable[[Text], NDArray[Any]]) -> NDArray[Any]:
    """Parse text in place, or each distinct spelling once."""
    if not isinstance(cells, Coded):
        cells.refuse_missing()
        return parser(cells)
    if not len(cells.codes):
        return np.empty(0)
    try:
        return parser(Text.of(cells.spellings))[cells.codes]
    except BadCells as fault:
        if fault.row is not None:
            fault.row = int(np.argmax(cells.codes == fault.row))
        raise


def _flat(cells: NDArray[Any] | Tensor | RowTensors) -> NDArray[Any]:
    """An array with one cell a row, none of them missing."""
    if isinstance(cells, RowTensors):
        cells = torch.stack(cells.tensors)
    if isinstance(cells, Tensor):
        cells = (cells.float() if cells.dtype == torch.bfloat16 else cells).numpy(force=True)
    if cells.shape[1:] not in ((), (1,)):
        raise BadCells(f"one item a row is needed here, not an array of shape {cells.shape[1:]}")
    array = cells.reshape(-1)
    if array.dtype.kind in "mM":
        refuse_missing(np.isnat(array))
    if array.dtype.kind == "f" and (fault := values.first_not_finite(array[:, None])):
        raise _not_finite(*fault)
    return array


def _coded(array: NDArray[Any]) -> Coded:
    distinct, codes = np.unique(array, return_inverse=True)
    return Coded.of(codes, distinct)


def _is_text(cells: Cells, codes: Ints) -> bool:
    if isinstance(cells, Text):
        return not cells.untyped or int(codes.max()) >= FIRST_NAME
    return isinstance(cells, Coded) and not cells.numeric


def _holds_labels(cells: Cells) -> bool:
    if not isinstance(cells, Text):
        return isinstance(cells, Coded) and not cells.numeric
    cells.refuse_missing()
    if not cells.untyped or cells.first(IS_NUMBER) is None:
        return not cells.untyped or not cells.every("lower(cell) IN ('true', 'false')")
    if word := cells.first(f"NOT {IS_NUMBER} AND NOT {IS_ABSENT}"):
        raise BadCells(
            f"{word[1][:60]!r} is not a number, though other targets are",
            word[0],
            "pass classes=True if they are all class labels",
        )
    return False


def _same(one: Cells, other: Cells) -> bool:
    if isinstance(one, Text) and isinstance(other, Text):
        return one.equals(other)
    if isinstance(one, Coded) and isinstance(other, Coded):
        return one.spellings == other.spellings and np.array_equal(one.codes, other.codes)
    arrays = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
    return arrays and np.array_equal(one, other)  # type: ignore[arg-type]


def _not_finite(row: int, value: float) -> BadCells:
    return missing(row, "NaN") if np.isnan(value) else BadCells(f"{value} is not finite", row)
