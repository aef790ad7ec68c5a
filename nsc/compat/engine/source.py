"""A dataset that has been grounded, and the batches that have been cut from it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

import nsc
from nsc.analysis.expressions import Given, Learned, Pick, walk
from nsc.arrays import Floats, Ints, Mask
from nsc.batching.batch import Batch
from nsc.data.columns import Columns, Facts
from nsc.data.live import as_live
from nsc.errors import DataError, GroundingError, warn
from nsc.graph.layers import Fold
from nsc.graph.layout import PlannedLayer
from nsc.language.shapes import Shape, describe, tensor_shape
from nsc.language.syntax import Literal
from nsc.language.terms import ConstantTerm, Predicate
from nsc.model.core import Core

Rows = Ints | slice
FactKey = tuple[int, str, tuple[str, ...]]  # sample, predicate's name, constants

_CUTS_KEPT = 4  # times the dataset, in queries: enough for each way of batching it in a run


def fact_key(sample: int, fact: Literal) -> FactKey:
    return sample, fact.name, tuple(term.name for term in fact.terms)


class GroundData:
    def __init__(
        self, model: nsc.Model, data: Columns, learnable: Collection[FactKey] = ()
    ) -> None:
        core = Core(model)
        try:
            ground = core.ground(data, excused=core.memory.inputs)
        except GroundingError as error:
            if "missing=" in (error.hint or ""):
                error.hint = "add the facts that it needs, or leave the query out"
            raise
        core.memory.meet(ground.order.classes, ground.inputs, learns=True)
        self.data, self.queries = data, ground.full.queries
        self.learned: dict[int, tuple[Tensor, Mask]] = {}  # by table: values, which rows learn
        tables = list(ground.tables)
        for number, bundle in enumerate(data.facts if learnable else ()):
            mask = np.array([key in learnable for key in self.keys(bundle)])
            if mask.any():
                values = torch.tensor(bundle.numbers(np.arange(len(bundle))), requires_grad=True)
                self.learned[number] = values, mask
                tables[number] = replace(tables[number], values=values)
        self.ground = replace(ground, tables=tables)
        self.warned = False
        self._cuts: dict[tuple[int, ...], TrainingBatch] = {}
        self._kept = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cuts": {}, "_kept": 0}

    def cut(self, rows: tuple[int, ...]) -> TrainingBatch:
        if (found := self._cuts.get(rows)) is None:
            if self._kept > _CUTS_KEPT * len(self.queries):
                self._cuts = {key: cut for key, cut in self._cuts.items() if len(key) == 1}
                self._kept = 0
            found = self._cuts[rows] = TrainingBatch(self, np.array(rows))
            self._kept += len(rows)
        return found

    def query(self, row: int) -> Literal:
        """With its target as its weight, if it has one."""
        queries = self.queries
        bundle, place = queries.bundles[queries.bundle[row]], queries.row[row]
        terms = tuple(ConstantTerm(queries.constants[term]) for term in bundle.terms[:, place])
        atom = Literal(bundle.predicate.name, terms)
        return atom if bundle.targets is None else atom[self.target(row)]

    def target(self, row: int) -> Any:
        bundle = self.queries.bundles[self.queries.bundle[row]]
        if bundle.targets is None:
            return 1.0
        return bundle.targets[self.queries.row[row]].reshape(tensor_shape(bundle.shape)).tolist()

    def keys(self, bundle: Facts, rows: Rows = slice(None)) -> Iterator[FactKey]:
        samples = np.zeros(len(bundle), int) if bundle.samples is None else bundle.samples
        for sample, terms in zip(
            samples[rows].tolist(), bundle.terms.T[rows].tolist(), strict=True
        ):
            yield sample, bundle.predicate.name, tuple(self.data.constants[term] for term in terms)

    def facts(self, row: int) -> list[Literal]:
        """The example of a query, with the present values of its facts."""
        data, sample, found = self.data, self.queries.samples[row], []
        types = {data.constants[c]: label for s, c, label in data.types if s in (sample, -1)}
        for number, bundle in enumerate(data.facts):
            own = np.ones(len(bundle)) if bundle.samples is None else bundle.samples == sample
            rows = np.flatnonzero(own)
            if number in self.learned:
                bundle = replace(bundle, values=as_live(self.learned[number][0]))
            values = bundle.numbers(rows)
            for (_, name, terms), value in zip(self.keys(bundle, rows), values, strict=True):
                atom = Literal(name, tuple(ConstantTerm(term, types.get(term)) for term in terms))
                found.append(atom[value.reshape(bundle.shape)])
        return found


@dataclass(frozen=True)
class QueryGroup:
    """The queries of a cut whose outputs have one shape."""

    output: int
    shape: Shape
    positions: list[int]  # in the cut
    predicates: list[Predicate]


@dataclass(frozen=True)
class Targets:
    values: list[Any]
    targets: Floats  # a row each
    importance: Floats | None


class TrainingBatch:
    """A batch, with all that a training step needs beside it."""

    def __init__(self, source: GroundData, rows: Ints) -> None:
        self.source, self.rows, queries = source, rows, source.queries
        self.batch: Batch = source.ground[rows].whole
        self.parts = []
        for output in np.unique(self.batch.outputs).tolist():
            positions = np.flatnonzero(self.batch.outputs == output)
            predicates = [queries.bundles[n].predicate for n in queries.bundle[rows[positions]]]
            self.parts.append(
                QueryGroup(output, queries.shapes[output], positions.tolist(), predicates)
            )

    @cached_property
    def labels(self) -> list[Targets]:
        """For each part."""
        source, queries, found = self.source, self.source.queries, []
        if not source.warned and len(bare := queries.unlabelled(self.rows)):
            source.warned = True
            warn(f"the query {queries.describe(bare[0])} has no label, so its target is 1")
        for part in self.parts:
            rows = self.rows[part.positions]
            for row in rows:
                shape = queries.bundles[queries.bundle[row]].shape
                if [n for n in shape if n > 1] != [n for n in part.shape if n > 1]:
                    raise DataError(
                        f"the query {queries.describe(row)} has {describe(shape)} as its target, "
                        f"but its output is {describe(part.shape)}",
                        hint="give a target for each element; classes are one-hot vectors",
                    )
            values = [source.target(row) for row in rows]
            targets = np.array([np.ravel(value) for value in values])
            weights = queries.importance
            found.append(Targets(values, targets, None if weights is None else weights[rows]))
        return found

    @cached_property
    def reached(self) -> dict[Learned | Given, Rows]:
        """The weights and tables that the queries depend on, with the rows that they read."""
        frame = self.batch.frame
        found: dict[Learned | Given, Rows] = {}
        for bundle in _computed(self.batch):
            for part in () if isinstance(bundle.op, Fold) else walk(bundle.op):
                if isinstance(part, Learned):
                    found[part] = slice(None)
                elif isinstance(part, Pick) and self._learns(part):
                    table: Any = part.table
                    assert bundle.picks is not None
                    rows = frame.links[bundle.picks].targets.array()
                    if isinstance(table, Given):
                        rows = rows[self.source.learned[table.table][1][rows]]
                    found[table] = np.union1d(rows, found.get(table, rows))  # type: ignore[arg-type]
        return found

    def _learns(self, pick: Pick) -> bool:
        if isinstance(pick.table, Given):
            return pick.table.table in self.source.learned
        return isinstance(pick.table, Learned)


def _computed(batch: Batch) -> Iterator[PlannedLayer]:
    """The layers that have rows, and those that they read with no link, which need none."""
    read: set[int] = set()
    for number, layer in reversed(list(enumerate(batch.plan.layers))):
        if number in read or batch.frame.sizes[layer.space]:
            read.update(wire.source for wire in layer.inputs if wire.link is None)
            yield layer


def cuts_of(places: Sequence[tuple[GroundData, int]]) -> list[tuple[TrainingBatch, list[int]]]:
    """A cut for each dataset that these queries come from, with their positions among them."""
    positions: dict[GroundData, list[int]] = {}
    for position, (source, _) in enumerate(places):
        positions.setdefault(source, []).append(position)
    return [(s.cut(tuple([places[n][1] for n in own])), own) for s, own in positions.items()]
