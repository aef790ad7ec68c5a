"""Why an atom is not true: for each rule that could give it, the first literal that fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nsc.analysis.clauses import DOMAIN, EXACT_SHIFT, is_internal
from nsc.grounding.goals import SAMPLE, Bindings
from nsc.grounding.join import Join
from nsc.grounding.solver import Recipe, Solver
from nsc.language.printer import brief
from nsc.language.syntax import Literal, Rule
from nsc.language.terms import Constant, Variable

LONGEST_TRAIL = 2000


@dataclass(frozen=True, slots=True)
class Blocker:
    rule: Rule
    literal: Literal  # with the constants that were known when it failed
    satisfied: int  # how many literals held before it

    @property
    def is_missing_atom(self) -> bool:
        literal = self.literal
        return not (literal.special or literal.negated or is_internal(literal.predicate))

    def __str__(self) -> str:
        if self.is_missing_atom:
            return f"{brief(self.literal)} is missing"
        if not is_internal(self.literal.predicate):
            return f"{brief(self.literal)} does not hold"
        term = brief(self.literal.terms[0])
        if self.literal.predicate == DOMAIN:
            return f"{term} is no constant of the sample"
        return f"{term} does not have the {self.literal.name[1:]}"


def blockers(solver: Solver, sample: int, atom: Literal) -> Iterator[Blocker]:
    """`atom` may have variables. A rule whose head does not match it is passed over."""
    solver.prepare([atom.predicate])
    wanted = solver.goal(atom).terms
    known = {
        p: sample if t == SAMPLE else t
        for p, t in enumerate(wanted)
        if t == SAMPLE or isinstance(t, int)
    }
    for recipe in solver.recipes.get(atom.predicate, ()):
        start = Bindings()
        start.unify([recipe.head.terms[p] for p in known], [np.array([c]) for c in known.values()])
        if start.size and (blocker := _first_failure(solver, recipe, start)):
            yield blocker


def trail(solver: Solver, sample: int, atom: Literal) -> list[Blocker]:
    """Follow the rule that came closest, down to a literal that no rule can give."""
    found: dict[Literal, Blocker] = {}
    while len(found) < LONGEST_TRAIL:
        options = [each for each in blockers(solver, sample, atom) if each.literal not in found]
        if not options:
            break
        best = max(options, key=lambda blocker: blocker.satisfied)
        found[atom := best.literal] = best
        if not best.is_missing_atom:
            break
    return list(found.values())


def _first_failure(solver: Solver, recipe: Recipe, start: Bindings) -> Blocker | None:
    """Take the literals as written, but each test and computation as soon as it can be made."""
    clause, goals = recipe.clause, recipe.goals
    everything = set(start.columns).union(*(goal.variables for goal in goals))
    tracked = () if clause.family is None else (clause.family,)
    join = Join(solver, clause.rule, goals, everything, tracked, bindings=start)  # type: ignore[arg-type]
    while join.pending:
        number = _next_goal(join, clause.family)
        before = {key: int(column[0]) for key, column in join.bindings.columns.items()}
        join.step(number)
        if not join.bindings.size:
            if number == clause.family:
                return None
            rule = clause.members[before.get(clause.family, 0)] if clause.members else clause.rule  # type: ignore[arg-type]
            literal = _substituted(clause.body[number], before, solver.constants.names)
            return Blocker(rule, literal, len(goals) - len(join.pending) - 1)
    return None


def _next_goal(join: Join, family: int | None) -> int:
    bound, goals = join.bindings.columns.keys(), join.goals
    if family in join.pending and not goals[family].variables.isdisjoint(bound):
        return family
    for number in join.pending:
        goal = goals[number]
        if goal.special and (goal.variables <= bound or goal.solves(bound) is not None):
            return number
    return next(n for n in join.pending if goals[n].positive or goals[n].variables <= bound)


def _substituted(literal: Literal, known: dict[str | int, int], names: Sequence[str]) -> Literal:
    terms = tuple(
        Constant(names[known[t.name]]) if isinstance(t, Variable) and t.name in known else t
        for t in literal.terms
    )
    name = "shift" if literal.special and literal.name == EXACT_SHIFT else literal.name
    return replace(literal, name=name, terms=terms, weight=None, functions=(), hidden=False)
