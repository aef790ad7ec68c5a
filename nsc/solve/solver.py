"""Decide which atoms are true.

A predicate whose rules are all guarded costs no more than its input, and is solved in full; so is
a recursion that one sweep solves. Any other is *lazy*, as is all that reads a lazy one: joins
demand of it the atoms with the constants that they have bound, and those are pushed on into its
own rules. A large table of weights is lazy too, but it leaves its readers as they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from nsc.analysis.clauses import DOMAIN
from nsc.analysis.graph import Component
from nsc.analysis.logic import Logic
from nsc.data.columns import Columns
from nsc.language.terms import Predicate
from nsc.limits import Limits
from nsc.solve.facts import FactBase
from nsc.solve.fixpoint import conclude, saturate
from nsc.solve.goals import Demand
from nsc.solve.inferring import Inferrer
from nsc.solve.join import Database, OverBudget
from nsc.solve.magic import Pushdown, wanted
from nsc.solve.relations import SAMPLE, GrowingRelation, Relation, RelationPool, SortedRelation
from nsc.solve.rules import Rules
from nsc.solve.solution import Solution
from nsc.solve.sweep import sweep, sweep_order
from nsc.tuning import TUNING


class Solver:
    """Derives atoms as they are asked for: by `prepare`, and by joins on its `database`."""

    def __init__(self, logic: Logic, data: Columns, limits: Limits) -> None:
        self.logic, self.data, self.limits = logic, data, limits
        self.rules = rules = Rules(logic, data)
        self._pool = RelationPool()
        self._inferrer = Inferrer(self._pool, Demand())
        self.facts = FactBase(rules, data, limits, self._pool)
        self._sweep_order = cache(lambda component: sweep_order(rules, component.predicates))
        self._pushdown = cache(lambda component: Pushdown(rules, component.predicates))
        self._prepared: set[Predicate] = set()
        self._lazy = self._lazy_predicates()
        self._complete = {p: table.relation for p, table in self.facts.tables.items()}
        self._growing = {p: GrowingRelation.starting_with(self._known(p)) for p in self._lazy}
        self._relations: dict[Predicate, Relation] = {**self._complete, **self._growing}
        # By their `wanted` predicate: the keys that were answered, and those of magic rules.
        self._asked: dict[Predicate, GrowingRelation] = {}
        self._magic: dict[Predicate, GrowingRelation] = {}

    @property
    def database(self) -> Database:
        """It has the predicates that were prepared."""
        return Database(self.rules, self.limits, self._relations, self._lazy.keys(), self._demand)

    def prepare(self, predicates: Iterable[Predicate]) -> None:
        """Solve all that these predicates need in full. After that they can be joined."""
        needed = self.logic.graph.reached_from(predicates) - self._prepared
        self._prepared |= needed
        for component in self.logic.graph.components if needed else ():
            first = component.predicates[0]
            if first in needed and first in self.rules.by_head and first not in self._lazy:
                solved = self._in_full(component)
                self._complete |= solved
                self._relations |= solved

    def solution(self) -> Solution:
        """The atoms that are known to be true by now. Later work does not change it."""
        facts = self.facts.revealed()
        lazy = {
            p: facts[p].relation if p in self.facts.on_demand else self._pool(own.sorted())
            for p, own in self._growing.items()
        }
        database = Database(self.rules, self.limits, self._complete | lazy)
        return Solution(database, self.data, facts, self._inferrer)

    def _known(self, predicate: Predicate) -> SortedRelation:
        found = self._complete.get(predicate)
        return SortedRelation.empty(self.rules.positions(predicate)) if found is None else found

    def _in_full(self, component: Component) -> dict[Predicate, SortedRelation]:
        database, predicates = self.database, component.predicates
        if not component.recursive:
            heads = [self._inferrer.heads(database, r) for r in self.rules.by_head[predicates[0]]]
            return {predicates[0]: self._pool.union([self._known(predicates[0]), *heads])}
        if (order := self._sweep_order(component)) is not None:
            with suppress(OverBudget):
                known = {predicate: self._known(predicate) for predicate in order}
                return sweep(database, self._inferrer, known, self._budget())
        growing = {p: GrowingRelation.starting_with(self._known(p)) for p in predicates}
        self._by_rounds(growing, Demand())
        return {predicate: self._pool(own.sorted()) for predicate, own in growing.items()}

    def _demand(self, predicate: Predicate, demand: Demand) -> None:
        """Make sure that the relation has every true atom with one of these keys."""
        component, relation = self._lazy[predicate], self._growing[predicate]
        known = tuple(position for position in relation.positions if position in demand.key)
        if predicate in self.rules.looked_up:  # its facts hold in every sample
            known = tuple(position for position in known if position != SAMPLE)
        if predicate in self.facts.on_demand:
            if new := self._new_keys(predicate, known, demand):
                for key, count in self.facts.reveal(predicate, new):
                    relation.add(key, count)
            return
        pushdown = self._pushdown(component)
        unchanged = tuple(position for position in known if position in pushdown.unchanged)
        if not component.recursive:
            if new := self._new_keys(predicate, unchanged, demand):
                for rule in self.rules.by_head[predicate]:
                    conclude(self.database, rule, relation, new.start(rule.head))
        elif (
            self._sweep_order(component) is None and pushdown.useful(predicate, known) != unchanged
        ):
            self._by_magic(component, predicate, pushdown.useful(predicate, known), demand)
        elif new := self._new_keys(component.predicates[0], unchanged, demand):
            self._for_keys(component, new)

    def _new_keys(
        self, predicate: Predicate, positions: Sequence[int], demand: Demand
    ) -> Demand | None:
        """The keys that were not demanded before, if there are any."""
        if len(self._asked.get(wanted(predicate, ()), ())):
            return None
        name = wanted(predicate, positions)
        if name not in self._asked:
            self._asked[name] = GrowingRelation(positions)
        keys = self._asked[name]
        before = len(keys)
        keys.add(*demand)
        return Demand(keys.since(before), len(keys) - before) if len(keys) > before else None

    def _for_keys(self, component: Component, demand: Demand) -> None:
        """Solve a recursion for keys that all its rules pass on unchanged."""
        growing = {predicate: self._growing[predicate] for predicate in component.predicates}
        if (order := self._sweep_order(component)) is not None:
            with suppress(OverBudget):
                known = {predicate: growing[predicate].sorted() for predicate in order}
                inferrer = Inferrer(RelationPool(), demand)
                for p, true in sweep(self.database, inferrer, known, self._budget()).items():
                    growing[p].add(true.columns(), len(true))
                return
        self._by_rounds(growing, demand)

    def _by_rounds(self, growing: dict[Predicate, GrowingRelation], demand: Demand) -> None:
        rules = [rule for predicate in growing for rule in self.rules.by_head[predicate]]
        joined = {predicate: len(relation) for predicate, relation in growing.items()}
        database = self.database.assuming(growing)
        for rule in rules:
            if all(joined[rule.goals[number].predicate] for number in rule.reads(growing)):
                conclude(database, rule, growing[rule.head.predicate], demand.start(rule.head))
        saturate(database, rules, growing, joined)

    def _by_magic(
        self, component: Component, predicate: Predicate, positions: tuple[int, ...], demand: Demand
    ) -> None:
        pushdown = self._pushdown(component)
        pushdown.rewrite(predicate, positions)
        growing = {predicate: self._growing[predicate] for predicate in component.predicates}
        for name, own in pushdown.positions.items():
            growing[name] = self._magic.setdefault(name, GrowingRelation(own))
        joined = {name: len(relation) for name, relation in growing.items()}
        growing[wanted(predicate, positions)].add(*demand)
        saturate(self.database, pushdown.rules, growing, joined)

    def _budget(self) -> int:
        atoms = sum(map(len, self._relations.values())) + sum(map(len, self.data.facts))
        return min(TUNING.candidates_per_atom * (atoms + 1), self.limits.groundings_per_rule)

    def _lazy_predicates(self) -> dict[Predicate, Component]:
        lazy = {p: Component((p,), recursive=False) for p in self.facts.on_demand}
        depths, graph = dict.fromkeys(self.facts.views, 1), self.logic.graph
        for component in graph.components:
            predicates = component.predicates
            if DOMAIN in predicates or predicates[0] not in self.rules.by_head:
                continue
            below = max((depths.get(q, 0) for p in predicates for q in graph.reads(p)), default=0)
            if not component.recursive:
                own = self.rules.by_head[predicates[0]]
                is_lazy = bool(below) or not all(map(self.rules.is_guarded, own))
            elif self._sweep_order(component) is None:
                is_lazy = True
            else:
                is_lazy = bool(below and self._pushdown(component).unchanged)
            if is_lazy and below < TUNING.deepest_demand:
                depths |= dict.fromkeys(predicates, below + 1)
                lazy |= dict.fromkeys(predicates, component)
        return lazy
