"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from nsc.data.origins import Origin
from nsc.data.tables.names import Column, fold, name_columns
from nsc.errors import warn

Row: TypeAlias = Sequence[str]

HEAD_ROWS = 100
_NUMBER = re.compile(r"\s*[-+]?[.,]?[0-9][-+0-9.,e]*\s*")
_TOTAL = re.compile(r" *((grand )?totals?|sum):? *", re.IGNORECASE)


class Start(NamedTuple):
    """Where a table starts, as positions among the first rows."""

    header: int | None
    data: int
    names: Sequence[Hashable]
    fit: tuple[int, bool, float]  # wanted names found; several columns; share of rows as wide
    guessed: bool = False  # `header`, or a row above it, may be a row of data


def find_start(
    rows: Sequence[Row], wanted: Sequence[Column], header: bool | None, delimiter: str
) -> Start | None:
    """The header names most of the wanted columns. Failing that, it is the first full row."""
    filled = [i for i, row in enumerate(rows) if _extent(row) and row[0][:4].lower() != "sep="]
    if not filled:
        return None
    plain = [i for i in filled if not rows[i][0].startswith(("#", "%"))] or filled
    width = max(Counter(_extent(rows[i]) for i in plain).items(), key=lambda pair: pair[::-1])[0]
    by_shape = 0, width > 1, max(Counter(len(rows[i]) for i in plain).values()) / len(plain)

    def is_comment(i: int) -> bool:  # and not a row that starts with a hashtag or a colour
        line = delimiter.join(rows[i])
        unlike = len(rows[i]) != len(rows[plain[0]]) or numbers_in(rows[plain[0]])[0]
        return line[0] in "#%" and (line[1:2] in " #%" or unlike)

    comments = list(takewhile(is_comment, filled))
    body = filled[len(comments) :] or [len(rows)]

    def cells(i: int) -> list[str]:
        spaced = i in comments and delimiter == " " and rows[i][0] in ("#", "%")
        return [cell.strip() for cell in rows[i][spaced:]]

    def start(i: int, fit: tuple[int, bool, float], guessed: bool) -> Start:
        return Start(i, body[0] if i in comments else i + 1, cells(i), fit, guessed)

    names = {fold(name) for name in wanted if isinstance(name, str)}
    if names and header is not False:  # a title may be a column's name, but is one cell
        fits = {i: (len(names & name_columns(cells(i)).keys()), _many(cells(i))) for i in filled}
        best = max(filled, key=lambda i: (fits[i], i not in comments))
        if fits[best][0]:
            return start(
                best, (*fits[best], 0.0), not header and _data_above(rows, best, plain[-1])
            )
    first, second = ([*rows, [""] * width][i] for i in (body[0], body[:2][-1]))
    headless = Start(None, body[0], range(len(first)), by_shape)
    if header is False or body[0] == len(rows):
        return headless
    if comments and numbers_in(first) == numbers_in(second):
        if len(cells(comments[-1])) == len(first) and (header or len(first) > 1):
            return start(comments[-1], by_shape, not header and not any(numbers_in(first)))
        if not header and any(numbers_in(first)):
            return headless
    full = (i for i in body if len(rows[i]) >= width and _extent(rows[i]) >= min(width, 2))
    chosen = next(full, body[0])
    return start(chosen, by_shape, not names and (not header or chosen != body[0]))


def _data_above(rows: Sequence[Row], header: int, last: int) -> bool:
    """Whether rows like the `last` lie right above the header. One of words alone is a title."""
    shape = numbers_in(rows[last])
    full = takewhile(
        lambda row: _many(row) and all(row) and row[0][0] not in "#%", rows[:header][::-1]
    )
    above = [row for row in full if numbers_in(row) == shape]
    return len(above) >= (1 if any(shape) else 2) and rows[header] not in above


def tell_header(start: Start, place: str) -> None:
    if start.guessed:
        warn(
            f"{place} is taken for the header: {', '.join(map(str, start.names)):.80}",
            hint="no row up to it is read; pass header=True if that is right, or header=False",
        )


def tell_total(first_cell: str, origin: Origin, row: int) -> None:
    if _TOTAL.fullmatch(first_cell):
        warn(f"{origin.describe(row)}: {first_cell!r} looks like a total, but is read as data")


def numbers_in(row: Row) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) for cell in row]


def _extent(row: Row) -> int:
    """The number of cells up to the last that holds something."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def _many(row: Row) -> bool:
    return sum(map(bool, row)) > 1
