"""Which reader a table needs. A file is known by its first bytes, whatever its name says."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nsc.data.origins import Rows
from nsc.data.tables.cells import BadCells
from nsc.data.tables.delimited import read_delimited
from nsc.data.tables.frames import read_frame
from nsc.data.tables.names import Column
from nsc.data.tables.options import TableFormat, check_format
from nsc.data.tables.table import Table
from nsc.data.tables.workbook import read_workbook
from nsc.errors import DataError
from nsc.language.files import as_text, plain_line_ends

_OTHER_KINDS = {
    "JSON": r'\s*(\[\s*)?\{\s*("[^"]*"\s*:|\})|\s*\[\s*(\[|\]\s*$)|\s*\[[^\]\n]*\]?\s*\Z|\s*\[\n',
    "HTML or XML": r"(?i)\s*<(\?xml|!doctype|html|table)",
    "a binary file": r"%PDF-|BZh.1AY|\(\ufffd/\ufffd|[^\0]*\0",
}


def open_table(source: Any, name: str, wanted: Sequence[Column], options: TableFormat) -> Table:
    """The table given for predicate `name`, which must have the `wanted` columns."""
    check_format(options)
    if isinstance(source, str | os.PathLike):
        table = _read_file(os.path.expanduser(os.fsdecode(source)), wanted, options)
    else:
        table = read_frame(source, f"the table of {name}")
    table.options = options
    for column in wanted:
        table.position(column)
    return table


def _read_file(path: str, wanted: Sequence[Column], options: TableFormat) -> Table:
    if "://" in path and not os.path.exists(path):
        raise DataError(f"{path} is not a local file", hint="download it first")
    if os.path.exists(path) and not os.path.isfile(path):
        raise DataError(f"cannot read {path}: it is not a regular file")
    try:
        with open(path, "rb") as file:
            parquet = path.lower().endswith((".parquet", ".pq")) or file.peek()[:5] == b"PAR1\x15"
            content: Any = b"" if parquet else file.read()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    if parquet:
        return _read_parquet(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(path, io.BytesIO(content), wanted, options)
    content = _decode(path, content, options)
    try:
        return read_delimited(path, content, wanted, options)
    except pa.ArrowInvalid as error:
        raise DataError(f"cannot read {path}: {error!s:.200}") from None


def _decode(path: str, content: bytes, options: TableFormat) -> str:
    text, fault = "", None
    try:
        text = as_text(io.BytesIO(content), options.get("encoding")).read()
    except UnicodeDecodeError as error:
        text, fault = error.object[:4096].decode(error.encoding, "replace"), error
    except UnicodeError as error:
        raise DataError(f"cannot read {path}: {error}", hint="pass another encoding=") from None
    for kind, pattern in _OTHER_KINDS.items():
        if re.match(pattern, text[:4096]) and not (kind == "JSON" and options.get("delimiter")):
            hint = "save it as CSV or Parquet, or read it into a data frame or a list of dicts"
            raise DataError(f"{path} is {kind}, not a text table", hint=hint)
    if fault:
        before = plain_line_ends(fault.object[: fault.end].decode(fault.encoding, "replace"))
        line, near = before.count("\n") + 1, before.rpartition("\n")[2][-40:]
        hint = 'pass encoding=, such as encoding="cp1252" for Western European Windows'
        problem = f"{near!r} is not in the encoding {options.get('encoding') or fault.encoding}"
        raise DataError(f"{path}, line {line}: {problem}", hint=hint)
    return text.removeprefix("\ufeff")


def _read_parquet(path: str) -> Table:

    try:
        file = pq.ParquetFile(
            pa.OSFile(path), coerce_int96_timestamp_unit="us", arrow_extensions_enabled=True
        )
        header = file.schema_arrow.names
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"cannot read {path} as Parquet: {error}") from None
    intervals = {leaf.path for leaf in file.schema if leaf.converted_type == "INTERVAL"}

    def column(position: int) -> Any:
        try:
            cells = file.reader.read_column(position)
        except (pa.ArrowException, OSError) as error:
            raise BadCells(f"it cannot be read: {error}") from None
        if header[position] not in intervals or cells.null_count:
            return cells
        # Arrow leaves these as bytes: months, days and milliseconds.
        parts = np.frombuffer(b"".join(cells.to_pylist()), "<u4").reshape(-1, 3)
        return (parts @ np.array([30 * 86_400_000, 86_400_000, 1])).astype("timedelta64[ms]")

    return Table(path, header, file.metadata.num_rows, column, Rows(path))
