"""Samples as the text of an examples file and a queries file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from nsc.compat.core.constructs.body import item_text
from nsc.compat.core.constructs.editable import frozen
from nsc.language.printer import atom_text

Example = tuple[Sequence[Any], Sequence[tuple[Any, float]]]  # facts; queries with their importance

_NUMBERS = r"[-+.0-9e\[\], ]+"
_is_readable_weight = re.compile(rf"|(\$\w+=)?({_NUMBERS}|<{_NUMBERS}>) ").fullmatch


def write(examples: Sequence[Example], queries_fp: TextIO, examples_fp: TextIO, sep: str) -> None:
    """A statement for each example in both files. Labels link them only if position cannot."""
    importances = {importance for _, asked in examples for _, importance in asked}
    is_paired = importances <= {1} and len({bool(asked) for _, asked in examples}) <= 1
    for number, (facts, asked) in enumerate(examples):
        label = "" if is_paired else f"sample({number}) :- "
        examples_fp.write(f"{label}{_listed(facts, ',') or 'no_facts'}.{sep}")
        if is_paired and asked:
            queries_fp.write(f"{_listed((query for query, _ in asked), ', ')}.{sep}")
        for query, importance in () if is_paired else asked:
            queries_fp.write(f"{f'{importance} ' * (importance != 1)}{label}{_text(query)}.{sep}")


def _listed(atoms: Iterable[Any], comma: str) -> str:
    return comma.join(map(_text, atoms))


def _text(atom: Any) -> str:
    """As the atom prints, unless a tensor or a name that needs quotes would not be read back."""
    own, text = frozen(atom), item_text(atom)
    exact = atom_text(own.name, [term.name for term in own.terms])
    is_readable = text.endswith(exact) and _is_readable_weight(text.removesuffix(exact))
    return text if is_readable else str(own)
