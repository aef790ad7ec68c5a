"""Which reader a table needs. A file is known by its first bytes, whatever its name says."""

import gzip
import os
import re
import zlib
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nsc.data.origins import Rows
from nsc.data.tables.delimited import read_delimited
from nsc.data.tables.frames import read_frame
from nsc.data.tables.names import Column
from nsc.data.tables.options import TableFormat, check_format
from nsc.data.tables.table import Table
from nsc.data.tables.workbook import read_workbook
from nsc.errors import DataError
from nsc.language.files import as_text, plain_line_ends

_OTHER_KINDS = {
    "JSON": r'[\s\[]*\{\s*["}]|\s*\[(\s*\[\s*[-\d"\[]| *[-\d"][^\]\n]*,|\s*\]\s*$|\n)',
    "HTML or XML": r"(?i)\s*<(\?xml|!doctype|html|table)",
    "a binary file": r"%PDF-|BZh.1AY|\(\ufffd/\ufffd|[^\0\n]*\0|[^\0]*\0\0",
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
    if not os.path.isfile(path):
        problem = "it is not a regular file" if os.path.exists(path) else "there is no such file"
        hint = "if it is not a local file, download it first" if "://" in path else None
        raise DataError(f"cannot read {path}: {problem}", hint=hint)
    try:
        with open(path, "rb") as file:
            if path.lower().endswith((".parquet", ".pq")) or file.peek().startswith(b"PAR1\x15"):
                return _read_parquet(path)
            stream: Any = (
                gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
            )
            if stream.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                return read_workbook(path, stream, wanted, options)
            return read_delimited(path, _decode(path, stream, options), wanted, options)
    except (OSError, EOFError, UnicodeError, zlib.error, pa.ArrowException) as error:
        raise DataError(f"cannot read {path}: {error!s:.200}") from None


def _decode(path: str, stream: IO[bytes], options: TableFormat) -> str:
    fault = None
    try:
        text = as_text(stream, options.get("encoding")).read()
    except UnicodeDecodeError as error:
        text, fault = error.object[:4096].decode(error.encoding, "replace"), error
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
        cells = file.reader.read_column(position)
        if header[position] not in intervals:
            return cells
        # Arrow leaves these as bytes: months, days and milliseconds.
        items = cells.to_pylist()
        parts = np.frombuffer(b"".join(item or bytes(12) for item in items), "<u4").reshape(-1, 3)
        spans = (parts @ np.array([30 * 86_400_000, 86_400_000, 1])).astype("timedelta64[ms]")
        return np.ma.masked_array(spans, [item is None for item in items])

    return Table(path, header, file.metadata.num_rows, column, Rows(path))
