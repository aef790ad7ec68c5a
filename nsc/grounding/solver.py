"""Decide which atoms are true, and list the groundings that make them so.

A predicate whose rules are all guarded costs no more than its input, and is solved in full.
Any other is *lazy*: joins ask it for the atoms with the constants that they have bound, and those
bindings are pushed on into its own rules. Recursive components are solved in full.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nsc.analysis.clauses import DOMAIN, EXACT_SHIFT, Clause, Condition
from nsc.analysis.logic import Logic
from nsc.arrays import Ints, Mask, no_ints
from nsc.data.columns import Columns
from nsc.grounding.facts import SAMPLES, Store
from nsc.grounding.goals import SAMPLE, Bindings, Goal, guards
from nsc.grounding.join import Join
from nsc.grounding.numbering import Numbering, firsts
from nsc.grounding.recursion import solve_recursion
from nsc.language.printer import brief
from nsc.language.syntax import Literal
from nsc.language.terms import Constant, Predicate
from nsc.limits import Limits

DEEPEST_DEMAND = 64  # lazy predicates on top of each other; each is a few Python calls deep


@dataclass(frozen=True, slots=True)
class Recipe:
    """A clause as goals."""

    clause: Clause
    head: Goal
    goals: tuple[Goal, ...]

    @property
    def distinct(self) -> bool:
        return not (self.clause.valued and self.clause.rule.settings.duplicate_grounding)


class Solver(Store):
    def __init__(self, logic: Logic, data: Columns, limits: Limits) -> None:
        super().__init__(logic, data, limits)
        self.operands = Numbering(2)  # the argument pairs of `_eval` specials, as their atoms
        self.recipes = {
            predicate: [self._recipe(clause) for clause in clauses]
            for predicate, clauses in logic.clauses.items()
        }
        bodies = [recipe.goals for own in self.recipes.values() for recipe in own]
        bodies += [self.goals(condition.body) for condition in logic.conditions]
        self.invents = any(g.special and g.predicate.name == EXACT_SHIFT for b in bodies for g in b)
        self.lazy = self._lazy_predicates()
        self._found: dict[Clause, list[list[Ints]]] = defaultdict(list)
        self._asked: dict[Predicate, dict[tuple[int, ...], Numbering]] = defaultdict(dict)
        self._prepared: set[Predicate] = set()
        self._total = 0

    def goal(self, literal: Literal) -> Goal:
        intern = self.constants.intern
        terms = [intern(t.name) if isinstance(t, Constant) else t.name for t in literal.terms]
        own = not literal.special and literal.predicate in self.per_sample
        return Goal(literal.predicate, (*[SAMPLE] * own, *terms), literal.negated, literal.special)

    def goals(self, body: Iterable[Literal], head: Goal | None = None) -> tuple[Goal, ...]:
        goals = tuple(map(self.goal, body))
        needed = any(SAMPLE in goal.variables for goal in (*goals, head) if goal)
        bound = any(SAMPLE in goal.variables for goal in goals if goal.positive)
        return (*goals, Goal(SAMPLES, (SAMPLE,))) if needed and not bound else goals

    def prepare(self, predicates: Iterable[Predicate]) -> None:
        """Solve what these predicates need in full. After that they can be joined."""
        needed = self.logic.graph.reached_from(predicates) - self._prepared
        self._prepared |= needed
        for component in self.logic.graph.components:
            predicate = component.predicates[0]
            if predicate not in needed or predicate in self.lazy:
                continue
            if component.recursive:
                solve_recursion(self, component.predicates)
                continue
            for recipe in self.recipes.get(predicate, ()):
                self.conclude(recipe, self.join(recipe).run())

    def demand(
        self, predicate: Predicate, positions: tuple[int, ...], columns: Sequence[Ints], count: int
    ) -> None:
        """Make sure that the relation has every true atom with these keys at these positions."""
        if predicate not in self.lazy or () in (asked := self._asked[predicate]) or not count:
            return
        recipes, shift = self.recipes[predicate], predicate in self.per_sample
        grouped = {p + shift for recipe in recipes for p in recipe.clause.group_positions}
        known = {
            p: column for p, column in zip(positions, columns, strict=True) if p not in grouped
        }
        earlier = {other: keys for other, keys in asked.items() if other != tuple(known)}
        keys = asked.setdefault(tuple(known), Numbering(len(known)))
        before = len(keys)
        keys.add(list(known.values()), count)
        for recipe in recipes if len(keys) > before else ():
            start = Bindings(len(keys) - before)
            new = [np.ascontiguousarray(keys.column(i)[before:]) for i in range(len(known))]
            start.unify([recipe.head.terms[position] for position in known], new)
            found = self.join(recipe, start).run()
            for other, answered in earlier.items():
                heads = [found.of(recipe.head.terms[position]) for position in other]
                found.keep(answered.find(heads, found.size) < 0)
            self.conclude(recipe, found)

    def join(self, recipe: Recipe, start: Bindings | None = None) -> Join:
        clause, kept = recipe.clause, recipe.head.variables
        return Join(
            self,
            clause.rule,
            recipe.goals,
            kept,
            clause.tracked,
            distinct=recipe.distinct,
            bindings=start,
        )

    def violations(self, condition: Condition, variables: Iterable[str]) -> Bindings:
        goals = self.goals(condition.body)
        self.prepare(goal.predicate for goal in goals if not goal.special)
        kept = {*variables, SAMPLE} & set().union(*(goal.variables for goal in goals))
        return Join(self, condition.check, goals, kept).run()

    def heads(self, recipe: Recipe, found: Bindings) -> Ints:
        """Make the heads of these substitutions true, and give their atoms."""
        columns = [found.of(term) for term in recipe.head.terms]
        return self.relation(recipe.head.predicate).add(columns, found.size)

    def conclude(self, recipe: Recipe, found: Bindings) -> None:
        if found.size:
            inputs = [found.columns[position] for position in recipe.clause.tracked]
            self.record(recipe.clause, [self.heads(recipe, found), *inputs])

    def record(self, clause: Clause, columns: list[Ints]) -> None:
        chunks, count = self._found[clause], len(columns[0])
        chunks.append(columns)
        self._total += count
        if self._total > min(self.limits.groundings, self.limits.groundings_per_rule):
            rule, own = clause.rule, sum(len(chunk[0]) for chunk in chunks)
            text = brief(rule)
            self.limits.check("groundings_per_rule", own, f"{text} has {{}} groundings", rule.span)
            subject = f"with {text}, the rules have {{}} groundings in all"
            self.limits.check("groundings", self._total, subject, rule.span)

    def groundings(self, clause: Clause) -> list[Ints]:
        """A column of heads, and one for each of the clause's tracked literals."""
        chunks = self._found[clause]
        if len(chunks) > 1:
            chunks[:] = [[np.concatenate(parts) for parts in zip(*chunks, strict=True)]]
        return chunks[0] if chunks else [no_ints()] * (1 + len(clause.tracked))

    def take_groundings(self, clause: Clause, rows: Ints) -> None:
        """Keep just these groundings, in this order."""
        columns = self.groundings(clause)
        for number, column in enumerate(columns):
            columns[number] = column[rows]

    def forget_groundings(self) -> None:
        self._found.clear()

    def merge_repeated_groundings(self, recipe: Recipe) -> None:
        """For groundings that were found by several joins, or told apart by hidden literals."""
        telling = recipe.head.variables.union(
            *(recipe.goals[n].variables for n in recipe.clause.tracked)
        )
        if recipe.distinct and any(goal.variables - telling for goal in recipe.goals):
            columns = self.groundings(recipe.clause)
            numbering = Numbering(len(columns))
            rows = firsts(numbering.add(columns, len(columns[0])), len(numbering))
            self.take_groundings(recipe.clause, rows)

    def computed(self, predicate: Predicate) -> Mask:
        """Which atoms take their value from a rule with a valued literal."""
        mask = np.zeros(len(self.relation(predicate)), bool)
        for clause in self.logic.clauses.get(predicate, ()):
            if clause.valued:
                mask[self.groundings(clause)[0]] = True
        return mask

    def _recipe(self, clause: Clause) -> Recipe:
        head = self.goal(clause.head)
        return Recipe(clause, head, self.goals(clause.body, head))

    def _lazy_predicates(self) -> set[Predicate]:
        depths: dict[Predicate, int] = {}
        for component in self.logic.graph.components:
            predicate = component.predicates[0]
            if component.recursive or predicate == DOMAIN or predicate not in self.recipes:
                continue
            below = max((depths.get(p, 0) for p in self.logic.graph.graph[predicate]), default=0)
            bodies = (recipe.goals for recipe in self.recipes[predicate])
            unguarded = any(any(g.variables for g in body) and not guards(body) for body in bodies)
            if (below or unguarded) and below < DEEPEST_DEMAND:
                depths[predicate] = below + 1
        return set(depths)
