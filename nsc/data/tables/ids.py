"""Cells as constants."""

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nsc.arrays import Ints
from nsc.data.constants import FIRST_NAME, Codebook
from nsc.data.tables.cells import Reading, Text, missing, to_array, to_text
from nsc.data.tables.gaps import NO_ID
from nsc.data.tables.names import spell

_INTEGER = "(0|-?[1-9][0-9]{0,17})"


def read_ids(cells: NDArray[Any] | Text, book: Codebook, reading: Reading) -> Ints:
    codes = _integers(cells, reading)
    return _constants(to_text(cells), book, reading) if codes is None else codes


def _constants(text: Text, book: Codebook, reading: Reading) -> Ints:
    spellings, positions = text.distinct()
    if text.numbers is True:
        spellings = [spell(Decimal(number)) for number in spellings]
    bare = list(map(str.strip, spellings)) if text.untyped else spellings

    def row(spelling: str, among: list[str]) -> int:
        return int(np.argmax(positions == among.index(spelling)))

    if "" in bare:
        raise missing(row("", bare))
    if reading.options.get("null") is None and (found := sorted(NO_ID.intersection(bare))):
        problem = f"{found[0]!r} looks like a missing value, but is read as a constant"
        hint = f"pass null={found} if it is missing, or null=[] if it is an id"
        reading.doubt(problem, row(found[0], bare), hint)
    if text.untyped and (rounded := text.first(r"[1-9][.,][0-9]+[eE]\+[1-9][0-9]")) is not None:
        problem = f"{text.at(rounded)} looks like an id that a spreadsheet has rounded"
        reading.doubt(problem, rounded, "keep ids as integers or text")
    known, codes = len(book.names), book.codes(spellings)
    if twins := book.find_twins(known):
        problem = f"{twins[0]!a} and {twins[1]!a} look alike, but are two constants"
        reading.doubt(problem, row(twins[0], spellings), "write them one way")
    return codes[positions]


def _integers(cells: NDArray[Any] | Text, reading: Reading) -> Ints | None:
    """The cells as integers, if that loses nothing of how they are written."""
    if isinstance(cells, Text):
        if cells.every(_INTEGER):
            return to_array(cells.strings, np.int64)
        # In a text file, a column of nothing but 1.0, 2.0, ... is a float column of integers.
        if cells.untyped and (cells.every(_INTEGER + "[.]0") or cells.every(_INTEGER + ",0")):
            return to_array(pc.utf8_slice_codeunits(cells.strings, 0, -2), np.int64)
    elif cells.dtype.kind in "iu" or (cells.dtype.kind == "f" and not (cells % 1).any()):
        largest = max(int(cells.max()), -int(cells.min()))
        if cells.dtype.kind == "f" and largest > 2 ** (np.finfo(cells.dtype).nmant + 1):
            problem = f"{largest} is a {cells.dtype}, which rounds ids of this size"
            reading.doubt(problem, int(np.abs(cells).argmax()), "keep ids as integers or text")
        if largest < FIRST_NAME:
            return cells.astype(np.int64, copy=False)
    return None
