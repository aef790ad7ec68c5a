"""A link as a sparse matrix on a device: gathers and sums with no tensor per entry."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nsc.arrays import Ints, offsets_of
from nsc.backends.folds import fold
from nsc.backends.modes import is_transformed
from nsc.grounding.numbering import group
from nsc.grounding.wiring import Link

SMALL = 1 << 13  # elements; below this, plain indexing beats making the transposed link
CHUNK = 1 << 18  # elements at a time, in a scale's gradient


class Sparse:
    """Row `i` of the matrix has a 1, or the entry's scale, for each of the link's entries."""

    def __init__(self, link: Link, sources: int, device: torch.device) -> None:
        self.link, self.sources, self.device = link, sources, device

    def _tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    @cached_property
    def index(self) -> Tensor:
        return self._tensor(self.link.targets())

    @cached_property
    def owners(self) -> Tensor:
        return self._tensor(self.link.owners())

    @cached_property
    def offsets(self) -> Tensor:
        link = self.link
        return self._tensor(np.arange(link.entries + 1) if link.offsets is None else link.offsets)

    @cached_property
    def transposed(self) -> tuple[Sparse, Tensor | None]:
        """The same entries by their target, and where each was."""
        counts, order = group(self.link.targets(), self.sources)
        owners = self.link.owners()
        link = Link(offsets_of(counts), owners if order is None else owners[order], len(owners))
        return Sparse(link, self.link.rows, self.device), None if order is None else self._tensor(
            order
        )

    def entries(self, source: Tensor) -> Tensor:
        """A row for each entry."""
        if self.link.index is not None:
            return source.index_select(0, self.index)
        return source if len(source) == self.link.entries else source[: self.link.entries]

    def times(self, source: Tensor, scale: Tensor | None = None) -> Tensor:
        """For each row the sum of its entries. `scale` is `[entries, 1]`."""
        link = self.link
        small = link.entries * source.shape[1] < SMALL or source.shape[1] == 1
        as_is = link.offsets is None and (link.index is None or not source.requires_grad)
        if not (small or as_is or is_transformed()):
            return _Product.apply(self, source, None if scale is None else scale.reshape(-1))
        entries = self.entries(source) if scale is None else self.entries(source) * scale
        return entries if link.offsets is None else fold("sum", entries, self.owners, link.rows)


class _Product(torch.autograd.Function):
    """Backward is the product with the transpose, so derivatives of any order work."""

    @staticmethod
    def forward(ctx: Any, matrix: Sparse, source: Tensor, scale: Tensor | None) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(source if ctx.needs_input_grad[2] else None, scale)
        if scale is None and matrix.link.offsets is None:
            return source.index_select(0, matrix.index)
        return functional.embedding_bag(
            matrix.index,
            source.detach().contiguous(),
            matrix.offsets,
            mode="sum",
            per_sample_weights=None if scale is None else scale.detach().contiguous(),
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        matrix, (source, scale) = ctx.matrix, ctx.saved_tensors
        for_source = for_scale = None
        if ctx.needs_input_grad[1]:
            transposed, order = matrix.transposed
            if scale is not None:
                scale = (scale if order is None else scale.index_select(0, order))[:, None]
            for_source = transposed.times(seed, scale)
        if ctx.needs_input_grad[2]:
            step = max(1, CHUNK // seed.shape[1])
            pairs = zip(matrix.owners.split(step), matrix.index.split(step), strict=True)
            dots = [
                (seed.index_select(0, o) * source.index_select(0, i)).sum(dim=1) for o, i in pairs
            ]
            for_scale = torch.cat(dots)
        return None, for_source, for_scale
