"""Solve a recursive component in time linear in its depth.

Cells and trees take one sweep. Without the literals that close the cycle, their rules still bind
every variable, so one join each gives a superset of their groundings, and propagation finds the
true ones among them. Any other recursion takes semi-naive rounds.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nsc.arrays import Ints, Mask, offsets_of
from nsc.grounding.demand import Demand
from nsc.grounding.goals import SAMPLE, Bindings, Goal, determined, guards
from nsc.grounding.join import OverBudget
from nsc.grounding.propagation import Edges, propagate
from nsc.language.terms import Predicate

if TYPE_CHECKING:
    from nsc.grounding.solver import Recipe, Solver

# Candidates that outnumber the atoms known so far by this much are likely to be mostly false.
CANDIDATES_PER_ATOM = 256


def solve_recursion(solver: Solver, predicates: Sequence[Predicate], demand: Demand) -> None:
    """The atoms that are true already count as facts."""
    facts = {predicate: len(solver.relation(predicate)) for predicate in predicates}
    order = _sweep_order(solver, predicates)
    try:
        candidates = None if order is None else _candidates(solver, order, demand)
    except OverBudget:
        candidates = None
        for predicate, count in facts.items():
            solver.relations[predicate] = solver.relation(predicate).restricted(np.arange(count))
    if candidates is None:
        _semi_naive(solver, predicates, demand)
    else:
        _sweep(solver, facts, candidates)
    for predicate in predicates:
        for recipe in solver.recipes[predicate]:
            solver.merge_repeated_groundings(recipe)


def _positions(recipe: Recipe, predicates: Collection[Predicate]) -> list[int]:
    return [
        n for n, goal in enumerate(recipe.goals) if goal.positive and goal.predicate in predicates
    ]


def _semi_naive(solver: Solver, predicates: Sequence[Predicate], demand: Demand) -> None:
    """Each round joins, for each literal in turn, its new atoms with old ones to its left."""
    recipes = [(r, _positions(r, predicates)) for p in predicates for r in solver.recipes[p]]
    old = {predicate: len(solver.relation(predicate)) for predicate in predicates}
    for recipe, inside in recipes:
        join = solver.join(recipe, demand.start(recipe.head))
        join.below = {number: old[recipe.goals[number].predicate] for number in inside}
        if all(join.below.values()):
            solver.conclude(recipe, demand.unanswered(recipe.head, join.run()))
    while (known := {p: len(solver.relation(p)) for p in predicates}) != old:
        for recipe, inside in recipes:
            read = {number: recipe.goals[number].predicate for number in inside}
            for number, predicate in read.items():
                if old[predicate] < known[predicate]:
                    join = solver.join(recipe)
                    join.below = {n: (old if n < number else known)[p] for n, p in read.items()}
                    join.scan(number, old[predicate], known[predicate])
                    solver.conclude(recipe, join.run())
        old = known


def _sweep_order(solver: Solver, predicates: Sequence[Predicate]) -> list[Predicate] | None:
    """An order in which each predicate's rules can do without itself and those after it."""
    order, waiting = [], list(predicates)
    while waiting:
        grades = {
            predicate: min(_grade(recipe, waiting) for recipe in solver.recipes[predicate])
            for predicate in waiting
        }
        best = max(waiting, key=grades.__getitem__)
        if not grades[best]:
            return None
        order.append(best)
        waiting.remove(best)
    return order


def _grade(recipe: Recipe, missing: Collection[Predicate]) -> int:
    """How well a rule binds its variables without the missing predicates; 0 for not at all."""
    left_out = _positions(recipe, missing)
    if not left_out:
        return 3
    goals = [goal for number, goal in enumerate(recipe.goals) if number not in left_out]
    wanted = recipe.head.variables.union(*(goal.variables for goal in recipe.goals))
    positive = [goal for goal in goals if goal.positive]
    bound = set(positive[0].variables if positive else ())
    while (wider := _connected(bound, goals)) != bound:
        bound = wider
    if not wanted <= bound:
        return 0
    return 2 if guards(goals) else 1


def _connected(bound: set[str], goals: Sequence[Goal]) -> set[str]:
    joined = (g.variables for g in goals if g.positive and (g.variables - {SAMPLE}) & bound)
    return determined(bound.union(*joined), goals)


@dataclass(frozen=True, slots=True)
class _Candidates:
    recipe: Recipe
    inside: list[int]  # the goals on predicates of the component
    found: Bindings  # has the atoms of those goals, and the heads as `_HEAD`


_HEAD = -1


def _candidates(solver: Solver, order: list[Predicate], demand: Demand) -> list[_Candidates]:
    atoms = sum(map(len, solver.relations.values())) + sum(map(len, solver.data.facts))
    budget = min(CANDIDATES_PER_ATOM * (atoms + 1), solver.limits.groundings_per_rule)
    candidates = []
    for done, predicate in enumerate(order):
        for recipe in solver.recipes[predicate]:
            later, inside = _positions(recipe, order[done:]), _positions(recipe, order)
            join = solver.join(recipe, demand.start(recipe.head))
            join.pending = [number for number in join.pending if number not in later]
            join.kept = recipe.head.variables.union(*(recipe.goals[n].variables for n in later))
            join.tracked, join.budget = {*recipe.clause.tracked, *inside}, budget
            found = demand.unanswered(recipe.head, join.run())
            found.columns[_HEAD] = solver.heads(recipe, found)
            candidates.append(_Candidates(recipe, inside, found))
    for each in candidates:
        for number in each.inside:
            goal, found = each.recipe.goals[number], each.found
            if number not in found.columns:
                columns = [found.of(term) for term in goal.terms]
                found.columns[number] = solver.relation(goal.predicate).find(columns, found.size)
                found.keep(found.columns[number] >= 0)
        each.found.columns = {
            k: column for k, column in each.found.columns.items() if isinstance(k, int)
        }
    return candidates


def _sweep(solver: Solver, facts: dict[Predicate, int], candidates: list[_Candidates]) -> None:
    true = _true_atoms(solver, facts, candidates)
    renumbered: dict[Predicate, Ints] = {}
    for predicate, mask in true.items():
        if not mask.all():
            solver.relations[predicate] = solver.relation(predicate).restricted(
                np.flatnonzero(mask)
            )
            renumbered[predicate] = np.cumsum(mask) - 1
    for each in candidates:
        recipe, found = each.recipe, each.found
        read = {
            n: (recipe.head if n == _HEAD else recipe.goals[n]).predicate
            for n in (*each.inside, _HEAD)
        }
        for number, predicate in read.items():
            if predicate in renumbered:
                found.keep(true[predicate][found.columns[number]])
                found.columns[number] = renumbered[predicate][found.columns[number]]
        solver.record(recipe.clause, [found.columns[n] for n in (_HEAD, *recipe.clause.tracked)])


def _true_atoms(
    solver: Solver, facts: dict[Predicate, int], candidates: list[_Candidates]
) -> dict[Predicate, Mask]:
    """An atom needs one of its groundings, or none if it is a fact; a grounding, all its atoms.

    A grounding is a node of its own only if it has several atoms, and its head other groundings.
    """
    *starts, total = offsets_of(np.array([len(solver.relation(p)) for p in facts])).tolist()
    first = dict(zip(facts, starts, strict=True))
    support = np.zeros(total, np.int64)
    needed = np.ones(total, np.int64)
    for each in candidates:
        predicate = each.recipe.head.predicate
        counts = np.bincount(each.found.columns[_HEAD])
        support[first[predicate] : first[predicate] + len(counts)] += counts
    edges, groundings, nodes = [], [], total
    for each in candidates:
        columns, size, inside = each.found.columns, each.found.size, each.inside
        heads, base = columns[_HEAD], first[each.recipe.head.predicate]
        target: tuple[Ints | None, int] = heads, base
        if len(inside) > 1 and (support[base:][heads] > 1).any():
            groundings.append(np.full(size, len(inside)))
            edges.append(Edges(size, None, nodes, heads, base))
            target, nodes = (None, nodes), nodes + size
        elif len(inside) != 1:
            needed[base:][heads] = len(inside)
        edges += [
            Edges(size, columns[n], first[each.recipe.goals[n].predicate], *target) for n in inside
        ]
    for predicate, count in facts.items():
        needed[first[predicate] : first[predicate] + count] = 0
    reached = propagate(np.concatenate([needed, *groundings]), edges) >= 0
    return dict(zip(facts, np.split(reached[:total], starts[1:]), strict=True))
