"""Categories in a table for which the template has no embedding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nsc.analysis.logic import Logic, literals_of
from nsc.arrays import Mask
from nsc.data.columns import Columns
from nsc.data.provenance import describe_cells
from nsc.errors import warn
from nsc.language.printer import brief
from nsc.language.syntax import Literal, Rule
from nsc.language.terms import Predicate


def warn_of_unseen(logic: Logic, data: Columns) -> None:
    """A rule skips the rows whose category has no embedding, and nothing else would show it."""
    vocabularies, warned = _vocabularies(logic, data), set()
    for rule, embedding, literal, position in _look_ups(logic, vocabularies):
        column = literal.predicate, position
        for block in data.facts:
            if block.predicate != literal.predicate or not block.names or column in warned:
                continue
            cells = block.terms[position]
            unseen = ~data.constants.among(vocabularies[embedding])[cells]
            if unseen.any() and (unseen := unseen & ~_entities(data, column)[cells]).any():
                warned.add(column)
                warn(
                    f"{describe_cells(data, block, int(unseen.argmax()), [position])}, but "
                    f"{embedding} has no embedding for it, so {brief(rule)} skips it",
                    rule.span,
                    hint="add one to the template, or drop such rows",
                )


def _vocabularies(logic: Logic, data: Columns) -> dict[Predicate, list[str]]:
    """The predicates that are only weighted template facts, with the constants that they have."""
    found = {}
    for predicate, groups in logic.facts.items():
        facts = [fact for group in groups for fact in group.facts]
        if predicate.arity == 1 and all(fact.weight is not None for fact in facts):
            found[predicate] = [fact.terms[0].name for fact in facts]
    if not found:
        return found
    # A template that negates one says itself what is to happen to other values.
    others = {x.predicate for entry in logic.entries for x in literals_of(entry) if x.negated}
    others.update(logic.clauses, (block.predicate for block in data.facts))
    return {predicate: names for predicate, names in found.items() if predicate not in others}


def _look_ups(
    logic: Logic, vocabularies: dict[Predicate, list[str]]
) -> Iterator[tuple[Rule, Predicate, Literal, int]]:
    """Rules that read an embedding, each with a literal and the position in it that chooses one."""
    rules = [entry for entry in logic.entries if isinstance(entry, Rule)] if vocabularies else []
    for rule in rules:
        for read in (x for x in rule.body if x.valued and x.predicate in vocabularies):
            for variable in read.variables:
                for literal in (x for x in rule.body if not x.negated and variable in x.terms):
                    yield rule, read.predicate, literal, literal.terms.index(variable)


def _entities(data: Columns, column: tuple[Predicate, int]) -> Mask:
    """The constants that occur outside this column too. Unlike categories, they may well be new."""
    mask = np.zeros(len(data.constants), np.bool_)
    for queries in data.queries:
        mask[queries.terms[queries.terms >= 0]] = True
    for block in data.facts:
        for position, terms in enumerate(block.terms):
            if (block.predicate, position) != column:
                mask[terms] = True
    return mask
