"""Cells as times: dates in UTC, or plain numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nsc.arrays import Floats
from nsc.data.tables.cells import BadCells, Text, Zoned, to_array, to_text
from nsc.data.tables.dates import parse_dates
from nsc.data.tables.numbers import NUMBER
from nsc.data.tables.options import TableFormat, find_zone
from nsc.data.times import Times, Zone, to_utc

_YEAR, _MONTH = "(19|20)[0-9]{2}", "(0[1-9]|1[0-2])"
_DAY = f"{_YEAR}{_MONTH}[0-3][0-9]"
# Spellings that are numbers too. Text that fits one throughout is taken for dates, or refused.
_DATES = {_DAY: "%Y%m%d", f"{_MONTH}[.]{_YEAR}": "%m.%Y"}
_DOUBTFUL = {f"(0?[1-9]|1[0-2])[.]{_YEAR}": "%m.%Y", f"[0-3][0-9][0-3][0-9]{_YEAR}": "%d%m%Y"}
_HINT = 'pass date_format="{}" or the like for dates, or decimal="." for numbers'


def read_times(
    cells: NDArray[Any] | Zoned | Text,
    name: str,
    options: TableFormat,
    numbers: Callable[[Text], Floats],
    doubt: Callable[[BadCells], None],
) -> tuple[Times, Zone]:
    """`numbers` parses a column of text as the table's numbers are parsed."""
    form, zone = options.get("date_format"), options.get("timezone")
    if form not in (None, "%s") and isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        cells = to_text(cells)
    if isinstance(cells, Text):
        cells = _parse(cells, options, numbers)
    if isinstance(cells, Zoned):
        return _finest_needed(cells.utc), Zone.OTHER if cells.shifted else Zone.UTC
    if cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "s"), Zone.UTC
    if cells.dtype.kind != "M":
        whole = cells.dtype.kind != "f" and int(cells.max()) < 2**63
        cells = cells.astype(np.int64 if whole else np.float64)
        if not form and not options.get("decimal") and (hint := _hint_for_dates(cells, name)):
            doubt(BadCells(f"{cells[0]} looks like a date, but is read as a number", 0, hint))
        return _from_unix(cells) if form == "%s" else cells, Zone.UTC
    local = _finest_needed(cells)
    if zone is None:
        return local, Zone.NONE
    utc, unclear = to_utc(local, find_zone(zone))
    for row in np.flatnonzero(unclear):
        problem = f"the clocks of {zone} skip {local[row].astype('M8[s]')}, or show it twice"
        raise BadCells(problem, int(row), "write the times with their offsets from UTC")
    return utc, Zone.OTHER if (utc != local).any() else Zone.UTC


def _parse(
    text: Text, options: TableFormat, numbers: Callable[[Text], Floats]
) -> NDArray[Any] | Zoned:
    form = options.get("date_format")
    if form not in (None, "%s") or not (form or Text(text.strings[:1]).every(NUMBER)):
        return parse_dates(text, options.get("dayfirst"), form)
    for pattern, usual in _DATES.items():
        with suppress(BadCells):
            if not form and text.every(pattern):
                return parse_dates(text, None, usual)
    for pattern, usual in _DOUBTFUL.items():  # as numbers, they would be in the wrong order
        unsettled = not form and not options.get("decimal")
        if unsettled and text.every(pattern) and text.first("0.*|.*[.].*") is not None:
            problem = f"{text.at(0)} is ambiguous: it may be a number or a date"
            raise BadCells(problem, 0, _HINT.format(usual))
    with suppress(ValueError):  # too large for an integer
        if text.every("-?[0-9]+"):
            return to_array(text.strings, np.int64)
    if not (finite := np.isfinite(found := numbers(text))).all():
        raise BadCells("the time is not finite", int(np.argmin(finite)))
    return found


def _hint_for_dates(numbers: NDArray[Any], name: str) -> str | None:
    """What to do about numbers that look like 20240304, or like a spreadsheet's count of days."""
    if "date" in name.lower() and 25_000 < numbers.min() <= numbers.max() < 60_000:
        return 'format the column as dates in the spreadsheet, or pass decimal="." for numbers'
    if 19_000_101 <= numbers.min() <= numbers.max() <= 20_991_231:
        return _HINT.format("%Y%m%d") if to_text(numbers[:1000]).every(_DAY) else None
    return None


def _from_unix(seconds: NDArray[Any]) -> Times:
    for row in np.flatnonzero((seconds < -62_135_596_800) | (seconds >= 253_402_300_800)):
        problem = f"{seconds[row]:.0f} seconds since 1970 lie outside the years 1 to 9999"
        raise BadCells(problem, int(row), "divide milliseconds by 1000")
    whole, fraction = np.divmod(seconds, 1)
    ticks = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    return ticks.view("datetime64[us]")


def _finest_needed(times: Times) -> Times:
    """A copy in microseconds, or in nanoseconds if that would lose something."""
    coarse = times.astype("datetime64[us]")
    return coarse if (coarse == times).all() else times.astype("datetime64[ns]")
