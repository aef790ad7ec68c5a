"""Fold entries into the rows that own them, by torch operations."""

from __future__ import annotations

import torch
from torch import Tensor

from nsc.compiler.ir import Reduction

_COUNTABLE = 1 << 24  # in float32, adding 1 to this changes nothing


def fold(how: Reduction, entries: Tensor, owners: Tensor, rows: int) -> Tensor:
    """Every reduction but the sum, which is `Picker.add`."""
    shape = (rows, entries.shape[1])
    if len(entries) > _COUNTABLE and entries.dtype == torch.float32 and not entries.is_mps:
        # The gradient of a maximum counts the ties, in the dtype of the entries.
        return fold(how, entries.double(), owners, rows).float()
    if how in ("largest", "smallest"):
        scores = entries.detach().sum(dim=1, keepdim=True) * (1 if how == "largest" else -1)
        best = (scores == fold("max", scores, owners, rows)[owners]) | scores.isnan()
        positions = torch.arange(len(entries), device=owners.device).where(best[:, 0], len(entries))
        first = owners.new_full((rows,), len(entries)).scatter_reduce_(0, owners, positions, "amin")
        return entries.index_select(0, first)
    name, start = {"prod": ("prod", 1.0), "max": ("amax", -torch.inf), "min": ("amin", torch.inf)}[
        how
    ]
    return entries.new_full(shape, start).scatter_reduce(
        0, owners[:, None].expand_as(entries), entries, name
    )
