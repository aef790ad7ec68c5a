"""Put the facts of data and template into relations, and remember where their values are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from nsc.analysis.clauses import DOMAIN, INTERNAL, type_predicate
from nsc.analysis.expressions import Expression, Given, Pick
from nsc.analysis.logic import Logic
from nsc.arrays import Floats, Ints, offsets_of, to_floats
from nsc.data.columns import Columns, Facts
from nsc.data.live import Live
from nsc.errors import DataError, TemplateError
from nsc.grounding.constants import Constants
from nsc.grounding.numbering import firsts, number_rows
from nsc.grounding.relation import Relation
from nsc.grounding.views import View
from nsc.language.printer import atom_text, brief
from nsc.language.shapes import tensor_shape
from nsc.language.terms import Predicate
from nsc.limits import Limits

SAMPLES = Predicate(f"{INTERNAL}samples", 0)  # true in every sample


@dataclass(frozen=True, slots=True)
class Supply:
    """Values for some atoms. Where an atom is listed twice, here or in two, the first counts."""

    atoms: Ints
    value: Expression
    picks: Ints  # per atom, its row in the table, if the value has one


class Store:
    """Every predicate's relation. One that can differ by sample has the sample as column 0."""

    def __init__(self, logic: Logic, data: Columns, limits: Limits) -> None:
        self.logic, self.data, self.limits = logic, data, limits
        self.constants = Constants(data.constants)
        self.relations: dict[Predicate, Relation] = {}
        self.supplies: dict[Predicate, list[Supply]] = defaultdict(list)
        self.views: dict[Predicate, tuple[View, int]] = {}  # each with the number of its block
        self.per_sample = _per_sample(logic, data) if data.sample_count > 1 else set()
        blocks: dict[Predicate, list[int]] = defaultdict(list)
        for number, block in enumerate(data.facts):
            blocks[block.predicate].append(number)
        for predicate, numbers in blocks.items():
            if data.facts[numbers[0]].window is None:
                self._add_data(predicate, numbers)
            else:
                self._add_view(predicate, numbers[0])
        for predicate in logic.facts:
            self._add_template_facts(predicate)
        if DOMAIN in logic.clauses:
            self._add_domain()
        for predicate, rows in logic.tables.items():
            self._add(predicate, None, self._interned(rows, predicate.arity))
        self._add_types()
        self._add(SAMPLES, None, np.empty((0, 1), np.int64))

    def relation(self, predicate: Predicate) -> Relation:
        if predicate not in self.relations:
            self.relations[predicate] = Relation(predicate.arity + (predicate in self.per_sample))
        return self.relations[predicate]

    def terms(self, predicate: Predicate, atoms: Ints) -> Ints:
        """`[arity, len(atoms)]`: the constants of these atoms."""
        relation = self.relation(predicate)
        positions = range(relation.width - predicate.arity, relation.width)
        columns = [relation.column(position)[atoms] for position in positions]
        return np.array(columns, np.int64).reshape(predicate.arity, len(atoms))

    def describe(self, predicate: Predicate, atom: int) -> str:
        constants = self.terms(predicate, np.array([atom]))[:, 0]
        return atom_text(predicate.name, [self.constants.names[c] for c in constants])

    def in_sample(self, predicate: Predicate, atom: int) -> str:
        """Words that tell the atom's sample, if it has one."""
        if predicate not in self.per_sample:
            return ""
        return self.sample_text(int(self.relation(predicate).column(0)[atom]))

    def sample_text(self, sample: int) -> str:
        if self.data.sample_count == 1:
            return ""
        sample = sample if self.data.parents is None else int(self.data.parents[sample])
        names = self.data.sample_names
        return f" in sample {sample if names is None else names[sample]}"

    def _add(self, predicate: Predicate, samples: Ints | None, terms: Ints) -> tuple[Ints, Ints]:
        """The atoms made, and for each the row of `terms` that it came from."""
        rows, columns = np.arange(terms.shape[1]), list(terms)
        if predicate in self.per_sample:
            if samples is None:
                copies = self.data.sample_count
                subject = f"the shared facts of {predicate}, once per sample, would be {{}} atoms"
                self.limits.check(
                    "groundings", copies * len(rows), subject.replace(INTERNAL, "the ")
                )
                samples, rows = np.repeat(np.arange(copies), len(rows)), np.tile(rows, copies)
                columns = list(terms[:, rows])
            columns.insert(0, samples)
        return self.relation(predicate).add(columns, len(rows)), rows

    def _interned(self, rows: Sequence[Sequence[str]], arity: int) -> Ints:
        constants = [self.constants.intern(name) for row in rows for name in row]
        return np.array(constants, np.int64).reshape(len(rows), arity).T

    def reveal(self, predicate: Predicate, known: dict[int, Ints], count: int) -> None:
        """Add the facts of a view that have these keys."""
        view, number = self.views[predicate]
        block, (samples, rows) = self.data.facts[number], view.seen(known, count)
        atoms, _ = self._add(predicate, samples, block.terms[:, rows])
        self.supplies[predicate].append(Supply(atoms, Pick(Given(number, block.shape)), rows))

    def supplies_of(self, predicate: Predicate) -> list[Supply]:
        """With all that a view has revealed as one."""
        supplies = self.supplies[predicate]
        if predicate in self.views and len(supplies) > 1:
            atoms = np.concatenate([supply.atoms for supply in supplies])
            picks = np.concatenate([supply.picks for supply in supplies])
            supplies[:] = [Supply(atoms, supplies[0].value, picks)]
        return supplies

    def _add_view(self, predicate: Predicate, number: int) -> None:
        logic, ticks = self.logic, self.data.ticks
        assert ticks is not None
        self.views[predicate] = View(self.data.facts[number], ticks, self.limits), number
        if predicate in logic.clauses or predicate in logic.facts or DOMAIN in logic.clauses:
            self.reveal(predicate, {}, 1)  # these need all the facts before anything is asked
            del self.views[predicate]

    def _add_data(self, predicate: Predicate, numbers: list[int]) -> None:
        blocks, supplies = [self.data.facts[n] for n in numbers], self.supplies[predicate]
        for number, block in zip(numbers, blocks, strict=True):
            atoms, rows = self._add(predicate, block.samples, block.terms)
            supplies.append(Supply(atoms, Pick(Given(number, block.shape)), rows))
        repeated = len(self.relation(predicate)) < sum(len(supply.atoms) for supply in supplies)
        if repeated and any(block.values is not None for block in blocks):
            self._check_repeats_agree(predicate, blocks, supplies)

    def _check_repeats_agree(
        self, predicate: Predicate, blocks: list[Facts], supplies: list[Supply]
    ) -> None:
        atoms = np.concatenate([supply.atoms for supply in supplies])
        picks = np.concatenate([supply.picks for supply in supplies])
        starts = offsets_of(np.array([len(supply.atoms) for supply in supplies]))
        first = firsts(atoms, len(self.relation(predicate)))[atoms]
        again = np.flatnonzero(first != np.arange(len(atoms)))
        both = np.array([first[again], again])
        owners = np.searchsorted(starts, both, "right") - 1
        pairs, count = number_rows(list(owners), len(again))
        for pair, (a, b) in enumerate(owners[:, firsts(pairs, count)].T):
            facts = both[:, pairs == pair]
            old, new = (
                fact_values(blocks[a], picks[facts[0]]),
                fact_values(blocks[b], picks[facts[1]]),
            )
            differ = (old != new).any(axis=1) if blocks[a].shape == blocks[b].shape else [True]
            if np.any(differ):
                one, other = facts[:, np.argmax(differ)]
                raise DataError(
                    f"the fact {self.describe(predicate, atoms[one])} has two values: "
                    f"{describe_fact(blocks[a], picks[one])} and "
                    f"{describe_fact(blocks[b], picks[other])}",
                    hint="keep one, or add a term that tells them apart",
                )

    def _add_template_facts(self, predicate: Predicate) -> None:
        seen: dict[tuple[str, ...], Hashable] = {}
        for group in self.logic.facts[predicate]:
            rows = [tuple(term.name for term in fact.terms) for fact in group.facts]
            for fact, row, key in zip(group.facts, rows, group.value_keys, strict=True):
                if seen.setdefault(row, key) != key:
                    message = f"{brief(fact)} repeats a fact of the template with another value"
                    raise TemplateError(message, fact.span)
            atoms, picks = self._add(predicate, None, self._interned(rows, predicate.arity))
            self.supplies[predicate].append(Supply(atoms, group.value, picks))

    def _add_domain(self) -> None:
        for predicate, relation in list(self.relations.items()):
            samples = relation.column(0) if predicate in self.per_sample else None
            for column in self.terms(predicate, np.arange(len(relation))):
                self._add(DOMAIN, samples, (np.unique(column) if samples is None else column)[None])

    def _add_types(self) -> None:
        declared = {
            name: predicate
            for predicate, rows in self.logic.tables.items()
            if self.data.types and predicate.name.startswith(type_predicate("").name)
            for (name,) in rows
        }
        rows: dict[tuple[Predicate, bool], list[tuple[int, int]]] = defaultdict(list)
        for sample, constant, label in self.data.types:
            name, predicate = self.constants.names[constant], type_predicate(label)
            if declared.get(name, predicate) != predicate:
                raise DataError(f"{name} has type {label} in the data, and another in the template")
            rows[predicate, sample < 0].append((sample, constant))
        for (predicate, shared), pairs in rows.items():
            samples, constants = np.array(pairs).T
            self._add(predicate, None if shared else samples, constants[None])


def fact_values(block: Facts, rows: Ints) -> Floats:
    if block.values is None:
        return np.ones((len(rows), 1))
    if isinstance(block.values, Live):
        return to_floats(block.values[rows]())
    return block.values[rows]


def describe_fact(block: Facts, row: int) -> str:
    value = fact_values(block, np.array([row])).reshape(tensor_shape(block.shape))
    text = np.array2string(value, separator=", ", threshold=8, formatter={"all": "{:.12g}".format})
    return f"{text} ({block.origin.describe(int(row))})"


def _per_sample(logic: Logic, data: Columns) -> set[Predicate]:
    """The predicates that can differ by sample. All others are grounded once, for all."""
    found = {SAMPLES, DOMAIN} | logic.impure
    found |= {block.predicate for block in data.facts if block.samples is not None or block.window}
    found |= {type_predicate(label) for sample, _, label in data.types if sample >= 0}
    for component in logic.graph.components:
        reads = (other for p in component.predicates for other in (p, *logic.graph.graph[p]))
        if not found.isdisjoint(reads):
            found.update(component.predicates)
    return found
