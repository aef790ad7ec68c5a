"""Dates written as text. A spelling that could mean two dates is an error, never a guess."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nsc.arrays import Ints, Mask
from nsc.data.tables.cells import BadCells, missing
from nsc.data.tables.numbers import IS_ABSENT
from nsc.data.tables.sql import Text, fetch

# Spellings that are numbers too. A column that fits one throughout is taken for dates.
_YEAR, _MONTH = "(19|20)[0-9]{2}", "(0[1-9]|1[0-2])"
_NUMERIC = {f"{_YEAR}{_MONTH}[0-3][0-9]": "%Y%m%d", f"{_MONTH}[.]{_YEAR}": "%m.%Y"}

_ISO = "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,6})?)?"
_MONTHS = "january february march april may june july august september october november december"
_FIELD = "([0-9]+|[a-z]+)"
_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
    rf"{_FIELD}(?:st|nd|rd|th)?([-/., ]+){_FIELD}(?:st|nd|rd|th)?(?:[-/., ]+{_FIELD})?\.?"
    r"(?:(?:t|[, ]+(?:at )?)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?"
    r" ?(?:([ap])\.?m\.?)? ?((?:z|utc|gmt)?(?:[-+][0-9]{2}(?::?[0-9]{2})?)?))?$"
)
_PARTS = ["a", "mark", "b", "c", "hour", "minute", "second", "fraction", "half", "zone"]
_HINT = 'pass date_format=, such as date_format="%d/%m/%Y %H:%M"'


class _Field(NamedTuple):
    """One of the up to three parts of a date."""

    value: Ints
    digits: Ints  # 0 for the name of a month, -1 if absent


def numeric_date_format(text: Text) -> str | None:
    for pattern, form in _NUMERIC.items():
        if text.every(
            f"regexp_full_match(cell, '{pattern}') AND try_strptime(cell, '{form}') NOTNULL"
        ):
            return form
    return None


def refuse_dates_as_numbers(text: Text) -> None:
    """As numbers, these spellings of dates would be in the wrong order."""
    months = f"regexp_full_match(cell, '(0?[1-9]|1[0-2])[.]{_YEAR}')"
    days = f"regexp_full_match(cell, '[0-3][0-9][0-3][0-9]{_YEAR}')"
    if text.every(months):
        formats = '"%m.%Y"'
    elif text.every(days) and text.first("cell LIKE '0%'"):
        formats = '"%d%m%Y" or "%m%d%Y"'
    else:
        return
    raise BadCells(
        f"{text.at(0)!r} is ambiguous: it may be a number or a date",
        0,
        f'pass date_format={formats} for dates, or decimal="." for numbers',
    )


def parse_dates(text: Text, dayfirst: bool | None, date_format: str | None) -> NDArray[Any]:
    if date_format is not None:
        return _parse_formatted(text, date_format)
    if text.every(f"regexp_full_match(cell, '{_ISO}') AND try_cast(cell AS TIMESTAMP) NOTNULL"):
        return text.select("cell::TIMESTAMP")[0]
    fields, (dotted, dashed, clock, nanoseconds, zoned, in_range) = _split(text)
    readings = _readings(fields, dotted, dashed, dayfirst)
    valid = [ok & in_range for _, ok in readings]
    whole = [days for (days, _), ok in zip(readings, valid, strict=True) if ok.all()]
    if not whole:
        row = max(int(np.argmin(ok)) for ok in valid)
        alone = any(ok[row] for ok in valid)
        raise _unreadable(text, row, " in the order of day and month used above" * alone)
    for other in whole[1:]:
        if (differ := other != whole[0]).any():
            row = int(np.argmax(differ))
            raise BadCells(
                f"the date {text.at(row)!r} is ambiguous: {whole[0][row]} or {other[row]}",
                row,
                "pass dayfirst=True or dayfirst=False, or date_format=",
            )
    if zoned.any() and not zoned.all():
        row = int(np.argmax(zoned != zoned[0]))
        problem = f"only one of {text.at(row)!r} and the earlier {text.at(0)!r} has a time zone"
        raise BadCells(problem, row, "write the whole column one way")
    _check_century(text, fields, whole[0])
    unit, ticks = ("ns", nanoseconds) if (nanoseconds % 1000).any() else ("us", nanoseconds // 1000)
    return whole[0] + clock.astype("timedelta64[s]") + ticks.astype(f"timedelta64[{unit}]")


def _parse_formatted(text: Text, date_format: str) -> NDArray[Any]:
    import duckdb

    try:
        (moments,) = text.select("epoch_us(try_strptime(trim(cell), ?))", parameters=[date_format])
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise BadCells(f"date_format={date_format!r} cannot be used: {reason}") from None
    if np.ma.is_masked(moments):
        row = int(np.argmax(np.ma.getmaskarray(moments)))
        raise _unreadable(text, row, f" of the form {date_format!r}")
    return np.asarray(moments).astype("datetime64[us]")


def _split(text: Text) -> tuple[list[_Field], list[NDArray[Any]]]:
    """The three fields of each date, then its marks and its time of day in UTC."""

    def number(expression: str) -> str:
        return f"coalesce(try_cast({expression} AS INTEGER), 0)::BIGINT"

    def field(name: str) -> str:
        month = " ".join(
            f"WHEN starts_with('{month}', {name}) THEN {position}"
            for position, month in enumerate(_MONTHS.split(), 1)
        )
        return (
            f"CASE WHEN {name} < 'a' OR length({name}) < 3 THEN {number(name)} {month} ELSE 0 END,"
            f"CASE WHEN {name} = '' THEN -1 WHEN {name} < 'a' THEN length({name}) ELSE 0 END"
        )

    hour, minute, second = number("hour"), number("minute"), number("second")
    offset = "regexp_replace(zone, '[^0-9]', '', 'g')"
    cell = f"lower(trim(regexp_replace({text.column}, '[\\s\u00a0\u202f]+', ' ', 'g')))"
    arrays = fetch(
        text.connection,
        f"""SELECT {field("a")}, {field("b")}, {field("c")}, mark[1] = '.', mark = '-',
            3600 * CASE half WHEN '' THEN {hour} WHEN 'a' THEN {hour} % 12 ELSE {hour} % 12 + 12 END
              + 60 * {minute} + {second}
              - if(contains(zone, '-'), -60, 60)
                * (60 * {number(f"{offset}[:2]")} + {number(f"{offset}[3:]")}),
            {number("rpad(fraction, 9, '0')")},
            zone != '',
            {hour} <= if(half = '', 23, 12) AND {minute} < 60 AND {second} <= 60
        FROM (SELECT unnest(regexp_extract({cell}, '{_PATTERN}', {_PARTS})) FROM cells)""",
    )
    return [_Field(arrays[i], arrays[i + 1]) for i in (0, 2, 4)], arrays[6:]


def _readings(
    fields: list[_Field], dotted: Mask, dashed: Mask, dayfirst: bool | None
) -> list[tuple[NDArray[Any], Mask]]:
    """The days under each order of fields that the column may have, and which of them exist."""
    a, b, c = fields
    one = _Field(np.ones_like(a.value), np.ones_like(a.value))
    monthly = c.digits < 0
    year_first = a.digits == 4
    named_first = (a.digits == 0) | monthly
    settled = year_first | named_first

    def read(day_leads: bool, short_year_leads: bool = False) -> tuple[NDArray[Any], Mask]:
        leads = year_first | (short_year_leads & dashed & ~settled & (c.digits == 2))
        month_leads = named_first | ((b.digits != 0) & (not day_leads))
        year = _choose(leads, a, _choose(monthly, b, c))
        month = _choose(leads | ~month_leads, b, a)
        day = _choose(monthly, one, _choose(leads, c, _choose(month_leads, b, a)))
        days, exists = _days(year, month, day)
        return days, exists & ~(monthly & (month.digits > 0) & (year.digits != 4))

    if dayfirst is not None:
        return [read(dayfirst)]
    day_first = read(True)
    if day_first[1].all() and (dotted | settled | (b.digits == 0)).all():
        return [day_first]  # 03.04.2024 and 03-Apr-24 are not written in any other order
    return [day_first, read(False), read(True, short_year_leads=True)]


def _choose(condition: Mask, chosen: _Field, other: _Field) -> _Field:
    return _Field(*(np.where(condition, x, y) for x, y in zip(chosen, other, strict=True)))


def _days(year: _Field, month: _Field, day: _Field) -> tuple[NDArray[Any], Mask]:
    century = np.where(year.digits == 2, np.where(year.value < 69, 2000, 1900), 0)
    months = ((year.value + century - 1970) * 12 + month.value - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day.value - 1).astype("timedelta64[D]")
    exists = (month.value >= 1) & (month.value <= 12) & (days.astype("datetime64[M]") == months)
    return days, exists & np.isin(year.digits, (2, 4)) & np.isin(day.digits, (1, 2))


def _check_century(text: Text, fields: list[_Field], days: NDArray[Any]) -> None:
    """Two-digit years are 1969 to 2068, which is believable only if they lie close together."""
    short = np.all([field.digits != 4 for field in fields], axis=0)
    if short.any() and np.ptp(days.astype(np.int64)) > 50 * 365:
        row = int(np.argmax(short))
        problem = f"the century of {text.at(row)!r} is ambiguous"
        raise BadCells(problem, row, "write years with four digits")


def _unreadable(text: Text, row: int, how: str) -> BadCells:
    if text.first(f"position = {row} AND {IS_ABSENT}"):
        return missing(row, repr(text.at(row)))
    return BadCells(f"{text.at(row)[:60]!r} is not a date{how}", row, _HINT)
