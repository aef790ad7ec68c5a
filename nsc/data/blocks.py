"""Blocks of facts and queries as a dataset stores them: with codes for terms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nsc.arrays import Ints, Mask, offsets_of
from nsc.data import values
from nsc.data.columns import Origin, Queries, Window
from nsc.data.constants import sorted_labels
from nsc.data.origins import Chained, Picked
from nsc.data.times import Times, Zone
from nsc.data.values import Values
from nsc.language.shapes import Shape
from nsc.language.terms import Predicate

Block = TypeVar("Block")


@dataclass(frozen=True, slots=True, eq=False)
class Timing:
    """When each fact became known and, unless it is `final`, when another replaced it."""

    since: Times
    until: Times | None = None
    final: Mask | None = None
    zone: Zone = Zone.UTC


@dataclass(frozen=True, slots=True, eq=False)
class FactBlock:
    predicate: Predicate
    samples: Ints | None
    terms: Ints
    shape: Shape
    values: Values | None
    origin: Origin
    timing: Timing | None = None
    window: Window | None = None  # the timing in ticks, once the cutoffs are known
    names: tuple[str | None, ...] = ()
    value_names: tuple[str, ...] | None = None  # of the columns, if a table gave the facts

    def __len__(self) -> int:
        return self.terms.shape[1]

    def take(self, rows: Ints, samples: Ints | None) -> FactBlock:
        """These rows, as timeless facts of `samples`."""
        picked = None if self.values is None else values.take(self.values, rows)
        own = samples, self.terms[:, rows], self.shape, picked, Picked(self.origin, rows)
        return FactBlock(self.predicate, *own, names=self.names, value_names=self.value_names)


@dataclass(frozen=True, slots=True, eq=False)
class QueryBlock:
    queries: Queries
    placed: bool = True  # False: no sample was named, so there must be only one
    cutoffs: Times | None = None
    zone: Zone = Zone.UTC  # of the cutoffs


def merge_facts(blocks: Iterable[FactBlock]) -> list[FactBlock]:
    """Join timeless blocks that differ only in their rows."""

    def kind(block: FactBlock) -> Hashable:
        valued = block.values is not None
        return block.predicate, block.shape, block.samples is None, valued, callable(block.values)

    def join(group: list[FactBlock]) -> FactBlock:
        parts = [block.values for block in group if block.values is not None]
        return replace(
            group[0],
            samples=_joined(block.samples for block in group),
            terms=np.concatenate([block.terms for block in group], axis=1),
            values=values.join(parts, 0) if parts else None,
            names=group[0].names if all(b.names == group[0].names for b in group) else (),
            origin=_chained([(block.origin, len(block)) for block in group]),
        )

    return _merge(blocks, kind, join)


def merge_queries(blocks: Sequence[Queries]) -> list[Queries]:
    """Join blocks that differ only in their rows, and give each predicate one list of classes."""
    labelled: dict[Predicate, list[Queries]] = {}
    for block in blocks:
        labelled.setdefault(block.predicate, []).append(block)
    classes = {predicate: _common_classes(own) for predicate, own in labelled.items()}

    def relabel(block: Queries) -> Queries:
        if block.classes is None or block.targets is None:
            return block
        common = classes[block.predicate]
        number = {label: float(position) for position, label in enumerate(common)}
        moved = np.array([number[label] for label in block.classes])
        return replace(block, classes=common, targets=moved[block.targets.astype(np.int64)])

    def kind(block: Queries) -> Hashable:
        absent = tuple(part is None for part in (block.targets, block.importance, block.times))
        return block.predicate, block.shape, block.classes, block.names, block.text_terms, absent

    def join(group: list[Queries]) -> Queries:
        return replace(
            group[0],
            positions=np.concatenate([block.positions for block in group]),
            samples=np.concatenate([block.samples for block in group]),
            terms=np.concatenate([block.terms for block in group], axis=1),
            targets=_joined(block.targets for block in group),
            importance=_joined(block.importance for block in group),
            times=_joined(block.times for block in group),
            origin=_chained([(block.origin, len(block)) for block in group]),
        )

    return _merge(map(relabel, blocks), kind, join)


def _common_classes(blocks: Sequence[Queries]) -> tuple[str, ...]:
    """The labels that were listed, in that order, and then the others."""
    listed = [label for block in blocks if block.lists_classes for label in block.classes or ()]
    found = sorted_labels(label for block in blocks for label in block.classes or ())
    return tuple(dict.fromkeys([*listed, *found]))


def _merge(
    blocks: Iterable[Block], kind: Callable[[Block], Hashable], join: Callable[[list[Block]], Block]
) -> list[Block]:
    groups: dict[Hashable, list[Block]] = {}
    for block in blocks:
        groups.setdefault(kind(block), []).append(block)
    return [group[0] if len(group) == 1 else join(group) for group in groups.values()]


def _joined(arrays: Iterable[NDArray[Any] | None]) -> NDArray[Any] | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if present else None


def _chained(parts: Sequence[tuple[Origin, int]]) -> Origin:
    origins, lengths = zip(*parts, strict=True)
    return Chained(origins, offsets_of(np.array(lengths)))
