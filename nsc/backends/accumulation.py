"""Long sums by torch operations, as accurate as `torch.sum`, forward and backward.

`index_add`, `embedding_bag`, a matrix-vector product and autograd itself all add one term after
another, so their error grows with the number of terms: to 2% for three million in float32. Here a
long sum is made of blocks, and of blocks of those. A short one is left as it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nsc.arrays import Ints, offsets_of, owners_of, ranges
from nsc.backends.modes import is_transformed
from nsc.indices.sorting import group
from nsc.jit.loops import native

LONG = 256  # terms; at most so many are added one after another
BLOCK = 64  # terms in each block of a longer sum
_SCRAMBLE = 0x1E3779B97F4A7C15


def takes_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def has_long_run(offsets: Ints) -> bool:
    """Whether these offsets give some row more than `LONG` entries."""
    return offsets[-1] > LONG and bool(run_is_long(offsets, len(offsets) - 1))


def is_crowded(index: Ints) -> bool:
    """Whether some row occurs more than about `LONG` times in this index.

    Every batch asks this of every index, so it is estimated: from one of each eight entries,
    counted by their last bits. Near the bound either answer will do. Chance plays no part.
    """
    count = len(index)
    return count > LONG and bool(counts_crowd(index, count, np.empty(count // 16 + 2, np.int64)))


@native
def run_is_long(offsets: Ints, rows: int) -> int:
    for row in range(rows):
        if offsets[row + 1] - offsets[row] > LONG:
            return 1
    return 0


@native
def counts_crowd(index: Ints, count: int, counts: Ints) -> int:
    mask = 0
    while mask < count >> 5:
        mask = 2 * mask + 1
    for counter in range(mask + 1):
        counts[counter] = 0
    for eight in range(count >> 3):
        place = (eight * eight * _SCRAMBLE >> 32) & 7  # so that no period in the index hides a row
        counter = index[8 * eight + place] & mask
        counts[counter] += 1
        if 8 * counts[counter] > LONG:
            return 1
    return 0


def in_blocks(offsets: Ints) -> list[Ints]:
    """The offsets of sums that, one after the other, add up these runs `BLOCK` terms at a time."""
    counts = np.diff(offsets)
    if counts.max() <= BLOCK:
        return [offsets]
    blocks = -(-counts // BLOCK)
    starts = np.repeat(offsets[:-1], blocks) + BLOCK * ranges(np.zeros_like(blocks), blocks)
    return [np.append(starts, offsets[-1]), *in_blocks(offsets_of(blocks))]


class Picker:
    """A row number for each entry. Picking rows and adding into them are each other's gradient."""

    def __init__(self, numbers: Ints, tensor: Tensor) -> None:
        self._numbers, self.tensor = numbers, tensor

    @staticmethod
    def on(device: torch.device, numbers: Ints) -> Picker:
        return Picker(numbers, torch.from_numpy(numbers).to(device))

    def split(self, sizes: Sequence[int]) -> list[Picker]:
        pieces = zip(accumulate(sizes), sizes, self.tensor.split(list(sizes)), strict=False)
        return [Picker(self._numbers[end - size : end], piece) for end, size, piece in pieces]

    def pick(self, source: Tensor) -> Tensor:
        """The row of each entry."""
        if not takes_gradient(source):
            return source.index_select(0, self.tensor)
        blocks, last = self._tiers
        source = source.index_select(0, last)
        for index, _ in reversed(blocks):
            source = source.index_select(0, index)
        return source

    def add(self, entries: Tensor, rows: int) -> Tensor:
        """For each of the rows, the sum of its entries."""
        blocks, last = self._tiers
        for index, count in (*blocks, (last, rows)):
            entries = entries.new_zeros(count, entries.shape[1]).index_add_(0, index, entries)
        return entries

    @cached_property
    def _tiers(self) -> tuple[list[tuple[Tensor, int]], Tensor]:
        """Indices from entries to blocks and on to larger ones, each with its number of blocks;
        and the index from the last of those to the rows."""
        if not is_crowded(self._numbers):
            return [], self.tensor
        counts, order = group(self._numbers, 0)
        tiers = in_blocks(offsets_of(counts))
        indices = [owners_of(offsets) for offsets in tiers]
        if order is not None:
            indices[0][order] = indices[0].copy()
        *inner, last = (torch.from_numpy(index).to(self.tensor.device) for index in indices)
        return [(index, len(own) - 1) for index, own in zip(inner, tiers, strict=False)], last


def aliases(tensor: Tensor, count: int) -> list[Tensor]:
    """The tensor for each of `count` uses, whose gradients autograd then adds in blocks."""
    if count <= BLOCK or not takes_gradient(tensor):
        return [tensor] * count
    views = [each.view_as(each) for each in aliases(tensor, -(-count // BLOCK))]
    return [views[use // BLOCK] for use in range(count)]


def linear(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight.T`. The weight's gradient is a sum over the rows."""
    if len(rows) <= 4 * LONG or not takes_gradient(weight):
        return functional.linear(rows, weight)
    # A product of matrices works in blocks of its own, so a wide weight can take larger ones.
    block = max(LONG, 16 * min(weight.shape))
    if len(rows) <= 4 * block:
        return functional.linear(rows, weight)
    if is_transformed():
        parts = rows.split(block)
        return torch.cat(list(map(functional.linear, parts, aliases(weight, len(parts)))))
    return _LongLinear.apply(rows, weight, block)


class _LongLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, block: int) -> Tensor:
        ctx.save_for_backward(rows, weight if ctx.needs_input_grad[0] else None)
        ctx.block = block
        return functional.linear(rows, weight)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        whole = len(rows) - len(rows) % ctx.block
        left, right = (x[:whole].reshape(-1, ctx.block, x.shape[1]) for x in (seed, rows))
        gradient = (left.mT @ right).sum(dim=0) + seed[whole:].T @ rows[whole:]
        return None if weight is None else linear(seed, weight.T), gradient, None
