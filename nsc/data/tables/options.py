"""The arguments that settle how an ambiguous table is read."""

from __future__ import annotations

import io
from typing import TypedDict

from nsc.errors import ArgumentError


class Format(TypedDict, total=False):
    """What is left out is found from the table, or is an error if the table allows two readings."""

    delimiter: str | None
    encoding: str | None
    decimal: str | None
    dayfirst: bool | None
    date_format: str | None


def check_format(options: Format) -> None:
    for name, value in options.items():
        if name not in Format.__annotations__:
            known = ", ".join(Format.__annotations__)
            raise ArgumentError(f"unknown argument {name}=", hint=f"a table is read with {known}")
        if value is not None and not isinstance(value, bool if name == "dayfirst" else str):
            wanted = "True or False" if name == "dayfirst" else "a string"
            raise ArgumentError(f"{name} must be {wanted}, not {value!r}")
    if options.get("decimal") not in (None, ".", ","):
        raise ArgumentError(f'decimal must be "." or ",", not {options["decimal"]!r}')
    delimiter = options.get("delimiter")
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n\0'):
        raise ArgumentError(f"delimiter must be one character and no quote, not {delimiter!r}")
    try:
        io.TextIOWrapper(io.BytesIO(), options.get("encoding") or "utf-8")
    except (LookupError, ValueError):
        raise ArgumentError(f"unknown encoding {options['encoding']!r}") from None
