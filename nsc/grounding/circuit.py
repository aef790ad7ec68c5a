"""A ground program made ready to run: a plan, its index arrays and its tables of values."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.expressions import ONE
from nsc.arrays import Floats, Ints
from nsc.data.live import Live
from nsc.grounding.cutting import Cutter
from nsc.grounding.plan import lay_out
from nsc.grounding.pruning import prune
from nsc.grounding.sharing import share_equal_rows
from nsc.grounding.shortcuts import bypass_unions, spell_out
from nsc.grounding.stages import Graph, given_table
from nsc.grounding.wiring import Link, Wiring
from nsc.language.shapes import Shape
from nsc.language.terms import Predicate

SHARE, ALIGN = "share_equal_rows", "align_spaces"
GROUND_PASSES = (SHARE, ALIGN)


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """The values of some facts, a row each."""

    predicate: Predicate | None
    start: int  # how many facts of the predicate come before
    rows: int
    shape: Shape
    values: Floats | Tensor | Live | None  # None: all are 1
    _converted: dict[Any, Tensor] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.predicate, self.start, self.rows, self.shape, self.values)

    @property
    def is_live(self) -> bool:
        """Whether the values may change, or take part in autograd."""
        return isinstance(self.values, Tensor | Live)

    def _tensor(self) -> Tensor:
        values = np.ones((self.rows, 1)) if self.values is None else self.values
        return torch.from_numpy(np.require(values, requirements=["C", "W"]))  # as torch insists

    def take(self, rows: Ints) -> Table:
        return replace(
            self, rows=len(rows), values=None if self.values is None else self.values[rows]
        )

    def select(self, link: Link, dtype: torch.dtype, device: torch.device) -> Tensor:
        """The rows that a pointer names."""
        if isinstance(self.values, Live):
            is_all = link.index is None and link.entries == self.rows
            return self.values.read(None if is_all else link.targets(), dtype, device)
        if not self.is_live and (device, dtype) not in self._converted:
            self._converted[device, dtype] = self._tensor().to(device, dtype)
        values = self.values if isinstance(self.values, Tensor) else self._converted[device, dtype]
        if link.index is None:
            return values[: link.entries].to(device, dtype)
        rows = torch.from_numpy(link.index).to(values.device)
        return values.index_select(0, rows).to(device, dtype)


class Circuit:
    """The contents of the tables in `baked` have shaped it. Those of the `open` ones may not."""

    def __init__(
        self,
        graph: Graph,
        tables: Sequence[Table],
        open: Collection[int],
        template: str,
        passes: Collection[str],
    ) -> None:
        self.baked: frozenset[int] = frozenset()
        optimised = graph
        if SHARE in passes:
            closed = {n: table.values for n, table in enumerate(tables) if n not in open}
            ones = {number for number, values in closed.items() if values is None}
            known = {n: values for n, values in closed.items() if isinstance(values, np.ndarray)}
            optimised, relied_on = share_equal_rows(_with_ones(graph, ones), known)
            self.baked = frozenset(ones | relied_on)
        if ALIGN in passes:
            optimised = spell_out(bypass_unions(optimised))
        if optimised is not graph:
            optimised = prune(optimised)[0]
        self.plan, self._network = lay_out(optimised, template, ALIGN in passes)
        self._spaces = [self.plan.blocks[output].space for output in self.plan.outputs]
        self._cutter: Cutter | None = None  # its working arrays wait until a part is cut

    def cut(self, rows: Sequence[Ints]) -> Wiring:
        """What these rows of each output reach."""
        network = self._network
        pairs = list(zip(self._spaces, rows, strict=True))
        if not network.recursions and all(_is_all(own, network.sizes[s]) for s, own in pairs):
            return Wiring(network.sizes, network.links, {})
        self._cutter = self._cutter or Cutter(network)
        return self._cutter.cut(dict(pairs))


def _is_all(rows: Ints, size: int) -> bool:
    return len(rows) == size and bool((rows == np.arange(size)).all())


def _with_ones(graph: Graph, tables: Collection[int]) -> Graph:
    """Facts without a value need no table."""
    stages = [
        replace(s, op=ONE, picks=None) if given_table(s.op) in tables else s for s in graph.stages
    ]
    return graph if stages == graph.stages else Graph(stages, graph.roots)
