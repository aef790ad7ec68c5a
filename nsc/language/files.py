"""Reads a text file however an editor saved it."""

import codecs
import os

from nsc.errors import ArgumentError, ParseError, Span

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, without a BOM and with plain line ends."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected the path of a file, not {path!r:.80}")
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            content = stream.read()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ArgumentError(f"cannot read {file:.300}: {reason}") from None
    encoding, content = _encoding_of(content)
    try:
        text = plain_line_ends(content.decode(encoding))
    except UnicodeDecodeError as error:
        before = plain_line_ends(content[: error.start].decode(encoding, "replace"))
        raise _not_text(f"this is not {encoding.upper()} text", file, before) from None
    if "\0" in text:
        raise _not_text("this is not a text file", file, text[: text.index("\0")])
    return text


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _encoding_of(content: bytes) -> tuple[str, bytes]:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding, content[len(mark) :]
    # Without a mark, UTF-16 shows by the zero half of its first character.
    match content[:2].find(0):
        case 0:
            return "utf-16-be", content
        case 1:
            return "utf-16-le", content
    return "utf-8", content


def _not_text(problem: str, file: str, before: str) -> ParseError:
    line = before.rpartition("\n")[2]
    shown = "".join(character if character.isprintable() else " " for character in line)
    span = Span(file, before.count("\n") + 1, len(line) + 1, text=shown + "?")
    return ParseError(problem, span, hint="save the file as UTF-8")
