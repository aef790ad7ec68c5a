"""Some queries, with just the indices and values that they reach."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Floats, Ints, no_ints
from nsc.data.columns import Inputs
from nsc.data.live import Live, Slices
from nsc.data.supplies import Supplied
from nsc.errors import ArgumentError, DataError
from nsc.grounding.circuit import Circuit, Table
from nsc.grounding.plan import Plan
from nsc.grounding.queries import Classes
from nsc.grounding.stages import given_table
from nsc.grounding.wiring import Link, Wiring
from nsc.language.shapes import describe, size, tensor_shape


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Batch:
    """What a model takes. Made by `batches`; all but the documented members is internal."""

    plan: Plan
    wiring: Wiring
    tables: Sequence[Table]
    baked: frozenset[int]  # tables that cannot be swapped without cutting again
    is_whole: bool  # all of a ground dataset, so likely to be used again
    outputs: Ints  # per query, its output in the plan, or -1
    positions: Ints
    labels: Floats | Ints | DataError
    classes: Classes  # what integers among the `labels` stand for
    inputs: Inputs
    weights: Floats | None
    dtype: torch.dtype
    device: torch.device
    kept: dict[int, Ints]  # per table that has been cut down, which rows it still has
    recut: Callable[[frozenset[int]], tuple[Circuit, Wiring]] | None  # with those tables not baked

    def __len__(self) -> int:
        return len(self.outputs)

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} queries>"

    @property
    def targets(self) -> Tensor:
        """In the model's dtype; but class labels of a vector are its positions, as int64."""
        if isinstance(self.labels, DataError):
            raise self.labels
        dtype = torch.int64 if self.labels.dtype.kind == "i" else self.dtype
        return torch.from_numpy(self.labels).to(self.device, dtype, copy=True)

    @property
    def mask(self) -> Tensor:
        """True for the queries that have a value."""
        return torch.from_numpy(self.outputs >= 0).to(self.device)

    @property
    def importance(self) -> Tensor | None:
        """The weight of each query in a loss, if the data gave any."""
        if self.weights is None:
            return None
        return torch.from_numpy(self.weights).to(self.device, self.dtype, copy=True)

    @property
    def indices(self) -> list[int]:
        """The positions of the queries in the ground dataset that was cut into batches."""
        return self.positions.tolist()

    def to(self, *arguments: Any, **options: Any) -> Batch:
        """With its targets on another device or in another dtype. The model moves all else."""
        dtype, device = moved(self.dtype, self.device, arguments, options)
        return replace(self, dtype=dtype, device=device)

    def fact_rows(self, name: str) -> Tensor:
        """Which facts of the predicate `name` this batch reads, counted in the order of adding."""
        numbers = tables_of(self.tables, name)
        kept = self._opened(name, numbers).kept
        return torch.from_numpy(np.concatenate([self.tables[n].start + kept[n] for n in numbers]))

    def with_values(self, name: str, values: Any) -> Batch:
        """This batch with new values, one for each of `fact_rows(name)`. Gradients reach them."""
        batch = self._opened(name, tables_of(self.tables, name))
        return replace(batch, tables=swapped(batch.tables, name, values))

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the values that it reads travel, and not the dataset that it was cut from."""
        small = replace(self._cut_down(range(len(self.tables))), recut=None)
        return Batch, tuple(getattr(small, field.name) for field in fields(self))

    def _opened(self, name: str, numbers: Sequence[int]) -> Batch:
        """This batch with these tables not baked, and cut down to the rows that it reads."""
        if self.baked.isdisjoint(numbers):
            return self._cut_down(numbers)
        if self.recut is None:
            raise ArgumentError(
                f"this batch came from another process with the values of {name} built in",
                hint=f"cut the batches from ground.with_values({name!r}, ...)",
            )
        wanted = frozenset((*numbers, *self.kept))
        if ("open", wanted) not in self.wiring.derived:
            self.wiring.derived["open", wanted] = self.recut(wanted)
        circuit, wiring = self.wiring.derived["open", wanted]
        for number in self.kept:
            wiring, _ = _with_own_rows(circuit.plan, wiring, number)
        return replace(self, plan=circuit.plan, wiring=wiring, baked=circuit.baked)._cut_down(
            numbers
        )

    def _cut_down(self, numbers: Iterable[int]) -> Batch:
        wiring, tables, kept = self.wiring, list(self.tables), dict(self.kept)
        for number in numbers:
            if number not in kept:
                wiring, kept[number] = _with_own_rows(self.plan, wiring, number)
                tables[number] = tables[number].take(kept[number])
        return replace(self, wiring=wiring, tables=tables, kept=kept)


def _with_own_rows(plan: Plan, wiring: Wiring, table: int) -> tuple[Wiring, Ints]:
    """The rows that the wiring reads of a table, and the wiring for a table of just those."""
    if ("rows", table) not in wiring.derived:
        links = list(wiring.links)
        own = [b.picks for b in plan.blocks if b.picks is not None and given_table(b.op) == table]
        rows = np.unique(np.concatenate([no_ints(), *(links[link].targets() for link in own)]))
        for link in own:
            links[link] = Link.pointer(rows.searchsorted(links[link].targets()))
        wiring.derived["rows", table] = Wiring(wiring.sizes, links, wiring.levels), rows
    return wiring.derived["rows", table]


def moved(
    dtype: torch.dtype, device: torch.device, arguments: Sequence[Any], options: dict[str, Any]
) -> tuple[torch.dtype, torch.device]:
    """Where `Tensor.to` would take a tensor."""
    probe = torch.empty(0, dtype=dtype, device=device).to(*arguments, **options)
    return probe.dtype, probe.device


def tables_of(tables: Sequence[Table], name: str) -> list[int]:
    """`name` may have an arity, as in `x/2`."""
    named = {n: t.predicate for n, t in enumerate(tables) if t.predicate}
    found = {
        n: predicate for n, predicate in named.items() if name in (predicate.name, str(predicate))
    }
    if len(set(found.values())) != 1:
        options = ", ".join(sorted(set(map(str, (found or named).values())))) or "none"
        fault = (
            "names several predicates" if found else "is no predicate whose values can be swapped"
        )
        raise ArgumentError(f"{name!r} {fault}", hint=f"there are: {options}")
    return list(found)


def swapped(tables: Sequence[Table], name: str, values: Any) -> list[Table]:
    numbers, result = tables_of(tables, name), list(tables)
    counts, shape = [tables[number].rows for number in numbers], tables[numbers[0]].shape
    if any(tables[number].shape != shape for number in numbers):
        raise ArgumentError(f"the facts of {name} differ in shape, so no one tensor can hold them")
    if not isinstance(values, Tensor):
        try:
            values = torch.tensor(np.asarray(values, np.float64))
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"the new values of {name} must be numbers: {error}") from None
    wanted = (sum(counts), *tensor_shape(shape))
    if values.shape not in (wanted, (sum(counts), size(shape))):
        raise ArgumentError(
            f"{name} takes {sum(counts):,} values, each {describe(shape)}, so a tensor of shape "
            f"{list(wanted)}, not {list(values.shape)}"
        )
    if not (finite := values.detach().reshape(sum(counts), size(shape)).isfinite()).all():
        row = int((~finite).any(dim=1).nonzero()[0])
        raise DataError(f"row {row} of the new values of {name} is not finite")
    rows: Live = Supplied(Slices(values), name)
    for number, count, end in zip(numbers, counts, np.cumsum(counts), strict=True):
        part = rows if len(numbers) == 1 else rows[np.arange(end - count, end)]
        result[number] = replace(tables[number], values=part)
    return result
