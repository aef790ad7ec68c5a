"""Decide which atoms are true, and list the groundings that make them so.

A predicate whose rules are all guarded costs no more than its input, and is solved in full.
Any other is *lazy*: joins ask it for the atoms with the constants that they have bound, and those
bindings are pushed on into its own rules. A recursion is lazy only above a lazy predicate, and
takes only the bindings that all its rules pass on unchanged, such as a sequence's key.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nsc.analysis.clauses import DOMAIN, Clause, Condition
from nsc.analysis.graph import Component
from nsc.analysis.logic import Logic
from nsc.arrays import Ints, Mask, no_ints
from nsc.data.columns import Columns
from nsc.grounding.demand import Demand
from nsc.grounding.facts import SAMPLES, Store
from nsc.grounding.goals import SAMPLE, Bindings, Goal, guards
from nsc.grounding.join import Join
from nsc.grounding.numbering import Numbering, firsts, number_rows
from nsc.grounding.recursion import solve_recursion
from nsc.language.printer import brief
from nsc.language.specials import EXACT_SHIFT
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
    def is_guarded(self) -> bool:
        return not any(goal.variables for goal in self.goals) or bool(guards(self.goals))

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
        self._asked: dict[Component, dict[tuple[int, ...], Numbering]] = defaultdict(dict)
        self._solving: set[Component] = set()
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
            if predicate in needed and predicate in self.recipes and predicate not in self.lazy:
                self._solve(component, Demand())

    def demand(
        self, predicate: Predicate, positions: tuple[int, ...], columns: Sequence[Ints], count: int
    ) -> None:
        """Make sure that the relation has every true atom with these keys at these positions."""
        if predicate not in self.lazy or not count:
            return
        component, usable = self.lazy[predicate]
        if component in self._solving:
            return
        known = {p: column for p, column in zip(positions, columns, strict=True) if p in usable}
        if not (demand := Demand.new(self._asked[component], known, count)):
            return
        if predicate in self.views:
            self.reveal(predicate, demand.known, demand.count)
        else:
            self._solve(component, demand)

    def _solve(self, component: Component, demand: Demand) -> None:
        if component.recursive:
            self._solving.add(component)
            solve_recursion(self, component.predicates, demand)
            self._solving.remove(component)
            return
        for recipe in self.recipes[component.predicates[0]]:
            found = self.join(recipe, demand.start(recipe.head)).run()
            self.conclude(recipe, demand.unanswered(recipe.head, found))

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
        start = None
        if self.views and SAMPLE in kept:  # to look at every date would undo what views save
            assert self.data.ticks is not None and self.data.parents is not None
            order = np.lexsort([-self.data.ticks, self.data.parents])
            latest = order[firsts(*number_rows([self.data.parents[order]], len(order)))]
            start = Bindings(len(latest), {SAMPLE: latest})
        return Join(self, condition.check, goals, kept, bindings=start).run()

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

    def _lazy_predicates(self) -> dict[Predicate, tuple[Component, frozenset[int]]]:
        """Each with its component, and the positions whose bindings can be pushed into that."""
        lazy = {
            p: (Component((p,), recursive=False), frozenset(range(p.arity + 1))) for p in self.views
        }
        depths, graph = dict.fromkeys(lazy, 1), self.logic.graph
        for component in graph.components:
            predicates = component.predicates
            if DOMAIN in predicates or predicates[0] not in self.recipes:
                continue
            recipes = [recipe for predicate in predicates for recipe in self.recipes[predicate]]
            below = max((depths.get(q, 0) for p in predicates for q in graph.graph[p]), default=0)
            usable = _pushable(recipes, predicates, predicates[0] in self.per_sample)
            if component.recursive:
                is_lazy = bool(below and usable)
            else:
                is_lazy = bool(below) or not all(recipe.is_guarded for recipe in recipes)
            if is_lazy and below < DEEPEST_DEMAND:
                depths |= dict.fromkeys(predicates, below + 1)
                lazy |= dict.fromkeys(predicates, (component, usable))
        return lazy


def _pushable(recipes: Sequence[Recipe], own: Collection[Predicate], shift: int) -> frozenset[int]:
    """The positions that part a component's atoms into sets that never need each other."""
    positions = set(range(min(len(recipe.head.terms) for recipe in recipes)))
    for recipe in recipes:
        positions -= {position + shift for position in recipe.clause.group_positions}
        for goal in recipe.goals:
            if goal.positive and goal.predicate in own:
                positions = {p for p in positions if goal.terms[p] == recipe.head.terms[p]}
    return frozenset(positions)
