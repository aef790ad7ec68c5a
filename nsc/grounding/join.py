"""Find the substitutions that satisfy a body, a goal at a time, each on whole columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nsc.analysis.clauses import DOMAIN
from nsc.arrays import Ints, no_ints
from nsc.grounding import specials
from nsc.grounding.facts import SAMPLES
from nsc.grounding.goals import SAMPLE, Bindings, Goal, guards
from nsc.grounding.numbering import firsts, number_rows
from nsc.grounding.relation import Matches
from nsc.language.printer import brief
from nsc.language.syntax import Check, Rule

if TYPE_CHECKING:
    from nsc.grounding.solver import Solver


class Join:
    """The result has the variables `kept` and the atoms of the goals `tracked`.

    With `distinct`, substitutions that agree on those count once, and they are merged as soon
    as the variables that told them apart are of no more use.
    """

    def __init__(
        self,
        solver: Solver,
        source: Rule | Check,
        goals: Sequence[Goal],
        kept: Collection[str],
        tracked: Collection[int] = (),
        *,
        distinct: bool = True,
        bindings: Bindings | None = None,
    ) -> None:
        self.solver, self.source, self.goals = solver, source, goals
        self.kept, self.tracked, self.distinct = kept, tracked, distinct
        self.bindings = Bindings() if bindings is None else bindings
        self.pending = list(range(len(goals)))
        self.below: Mapping[int, int] = {}  # per goal, a bound on the rows that it may match
        self.budget: int | None = None  # a bound on the rows, if tighter than the limits

    def run(self) -> Bindings:
        while self.pending and self.bindings.size:
            self.step(self._choose())
        if not self.bindings.size:
            keys: list[str | int] = [*self.kept, *self.tracked]
            return Bindings(0, dict.fromkeys(keys, no_ints()))
        self._forget()
        return self.bindings

    def scan(self, number: int, start: int, stop: int) -> None:
        """Begin with these rows of one goal's relation."""
        goal = self.goals[number]
        relation = self.solver.relation(goal.predicate)
        self.pending.remove(number)
        self.bindings = Bindings(stop - start)
        self._track(number, np.arange(start, stop))
        columns = [
            np.ascontiguousarray(relation.column(p)[start:stop]) for p in range(relation.width)
        ]
        self.bindings.unify(goal.terms, columns)

    def step(self, number: int) -> None:
        self._forget()
        goal, bindings = self.goals[number], self.bindings
        if goal.special:
            self._apply_special(number)
        elif goal.variables <= bindings.columns.keys():
            self._look_up(number)
        elif bindings.size == 1 and not bindings.columns and not self._key(goal)[0]:
            self.solver.demand(goal.predicate, (), [], 1)
            rows = len(self.solver.relation(goal.predicate))
            return self.scan(number, 0, self.below.get(number, rows))
        else:
            self._extend(number)
        return self.pending.remove(number)

    def immediate(self) -> int | None:
        """A goal that adds no rows, or next to none: a test, or a special that computes."""
        bound, lazy = self.bindings.columns.keys(), self.solver.lazy
        tests = [n for n in self.pending if self.goals[n].variables <= bound]
        solved = (n for n in self.pending if self.goals[n].solves(bound) is not None)
        cheap = (n for n in tests if self.goals[n].predicate not in lazy)
        return next((n for each in (cheap, solved, tests) for n in each), None)

    def _choose(self) -> int:
        if (number := self.immediate()) is not None:
            return number
        if not self.bindings.columns:
            waiting = [self.goals[n] for n in self.pending]
            options = [self.pending[position] for position in guards(waiting)]
        else:
            options = []
        options = options or [n for n in self.pending if self.goals[n].positive]
        best = min(map(self._rank, options))
        options = [n for n in options if self._rank(n) == best]
        if len(options) == 1 or self.goals[options[0]].predicate in self.solver.lazy:
            return options[0]
        return min(options, key=self._cost)

    def _rank(self, number: int) -> tuple[bool, ...]:
        """Cross products come last, and among them, ranging over the domain or the samples."""
        goal = self.goals[number]
        apart = (goal.variables - {SAMPLE}).isdisjoint(self.bindings.columns)
        return (
            apart,
            apart and goal.predicate in (DOMAIN, SAMPLES),
            goal.predicate in self.solver.lazy,
        )

    def _cost(self, number: int) -> int:
        goal = self.goals[number]
        if not self._key(goal)[0]:
            return self.bindings.size * len(self.solver.relation(goal.predicate))
        return self._match(goal).total

    def _key(self, goal: Goal) -> tuple[tuple[int, ...], list[Ints]]:
        """The positions of a goal's terms that are known, and their columns."""
        known = self.bindings.columns
        positions = tuple(p for p, t in enumerate(goal.terms) if isinstance(t, int) or t in known)
        return positions, [self.bindings.of(goal.terms[position]) for position in positions]

    def _match(self, goal: Goal) -> Matches:
        positions, columns = self._key(goal)
        self.solver.demand(goal.predicate, positions, columns, self.bindings.size)
        return self.solver.relation(goal.predicate).match(positions, columns, self.bindings.size)

    def _look_up(self, number: int) -> None:
        goal, bindings = self.goals[number], self.bindings
        positions, columns = self._key(goal)
        self.solver.demand(goal.predicate, positions, columns, bindings.size)
        rows = self.solver.relation(goal.predicate).find(columns, bindings.size)
        found = rows >= 0
        if number in self.below:
            found &= rows < self.below[number]
        self._track(number, rows)
        bindings.keep(~found if goal.negated else found)

    def _extend(self, number: int) -> None:
        goal, bindings = self.goals[number], self.bindings
        matches = self._match(goal)
        self._afford(matches.total)
        keys, rows = matches.pairs()
        if number in self.below:
            early = rows < self.below[number]
            keys, rows = keys[early], rows[early]
        free = [
            p for p, t in enumerate(goal.terms) if isinstance(t, str) and t not in bindings.columns
        ]
        relation = self.solver.relation(goal.predicate)
        bindings.take(keys)
        self._track(number, rows)
        bindings.unify([goal.terms[p] for p in free], [relation.column(p)[rows] for p in free])

    def _apply_special(self, number: int) -> None:
        goal, bindings, solver = self.goals[number], self.bindings, self.solver
        name, constants = goal.predicate.name, solver.constants
        _, columns = self._key(goal)
        position = goal.solves(bindings.columns.keys())
        if position is None:
            true = specials.holds(name, columns, bindings.size, constants)
            if number in self.tracked:
                self._track(number, solver.operands.add(columns, bindings.size))
            bindings.keep(~true if goal.negated else true)
            return
        rows, found = specials.solve(
            name, position, columns, bindings.size, constants, solver.invents
        )
        if rows is not None:
            bindings.take(rows)
        bindings.unify([goal.terms[position]], [found])

    def _track(self, number: int, rows: Ints) -> None:
        if number in self.tracked:
            self.bindings.columns[number] = rows

    def _forget(self) -> None:
        bindings = self.bindings
        wanted = set(self.kept).union(*(self.goals[n].variables for n in self.pending))
        spent = {key for key in bindings.columns if isinstance(key, str) and key not in wanted}
        for variable in spent:
            del bindings.columns[variable]
        if self.distinct and spent.difference(*(self.goals[n].variables for n in self.tracked)):
            numbers, count = number_rows(list(bindings.columns.values()), bindings.size)
            if count < bindings.size:
                bindings.take(firsts(numbers, count))

    def _afford(self, rows: int) -> None:
        if self.budget is not None and rows > self.budget:
            raise OverBudget
        if rows > self.solver.limits.groundings_per_rule:
            subject = f"{brief(self.source)} would have {{}} substitutions"
            self.solver.limits.check("groundings_per_rule", rows, subject, self.source.span)


class OverBudget(Exception):
    """A join that was only an attempt has grown too large."""
