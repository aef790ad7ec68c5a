"""How true atoms of one sample come about. Each is looked into only when someone asks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from nsc.analysis.clauses import Clause
from nsc.analysis.expressions import Given, Pick
from nsc.arrays import Ints, no_ints, offsets_of
from nsc.grounding.blockers import substituted
from nsc.grounding.goals import Bindings
from nsc.grounding.join import Join
from nsc.grounding.numbering import number_rows
from nsc.grounding.propagation import Edges, propagate
from nsc.grounding.solver import Recipe, Solver
from nsc.language.syntax import Literal, Rule
from nsc.language.terms import Predicate


class Atom(NamedTuple):
    predicate: Predicate
    row: int  # in its relation


class Premise(NamedTuple):
    literal: Literal  # as the rule has it
    ground: Literal  # with its constants, and without weight or function
    atom: Atom | None  # None for a negation or a special


@dataclass(frozen=True, slots=True)
class Use:
    """A rule that gives an atom, and the first few of its groundings."""

    rule: Rule
    count: int
    groundings: Sequence[Sequence[Premise]]


class Step(NamedTuple):
    atom: Atom
    uses: Sequence[Use]
    unlisted: int  # further rules that give it

    @property
    def inputs(self) -> list[Atom]:
        premises = (each for use in self.uses for own in use.groundings for each in own)
        return list(dict.fromkeys(each.atom for each in premises if each.atom is not None))


class _Firing(NamedTuple):
    rank: int
    rule: Rule
    premises: Sequence[Premise]


class Derivation:
    """`valued` are the atoms whose values go into the root's. They show all their groundings.

    Any other is only tested by a hidden literal. It shows one proof, which is never circular.
    """

    def __init__(self, solver: Solver, root: Atom, shown: Callable[[Rule], Rule]) -> None:
        self.solver, self.root, self._shown = solver, root, shown
        self.valued = _inputs_of(solver, root)
        self._components = {
            predicate: component.predicates
            for component in solver.logic.graph.components
            if component.recursive
            for predicate in component.predicates
        }
        self._ranks = cache(self._find_ranks)
        self._by_head = cache(self._sort_by_head)

    def position(self, atom: Atom) -> int | None:
        """Among the valued atoms, counted through all predicates."""
        start = 0
        for predicate, rows in self.valued.items():
            if predicate == atom.predicate:
                place = int(rows.searchsorted(atom.row))
                return start + place if atom.row in rows[place : place + 1] else None
            start += len(rows)
        return None

    def text(self, atom: Atom) -> str:
        return self.solver.describe(*atom)

    def steps(self, width: int) -> Iterator[Step]:
        """Breadth first, each derived atom once, with `width` groundings of a rule at most."""
        queue, seen = [self.root], {self.root}
        for atom in queue:
            step = self._step(atom, width)
            if step.uses:
                yield step
            queue += [other for other in step.inputs if other not in seen]
            seen.update(step.inputs)

    def is_derived(self, atom: Atom) -> bool:
        """Whether it is explained by a rule, and not by a fact."""
        if self.position(atom) is None:
            return origin_of(self.solver, atom) is None
        clauses = self.solver.logic.clauses.get(atom.predicate, ())
        return any(len(self._rows(clause, atom)) for clause in clauses)

    def _step(self, atom: Atom, width: int) -> Step:
        if not self.is_derived(atom):
            return Step(atom, (), 0)
        recipes = [
            r for r in self.solver.recipes[atom.predicate] if len(self._rows(r.clause, atom))
        ]
        valued = [recipe for recipe in recipes if recipe.clause.valued]
        if valued and self.position(atom) is not None:
            parts = [self._uses(recipe, atom, width) for recipe in valued]
            uses = [use for own, _ in parts for use in own]
            return Step(atom, uses, sum(count for _, count in parts) - len(uses))
        proofs = (self._firing(recipe, atom, {}) for recipe in recipes)
        _, rule, premises = min(proofs, key=lambda proof: proof.rank)
        return Step(atom, [Use(rule, 1, [premises])], 0)

    def _uses(self, recipe: Recipe, atom: Atom, width: int) -> tuple[list[Use], int]:
        """Those of the first members of the clause, and how many members give the atom."""
        solver, clause, rows = self.solver, recipe.clause, self._rows(recipe.clause, atom)
        columns = dict(zip(clause.tracked, solver.groundings(clause)[1:], strict=True))
        members = rows * 0 if clause.family is None else columns[clause.family][rows]
        distinct, uses = np.unique(members), []
        for member in distinct[:width]:
            own = rows[members == member]
            terms = [t for n in clause.valued for t in self._terms(clause.body[n], columns[n][own])]
            order = np.lexsort(solver.constants.ranks(np.array(terms[::-1]))) if terms else ...
            firings = [
                self._firing(recipe, atom, {n: column[[row]] for n, column in columns.items()})
                for row in own[order][:width]
            ]
            uses.append(Use(firings[0].rule, len(own), [firing.premises for firing in firings]))
        return uses, len(distinct)

    def _firing(self, recipe: Recipe, head: Atom, known: Mapping[int, Ints]) -> _Firing:
        """Of the substitutions with this head and these body atoms, the one with least rank."""
        solver, clause, goals = self.solver, recipe.clause, recipe.goals
        start = Bindings()
        start.unify(recipe.head.terms, list(solver.terms(head.predicate, np.array([head.row]))))
        for number, rows in known.items():
            start.unify(goals[number].terms, self._terms(clause.body[number], rows))
        positive = [number for number, goal in enumerate(goals) if goal.positive]
        variables = recipe.head.variables.union(*(goal.variables for goal in goals))
        found = Join(solver, clause.rule, goals, variables, positive, bindings=start).run()
        ranks, component = np.zeros(found.size, np.int64), self._components.get(head.predicate, ())
        for number in positive:
            if (predicate := goals[number].predicate) in component:
                own = self._ranks(component)[predicate][found.columns[number]]
                ranks = np.maximum(ranks, own + 1)
        best = int(ranks.argmin())
        chosen = {key: int(column[best]) for key, column in found.columns.items()}
        rule = self._shown(clause.members[0 if clause.family is None else chosen[clause.family]])
        premises = [
            Premise(
                literal,
                substituted(clause.body[number], chosen, solver.constants.names),
                Atom(literal.predicate, chosen[number]) if number in chosen else None,
            )
            for number, literal in enumerate(rule.body)
        ]
        return _Firing(int(ranks[best]), rule, premises)

    def _terms(self, literal: Literal, rows: Ints) -> list[Ints]:
        if literal.special:
            return [self.solver.operands.column(side)[rows] for side in (0, 1)]
        return list(self.solver.terms(literal.predicate, rows))

    def _rows(self, clause: Clause, head: Atom) -> Ints:
        """Which of the clause's groundings have this head."""
        heads = self.solver.groundings(clause)[0]
        ascending, order = self._by_head(clause, len(heads))
        return order[slice(*ascending.searchsorted([head.row, head.row + 1]))]

    def _sort_by_head(self, clause: Clause, count: int) -> tuple[Ints, Ints]:
        """Kept per `count`, as the groundings of a lazy predicate grow when it is asked more."""
        heads = self.solver.groundings(clause)[0][:count]
        order = heads.argsort(kind="stable")
        return heads[order], order

    def _find_ranks(self, component: tuple[Predicate, ...]) -> dict[Predicate, Ints]:
        """Numbers such that each atom is a fact, or follows from atoms with smaller ones."""
        solver = self.solver
        starts = offsets_of(np.array([len(solver.relation(p)) for p in component])).tolist()
        first, count = dict(zip(component, starts, strict=False)), starts[-1]
        needed, heads, atoms, firings = [np.ones(count, np.int64)], [no_ints()], [], []
        for predicate in component:
            for supply in solver.supplies[predicate]:
                needed[0][first[predicate] + supply.atoms] = 0
            for recipe in solver.recipes[predicate]:
                goals, head = recipe.goals, recipe.head
                inside = [n for n, g in enumerate(goals) if g.positive and g.predicate in first]
                found = Join(solver, recipe.clause.rule, goals, head.variables, inside).run()
                heads.append(first[predicate] + solver.heads(recipe, found))
                needed.append(np.full(found.size, len(inside)))
                atoms += [first[goals[n].predicate] + found.columns[n] for n in inside]
                firings += [np.arange(count, count + found.size)] * len(inside)
                count += found.size
        sources = np.concatenate([*atoms, np.arange(starts[-1], count)])
        targets = np.concatenate([*firings, *heads])
        depths = propagate(np.concatenate(needed), [Edges(len(sources), sources, 0, targets, 0, 1)])
        ranks = needed[0] * np.iinfo(np.int64).max
        np.minimum.at(ranks, np.concatenate(heads), depths[starts[-1] :])
        return dict(zip(component, np.split(ranks, starts[1:-1]), strict=True))


def origin_of(solver: Solver, atom: Atom) -> str | None:
    """Where the atom is given as a fact, if it is."""
    for supply in solver.supplies[atom.predicate]:
        if len(rows := np.flatnonzero(supply.atoms == atom.row)):
            match supply.value:
                case Pick(Given(table)):
                    return solver.data.facts[table].origin.describe(int(supply.picks[rows[0]]))
            return "template"
    return None


def _inputs_of(solver: Solver, root: Atom) -> dict[Predicate, Ints]:
    """The root, and all atoms that its value is computed from, in increasing order."""
    reached = solver.logic.graph.reached_from([root.predicate])
    predicates = [root.predicate, *sorted(reached - {root.predicate})]
    starts = offsets_of(np.array([len(solver.relation(p)) for p in predicates])).tolist()
    first, count = dict(zip(predicates, starts, strict=False)), starts[-1]
    sources: list[Ints] = []
    targets: list[Ints] = []
    for clause in (c for p in predicates for c in solver.logic.clauses.get(p, ()) if c.valued):
        predicate, (heads, *inputs) = clause.head.predicate, solver.groundings(clause)
        readers = first[predicate] + heads
        if clause.group_positions:  # a share of a softmax reads the inputs of its whole group
            common = np.delete(solver.terms(predicate, heads), list(clause.group_positions), 0)
            groups, distinct = number_rows(list(common), len(heads))
            sources.append(readers)
            targets.append(readers := count + groups)
            count += distinct
        for number, atoms in zip(clause.valued, inputs, strict=False):
            if not clause.body[number].special:
                sources.append(readers)
                targets.append(first[clause.body[number].predicate] + atoms)
    needed = np.ones(count, np.int64)
    needed[root.row] = 0
    edges = (Edges(len(a), a, 0, b, 0) for a, b in zip(sources, targets, strict=True))
    found = propagate(needed, edges) >= 0
    parts = zip(predicates, np.split(found, starts[1:]), strict=False)
    return {predicate: np.flatnonzero(part) for predicate, part in parts if part.any()}
