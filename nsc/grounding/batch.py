"""Some queries, with just the indices and values that they reach."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.expressions import Given, Pick
from nsc.arrays import Floats, Ints
from nsc.errors import ArgumentError, DataError
from nsc.grounding.circuit import Table
from nsc.grounding.plan import Plan
from nsc.grounding.wiring import Link, Wiring
from nsc.language.shapes import describe, size, tensor_shape


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Batch:
    """What a model takes. Made by `batches`; all but the documented members is internal."""

    plan: Plan
    wiring: Wiring
    tables: Sequence[Table]
    baked: frozenset[int]  # tables that cannot be swapped without cutting again
    outputs: Ints  # per query, its output in the plan, or -1
    positions: Ints
    labels: Floats | Ints | DataError
    weights: Floats | None
    dtype: torch.dtype
    device: torch.device
    # Per table that has been cut down, the numbers that its rows have among their predicate's.
    facts: dict[int, Ints]
    recut: Callable[[str], Batch] | None = None  # with that predicate's values open to swapping

    def __len__(self) -> int:
        return len(self.outputs)

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} queries>"

    @property
    def targets(self) -> Tensor:
        """Class labels as their numbers, and anything else in the model's dtype."""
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
        batch = self._opened(name, numbers)._cut_down(numbers)
        return torch.from_numpy(np.concatenate([batch.facts[number] for number in numbers]))

    def with_values(self, name: str, values: Any) -> Batch:
        """This batch with new values, one for each of `fact_rows(name)`. Gradients reach them."""
        numbers = tables_of(self.tables, name)
        batch = self._opened(name, numbers)._cut_down(numbers)
        return replace(batch, tables=swapped(batch.tables, name, values))

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the values that it reads travel, and not the dataset that it was cut from."""
        small = replace(self._cut_down(range(len(self.tables))), recut=None)
        return Batch, tuple(getattr(small, name) for name in self.__slots__)

    def _opened(self, name: str, numbers: list[int]) -> Batch:
        if self.baked.isdisjoint(numbers):
            return self
        if self.recut is None:
            raise ArgumentError(
                f"this batch came from another process with the values of {name} built in",
                hint=f"cut the batches from ground.with_values({name!r}, ...)",
            )
        return self.wiring.derived.get(("opened", name)) or self._recut(name)

    def _recut(self, name: str) -> Batch:
        assert self.recut is not None
        if any(self.tables[number].is_live for number in self.facts):
            raise ArgumentError(
                f"the values of {name} are built into this batch, and others are swapped already",
                hint=f"swap {name} first, or cut the batches from ground.with_values({name!r}, ...)",
            )
        batch = replace(self.recut(name), dtype=self.dtype, device=self.device)
        self.wiring.derived["opened", name] = batch
        return batch

    def _cut_down(self, numbers: Sequence[int]) -> Batch:
        """With only the rows that it reads left in these tables."""
        tables, links, facts = list(self.tables), list(self.wiring.links), dict(self.facts)
        for number in numbers:
            if number in facts:
                continue
            table = tables[number]
            op = Pick(Given(number, table.shape))
            own = [b.picks for b in self.plan.blocks if b.op == op and b.picks is not None]
            rows = np.unique(
                np.concatenate([np.empty(0, np.int64), *(links[n].targets() for n in own)])
            )
            for link in own:
                links[link] = Link.pointer(rows.searchsorted(links[link].targets()))
            tables[number], facts[number] = table.take(rows), table.start + rows
        if len(facts) == len(self.facts):
            return self
        wiring = Wiring(self.wiring.sizes, links, self.wiring.levels)
        return replace(self, tables=tables, wiring=wiring, facts=facts)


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
        values = torch.tensor(np.asarray(values, np.float64))
    wanted = (sum(counts), *tensor_shape(shape))
    if values.shape not in (wanted, (sum(counts), size(shape))):
        raise ArgumentError(
            f"{name} takes {sum(counts):,} values, each {describe(shape)}, so a tensor of shape "
            f"{list(wanted)}, not {list(values.shape)}"
        )
    rows = values.reshape(sum(counts), size(shape))
    if not (finite := rows.detach().isfinite()).all():
        row = int((~finite).any(dim=1).nonzero()[0])
        raise DataError(f"row {row} of the new values of {name} is not finite")
    for number, part in zip(
        numbers, rows.split(counts) if len(counts) > 1 else [rows], strict=True
    ):
        result[number] = replace(tables[number], values=part)
    return result
