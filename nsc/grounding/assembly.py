"""Turn true atoms and groundings into stages, by the formula for the value of an atom."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial

import numpy as np

from nsc.analysis.clauses import Clause
from nsc.analysis.expressions import AS_SCALAR, ONE, Apply, Expression, Fixed, Given, Input, Pick
from nsc.arrays import Floats, Frozen, Ints, Mask
from nsc.errors import TemplateError, warn
from nsc.grounding import specials
from nsc.grounding.facts import Supply, describe_fact
from nsc.grounding.numbering import firsts, group, number_rows
from nsc.grounding.solver import Solver
from nsc.grounding.stages import UNION, Edge, Fold, Graph, Stage
from nsc.grounding.wiring import Link
from nsc.language.functions import Aggregation, Combination, Function, Transformation
from nsc.language.printer import brief
from nsc.language.shapes import SCALAR
from nsc.language.syntax import Rule
from nsc.language.terms import Predicate

_ORDERED = ("CONCAT", "SOFTMAX", "MAX", "MIN")
_TIMES = Combination("ELPRODUCT")
_MINUS_SECOND = Apply(_TIMES, (Fixed(Frozen(-np.ones(1)), SCALAR), Input(1)))
_EXP_OF_DIFFERENCE = Apply(
    Transformation("EXP"), (Apply(Combination("SUM"), (Input(0), _MINUS_SECOND)),)
)
_QUOTIENT = Apply(_TIMES, (Input(0), Apply(Transformation("INVERSE"), (Input(1),))))


def _leaf(predicate: Predicate, value: Expression, picks: Ints) -> Stage:
    return Stage(value, len(picks), (), predicate, picks if isinstance(value, Pick) else None)


class Assembly:
    """`answers` has for each queried predicate an atom per query, or -1 if it is another's."""

    def __init__(self, solver: Solver, answers: Mapping[Predicate, Ints], count: int) -> None:
        self.solver = solver
        self.evaluations: list[Floats] = []  # tables that follow those of the data's facts
        self._stages: dict[int, Stage] = {}
        self._count = 0
        self._atoms_of: dict[Predicate, int] = {}
        self._waiting: list[Predicate] = []
        self._remarks: list[tuple[int, Ints, Callable[[int], None]]] = []
        inputs = [
            Edge(self._atoms(predicate), Link.of((atoms >= 0).astype(np.int64), atoms[atoms >= 0]))
            for predicate, atoms in answers.items()
        ]
        origin = next(iter(answers), Predicate("query", 0))
        root = self._add(Stage(Fold(UNION), count, tuple(inputs), origin))
        for predicate in self._waiting:
            self._stages[self._atoms_of[predicate]] = self._predicate(predicate)
        self.graph = Graph([self._stages[number] for number in range(self._count)], [root])

    def remark_on(self, needed: Mapping[int, Stage]) -> None:
        """Raise or warn about doubtful atoms, where they are among the needed rows."""
        for number, doubtful, report in self._remarks:
            atoms = needed[number].atoms if number in needed else None
            if atoms is not None and (hit := np.isin(doubtful, atoms)).any():
                report(int(np.argmax(hit)))

    def _reserve(self) -> int:
        self._count += 1
        return self._count - 1

    def _add(self, stage: Stage) -> int:
        number = self._reserve()
        self._stages[number] = stage
        return number

    def _atoms(self, predicate: Predicate) -> int:
        """The stage whose rows are the predicate's atoms."""
        if predicate not in self._atoms_of:
            self._atoms_of[predicate] = self._reserve()
            self._waiting.append(predicate)
        return self._atoms_of[predicate]

    def _map(self, value: Expression, source: int, picks: Ints | None = None) -> int:
        """A function of each row of one stage."""
        if value == Input(0):
            return source
        old = self._stages[source]
        same = Edge(source, Link(None, None, old.size))
        return self._add(Stage(value, old.size, (same,), old.origin, picks, old.atoms))

    def _fold(self, function: Function, edge: Edge, atoms: Ints | None = None) -> int:
        origin = self._stages[edge.source].origin
        return self._add(Stage(Fold(function), edge.link.rows, (edge,), origin, atoms=atoms))

    def _predicate(self, predicate: Predicate) -> Stage:
        """Each atom takes the first value that it has: computed, stated by a rule, or a fact's."""
        supplies = self.solver.supplies_of(predicate)
        if predicate not in self.solver.logic.clauses and len(supplies) == 1:
            rows = firsts(supplies[0].atoms, len(self.solver.relation(predicate)))
            return _leaf(predicate, supplies[0].value, supplies[0].picks[rows])
        taken = self.solver.computed(predicate)
        inputs = []
        if taken.any():
            inputs.append(Edge(self._computed(predicate, taken), Link.of(taken.astype(np.int64))))
        stated = self._stated(predicate, taken)
        self._remark_on_shadowed_facts(predicate, taken, stated)
        for supply in (*stated, *supplies):
            picks = np.full(len(taken), -1)
            picks[supply.atoms[::-1]] = supply.picks[::-1]
            if (own := (picks >= 0) & ~taken).any():
                taken = taken | own
                leaf = _leaf(predicate, supply.value, picks[own])
                inputs.append(Edge(self._add(leaf), Link.of(own.astype(np.int64))))
        return Stage(Fold(UNION), len(taken), tuple(inputs), predicate, atoms=np.arange(len(taken)))

    def _computed(self, predicate: Predicate, computed: Mask) -> int:
        finish, atoms = self.solver.logic.finishes[predicate], np.flatnonzero(computed)
        inputs = []
        if finish.offset is not None:
            offset = self._add(Stage(finish.offset, 1, (), predicate))
            inputs.append(Edge(offset, Link.pointer(np.zeros(len(atoms), np.int64))))
        for clause in self.solver.logic.clauses[predicate]:
            if clause.valued and len(self.solver.groundings(clause)[0]):
                results, heads = self._results(clause, len(computed))
                counts = np.bincount(heads, minlength=len(computed))[atoms]
                inputs.append(Edge(results, Link.of(counts)))
        stage = Stage(Fold(finish.combination), len(atoms), tuple(inputs), predicate, atoms=atoms)
        return self._map(finish.transformed, self._add(stage))

    def _results(self, clause: Clause, atom_count: int) -> tuple[int, Ints]:
        """A row for each head of the rule (of each member, in a family), and those heads."""
        assert clause.aggregation is not None
        heads, *inputs = self._sorted_groundings(clause, atom_count)
        members = None if clause.family is None else inputs.pop()
        edges = tuple(map(partial(self._input, clause), clause.valued, inputs))
        groundings = self._add(Stage(clause.value, len(heads), edges, clause.rule, members))
        starts = np.ones(len(heads), bool)
        np.not_equal(heads[1:], heads[:-1], out=starts[1:])
        if members is not None:
            starts[1:] |= members[1:] != members[:-1]
        rows = np.flatnonzero(starts)
        edge, heads = Edge(groundings, Link.of(np.diff(rows, append=len(heads)))), heads[rows]
        if clause.group_positions:
            results = self._shares(clause, self._fold(Aggregation("AVG"), edge, heads), heads)
        else:
            results = self._fold(clause.aggregation, edge, heads)
        picks = None if members is None else members[rows]
        return self._map(clause.weighted or Input(0), results, picks), heads

    def _sorted_groundings(self, clause: Clause, atom_count: int) -> list[Ints]:
        """By head, then member, then, where the aggregation minds, by constants."""
        assert clause.aggregation is not None
        columns = self.solver.groundings(clause)
        orders: list[Callable[[], Ints | None]] = []
        if clause.aggregation.name in _ORDERED and not clause.group_positions:
            orders.append(lambda: self._order_of_constants(clause, columns[1:]))
        if clause.family is not None:
            orders.append(lambda: group(columns[-1], len(clause.members))[1])
        orders.append(lambda: group(columns[0], atom_count)[1])
        for find_order in orders:
            if (order := find_order()) is not None:
                self.solver.take_groundings(clause, order)  # which changes `columns`
        return columns

    def _order_of_constants(self, clause: Clause, inputs: list[Ints]) -> Ints | None:
        solver, terms = self.solver, []
        for position, atoms in zip(clause.valued, inputs, strict=False):
            if (literal := clause.body[position]).special:
                terms += [solver.operands.column(side)[atoms] for side in (0, 1)]
            else:
                terms += list(solver.terms(literal.predicate, atoms))
        return np.lexsort(solver.constants.ranks(np.array(terms[::-1]))) if terms else None

    def _input(self, clause: Clause, position: int, atoms: Ints) -> Edge:
        solver, literal = self.solver, clause.body[position]
        if not literal.special:
            return Edge(self._atoms(literal.predicate), Link.pointer(atoms))
        left, right = solver.operands.column(0), solver.operands.column(1)
        values = specials.evaluate(literal.name, left, right, solver.constants)
        table = Given(len(solver.data.facts) + len(self.evaluations), SCALAR)
        self.evaluations.append(values[:, None])
        stage = Stage(Pick(table), len(values), (), clause.rule, np.arange(len(values)))
        return Edge(self._add(stage), Link.pointer(atoms))

    def _shares(self, clause: Clause, means: int, heads: Ints) -> int:
        """Softmax across heads. A group's largest is taken off first, so that nothing overflows."""
        predicate = clause.head.predicate
        relation, shift = self.solver.relation(predicate), predicate in self.solver.per_sample
        common = [p for p in range(relation.width) if p - shift not in clause.group_positions]
        groups, count = number_rows([relation.column(p)[heads] for p in common], len(heads))
        members = Link.of(*group(groups, count))

        def with_group(value: Expression, stage: int, fold: str) -> int:
            whole = self._fold(Aggregation(fold), Edge(stage, members))
            inputs = (Edge(stage, Link(None, None, len(heads))), Edge(whole, Link.pointer(groups)))
            return self._add(Stage(value, len(heads), inputs, clause.rule, atoms=heads))

        scores = self._map(Apply(AS_SCALAR, (Input(0),)), means)
        return with_group(_QUOTIENT, with_group(_EXP_OF_DIFFERENCE, scores, "ELMAX"), "SUM")

    def _stated(self, predicate: Predicate, computed: Mask) -> list[Supply]:
        """The values that rules without a valued literal give. They must agree on each atom."""
        supplies, rules = [], []
        for clause in self.solver.logic.clauses.get(predicate, ()):
            if not clause.valued:
                heads, *members = self.solver.groundings(clause)
                supplies.append(Supply(heads, clause.value, members[0] if members else heads * 0))
                rules.append(clause)
        values: dict[Hashable, int] = {}
        keys = [[values.setdefault(key, len(values)) for key in each.value_keys] for each in rules]
        if len(values) > 1:
            starts = np.cumsum([0, *map(len, keys)])
            atoms = np.concatenate([supply.atoms for supply in supplies])
            member = np.concatenate([s.picks + n for s, n in zip(supplies, starts, strict=False)])
            numbers, count = number_rows([atoms], len(atoms))
            first, value = member[firsts(numbers, count)[numbers]], np.concatenate(keys)
            clash = np.flatnonzero((value[first] != value[member]) & ~computed[atoms])
            written = [rule for clause in rules for rule in clause.members]

            def refuse(hit: int) -> None:
                row = clash[hit]
                self._refuse_two_values(atoms[row], written[first[row]], written[member[row]])

            self._remarks.append((self._atoms_of[predicate], atoms[clash], refuse))
        return supplies

    def _refuse_two_values(self, atom: int, one: Rule, other: Rule) -> None:
        predicate = one.head.predicate
        raise TemplateError(
            f"{self.solver.describe(predicate, atom)}{self.solver.in_sample(predicate, atom)} "
            f"gets different values from {brief(one)} and {brief(other)}",
            other.span,
            hint="rules without a valued literal do not combine; give each a valued literal",
        )

    def _remark_on_shadowed_facts(
        self, predicate: Predicate, computed: Mask, stated: list[Supply]
    ) -> None:
        solver, derived = self.solver, computed.copy()
        for supply in stated:
            derived[supply.atoms] = True

        def report(atoms: Ints, picks: Ints, table: int | None, hit: int) -> None:
            atom = atoms[hit]
            value = "in the template"
            if table is not None:
                value = describe_fact(solver.data.facts[table], picks[hit])
            clauses = [
                c for c in solver.logic.clauses[predicate] if bool(c.valued) == computed[atom]
            ]
            rule = next(c.rule for c in clauses if atom in solver.groundings(c)[0])
            warn(
                f"{solver.describe(predicate, atom)} is a fact and is also derived: the value from "
                f"{brief(rule)} is used, and the fact's value {value} is ignored",
                rule.span,
                hint="give the facts a predicate of their own, and a rule that reads it",
            )

        for supply in solver.supplies[predicate]:
            source = supply.value.table if isinstance(supply.value, Pick) else None
            table = source.table if isinstance(source, Given) else None
            plain = (
                supply.value == ONE if table is None else solver.data.facts[table].values is None
            )
            if not plain and (lost := derived[supply.atoms]).any():
                atoms, picks = supply.atoms[lost], supply.picks[lost]
                remark = partial(report, atoms, picks, table)
                self._remarks.append((self._atoms_of[predicate], atoms, remark))
                return
