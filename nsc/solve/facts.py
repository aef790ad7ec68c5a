"""Put the facts of data and template into relations, and remember where their values are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nsc.analysis.clauses import DOMAIN, INTERNAL, Clause, type_predicate
from nsc.analysis.expressions import ONE, Expression, Given, Pick
from nsc.arrays import Ints, offsets_of
from nsc.data.columns import Columns, Facts
from nsc.errors import DataError, TemplateError
from nsc.indices.index import Index, Listed, identity, selection
from nsc.indices.numbering import firsts, number_rows
from nsc.language.printer import atom_text, brief
from nsc.language.terms import Predicate
from nsc.limits import Limits
from nsc.solve.goals import Demand
from nsc.solve.lookups import WeightLookup
from nsc.solve.relations import SAMPLE, Key, RelationPool, SortedRelation, first_of_each
from nsc.solve.rules import SAMPLES, Rules
from nsc.solve.views import View

Source: TypeAlias = View | WeightLookup  # of facts that are made on demand


class Supply(NamedTuple):
    """A value for some atoms that no formula computes."""

    atoms: Index  # increasing
    value: Expression
    picks: Index  # per atom, its row in the value's table, if that has one
    clause: Clause | None = None  # which states the value, unless facts do

    @property
    def table(self) -> int | None:
        """The bundle of the data's facts that gives the values, if one does."""
        source = self.value.table if isinstance(self.value, Pick) else None
        return source.table if isinstance(source, Given) else None

    def take(self, rows: Index) -> Supply:
        return self._replace(atoms=self.atoms.take(rows), picks=self.picks.take(rows))


class FactTable(NamedTuple):
    """The facts of one predicate. Each is in one supply: the data's, or else the template's."""

    relation: SortedRelation
    supplies: Sequence[Supply]

    def members(self, atoms: Index) -> Index:
        """In the table of a family, the rule that each of these atoms stands for."""
        return self.supplies[0].picks.take(atoms)


class _GivenFacts(NamedTuple):
    """Facts as they were given, repeats and all."""

    samples: Ints | None  # None: they hold in every sample
    terms: Ints  # [arity, rows]
    value: Expression = ONE
    picks: Index | None = None  # by default 0, 1, 2, ...


class FactBase:
    """`tables` has the facts that are known from the start, and `on_demand` makes the rest."""

    def __init__(self, rules: Rules, data: Columns, limits: Limits, pool: RelationPool) -> None:
        self._rules, self._data, self._limits, self._pool = rules, data, limits, pool
        self.on_demand: dict[Predicate, Sequence[Source]] = {}
        self._revealed: dict[Source, list[_GivenFacts]] = defaultdict(list)
        logic, parts = rules.logic, defaultdict[Predicate, list[_GivenFacts]](list)
        for number, bundle in enumerate(data.facts):
            predicate, value = bundle.predicate, Pick(Given(number, bundle.shape))
            if bundle.window is None:
                parts[predicate].append(_GivenFacts(bundle.samples, bundle.terms, value))
                continue
            assert data.ticks is not None
            view = View(bundle, value, data.ticks, limits)
            if predicate in logic.clauses or predicate in logic.facts or DOMAIN in logic.clauses:
                parts[predicate].append(_seen(view, Demand()))  # these need all facts at once
            else:
                self.on_demand[predicate] = [view]
        for predicate in logic.facts:
            parts[predicate] += self._template_facts(predicate)
        for predicate, tables in logic.table_facts.items():
            lookups = [WeightLookup(facts, rules.constants, limits) for facts in tables]
            if predicate in rules.looked_up:
                self.on_demand[predicate] = lookups
            else:
                parts[predicate] += (_seen(lookup, Demand()) for lookup in lookups)
        self.tables = {p: self._table(p, own) for p, own in parts.items() if own}
        self._known_parts = {predicate: parts[predicate] for predicate in self.on_demand}

        internal: dict[Predicate, list[_GivenFacts]] = defaultdict(list)
        for predicate, rows in logic.tables.items():
            internal[predicate].append(_GivenFacts(None, self._interned(rows, predicate.arity)))
        for predicate, part in self._types():
            internal[predicate].append(part)
        if DOMAIN in logic.clauses and (domain := list(self._domain())):
            internal[DOMAIN] = domain
        internal[SAMPLES].append(_GivenFacts(None, np.empty((0, 1), np.int64)))
        self.tables |= {p: self._table(p, own) for p, own in internal.items()}

    @property
    def views(self) -> list[Predicate]:
        """The predicates of timed facts that are made on demand."""
        return [predicate for predicate in self.on_demand if predicate not in self._rules.looked_up]

    def reveal(self, predicate: Predicate, demand: Demand) -> Iterator[tuple[Key, int]]:
        """The facts made on demand that have these keys."""
        for source in self.on_demand[predicate]:
            self._revealed[source].append(part := _seen(source, demand))
            key, picks = self._columns(predicate, part)
            yield key, picks.size

    def revealed(self) -> dict[Predicate, FactTable]:
        """The tables, with the facts that were made on demand."""
        tables = dict(self.tables)
        for predicate, sources in self.on_demand.items():
            parts = [_joined(self._revealed[s] or [_seen(s, Demand(size=0))]) for s in sources]
            tables[predicate] = self._table(predicate, self._known_parts[predicate] + parts)
        return tables

    def _table(self, predicate: Predicate, parts: Sequence[_GivenFacts]) -> FactTable:
        keys, picks = zip(*(self._columns(predicate, part) for part in parts), strict=True)
        starts, key = offsets_of(np.array([own.size for own in picks])), keys[0]
        if len(parts) > 1:
            key = {position: np.concatenate([own[position] for own in keys]) for position in key}
        relation, order, distinct = first_of_each(key, starts.item(-1))
        rows, supplies = order.take(distinct), []
        for part, own, start in zip(parts, picks, starts.tolist(), strict=False):
            atoms: Index = identity(rows.size)
            if len(parts) > 1:
                atoms = selection((start <= rows.array()) & (rows.array() < start + own.size))
            places = Listed(rows.take(atoms).array() - start) if start else rows.take(atoms)
            supplies.append(Supply(atoms, part.value, own.take(places)))
        bundles = [None if s.table is None else self._data.facts[s.table] for s in supplies]
        if distinct.size < order.size and any(b and b.values is not None for b in bundles):
            first = rows.at(distinct.marks(order.size).cumsum() - 1)
            pairs = np.array([first, order.array()])[:, first != order.array()]
            every = np.concatenate([own.array() for own in picks])
            self._require_agreement(
                bundles, np.searchsorted(starts, pairs, "right") - 1, every[pairs]
            )
        return FactTable(self._pool(relation), supplies)

    def _columns(self, predicate: Predicate, part: _GivenFacts) -> tuple[Key, Index]:
        """The part's atoms, with those that all samples share copied where that is needed."""
        samples, terms, count = part.samples, part.terms, part.terms.shape[1]
        picks = part.picks or identity(count)
        if SAMPLE not in self._rules.positions(predicate):
            return dict(enumerate(terms)), picks
        if samples is None:
            copies = self._data.sample_count
            subject = f"the shared facts of {predicate}, once per sample, would be {{}} atoms"
            size = 8 * copies * count * (len(terms) + 4)
            self._limits.check(
                "groundings", copies * count, subject.replace(INTERNAL, "the "), size=size
            )
            samples, terms = np.repeat(np.arange(copies), count), np.tile(terms, copies)
            picks = Listed(np.tile(picks.array(), copies))
        return {SAMPLE: samples, **dict(enumerate(terms))}, picks

    def _require_agreement(self, bundles: Sequence[Facts | None], owners: Ints, rows: Ints) -> None:
        """Each column of `owners` and `rows` is two facts of these bundles with one atom."""
        numbers, count = number_rows(list(owners), owners.shape[1])
        for number, (a, b) in enumerate(owners[:, firsts(numbers, count)].T.tolist()):
            one, other, (old, new) = bundles[a], bundles[b], rows[:, numbers == number]
            if one is None or other is None:
                continue
            differ = np.ones(1, bool)
            if one.shape == other.shape:
                differ = (one.numbers(old) != other.numbers(new)).any(axis=1)
            if differ.any():
                old, new, names = old[differ.argmax()], new[differ.argmax()], self._data.constants
                atom = atom_text(one.predicate.name, [names[term] for term in one.terms[:, old]])
                raise DataError(
                    f"the fact {atom} has two values: "
                    f"{one.describe_value(old)} and {other.describe_value(new)}",
                    hint="keep one, or add a term that tells them apart",
                )

    def _interned(self, rows: Sequence[Sequence[str]], arity: int) -> Ints:
        constants = [self._rules.constants.intern(name) for row in rows for name in row]
        return np.array(constants, np.int64).reshape(len(rows), arity).T

    def _template_facts(self, predicate: Predicate) -> Iterator[_GivenFacts]:
        seen: dict[tuple[str, ...], Hashable] = {}
        for group in self._rules.logic.facts[predicate]:
            rows = [tuple(term.name for term in fact.terms) for fact in group.facts]
            for fact, row, key in zip(group.facts, rows, group.value_keys, strict=True):
                if seen.setdefault(row, key) != key:
                    message = f"{brief(fact)} repeats a fact of the template with another value"
                    raise TemplateError(message, fact.span)
            picks = Listed(np.array(group.rows)).compact()
            yield _GivenFacts(None, self._interned(rows, predicate.arity), group.value, picks)

    def _domain(self) -> Iterator[_GivenFacts]:
        """The constants of the facts."""
        for relation, _ in self.tables.values():
            columns = relation.columns()
            sample = {SAMPLE: columns.pop(SAMPLE)} if SAMPLE in columns else {}
            for column in columns.values():
                own = SortedRelation.of({**sample, 0: column}, len(relation))
                yield _GivenFacts(own.column(SAMPLE) if sample else None, own.column(0)[None])

    def _types(self) -> Iterator[tuple[Predicate, _GivenFacts]]:
        declared = {
            name: predicate
            for predicate, rows in self._rules.logic.tables.items()
            if self._data.types and predicate.name.startswith(type_predicate("").name)
            for (name,) in rows
        }
        rows: dict[tuple[Predicate, bool], list[tuple[int, int]]] = defaultdict(list)
        for sample, constant, label in self._data.types:
            name, predicate = self._data.constants[constant], type_predicate(label)
            if declared.get(name, predicate) != predicate:
                raise DataError(f"{name} has type {label} in the data, and another in the template")
            rows[predicate, sample < 0].append((sample, constant))
        for (predicate, shared), pairs in rows.items():
            samples, constants = np.array(pairs).T
            yield predicate, _GivenFacts(None if shared else samples, constants[None])


def _seen(source: Source, demand: Demand) -> _GivenFacts:
    samples, terms, rows = source.seen(demand)
    return _GivenFacts(samples, terms, source.value, Listed(rows))


def _joined(parts: Sequence[_GivenFacts]) -> _GivenFacts:
    """What one source has revealed, in one part."""
    samples, terms, (value, *_), picks = zip(*parts, strict=True)
    rows = Listed(np.concatenate([own.array() for own in picks]))
    together = None if samples[0] is None else np.concatenate(samples)
    return _GivenFacts(together, np.concatenate(terms, axis=1), value, rows)
