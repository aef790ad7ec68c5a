"""Which reader a table needs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from nsc.data.tables.delimited import read_delimited
from nsc.data.tables.frames import read_frame
from nsc.data.tables.options import Format, check_format
from nsc.data.tables.parquet import read_parquet
from nsc.data.tables.table import Column, Table
from nsc.errors import DataError


def open_table(source: Any, name: str, wanted: Sequence[Column], options: Format) -> Table:
    """The table given for predicate `name`, which must have the `wanted` columns."""
    check_format(options)
    if isinstance(source, str | os.PathLike):
        table = _read_file(os.path.expanduser(os.fsdecode(source)), wanted, options)
    else:
        table = read_frame(source, f"the table of {name}")
    table.options = options
    table.require(wanted)
    return table


def _read_file(path: str, wanted: Sequence[Column], options: Format) -> Table:
    if "://" in path and not os.path.exists(path):
        raise DataError(f"{path} is not a local file", hint="download it first")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise DataError(f"cannot read {path}: it is not a regular file")
        with open(path, "rb") as file:
            start = file.read(5)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if path.lower().endswith((".parquet", ".pq")) or start == b"PAR1\x15":
        return read_parquet(path)
    return read_delimited(path, wanted, options)
