"""Rows of values: arrays, or tensors that are put together again at every use.

Stacking tensors is itself a step of the autograd graph, and `backward` frees it. So a dataset
keeps the user's tensors and the recipe, never the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Floats, Ints

Recipe: TypeAlias = Callable[[], Tensor]
Values: TypeAlias = Floats | Recipe  # either way [rows, size]


def evaluate(values: Values) -> Floats | Tensor:
    return values() if callable(values) else values


def from_tensor(tensor: Tensor) -> Recipe:
    """A row for each slice along the first dimension."""
    return partial(_as_rows, tensor)


def from_tensors(tensors: Sequence[Tensor]) -> Recipe:
    """A row for each tensor. All have the same number of elements."""
    return partial(_stack, tuple(tensors))


def join(parts: Sequence[Values], axis: int) -> Values:
    arrays = [part for part in parts if not callable(part)]
    if len(parts) == 1:
        return parts[0]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    return partial(_join, tuple(parts), axis)


def take(values: Values, rows: Ints) -> Values:
    return partial(_take, values, rows) if callable(values) else values[rows]


def first_not_finite(values: Floats | Tensor) -> tuple[int, float] | None:
    """The first row that holds NaN or an infinity, and that element."""
    if isinstance(values, Tensor):
        if bool(values.isfinite().all()):
            return None
        values = values.detach().cpu().double().numpy()
    finite = np.isfinite(values)
    if finite.all():
        return None
    row, column = np.argwhere(~finite)[0]
    return int(row), float(values[row, column])


def _as_rows(tensor: Tensor) -> Tensor:
    rows = tensor.flatten(1) if tensor.dim() > 1 else tensor[:, None]
    return rows if rows.is_floating_point() else rows.double()


def _stack(tensors: tuple[Tensor, ...]) -> Tensor:
    if len({tensor.shape for tensor in tensors}) > 1:
        tensors = tuple(tensor.reshape(-1) for tensor in tensors)
    return _as_rows(torch.stack(tensors))


def _join(parts: tuple[Values, ...], axis: int) -> Tensor:
    made = [evaluate(part) for part in parts]
    device = next(part.device for part in made if isinstance(part, Tensor))
    return torch.cat([torch.as_tensor(part, device=device) for part in made], axis)


def _take(recipe: Recipe, rows: Ints) -> Tensor:
    tensor = recipe()
    return tensor[torch.as_tensor(rows, device=tensor.device)]
