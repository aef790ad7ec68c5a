"""Cells as times: dates in UTC, or plain numbers."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nsc.data.tables.cells import (
    BadCells,
    Reading,
    Text,
    Zoned,
    refuse_not_finite,
    to_array,
    to_text,
)
from nsc.data.tables.dates import parse_dates
from nsc.data.tables.numbers import NUMBER, parse_numbers
from nsc.data.tables.options import find_zone
from nsc.data.times import Times, Zone, to_utc

_YEAR, _MONTH = "(19|20)[0-9]{2}", "(0[1-9]|1[0-2])"
_DAY = f"{_YEAR}{_MONTH}[0-3][0-9]"
# Spellings that are numbers too. Text that fits one throughout is taken for dates, or refused.
_DATES = {_DAY: "%Y%m%d", f"{_MONTH}[.]{_YEAR}": "%m.%Y"}
_DOUBTFUL = {f"(0?[1-9]|1[0-2])[.]{_YEAR}": "%m.%Y", f"[0-3][0-9][0-3][0-9]{_YEAR}": "%d%m%Y"}
_HINT = 'pass date_format="{}" or the like for dates, or decimal="." for numbers'


def read_times(cells: NDArray[Any] | Zoned | Text, reading: Reading) -> tuple[Times, Zone]:
    form, zone = reading.options.get("date_format"), reading.options.get("timezone")
    if form not in (None, "%s") and isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        cells = to_text(cells)
    if isinstance(cells, Text):
        cells = _parse(cells, reading)
    if isinstance(cells, Zoned):
        return _finest_needed(cells.utc), Zone.OTHER if cells.shifted else Zone.UTC
    if cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "s"), Zone.UTC
    if cells.dtype.kind != "M":
        whole = cells.dtype.kind != "f" and int(cells.max()) < 2**63
        cells = cells.astype(np.int64 if whole else np.float64)
        if not form and not reading.options.get("decimal"):
            _doubt_numbers(cells, reading)
        return _from_unix(cells) if form == "%s" else cells, Zone.UTC
    local = _finest_needed(cells)
    if zone is None:
        return local, Zone.NONE
    utc, unclear = to_utc(local, find_zone(zone))
    for row in np.flatnonzero(unclear):
        problem = f"the clocks of {zone} skip {local[row].astype('M8[s]')}, or show it twice"
        raise BadCells(problem, int(row), "write the times with their offsets from UTC")
    return utc, Zone.OTHER if (utc != local).any() else Zone.UTC


def _parse(text: Text, reading: Reading) -> NDArray[Any] | Zoned:
    form = reading.options.get("date_format")
    if form != "%s" and (form or not Text(text.strings[:1]).every(NUMBER)):
        return parse_dates(text, reading.options)
    if not form:
        for pattern, usual in _DATES.items():
            with suppress(BadCells):
                if text.every(pattern):
                    return parse_dates(text, {"date_format": usual})
    if not form and not reading.options.get("decimal"):
        for pattern, usual in _DOUBTFUL.items():  # as numbers, they would be in the wrong order
            if text.every(pattern) and text.first("0.*|.*[.].*") is not None:
                problem = f"{text.at(0)} is ambiguous: it may be a number or a date"
                raise BadCells(problem, 0, _HINT.format(usual))
    with suppress(ValueError):  # too large for an integer
        if text.every("-?[0-9]+"):
            return to_array(text.strings, np.int64)
    refuse_not_finite(numbers := parse_numbers(text, reading))
    return numbers


def _doubt_numbers(numbers: NDArray[Any], reading: Reading) -> None:
    """Point out numbers that look like a spreadsheet's count of days, or like 20240304."""
    problem = f"{numbers[0]} looks like a date, but is read as a number"
    named = re.search("(?i)date|when|created", reading.name)
    if named and 25_000 < numbers.min() <= numbers.max() < 60_000:
        hint = 'format the column as dates in the spreadsheet, or pass decimal="." for numbers'
        reading.doubt(problem, 0, hint)
    if 19e6 < numbers.min() <= numbers.max() < 21e6 and to_text(numbers[:1000]).every(_DAY):
        reading.doubt(problem, 0, _HINT.format("%Y%m%d"))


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
    if not (lost := coarse.astype(times.dtype) != times).any():
        return coarse
    if np.can_cast(times.dtype, coarse.dtype):
        raise BadCells(f"{times[lost][0]} is too far from today", int(np.argmax(lost)))
    return times.astype("datetime64[ns]")
