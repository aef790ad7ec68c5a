"""What a column seems to hold, for a caller that was not told."""

from typing import Literal, TypeAlias

from nsc.data.tables.cells import Cells, Text, as_array
from nsc.data.tables.numbers import FLAG, NUMBER

Looks: TypeAlias = Literal["number", "date", "text", "prose", "vectors", "nothing"]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[.]?"
_DAY = "[0-9]{1,2}(st|nd|rd|th)?"
_DATE = (
    r"(?i)\s*([a-z]{3,9},? )?([0-9]{4}([-/.][0-9]{1,2}){2}|[0-9]{4}-[0-9]{2}"
    "|([0-9]{1,2}[-/.]){2}[0-9]{4}|([0-9]{1,2}/){2}[0-9]{2}"
    f"|{_DAY}[- .]+{_MONTH}[- ,]+[0-9]{{2,4}}|{_MONTH} {_DAY},? [0-9]{{4}})([ ,t].{{0,32}})?"
)
_MOST = 0.95  # of the cells; the rest are faults, which reading the column then names


def looks_of(cells: Cells) -> Looks:
    """None of the cells is missing."""
    if not isinstance(cells, Text):
        array = as_array(cells)
        if array.shape[1:] not in ((), (1,)):
            return "vectors"
        return "nothing" if not len(array) else "date" if array.dtype.kind == "M" else "number"
    if not len(cells.strings):
        return "nothing"
    if cells.first(r"\s*0[0-9]+\s*") is None:  # codes, such as 007
        is_number = cells.fits(NUMBER)
        has_faults = is_number.mean() >= _MOST and len(cells.distinct()[0]) > 50
        if is_number.all() or has_faults or cells.every(FLAG):
            return "number"
    if cells.fits(_DATE).mean() >= _MOST:
        return "date"
    is_long = cells.fits("(?s).{100,}").mean() > 0.5
    return "prose" if is_long and len(cells.distinct()[0]) > 50 else "text"
