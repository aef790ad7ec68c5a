"""CSV and its relatives: every line is a row, or has a known reason not to be.

The header settles the delimiter and how many title lines there are. Arrow parses, guessing nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nsc.arrays import Ints
from nsc.data.origins import FileRows
from nsc.data.tables.cells import Text, to_array, to_strings
from nsc.data.tables.header import HEAD_ROWS, Start, find_start, numbers_in, tell_header, tell_total
from nsc.data.tables.names import Column
from nsc.data.tables.options import TableFormat
from nsc.data.tables.table import Table
from nsc.errors import DataError, warn

_DELIMITERS = "\t;|,"  # of two that fit equally, the earlier is less likely to be part of a cell
_NO_DELIMITER = "\x1f"  # also what Arrow is given for a delimiter that it does not take
_BLOCK = 1 << 24  # bytes, which no record may exceed
_COMMENT = r"[#%][ #%].*\n"
_HEAD = re.compile(rf"(?:(?:{_COMMENT}|\n)*+.*\n){{0,{HEAD_ROWS}}}")
_QUOTED = "{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}"


@dataclass(frozen=True, slots=True)
class Dialect:
    delimiter: str  # as the user gives it
    quote: str | None

    @property
    def mark(self) -> str:
        """The one ASCII character between cells, in text that is simplified."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else _NO_DELIMITER

    def simplify(self, text: str) -> tuple[str, str]:
        """Text with `mark` between its cells, and what is left of it from the first bad quote."""
        has_quotes = self.quote is not None and self.quote in text
        if self.mark != self.delimiter:
            gap, ends = re.escape(self.delimiter), re.escape(self.delimiter[-1])
            if self.delimiter == "whitespace":
                text = re.sub(r"(?m)^[ \t]+|(?<![ \t])[ \t]+$", "", text)
                gap, ends = r"[ \t]+", " \t"
            if has_quotes:
                either = f"(?<![^{ends}\n])({self._pattern(_QUOTED)})|{gap}"
                text = re.sub(either, lambda found: found[1] or self.mark, text)
            else:
                text = re.sub(gap, self.mark, text)
        if not has_quotes or not self._unsound(text):
            return text, ""
        if self.mark != " ":
            text = re.sub(
                self._pattern(f"(?<![^{{ends}}]) *({_QUOTED}) *(?=[{{ends}}])"), r"\1", text
            )
        return text, self._unsound(text)

    def checked(self, text: str, path: str, skipped: int) -> str:
        """Simplified text, which starts below `skipped` lines of its file."""
        text, rest = self.simplify(text)
        if rest:
            line = skipped + 1 + text.count("\n") - rest.count("\n")
            raise DataError(
                f"{path}, line {line}: a quoted cell does not end properly",
                hint="close the quote, and double a quote inside a quoted cell; or pass quote=None "
                "if quotes are ordinary characters",
            )
        return text

    def parse(self, text: str, width: int | None) -> tuple[Any, Ints, Ints]:
        """The records in `width` columns, the cells that each had, and the line where each starts.

        Lines count from 0, and include that of the end. Empty cells beyond `width` do not count.
        Without a `width`, it is that of the widest record.
        """
        odd: list[Any] = []
        if width is None:
            self._read(text, 1, odd)
            width, odd = max((row.actual_columns for row in odd), default=1), []
        table = self._read(text, width, odd)
        counts, fitted = np.full(len(table) + len(odd), width), []
        empty = self._pattern("(?:[{ends}][ \t]*(?:{quote}{quote})?)")
        for row in odd:  # Arrow takes one width at a time
            spare = row.actual_columns - width
            if spare > 0 and (end := re.search(rf"{empty}{{{spare}}}\Z", row.text)):
                fitted.append(row.text[: end.start()])
            else:
                counts[row.number - 1] = row.actual_columns
                fitted.append(
                    row.text + self.mark * -spare if spare < 0 else self.mark * (width - 1)
                )
        if odd:
            table = pa.concat_tables([table, self._read("\n".join(fitted) + "\n", width, [])])
            order = np.argsort(
                np.isin(range(len(counts)), [r.number - 1 for r in odd]), kind="stable"
            )
            table = table.take(np.argsort(order[: len(table)]))  # short if a quote is left open
        lines = np.arange(len(table) + 1)
        if self.quote and self.quote in text and text.count("\n") > len(table):
            for column in table.columns:
                lines[1:] += np.cumsum(to_array(pc.count_substring(column, "\n"), np.int64))
        return table, counts, lines

    def _read(self, text: str, width: int, odd: list[Any]) -> Any:
        """The records of this width. The others are appended to `odd`."""

        def put_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        content, names = text.encode() or b"\n", list(map(str, range(width)))
        return csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False, block_size=_BLOCK, column_names=names),
            csv.ParseOptions(
                delimiter=self.mark,
                quote_char=self.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=put_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )

    def _unsound(self, text: str) -> str:
        """Arrow lets a bad quote swallow what follows, so the quotes are checked first."""
        pad = "" if self.mark == " " else " *"
        cell = f"{_QUOTED}|{pad}(?:[^ {{quote}}{{ends}}][^{{ends}}]*)?"
        sound = self._pattern(f"^(?:(?:{cell})[{{ends}}])*")
        return pc.replace_substring_regex(to_strings([text]), sound, "")[0].as_py()

    def _pattern(self, pattern: str) -> str:
        return pattern.format(quote=re.escape(self.quote or ""), ends=re.escape(self.mark) + "\n")


def read_delimited(path: str, text: str, wanted: Sequence[Column], options: TableFormat) -> Table:
    text = text.replace("\n\ufeff", "\n")  # of files joined end to end
    text += "" if text.endswith("\n") else "\n"
    dialect, start, skipped, padded = _find_layout(path, text, wanted, options)
    names, width = start.names, len(start.names)
    text = dialect.checked(text.split("\n", skipped)[-1], path, skipped)
    table, counts, lines = dialect.parse(text, width)
    if padded:
        table = pa.table([pc.utf8_trim(c, " \t") for c in table.columns], table.column_names)
    kept = (counts > width) | ~_rows_like(table, [" *"] * width)
    if width == 1 and not kept.all():  # where "" is a missing cell, and not an empty line
        written = text.split("\n")
        kept[~kept] = [bool(written[line].strip(" " + dialect.mark)) for line in lines[:-1][~kept]]
    elif width > 1 and start.header is not None:
        kept &= ~_rows_like(table, [re.escape(str(name)) for name in names])
    if "quote" not in options:
        _tell_swallowed(path, text, dialect, lines, width, skipped)
    table, counts = table if kept.all() else table.filter(kept), counts[kept]
    origin = FileRows.of(path, skipped + 1 + lines[:-1][kept])

    # A row may lack its last cells, unless that may hide a shift.
    least = width if dialect.delimiter == "whitespace" else min(width, 2)
    for row in map(int, np.flatnonzero((counts > width) | (counts < least))):
        if counts[row] == 1:
            raise DataError(
                f"{origin.describe(row)}, column {names[1]!r}: the value is missing, since the "
                f"line holds only {Text(table[0]).at(row)}",
                hint="remove notes from among the rows",
            )
        first = "the first row" if start.header is None else "the header"
        raise DataError(
            f"{origin.describe(row)}: it has {counts[row]} cells, but {first} has {width}",
            hint=f"put quotes around a cell that holds {dialect.delimiter!r}",
        )
    if len(table) and width > 1:
        tell_total(table[0][-1].as_py(), origin, len(table) - 1)
    return Table(path, names, len(table), lambda i: Text(table[i], True), origin, dialect.delimiter)


def _find_layout(
    path: str, text: str, wanted: Sequence[Column], options: TableFormat
) -> tuple[Dialect, Start, int, bool]:
    """With them come the number of lines above the data, and whether spaces pad the cells."""
    given, quote = options.get("delimiter"), options.get("quote", '"')
    head = _HEAD.match(text)[0]  # type: ignore[index]
    # Fewer lines will do if they are very long.
    head = head[: head.find("\n", max(1 << 18, len(head) // 10)) + 1 or None]
    for comment in re.findall(f"(?m)^{_COMMENT}", head):
        if quote and comment.count(quote) % 2:
            head = head.replace(comment, comment.replace(quote, " "))

    def attempt(delimiter: str) -> tuple[Start | None, Dialect, list[list[str]], Ints]:
        dialect = Dialect(delimiter, quote)
        simple = dialect.simplify(head)[0]
        table, counts, lines = dialect.parse(simple, None)
        cells = zip(*table.to_pydict().values(), strict=True)
        rows = [list(row[:count]) for row, count in zip(cells, counts, strict=False)]
        between = " " if delimiter == "whitespace" else delimiter
        return find_start(rows, wanted, options.get("header"), between), dialect, rows, lines

    tried = [attempt(given)] if given else [attempt(d) for d in _DELIMITERS if d in head]
    best = max(tried, key=lambda one: one[0].fit if one[0] else (), default=None)
    if not best or (best[0] and not given and len(best[0].names) == 1):
        best = attempt(_NO_DELIMITER)  # a single column keeps its commas
    start, dialect, rows, lines = best
    if start is None:
        raise DataError(f"{path} is empty: it has no header")
    if all(isinstance(name, int) for name in wanted):
        rivals = [d.delimiter for s, d, _, _ in tried if s and s.fit == start.fit and s.fit[1]]
        if len(rivals) > 1 and rivals[0] != "\t":
            message = f"{path} is split at {rivals[0]!r}, but {rivals[1]!r} would fit its lines too"
            warn(message, hint="pass delimiter=")
    if lines[start.data] > start.data:  # a cell above the data has a line break
        dialect.checked("\n".join([*head.split("\n")[: lines[start.data]], ""]), path, 0)
    first = min(start.data, len(rows) - 1) if start.header is None else start.header
    if all(isinstance(name, str) or name < len(start.names) for name in wanted):
        tell_header(start, f"{path}, line {lines[first] + 1}")
    return dialect, start, int(lines[start.data]), any(c != c.strip() for c in rows[first])


def _rows_like(table: Any, patterns: list[str]) -> Any:
    """A mask of the records whose cells all fit their patterns."""
    found = np.ones(len(table), np.bool_)
    for column, pattern in zip(table.columns, patterns, strict=True):
        found = found & Text(column).fits(pattern) if found.any() else found
    return found


def _tell_swallowed(
    path: str, text: str, dialect: Dialect, lines: Ints, width: int, skipped: int
) -> None:
    """Point out a record whose lines would each be a whole row if quotes meant nothing."""
    spanning = np.flatnonzero(np.diff(lines) > 1)
    written = text.split("\n") if len(spanning) else []
    gap = (
        r"[ \t\x1f]+"
        if dialect.delimiter == "whitespace"
        else f"{re.escape(dialect.delimiter)}|\x1f"
    )
    for first, end in zip(lines[spanning], lines[spanning + 1], strict=True):
        rows = [re.split(gap, line) for line in written[first:end] if line]
        if all(
            len(row) == width and numbers_in(row[:1]) == numbers_in(rows[0][:1]) for row in rows
        ):
            span = f"lines {skipped + first + 1} to {skipped + end}"
            hint = "pass quote=None if they are rows, or quote='\"' if they are one cell"
            return warn(f"{path}, {span} look like rows, but quotes make them one", hint=hint)
    return None
