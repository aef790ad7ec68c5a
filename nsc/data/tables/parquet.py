"""Parquet files, of which only the wanted columns are read."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nsc.data.tables.cells import BadCells, from_array, from_ragged, refuse_missing
from nsc.data.tables.sql import Text, connect, fetch, literal_path
from nsc.data.tables.table import Cells, Rows, Table
from nsc.errors import DataError

_LISTS = ("list", "array")


def read_parquet(path: str) -> Table:
    import duckdb

    connection, parameters = connect(), [literal_path(path)]
    file = "read_parquet(?, hive_partitioning = false)"
    try:
        described = connection.execute(f"FROM {file} LIMIT 0", parameters).description
        (length,) = connection.execute(f"SELECT count(*) FROM {file}", parameters).fetchone()
        header = _header(connection, parameters)
    except duckdb.Error as error:
        raise DataError(f"cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None

    def cells(position: int) -> Cells:
        column = connect()
        try:
            column.execute(
                f"CREATE TABLE cells AS SELECT #{position + 1} c0 FROM {file}", parameters
            )
            return _cells(column)
        except duckdb.Error as error:
            raise BadCells(f"it cannot be read: {str(error).splitlines()[0]}") from None

    return Table(path, header[: len(described)], length, cells, Rows(path))


def _header(connection: Any, parameters: list[str]) -> list[str]:
    """The names as the file has them: DuckDB renames those that differ only in case."""
    schema = connection.execute("SELECT name, num_children FROM parquet_schema(?)", parameters)
    names, nested = [], 0
    for name, children in schema.fetchall()[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    return names


def _cells(connection: Any) -> Cells:
    (kind,) = connection.table("cells").types
    refuse_missing(fetch(connection, "SELECT c0 IS NULL FROM cells")[0])
    if kind.id in _LISTS:
        return _vectors(connection, kind, "cells")
    if kind.id in ("struct", "map", "union"):
        raise BadCells(f"values of type {kind} are not supported")
    if kind.id == "timestamp with time zone":
        return fetch(connection, "SELECT epoch_us(c0) FROM cells")[0].astype("datetime64[us]")
    if kind.id == "decimal" and dict(kind.children)["scale"]:
        return fetch(connection, "SELECT c0::DOUBLE FROM cells")[0]
    if kind.id in ("varchar", "uuid", "enum", "blob", "decimal", "time"):
        connection.execute("CREATE OR REPLACE TABLE cells AS SELECT c0::VARCHAR c0 FROM cells")
        return Text(connection, "c0", untyped=kind.id == "decimal")
    return from_array(fetch(connection, "FROM cells")[0])


def _vectors(connection: Any, kind: Any, rows: str) -> NDArray[Any]:
    if kind.id not in _LISTS:
        precision = "FLOAT" if kind.id == "float" else "DOUBLE"
        return np.ma.filled(fetch(connection, f"SELECT c0::{precision} FROM {rows}")[0], np.nan)
    (lengths,) = fetch(connection, f"SELECT coalesce(len(c0), 0) FROM {rows}")
    items = _vectors(connection, kind.children[0][1], f"(SELECT unnest(c0) c0 FROM {rows})")
    return from_ragged(items, lengths)
