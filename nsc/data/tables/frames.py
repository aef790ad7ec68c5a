"""Tables in memory. Each library is met through its own objects, so none is imported."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from nsc.data.tables.cells import (
    BadCells,
    Coded,
    from_array,
    from_objects,
    from_ragged,
    refuse_missing,
)
from nsc.data.tables.table import Cells, Rows, Table
from nsc.errors import ArgumentError, DataError

_CHUNK = 1 << 14


def read_frame(frame: Any, source: str) -> Table:
    def table(header: Sequence[Hashable], length: int, column: Callable[[int], Any]) -> Table:
        return Table(source, header, length, lambda i: _cells(column(i)), Rows(source))

    library = _library(frame)
    if library in ("pandas", "polars") and hasattr(frame, "to_frame"):
        frame = frame.to_frame()
    if library == "pandas" and hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        columns = [column for _, column in frame.items()]
        columns += map(frame.index.get_level_values, levels)
        result = table([*frame.columns, *levels], len(frame), columns.__getitem__)
        if frame.index.dtype.kind == "i" and frame.index.is_unique:
            result.row_labels = frame.index.to_numpy(np.int64, copy=True)
        return result
    if library == "polars":
        frame = frame.collect() if hasattr(frame, "collect") else frame
        return table(frame.columns, len(frame), frame.to_series)
    if library == "pyarrow" and hasattr(frame, "schema"):
        frame = frame.read_all() if hasattr(frame, "read_all") else frame
        return table(frame.schema.names, frame.num_rows, frame.column)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        frame = {name: frame[name] for name in frame.dtype.names}
    elif isinstance(frame, np.ndarray | Tensor) and frame.ndim in (1, 2):
        matrix = frame if frame.ndim == 2 else frame[:, None]
        return table(range(matrix.shape[1]), len(matrix), lambda i: matrix[:, i])
    if isinstance(frame, Mapping):
        return table(list(frame), _common_length(frame, source), list(frame.values()).__getitem__)
    if hasattr(frame, "fetchmany"):
        header, length, columns = _drain(frame)
        return table(header, length, lambda i: _whole(columns[i]))
    if isinstance(frame, list) and frame and all(isinstance(row, Mapping) for row in frame):
        header = list(dict.fromkeys(name for row in frame for name in row))
        return table(header, len(frame), lambda i: [row.get(header[i]) for row in frame])
    raise ArgumentError(
        f"a table cannot be of type {type(frame).__name__}",
        hint="pass the path of a CSV or Parquet file, a pandas, Polars or Arrow frame, a dict of "
        "columns or a database cursor",
    )


def _library(thing: Any) -> str | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(thing).__mro__}
    return next(iter(modules & {"pandas", "polars", "pyarrow"}), None)


def _common_length(columns: Mapping[Any, Any], source: str) -> int:
    lengths = {}
    for name, column in columns.items():
        listlike = hasattr(column, "__len__") and getattr(column, "ndim", 1) > 0
        if not listlike or isinstance(column, str | bytes | set | Mapping):
            raise ArgumentError(f"column {name!r} of {source} must be a list or an array")
        lengths[name] = len(column)
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise DataError(f"the columns of {source} differ in their number of rows: {listed}")
    return max(lengths.values(), default=0)


def _cells(column: Any) -> Cells:
    if isinstance(column, Tensor):
        if column.is_complex():
            raise BadCells("complex numbers are not supported")
        return column.to_dense()
    if isinstance(column, np.ndarray):
        return from_array(column)
    if isinstance(column, range):
        return np.arange(column.start, column.stop, column.step)
    reader = {"pandas": _pandas, "polars": _polars, "pyarrow": _arrow}.get(_library(column) or "")
    return reader(column) if reader else from_objects(list(column))


def _pandas(column: Any) -> Cells:
    if column.ndim > 1:
        return from_array(column.to_numpy())
    refuse_missing(np.asarray(column.isna()))
    column = column.array if hasattr(column, "array") else column
    if hasattr(column, "to_timestamp"):
        column = column.to_timestamp()
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow(column.__arrow_array__())
    if getattr(column, "tz", None) is not None:
        column = column.tz_convert(None)
    if column.dtype.kind in "biufmM":
        return np.asarray(column.to_numpy(getattr(column.dtype, "numpy_dtype", None)))
    if column.dtype.name == "object":
        return from_array(np.asarray(column))
    codes, distinct = column.factorize()
    distinct = np.asarray(distinct)
    return distinct[codes] if distinct.dtype.kind in "biufmM" else Coded.of(codes, distinct)


def _polars(column: Any) -> Cells:
    if column.has_nulls():
        refuse_missing(column.is_null().to_numpy())
    kind = column.dtype.base_type().__name__
    if kind in ("List", "Array"):
        lists = column.arr.to_list() if kind == "Array" else column
        lengths = lists.list.len().to_numpy().astype(np.int64)
        return _vectors(lambda: _polars(lists.explode()), lengths)
    if kind in ("String", "Categorical", "Enum"):
        text = column.cast(str)
        codes = text.rank("dense").to_numpy().astype(np.int64) - 1
        return Coded.of(codes, text.unique().sort().to_list())
    if kind in ("Int128", "UInt128", "Struct"):
        return from_objects(column.to_list())
    return from_array((column.cast(float) if kind == "Decimal" else column).to_numpy())


def _arrow(column: Any) -> Cells:
    column = column.combine_chunks() if hasattr(column, "combine_chunks") else column
    if column.null_count:
        refuse_missing(column.is_null().to_numpy(zero_copy_only=False))
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    if hasattr(column, "value_lengths"):
        lengths = column.value_lengths().to_numpy().astype(np.int64)
        return _vectors(lambda: _arrow(column.flatten()), lengths)
    if "string" in str(column.type).partition("<")[0]:
        encoded = column.cast("large_string").dictionary_encode()
        return Coded.of(encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())
    return from_array(column.to_numpy(zero_copy_only=False))


def _vectors(read_items: Callable[[], Cells], lengths: Any) -> Cells:
    try:
        items = read_items() if lengths.all() else np.empty(lengths.sum())
    except BadCells as fault:
        if fault.row is not None:
            fault.row = int(np.searchsorted(np.cumsum(lengths), fault.row, "right"))
        raise
    if not isinstance(items, np.ndarray):
        raise BadCells("its lists do not hold numbers")
    return from_ragged(items, lengths)


def _drain(cursor: Any) -> tuple[list[str], int, list[list[Any]]]:
    """Fetch a cursor in chunks. Numbers become arrays, and equal strings one object."""
    if getattr(cursor, "description", None) is None:
        raise ArgumentError(
            "the cursor has no result", hint="pass a DB-API cursor after its SELECT"
        )
    header = [column[0] for column in cursor.description]
    chunks: list[list[Any]] = [[] for _ in header]
    strings: dict[str, str] = {}
    length = 0
    while rows := cursor.fetchmany(_CHUNK):
        length += len(rows)
        if isinstance(rows[0], Mapping):
            rows = [row.values() for row in rows]
        for column, cells in zip(chunks, zip(*rows, strict=True), strict=True):
            kinds = set(map(type, cells))
            if kinds == {str}:
                cells = tuple(map(strings.setdefault, cells, cells))
            exact = kinds == {float} or (kinds == {int} and max(map(abs, cells)) < 2**63)
            column.append(np.array(cells) if exact else cells)
    return header, length, chunks


def _whole(chunks: list[Any]) -> Any:
    arrays = [chunk for chunk in chunks if isinstance(chunk, np.ndarray)]
    if len(arrays) == len(chunks) and len({array.dtype for array in arrays}) == 1:
        return np.concatenate(arrays)
    return [cell for chunk in chunks for cell in chunk]
