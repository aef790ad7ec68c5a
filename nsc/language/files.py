"""Reads a text file however an editor saved it."""

import io
import json
import os
from typing import IO

from nsc.errors import ArgumentError, ParseError, Span

_WITH_MARK = ("utf-8-sig", "utf-16", "utf-32")


def as_text(stream: IO[bytes], encoding: str | None = None) -> io.TextIOWrapper:
    """A stream of UTF-8, -16 or -32 as text, without a byte-order mark and with plain line ends.

    `encoding` is that of a stream that has no mark. Reading raises `UnicodeDecodeError` at bytes
    that do not fit.
    """
    # This goes by the first bytes alone. Statistical detectors take some short UTF-8 for UTF-16.
    found = json.detect_encoding(stream.read(4))
    stream.seek(0)
    return io.TextIOWrapper(stream, found if found in _WITH_MARK else encoding or found)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file of rules or facts."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected the path of a file, not {path!r:.80}")
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            content = stream.read()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ArgumentError(f"cannot read {file:.300}: {reason}") from None
    try:
        text = as_text(io.BytesIO(content)).read()
    except UnicodeDecodeError as error:
        before = plain_line_ends(error.object[: error.start].decode(error.encoding, "replace"))
        raise _not_text(f"this is not {error.encoding.upper()} text", file, before) from None
    if "\0" in text:
        raise _not_text("this is not a text file", file, text[: text.index("\0")])
    return text


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _not_text(problem: str, file: str, before: str) -> ParseError:
    line = before.removeprefix("\ufeff").rpartition("\n")[2]
    shown = "".join(character if character.isprintable() else " " for character in line)
    span = Span(file, before.count("\n") + 1, len(line) + 1, text=shown + "?")
    return ParseError(problem, span, hint="save the file as UTF-8")
