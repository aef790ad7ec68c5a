"""The arguments that settle how an ambiguous table is read."""

import io
import zoneinfo
from collections.abc import Collection
from datetime import UTC, tzinfo
from numbers import Real
from typing import Any, TypedDict

from nsc.errors import ArgumentError


class TableFormat(TypedDict, total=False):
    """What is left out is found from the table. If that allows two readings, the user is told."""

    header: bool | None
    delimiter: str | None
    quote: str | None  # None: quotes are ordinary characters
    encoding: str | None
    sheet: str | int | None
    null: str | float | Collection[str | float] | None
    decimal: str | None
    dayfirst: bool | None
    date_format: str | None
    timezone: str | tzinfo | None


_NOT_STRINGS: dict[str, tuple[Any, str]] = {
    "header": (bool, "True or False"),
    "dayfirst": (bool, "True or False"),
    "sheet": (str | int, "a name or a position"),
    "null": (Real | Collection, "a marker or a list of them"),
    "timezone": (str | tzinfo, 'a name such as "Asia/Tokyo"'),
}


def check_format(options: TableFormat) -> None:
    for name, value in options.items():
        if name not in TableFormat.__annotations__:
            known = ", ".join(TableFormat.__annotations__)
            raise ArgumentError(f"unknown argument {name}=", hint=f"a table is read with {known}")
        kind, wanted = _NOT_STRINGS.get(name, (str, "a string"))
        if value is not None and not isinstance(value, kind):
            raise ArgumentError(f"{name} must be {wanted}, not {value!r}")
    if options.get("decimal") not in (None, ".", ","):
        raise ArgumentError(f'decimal must be "." or ",", not {options["decimal"]!r}')
    delimiter, quote = options.get("delimiter"), options.get("quote", '"')
    if quote is not None and not (len(quote) == 1 and "!" <= quote <= "~"):
        raise ArgumentError(f"quote must be one ASCII character, or None, not {quote!r}")
    if delimiter is not None and (not delimiter or {quote, *"\r\n\0"}.intersection(delimiter)):
        raise ArgumentError(f"delimiter must be text with no quote or line end, not {delimiter!r}")
    try:
        io.TextIOWrapper(io.BytesIO(), options.get("encoding") or "utf-8")
    except (LookupError, ValueError):
        raise ArgumentError(f"unknown encoding {options['encoding']!r}") from None
    if (zone := options.get("timezone")) is not None:
        find_zone(zone)


def find_zone(zone: str | tzinfo) -> tzinfo:
    zone = getattr(zone, "zone", None) or zone  # those of pytz give wrong offsets as a tzinfo
    if isinstance(zone, tzinfo):
        return zone
    try:
        return UTC if zone.upper() == "UTC" else zoneinfo.ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        raise ArgumentError(
            f"unknown timezone {zone!r}", hint='pass a name such as "Asia/Tokyo", or a tzinfo'
        ) from None
