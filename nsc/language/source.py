"""A text being parsed: its places, its comments, and what to say where the grammar stops."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from typing import TYPE_CHECKING

from nsc.errors import ParseError, Span, warn
from nsc.language.dialects import dialect_hint
from nsc.language.files import plain_line_ends
from nsc.limits import Limits

if TYPE_CHECKING:
    from lark import Token

# Characters of no width that come along when text is copied or files are joined.
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
_NOT_CODE = re.compile(rf'"(?:[^"\\\n]|\\.)*+"?|%[^\n\u2028\u2029]*|/\*|[{_INVISIBLE}]')
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ENDS_IN_WEIGHT = re.compile(r"(?:\A|,|\.\s|:-|<=)\s*+[-+]?[0-9.]*[0-9]\Z")
_NOT_NEWLINE = re.compile(r"[^\n]")
_WORD = re.compile(r"[\w-]{1,30}|:-|<=|.", re.DOTALL)

_EXPECTED = {
    "NAME": "a name",
    "WORD": "a name",
    "VARIABLE": "a variable",
    "NUMBER": "a number",
    "ARITY": "an arity",
    "PATH": "a path",
    "VOCABULARY": "a vocabulary such as {a, b} or {0..9}",
    "_SETTINGS": "settings",
    "COMMA": "','",
    "END": "'.'",
    "_IF": "':-'",
    "EQUAL": "'='",
    "RPAR": "')'",
    "RSQB": "']'",
    "MORETHAN": "'>'",
}

# The first pattern that matches at the place of an error gives its hint.
_HINTS = [
    (r"\x1b\[", "this is a terminal's colour code; save the text without colours"),
    (r"\x1a", "this is the end-of-file mark that Windows' copy command appends; delete it"),
    (r"```", "delete this line, which marks code in Markdown"),
    (r'"(?!(?:[^"\\\n]|\\.)*+")', "this string is not closed on its line"),
    (r"['\u2018\u2019\u201c\u201d\u201e`]", 'quote with plain double quotes: "Alice"'),
    (r"[\u2010-\u2015\u2212]", "write a plain minus sign: -"),
    (r"#(?![A-Za-z0-9])|//", "comments start with %, or stand between /* and */"),
    (r"\*/", "no comment is open here"),
    (r"[&;]", "literals are separated by commas; alternatives are separate rules"),
    (r"\[\s*[\w-]+\s*=", "settings follow the full stop of a rule, or a predicate: h/1 [...]"),
    (r"\[\s*[A-Za-z]", "settings are written [key=value, ...] after the full stop of a rule"),
    (r"[\[{]", "a weight is 2, [1,2], [[1,2],[3,4]] or {2,3}, and stands before its atom"),
    (r"[\w-]*[^\W\x00-\x7f]", "put a name with letters outside ASCII in double quotes"),
]


class Source:
    def __init__(self, text: str, file: str) -> None:
        self.text = plain_line_ends(text)
        self.file = file
        self.lines = self.text.split("\n")
        self._has_warned = False

    def span(self, token: Token) -> Span:
        assert token.line is not None and token.column is not None
        return Span(self.file, token.line, token.column, len(token), self.lines[token.line - 1])

    def span_at(self, position: int, length: int = 1) -> Span:
        line = self.text.count("\n", 0, position)
        column = position - self.text.rfind("\n", 0, position)
        return Span(self.file, line + 1, column, length, self.lines[line])

    def code(self, limits: Limits) -> str:
        """The text with spaces for its comments, so that everything else keeps its place."""
        if not any(mark in self.text for mark in f"%/{_INVISIBLE}"):  # far quicker than the search
            return self.text
        pieces: list[str] = []
        done = position = 0
        while found := _NOT_CODE.search(self.text, position):
            start, position = found.span()
            if found.group() == "/*":
                position = self._end_of_comment(start, limits)
            elif self.text[start] == "%" and self.text[start - 1 : start].isdigit():
                self._warn_of_percentage(start)
            if self.text[start] != '"':
                pieces += self.text[done:start], _NOT_NEWLINE.sub(" ", self.text[start:position])
                done = position
        return "".join((*pieces, self.text[done:]))

    def _warn_of_percentage(self, start: int) -> None:
        """In `50% p.` the comment hides the atom, and the next line's gets the weight."""
        line = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        in_terms = line.rfind("(") > line.rfind(")")
        if not (self._has_warned or in_terms) and _ENDS_IN_WEIGHT.search(line[-100:]):
            self._has_warned = True
            warn(
                "this % starts a comment, so the rest of the line is not read",
                self.span_at(start),
                hint="write 50% as 0.5, or put a space before a comment",
            )

    def _end_of_comment(self, start: int, limits: Limits) -> int:
        depth = 0
        for mark in _COMMENT_MARK.finditer(self.text, start):
            depth += 1 if mark.group() == "/*" else -1
            if depth == 0:
                return mark.end()
            if depth > limits.nesting:
                at = self.span_at(mark.start(), 2)
                limits.check("nesting", depth, "comments are nested {} deep", at)
        raise ParseError(
            "this comment is never closed", self.span_at(start, 2), "each /* needs its own */"
        )

    def unexpected(self, code: str, position: int | None, terminals: Collection[str]) -> ParseError:
        """The error for a place, or the end of the text, where only `terminals` could follow."""
        expected = _list_expected(terminals)
        if position is None:
            hint = "end it with a full stop" if "END" in terminals else None
            end = self.span_at(len(code.rstrip()))
            return ParseError(f"the text ends where {expected} should follow", end, hint)
        word = _WORD.match(code, position)
        assert word is not None
        return ParseError(
            f"expected {expected}, but found {_describe(word.group())}",
            self.span_at(position, len(word.group())),
            dialect_hint(code, position) or _hint(code, position, terminals),
        )


def _list_expected(terminals: Collection[str]) -> str:
    if "HIDDEN" in terminals:
        return "an atom"
    options = list(dict.fromkeys(text for key, text in _EXPECTED.items() if key in terminals))
    if "ARRAY" in terminals and "NUMBER" not in terminals:
        return "values in square brackets"
    if "ARRAY" in terminals:
        options[options.index("a number")] = "a weight"
    return " or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]])) or "'('"


def _describe(word: str) -> str:
    if word.isascii() or len(word) > 1:
        return repr(word)
    return f"{word!r} ({unicodedata.name(word, 'not a character').lower()})"


def _hint(code: str, position: int, terminals: Collection[str]) -> str | None:
    rest, before = code[position : position + 2000], code[:position].rstrip()
    if rest[0] == "{" and "QUOTED_VARIABLE" in terminals:
        return "a vocabulary stands in a table: #weights {8} e({a, b})."
    for pattern, hint in _HINTS:
        if re.match(pattern, rest):
            return hint
    if rest[0] == "." and "_IMPORT" in terminals and before[-1:] not in ("", "."):
        return "no full stop follows settings, or the offset of a predicate"
    if re.search(r"(?<![\w-])(nan|-?inf)$", before[-5:]):
        return "a weight must be a finite number"
    if rest[0] == "(" and "COLON" in terminals:
        return "terms do not nest; for Prolog's compound term, use a constant and facts about it"
    if rest[0].isupper() and "NAME" in terminals and "VARIABLE" not in terminals:
        return "a predicate starts with a lower-case letter, or stands in double quotes"
    if rest[0] == "_" and "HIDDEN" in terminals:
        return "text hides a literal with *, as in *edge(X, Y)"
    if _looks_like_a_table(code):
        return "if this file is a table, read it with Dataset.add_facts or add_queries"
    if "END" in terminals and "COMMA" in terminals:
        return "is a comma or a full stop missing before it?"
    if "COMMA" in terminals and "RPAR" in terminals:
        return 'is a comma or a ) missing? A constant of any spelling can be quoted: "1 a"'
    return None


def _looks_like_a_table(code: str) -> bool:
    """Whether the text starts with several lines that have no terms and end no statement."""
    start = code[:2000].strip()
    return "\n" in start and not re.search(r"\(|:-|<=|\.(\s|\Z)", start)
