"""From constants back to the cells of the table that gave them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from nsc.data.columns import Columns, Facts
from nsc.language.syntax import Literal
from nsc.language.terms import Variable


def cells_behind(data: Columns, body: Iterable[Literal], bindings: Mapping[str, str]) -> str | None:
    """A row of a table from which a literal of `body` can take these constants for variables."""
    for literal in body:
        wanted = {
            position: bindings[term.name] if isinstance(term, Variable) else term.name
            for position, term in enumerate(literal.terms)
            if not isinstance(term, Variable) or term.name in bindings
        }
        if literal.negated or not any(v.name in bindings for v in literal.variables):
            continue
        for bundle in data.facts:
            if bundle.predicate == literal.predicate and bundle.names:
                fits = [bundle.terms[p] == data.constants.find(text) for p, text in wanted.items()]
                if len(rows := np.flatnonzero(np.all(fits, axis=0))):
                    return describe_cells(data, bundle, int(rows[0]), wanted)
    return None


def describe_cells(data: Columns, bundle: Facts, row: int, positions: Iterable[int]) -> str:
    cells = [
        f"{data.constants[bundle.terms[position, row]]!r} in column {name!r}"
        for position in positions
        if (name := bundle.names[position]) is not None
    ]
    return f"{bundle.origin.describe(row)} has {' and '.join(cells) or 'that step'}"
