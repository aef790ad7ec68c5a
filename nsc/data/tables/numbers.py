"""Numbers written as text, with a decimal point or a decimal comma."""

from __future__ import annotations

from dataclasses import replace

from nsc.arrays import Floats
from nsc.data.tables.cells import BadCells, missing
from nsc.data.tables.sql import Text

_ABSENT = "'na', 'n/a', '#n/a', 'nan', 'null', 'none', 'nil', 'nat', '<na>', '-', '?', '.', '\\n'"

_TIDY = "replace(trim(cell, ' \t\u00a0'), '\u2212', '-')"
_SPACES = " \u00a0\u202f\u2009''\u2019"  # they group digits under either convention
_FLAG = f"lower({_TIDY}) IN ('true', 'false')"


def _fits(decimal: str) -> str:
    """The SQL condition that `cell` is a number with this decimal mark."""
    groups = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({groups}[0-9]{{3}})+"
    pattern = f"[-+]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    return f"regexp_full_match({_TIDY}, '{pattern}')"


IS_NUMBER = f"({_fits('.')} OR {_fits(',')})"
IS_INTEGER = "regexp_full_match(cell, '-?[0-9]+') AND try_cast(cell AS BIGINT) IS NOT NULL"
IS_ABSENT = f"lower({_TIDY}) IN ({_ABSENT})"


def parse_numbers(text: Text, decimal: str | None) -> Floats:
    if text.every(_FLAG):
        return text.select(f"(lower({_TIDY}) = 'true')::DOUBLE")[0]
    point_is_decimal = decimal == "." or (decimal is None and text.delimiter not in (";", "\t"))
    plain = "-?[0-9]+" + "([.][0-9]+)?([eE][-+]?[0-9]+)?" * point_is_decimal
    if text.every(f"regexp_full_match(cell, '{plain}')"):
        return text.select("cell::DOUBLE")[0]
    if decimal is None:
        decimal = _find_decimal(text)
    elif found := text.first(f"NOT {_fits(decimal)}"):
        raise _not_a_number(text, *found, f' with decimal="{decimal}"')
    digits = f"regexp_replace({_TIDY}, '[^-+0-9eE{decimal}]', '', 'g')"
    return text.select(f"replace({digits}, ',', '.')::DOUBLE")[0]


def _find_decimal(text: Text) -> str:
    not_point = text.first(f"NOT {_fits('.')}")
    has_comma = text.first("contains(cell, ',')")
    if not not_point and not has_comma and text.delimiter not in (";", "\t"):
        return "."
    not_comma = text.first(f"NOT {_fits(',')}")
    if not_point and not_comma:
        if found := text.first(f"NOT {IS_NUMBER}"):
            raise _not_a_number(text, *found)
        (_, earlier), (row, later) = sorted([not_point, not_comma])
        raise BadCells(
            f"{later!r} and the earlier {earlier!r} have different decimal marks",
            row,
            "write the whole column one way",
        )
    if not_point or not_comma:
        return "," if not_point else "."

    doubtful = has_comma or text.first("contains(cell, '.')")
    if not doubtful:
        return "."
    votes: set[str] = set()
    for other in (replace(text, column=column) for column in text.others):
        marks = [mark for mark in ".," if other.every(_fits(mark))]
        votes.update(marks if len(marks) == 1 else ())
    if len(votes) == 1:
        return votes.pop()
    if not has_comma and not votes and text.delimiter == "\t":
        return "."
    raise BadCells(
        f"{doubtful[1]!r} is ambiguous: its mark may be decimal, or separate thousands",
        doubtful[0],
        'pass decimal="." or decimal=","',
    )


def _not_a_number(text: Text, row: int, cell: str, how: str = "") -> BadCells:
    if text.first(f"position = {row} AND {IS_ABSENT}"):
        return missing(row, repr(cell))
    hint = "values are plain finite numbers; text belongs in terms= or categories="
    return BadCells(f"{cell[:60]!r} is not a number{how}", row, hint)
