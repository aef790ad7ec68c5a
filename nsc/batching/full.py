"""What all the parts and batches of one ground dataset share."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nsc.arrays import Ints
from nsc.batching.blocks import find_blocks, single_rows
from nsc.batching.cutting import Cutter
from nsc.batching.frame import Frame
from nsc.batching.queries import QueryTable
from nsc.batching.tables import ValueTable
from nsc.graph.layers import GroundGraph
from nsc.graph.layout import GraphLayout, Plan
from nsc.graph.optimiser import optimised_layout


class Cut(NamedTuple):
    """What some queries reach."""

    plan: Plan
    frame: Frame
    specialised_on: frozenset[int]  # the tables whose values cannot change without another cut


@dataclass(frozen=True, eq=False)
class Variant:
    """A ground graph, optimised and ready to be cut into batches.

    The optimiser merges facts with equal values, so the result holds only for those values.
    `specialised_on` lists the tables that it relied on; replacing one needs another variant.
    """

    layout: GraphLayout
    specialised_on: frozenset[int]

    def __reduce__(self) -> tuple[Any, ...]:
        return Variant, (self.layout, self.specialised_on)

    def cut(self, rows: Sequence[Ints]) -> Cut:
        """What these rows of each output reach."""
        plan, wiring, recursions = self.layout
        seeds = {plan.layers[n].space: own for n, own in zip(plan.outputs, rows, strict=True)}
        if not all(_is_all(own, wiring.sizes[space]) for space, own in seeds.items()):
            frame = self._cutter.cut(seeds)
        elif recursions:  # once only, so blocks would not repay finding them
            frame = Cutter(self.layout, single_rows(wiring)).cut(seeds)
        else:
            frame = Frame(wiring.sizes, wiring.links, {})
        return Cut(plan, frame, self.specialised_on)

    @cached_property
    def _cutter(self) -> Cutter:
        return Cutter(self.layout, find_blocks(self.layout.wiring))


@dataclass(frozen=True, eq=False)
class FullGround:
    """The result of one call of `Model.ground`."""

    graph: GroundGraph
    queries: QueryTable
    tables: Sequence[ValueTable]  # as they were grounded
    template: str  # its fingerprint
    passes: Collection[str]
    _variants: dict[frozenset[int], Variant] = field(default_factory=dict)  # by what may vary

    def variant(self, varying: frozenset[int]) -> Variant:
        """One that does not rely on the values in these tables."""
        for known, variant in list(self._variants.items()):
            if known <= varying and variant.specialised_on.isdisjoint(varying):
                return variant
        fixed = {
            number: table.values
            for number, table in enumerate(self.tables)
            if number not in varying and (table.values is None or type(table.values) is np.ndarray)
        }
        variant = Variant(*optimised_layout(self.graph, fixed, self.passes, self.template))
        return self._variants.setdefault(varying, variant)


class Selection:
    """Some queries of a ground dataset. It keeps their cuts, and what is derived from those."""

    __slots__ = ("_cuts", "full", "rows")

    def __init__(self, full: FullGround, rows: Ints) -> None:
        self.full, self.rows = full, rows
        self._cuts: dict[frozenset[int], Cut] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self.full, self.rows)

    def cut(self, varying: frozenset[int]) -> Cut:
        """One that holds for any values in these tables."""
        if varying not in self._cuts:
            self._cuts[varying] = self.full.variant(varying).cut(self.full.queries.seeds(self.rows))
        return self._cuts[varying]


def _is_all(rows: Ints, size: int) -> bool:
    return len(rows) == size and bool((rows == np.arange(size)).all())
