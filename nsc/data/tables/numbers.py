"""Numbers written as text, with a decimal point or a decimal comma."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from nsc.arrays import Floats
from nsc.data.tables.cells import BadCells, Text, missing, to_array

_PAD = "[ \t\u00a0]*"
_SPACES = " \u00a0\u202f\u2009'\u2019"  # they group digits under either convention
_SIGN = "[-+\u2212]?"


def _number(decimal: str) -> str:
    """The pattern of a number with this decimal mark."""
    groups = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({groups}[0-9]{{3}})+"
    digits = f"({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"{_PAD}{_SIGN}({digits})([eE]{_SIGN}[0-9]+)?{_PAD}"


NUMBER = f"{_number('.')}|{_number(',')}"
_FLAG = f"(?i){_PAD}(true|false){_PAD}"
_ABSENT = rf"(?i){_PAD}(na|#?n/a|nan|null|none|nil|nat|<na>|[-?.]|\\n|){_PAD}"
_HINT = "values are plain finite numbers; text belongs in terms= or categories="


def parse_numbers(
    text: Text, decimal: str | None, delimiter: str | None, ask: Callable[[BadCells], str | None]
) -> Floats:
    """If the column allows both marks, `ask` is given that doubt, and may know the mark."""
    if text.numbers is True:
        return to_array(text.strings, np.float64)
    if text.numbers is not False:  # those have a point, whatever the rest has
        typed = to_array(pc.if_else(text.numbers, text.strings, "0"), np.float64)
        rest = Text(pc.if_else(text.numbers, "0", text.strings))
        return typed + parse_numbers(rest, decimal, delimiter, ask)
    if text.every(_FLAG):
        return text.fits("(?i).*true.*").astype(np.float64)
    points = decimal == "." or (decimal is None and delimiter not in (";", "\t"))
    if text.every("-?[0-9]+" + "([.][0-9]+)?([eE][-+]?[0-9]+)?" * points):
        return to_array(text.strings, np.float64)
    if decimal is None:
        telling = telling_cell(text)
        decimal = telling[0] if telling else _settle(text, delimiter, ask)
    elif (row := text.first(_number(decimal), fits=False)) is not None:
        raise unreadable(text, row, f'a number with decimal="{decimal}"', _HINT)
    digits = pc.replace_substring(text.strings, "\u2212", "-")
    digits = pc.replace_substring_regex(digits, f"[^-0-9eE{decimal}]", "")
    return to_array(pc.replace_substring(digits, ",", "."), np.float64)


def telling_cell(text: Text) -> tuple[str, int] | None:
    """The one decimal mark that fits a column, and a row that rules out the other."""
    not_point, not_comma = (text.first(_number(mark), fits=False) for mark in ".,")
    if not_point is None:
        return None if not_comma is None else (".", not_comma)
    return (",", not_point) if not_comma is None else None


def _settle(text: Text, delimiter: str | None, ask: Callable[[BadCells], str | None]) -> str:
    """The mark of a column that both fit, or neither."""
    if (row := text.first(NUMBER, fits=False)) is not None:
        raise unreadable(text, row, "a number", _HINT)
    if not text.every(_number(".")):
        earlier, row = sorted(text.first(_number(mark), fits=False) or 0 for mark in ".,")
        problem = f"{text.at(row)} and the earlier {text.at(earlier)} have different decimal marks"
        raise BadCells(problem, row, "write the whole column one way")
    comma = text.first(".*,.*")
    row = text.first(".*[.].*") if comma is None and delimiter in (";", "\t") else comma
    if row is None:
        return "."
    problem = f"{text.at(row)} is ambiguous: its mark may be decimal, or separate thousands"
    doubt = BadCells(problem, row, 'pass decimal="." or decimal=","')
    if mark := ask(doubt) or ("." if comma is None and delimiter == "\t" else None):
        return mark
    raise doubt


def unreadable(text: Text, row: int, wanted: str, hint: str) -> BadCells:
    """The fault of a cell that is not what is `wanted`. It may say that it is missing."""
    if Text(text.strings[row : row + 1]).every(_ABSENT):
        return missing(row, text.at(row) if text.strings[row].as_py().strip() else "")
    return BadCells(f"{text.at(row)} is not {wanted}", row, hint)


def holds_labels(text: Text) -> bool:
    """Whether a column of targets has class labels, and not numbers."""
    if not text.untyped:
        return text.numbers is not True
    if text.first(NUMBER) is None:
        return not text.every(_FLAG)
    if (row := text.first(f"{NUMBER}|{_ABSENT}", fits=False)) is not None:
        hint = "pass classes=True if they are all class labels"
        raise unreadable(text, row, "a number, though other targets are", hint)
    return False
