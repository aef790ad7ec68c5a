"""The statements of a text file as arrays, and a fast way to read the usual ones.

One regular expression reads atoms made of bare constants, with or without a number or a dense
vector in front. It gives up on anything else, mistakes included: those are for the parser.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nsc.arrays import Ints, Mask, offsets_of
from nsc.data.atoms import Atoms, Group
from nsc.data.constants import Codebook, factorize
from nsc.data.origins import Lines
from nsc.language.shapes import SCALAR
from nsc.language.terms import Predicate

_NUMBER = r"-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
_NAME = r"[a-z][A-Za-z0-9_-]*+"
_TERM = rf"[ \t]*+(?:{_NAME}|{_NUMBER})[ \t]*+"
_ELEMENT = rf"[ \t]*+{_NUMBER}[ \t]*+"
_ATOM = re.compile(
    rf"({_NUMBER}(?=[ \t])|\[{_ELEMENT}(?:,{_ELEMENT})*+\]|)[ \t]*+"  # the value
    rf"\*?({_NAME})(\({_TERM}(?:,{_TERM})*+\)|)"
    r"([ \t\n]*+(?:,|:-|\.(?![^ \t\n]))[ \t\n]*+)"  # what follows the atom
    r"|(?s:.+)"  # anything else ends the search
)
_PUNCTUATION = str.maketrans("([,)]\t", "      ")
_COMMENT = re.compile(r"%[^\n]*")
_COMMA, _ARROW, _STOP = range(3)
_MARKS = {",": _COMMA, ":-": _ARROW, ".": _STOP}


@dataclass(frozen=True, slots=True, eq=False)
class Statements:
    file: str
    atoms: Atoms
    count: int
    owners: Ints  # per atom, its statement
    in_label: Mask  # per atom

    def place(self, atom: int) -> str:
        return self.atoms.locate(np.array([atom])).describe(0)


def lines_at(file: str, lines: Ints, atoms: Ints) -> Lines:
    return Lines(file, lines[atoms])


def read_plain(text: str, file: str, book: Codebook) -> Statements | None:
    """The statements of `text`, or None if the parser has to read it."""
    if '"' in text or "/*" in text:
        return None
    text = _COMMENT.sub("", text) if "%" in text else text
    body = text.lstrip(" \t\n")
    pieces = _ATOM.split(body)  # one flat list: a tuple per atom would wake the collector
    written, names, arguments, endings = (pieces[group::5] for group in range(1, 5))
    if not names or names[-1] is None:
        return None

    spellings, ends = factorize(endings)
    marks = np.array([_MARKS[ending.strip()] for ending in spellings])[ends]
    line_breaks = np.array([ending.count("\n") for ending in spellings])[ends]
    owners = offsets_of(marks == _STOP)[:-1]
    in_label = _labels(marks, owners)
    if in_label is None:
        return None
    first_line = 1 + text.count("\n", 0, len(text) - len(body))
    lines = first_line + offsets_of(line_breaks)[:-1]

    arities, widths = _lengths(arguments), _lengths(written)
    if widths.any():
        widths[[value[:1] not in ("", "[") for value in written]] = -1  # scalars
    kinds = factorize(names)[1] * (arities.max() + 1) + arities
    kinds = kinds * (widths.max() + 2) + widths + 1
    order = np.argsort(kinds, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)

    names_before = len(book.names)
    codes, starts = book.codes(_items(arguments)), offsets_of(arities)
    groups = []
    for atoms in sorted(members, key=lambda atoms: atoms[0]):
        name, arity, width = names[atoms[0]], int(arities[atoms[0]]), int(widths[atoms[0]])
        numbers = None
        if width:
            elements = _items(map(written.__getitem__, atoms.tolist()))
            numbers = np.array(elements, np.float64).reshape(len(atoms), -1)
            if not np.isfinite(numbers).all():
                book.truncate(names_before)
                return None
        columns = codes[starts[atoms] + np.arange(arity)[:, None]]
        shape = (width, 1) if width > 0 else SCALAR
        groups.append(Group(Predicate(name, arity), shape, atoms, columns, numbers))
    series = Atoms(groups, partial(lines_at, file, lines))
    return Statements(file, series, int(owners[-1]) + 1, owners, in_label)


def _labels(marks: Ints, owners: Ints) -> Mask | None:
    """Which atoms stand before their statement's `:-`, if the statements are well formed."""
    arrows = np.flatnonzero(marks == _ARROW)
    if marks[-1] != _STOP or not np.diff(owners[arrows]).all():
        return None
    label_ends = np.full(owners[-1] + 1, -1)
    label_ends[owners[arrows]] = arrows
    return np.arange(len(marks)) <= label_ends[owners]


def _items(lists: Iterable[str]) -> list[str]:
    """The items of bracketed lists, end to end."""
    return " ".join(lists).translate(_PUNCTUATION).split()


def _lengths(lists: Sequence[str]) -> Ints:
    """The number of items in each comma-separated list."""
    characters = np.frombuffer(("\n".join(lists) + "\n").encode(), np.uint8)
    ends = np.flatnonzero(characters == ord("\n"))
    commas = np.searchsorted(np.flatnonzero(characters == ord(",")), ends)
    return np.diff(commas, prepend=0) + (np.diff(ends, prepend=-1) > 1)
