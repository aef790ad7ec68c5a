"""Warnings about rules that have a meaning, but seldom the one their author had in mind."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable

from nsc.analysis.clauses import untyped, variables
from nsc.analysis.logic import Logic
from nsc.errors import warn
from nsc.language.printer import brief
from nsc.language.syntax import PredicateSettings, Rule
from nsc.language.terms import Predicate, Variable


def lint(logic: Logic) -> None:
    for clauses in logic.clauses.values():
        for clause in clauses:
            if clause.members and clause.rule.body:
                _warn_of_loose_variables(clause.rule)
    ignored = {
        entry.predicate: entry
        for entry in logic.entries
        if isinstance(entry, PredicateSettings) and entry.predicate not in logic.clauses
    }
    for predicate, entry in ignored.items():
        warn(
            f"no rule gives {predicate}, so its settings have no effect",
            entry.span,
            hint=suggestion(predicate, logic.clauses),
        )


def similar(predicate: Predicate, known: Iterable[Predicate]) -> Predicate | None:
    """The known predicate that this one is most likely a slip for."""
    by_name = {other.name.lower(): other for other in sorted(known, reverse=True)}
    by_name |= {other.name.lower(): other for other in known if other.arity == predicate.arity}
    close = difflib.get_close_matches(predicate.name.lower(), by_name, n=1, cutoff=0.7)
    return by_name[close[0]] if close else None


def suggestion(predicate: Predicate, known: Collection[Predicate], mark: str = "") -> str | None:
    other = similar(predicate, known)
    return other and f"did you mean {mark}{other}?"


def _warn_of_loose_variables(rule: Rule) -> None:
    in_head = variables([untyped(rule.head)])
    groups: list[set[Variable]] = []
    for literal in rule.body:
        if group := set(variables([untyped(literal)])):
            group = group.union(*(other for other in groups if other & group))
            groups = [other for other in groups if not other & group] + [group]
    typed = {Variable(v.name) for v in variables([rule.head]) if v.type is not None}
    if unbound := set(in_head).difference(typed, *groups):
        warn(
            f"{_names(unbound)} is in the head of {brief(rule)} but not in its body, "
            "so it ranges over every constant",
            rule.span,
            hint="bind it by a body literal; a hidden one adds no value",
        )
    apart = set().union(*(group for group in groups if group.isdisjoint(in_head)))
    if apart and len(groups) > 1:
        warn(
            f"in {brief(rule)}, nothing connects {_names(apart)} to the head or to the other "
            "literals, so every combination of their atoms is a grounding",
            rule.span,
            hint="check the variables' names, or aggregate the separate part in a rule of its own",
        )


def _names(group: Iterable[Variable]) -> str:
    return ", ".join(sorted(variable.name for variable in group))
