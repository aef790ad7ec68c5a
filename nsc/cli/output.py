"""Results as CSV or JSON, on standard output or in a file."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nsc.errors import ArgumentError, warn
from nsc.model.drafts import replacing

Columns = Mapping[str, Sequence[Any]]

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Where a spreadsheet would start a formula. Some part cells at semicolons or tabs, quoted or not.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r])")


def csv_text(columns: Columns, *, single: bool = False) -> str:
    """A list in a cell is spread over `name[0]`, `name[1]`, ... `single` values are float32."""
    flat: dict[str, Sequence[Any]] = {}
    for name, cells in columns.items():
        if not any(isinstance(cell, list) for cell in cells):
            flat[name] = cells
            continue
        rows = [np.ravel(cell).tolist() for cell in cells]
        for n in range(max(map(len, rows))):
            flat[f"{name}[{n}]"] = [row[n] if n < len(row) else None for row in rows]
    short = [single and name.startswith("value") for name in flat]
    lines = [list(flat), *zip(*flat.values(), strict=True)]
    return "".join((",".join(map(_cell, line, short)) or '""') + "\n" for line in lines)


def json_text(columns: Columns) -> str:
    """A list with an object for each row, and null for a number that is not finite."""
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    lines = (json.dumps({name: _finite(cell) for name, cell in row.items()}) for row in rows)
    return "[\n" + ",\n".join(lines) + "\n]\n"


def write(text: str, path: str | None) -> None:
    if path is None:
        encoding = sys.stdout.encoding or "utf-8"
        if (shown := text.encode(encoding, "backslashreplace").decode(encoding)) != text:
            warn(
                f"the standard output is {encoding}, so some letters are written as escapes",
                hint="write to a file with --output, or set PYTHONUTF8=1",
            )
        sys.stdout.write(shown)
        return
    try:
        with replacing(path) as file:
            file.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise ArgumentError(f"cannot write {path}: {error.strerror or error}") from None


def _cell(value: Any, single: bool) -> str:
    if not isinstance(value, str):
        if isinstance(value, float) and single:
            value = np.float32(value)
        return "" if value is None else str(value)
    if not _NUMBER.fullmatch(value):
        value = _FORMULA.sub(lambda match: f"{match[0]}'", value)
    return '"' + value.replace('"', '""') + '"' if re.search('[,;"\t\r\n]', value) else value


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
