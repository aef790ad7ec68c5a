"""Which cells of a column are missing. One that is there but cannot be read is another matter."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from nsc.arrays import Ints, Mask
from nsc.data.tables.cells import (
    VECTORS,
    Cells,
    Plain,
    Text,
    as_array,
    missing,
    take,
    to_array,
    to_text,
)
from nsc.data.tables.names import spell
from nsc.data.tables.numbers import ABSENT
from nsc.data.tables.options import TableFormat

# What databases, spreadsheets and data frames write for no value. `NA`, `None` and `?` are also
# a country, a category and a word.
NO_ID = {"\\N", "NULL", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "#N/A"}
NO_ID |= {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}


class Gaps(NamedTuple):
    """What one column lacks."""

    elements: Mask  # [rows, elements of a cell]
    filled: Ints  # the rows that hold neither a null nor a marker in text, though perhaps NaN


def null_rows(column: Plain) -> Mask:
    """The rows that `to_cells` refuses."""
    if isinstance(column, pa.ChunkedArray):
        return to_array(column.is_null(), bool)
    if isinstance(column, list):
        return np.fromiter(map(_is_null, column), np.bool_, len(column))
    return np.zeros(len(column.strings if isinstance(column, Text) else column), np.bool_)


def take_rows(column: Plain, rows: Ints) -> Plain:
    if isinstance(column, Text):  # of a text file, in which no cell is a number yet
        return replace(column, strings=take(column.strings, rows))
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    return column[rows] if isinstance(column, np.ndarray | Tensor) else take(column, rows)


def find_gaps(cells: Cells, nulls: Mask, options: TableFormat, *, ids: bool) -> Gaps:
    """`cells` are the rows that are not `nulls`. Fewer words mean "missing" among `ids`."""
    cells = cells if isinstance(cells, Text) else as_array(cells)
    if isinstance(cells, Text):
        found = cells.fits(_no_id(cells, options) if ids else ABSENT)[:, None]
    else:
        found = _by_row(cells != cells)  # NaN and NaT
    for marker in _markers(options):
        found |= _marked(cells, marker)
    elements = np.ones((len(nulls), found.shape[1]), np.bool_)
    elements[~nulls] = found
    return Gaps(elements, np.flatnonzero(~(elements[:, 0] if isinstance(cells, Text) else nulls)))


def refuse_markers(cells: Cells, options: TableFormat) -> None:
    """Refuse the cells that `null=` names."""
    for marker in _markers(options):
        cells = cells if isinstance(cells, Text) else as_array(cells)
        for row, _ in np.argwhere(_marked(cells, marker)):
            raise missing(int(row), repr(marker) if isinstance(cells, Text) else marker)


def _is_null(item: Any) -> bool:
    if isinstance(item, float):
        return item != item
    return not isinstance(item, (int, *VECTORS)) and not spell(item)


def _no_id(cells: Text, options: TableFormat) -> str:
    words = sorted(NO_ID) if options.get("null") is None else []
    pad = r"[\s\p{Z}]*" if cells.untyped else ""
    return f"{pad}({'|'.join(map(re.escape, words))}|){pad}"


def _markers(options: TableFormat) -> Iterable[str]:
    null: Any = options.get("null")
    return map(spell, [] if null is None else [null] if np.isscalar(null) else null)


def _marked(cells: NDArray[Any] | Text, marker: str) -> Mask:
    """The elements that are this marker. A number may be written in any of its ways."""
    if isinstance(cells, Text) or cells.dtype.kind == "M":
        pattern = re.escape(marker)
        if number := re.fullmatch("(-?[0-9]+)(?:[.]([0-9]*?)0*)?", marker):
            pattern = f"{number[1]}([.,]{number[2] or ''}0*)" + "?" * (not number[2])
        if isinstance(cells, Text):
            return cells.fits(f" *{pattern} *")[:, None]
        return _by_row(to_text(cells.ravel()).fits(f" *{pattern} *").reshape(cells.shape))
    with suppress(ValueError):
        if cells.dtype.kind in "iuf":
            return _by_row(cells == float(marker))
    return _by_row(np.zeros(cells.shape, np.bool_))


def _by_row(found: Mask) -> Mask:
    return found.reshape(len(found), int(np.prod(found.shape[1:])))
