"""Delimited text split into records and cells. Arrow parses it, guessing nothing."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nsc.arrays import Ints
from nsc.data.tables.cells import take, to_array, to_strings
from nsc.errors import DataError

NO_DELIMITER = "\x1f"
_QUOTED = "{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}"


@dataclass(frozen=True, slots=True)
class Dialect:
    delimiter: str
    quote: str | None

    @property
    def gap(self) -> str:
        """The pattern of what lies between two cells."""
        return "[ \t]+" if self.delimiter == "whitespace" else re.escape(self.delimiter)

    @property
    def mark(self) -> str:
        """What lies between them in text that is simplified. Arrow takes one ASCII character."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else NO_DELIMITER

    def simplify(self, text: str) -> str:
        """Text with `mark` between its cells, and no spaces around those that are quoted."""
        edges = re.escape(self.delimiter)
        if self.delimiter == "whitespace":
            text, edges = re.sub(r"(?m)^[ \t]+|(?<![ \t])[ \t]+$", "", text), " \t"
        pad = "" if " " in edges else " *"
        quoted = f"(?<![^{edges}\n]){pad}({self._fill(_QUOTED)}){pad}(?=[{edges}\n])"
        pieces = re.split(quoted, text) if self.quote and self.quote in text else [text]
        if self.mark != self.delimiter:
            pieces[::2] = map(partial(re.compile(self.gap).sub, self.mark), pieces[::2])
        return "".join(pieces)

    def checked(self, text: str, path: str, first_line: int) -> bytes:
        """Simplified UTF-8 whose quotes are sound: Arrow lets a bad one swallow what follows."""
        if self.mark != self.delimiter or self._from_bad_quote(text, padded=self.mark != " "):
            text = self.simplify(text)
            if rest := self._from_bad_quote(text):
                line = first_line + text.count("\n") - rest.count("\n")
                raise DataError(
                    f"{path}, line {line}: a quoted cell does not end properly",
                    hint="close the quote, and double a quote inside a quoted cell; or pass "
                    "quote=None if quotes are ordinary characters",
                )
        return text.encode()

    def rows(self, text: str) -> tuple[list[list[str]], Ints]:
        """A few records of any widths, and their lines."""
        content = self.simplify(text).encode()
        width = max((row.actual_columns for row in self._read(content, 1)[1]), default=1)
        columns, counts, lines = self.parse(content, width)
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return [list(row[:count]) for row, count in zip(rows, counts, strict=False)], lines

    def parse(self, content: bytes, width: int) -> tuple[list[Any], Ints, Ints]:
        """The columns of the records, the number of cells in each, and the line where each starts.

        Lines count from 0, and include that of the end. Empty cells beyond `width` do not count.
        """
        table, odd = self._read(content, width)
        counts = np.full(len(table) + len(odd), width)
        if odd:
            places = [row.number - 1 for row in odd]
            fitted, counts[places] = zip(*(self._fit(row, width) for row in odd), strict=True)
            table = pa.concat_tables(
                [table, self._read("\n".join([*fitted, ""]).encode(), width)[0]]
            )
            places = np.r_[np.delete(np.arange(len(counts)), places), places]
            order = np.argsort(places[: len(table)])  # short if a quote is left open
            table = take(table, order)
        lines = np.arange(len(table) + 1)
        if content.count(b"\n") > len(table):
            for column in table.columns:
                lines[1:] += np.cumsum(to_array(pc.count_substring(column, "\n"), np.int64))
        return table.columns, counts, lines

    def _read(self, content: bytes, width: int) -> tuple[Any, list[Any]]:
        """A table of the records of this width, and a list of the others."""
        odd: list[Any] = []

        def put_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        names = list(map(str, range(width)))
        table = csv.read_csv(
            pa.BufferReader(content or b"\n"),
            csv.ReadOptions(use_threads=False, block_size=1 << 30, column_names=names),
            csv.ParseOptions(
                delimiter=self.mark,
                quote_char=self.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=put_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            pa.system_memory_pool(),  # Arrow's own keeps what the parser has freed
        )
        return table, odd

    def _fit(self, row: Any, width: int) -> tuple[str, int]:
        """A record of another width rewritten in this one, and the number of its cells."""
        if (spare := row.actual_columns - width) < 0:
            return row.text + self.mark * -spare, row.actual_columns
        empty = self._fill("(?:[{ends}][ \t]*(?:{quote}{quote})?)")
        if end := re.search(rf"{empty}{{{spare}}}\Z", row.text):
            return row.text[: end.start()], width
        return self.mark * (width - 1), row.actual_columns

    def _from_bad_quote(self, text: str, padded: bool = False) -> str:
        """The text from the first bad quote on. If `padded`, one after spaces is bad too."""
        if not self.quote or self.quote not in text:
            return ""
        bare = " *(?:[^ {quote}{ends}][^{ends}]*)?" if padded else "(?:[^{quote}{ends}][^{ends}]*)?"
        sound = self._fill("^(?:(?:" + _QUOTED + "|" + bare + ")[{ends}])*")
        return pc.replace_substring_regex(to_strings([text]), sound, "")[0].as_py()

    def _fill(self, pattern: str) -> str:
        return pattern.format(quote=re.escape(self.quote or ""), ends=re.escape(self.mark) + "\n")
