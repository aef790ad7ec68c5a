"""Numbers written as text, with a decimal point or a decimal comma."""

import numpy as np
import pyarrow.compute as pc

from nsc.arrays import Floats
from nsc.data.tables.cells import BadCells, Reading, Text, missing, to_array

_PAD = "[ \t\u00a0]*"
_SPACES = " \u00a0\u202f\u2009'\u2019"  # they group digits under either convention
_OTHER = {".": ",", ",": "."}
_SIGN = "[-+\u2212]?"


def _number(decimal: str) -> str:
    """The pattern of a number with this decimal mark."""
    groups = f"[{_OTHER[decimal]}{_SPACES}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({groups}[0-9]{{3}})+"
    digits = f"({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"{_PAD}{_SIGN}({digits})([eE]{_SIGN}[0-9]+)?{_PAD}"


NUMBER = f"{_number('.')}|{_number(',')}"
FLAG = f"(?i){_PAD}(true|false){_PAD}"
ABSENT = rf"(?i){_PAD}(na|#?n/a|nan|null|none|nil|nat|<na>|[-?.]|\\n|){_PAD}"
_HINT = "values are plain finite numbers; text belongs in terms= or categories="


def parse_numbers(text: Text, reading: Reading) -> Floats:
    if text.numbers is True:
        return to_array(text.strings, np.float64)
    if text.numbers is not False:  # those have a point, whatever the rest has
        typed = to_array(pc.if_else(text.numbers, text.strings, "0"), np.float64)
        return typed + parse_numbers(Text(pc.if_else(text.numbers, "0", text.strings)), reading)
    if text.every(FLAG):
        return text.fits("(?i).*true.*").astype(np.float64)
    mark = (given := reading.options.get("decimal")) or _decimal_mark(text, reading)
    if mark == "." and text.every("-?[0-9]+([.][0-9]+)?([eE][-+]?[0-9]+)?"):
        return to_array(text.strings, np.float64)
    if (row := text.first(_number(mark), fits=False)) is not None:
        raise unreadable(
            text, row, "a number" + (f' with decimal="{given}"' if given else ""), _HINT
        )
    digits = pc.replace_substring(text.strings, "\u2212", "-")
    digits = pc.replace_substring_regex(digits, f"[^-0-9eE{mark}]", "")
    return to_array(pc.replace_substring(digits, ",", "."), np.float64)


def _misfits(text: Text, has_gaps: bool = False) -> dict[str, int]:
    """For each decimal mark that a column rules out, the first row that does."""
    gap = f"|{ABSENT}" if has_gaps else ""
    rows = {mark: text.first(_number(mark) + gap, fits=False) for mark in ".,"}
    return {mark: row for mark, row in rows.items() if row is not None}


def _decimal_mark(text: Text, reading: Reading) -> str:
    """The one mark that fits the column. If both do, the one that the other columns need."""
    # A point alone is trusted, unless the file may come from where the comma is decimal.
    row = text.first(".*,.*")
    usual = "." if row is None and reading.delimiter != ";" else None
    row = text.first(".*[.].*") if row is None and reading.delimiter in (";", "\t") else row
    if row is None:
        return "."
    if len(misfits := _misfits(text)) == 1:
        return _OTHER[next(iter(misfits))]
    if misfits:
        if (row := text.first(NUMBER, fits=False)) is not None:
            raise unreadable(text, row, "a number", _HINT)
        earlier, row = sorted(misfits.values())
        problem = f"{text.at(row)} and the earlier {text.at(earlier)} have different decimal marks"
        raise BadCells(problem, row, "write the whole column one way")

    reasons: dict[str, str | None] = {}  # none is due for a column that is read as numbers too
    for name, other, trusted in reading.others:
        if len(misfits := _misfits(other, has_gaps=trusted)) == 1:
            ((mark, at),) = misfits.items()
            reason = f"{other.at(at)} in row {at + 1}, column {name!r}"
            reasons[_OTHER[mark]] = None if trusted else reasons.get(_OTHER[mark], reason)
    problem = f"{text.at(row)} is ambiguous: its mark may be decimal, or separate thousands"
    hint = 'pass decimal="." or decimal=","'
    if usual and reasons.keys() <= {usual}:
        return usual
    if len(reasons) != 1:
        raise BadCells(problem, row, hint)
    ((mark, cell),) = reasons.items()
    if cell:
        problem += f'; it is read with decimal="{mark}" because of {cell}'
        reading.doubt(problem, row, hint)
    return mark


def unreadable(text: Text, row: int, wanted: str, hint: str) -> BadCells:
    """The fault of a cell that is not what is `wanted`. It may say that it is missing."""
    if Text(text.strings[row : row + 1]).every(ABSENT):
        return missing(row, text.at(row) if text.at(row).strip("' ") else "")
    return BadCells(f"{text.at(row)} is not {wanted}", row, hint)


def holds_labels(text: Text) -> bool:
    """Whether a column of targets has class labels, and not numbers."""
    if not text.untyped:
        return text.numbers is not True
    if text.first(NUMBER) is None:
        return not text.every(FLAG)
    if (row := text.first(f"{NUMBER}|{ABSENT}", fits=False)) is not None:
        hint = "pass classes=True if they are all class labels"
        raise unreadable(text, row, "a number, though other targets are", hint)
    return False
