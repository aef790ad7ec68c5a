"""One step of an optimiser.

torch's optimisers will not do. PyNeuraLogic steps only the weights that the queries reach, down
to single embeddings, and leaves the decay and the moments of all others as they are. Yet Adam's
bias correction counts for the whole model: its single steps, or else its epochs of minibatches.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from nsc.arrays import Floats
from nsc.compat.engine.source import Rows

if TYPE_CHECKING:
    from nsc.compat.core.settings import Settings


class Updater:
    def __init__(self) -> None:
        self._steps = self._batched_epochs = 0
        self._moments: dict[Tensor, Floats] = {}

    def start_batched_epoch(self) -> None:
        self._batched_epochs += 1

    def step(
        self,
        settings: Settings,
        trained: Sequence[tuple[Tensor, Rows]],
        gradients: Sequence[Tensor | None],
        scale: float = 1.0,
        batched: bool = False,
    ) -> None:
        """`scale` multiplies the gradients, of which None is zero."""
        weights = [np.atleast_1d(tensor.detach().numpy()) for tensor, _ in trained]
        slopes = [
            np.zeros_like(weight[rows])
            if slope is None
            else np.atleast_1d(slope.numpy())[rows] * scale
            for weight, (_, rows), slope in zip(weights, trained, gradients, strict=True)
        ]
        optimizer = settings.optimizer
        self._steps += not batched
        count = self._batched_epochs if batched else self._steps
        for weight, (tensor, rows), slope in zip(
            weights, trained, _clipped(slopes, settings), strict=True
        ):
            if optimizer.weight_decay:
                slope += optimizer.weight_decay * weight[rows]
            if (moments := self._moments.get(tensor)) is None:
                moments = self._moments[tensor] = np.zeros((2, *weight.shape))
            own = moments[:, rows]
            weight[rows] -= optimizer.lr * optimizer._direction(slope, own, count)
            if not isinstance(rows, slice):
                moments[:, rows] = own


def _clipped(slopes: list[Floats], settings: Settings) -> list[Floats]:
    """As torch.nn.utils clips them: by their joint norm, then by value."""
    if settings.clip_grad_norm is not None:
        norm = math.sqrt(sum(float(np.vdot(slope, slope)) for slope in slopes))
        slopes = [slope * min(1.0, settings.clip_grad_norm / (norm + 1e-6)) for slope in slopes]
    if (bound := settings.clip_grad_value) is not None:
        slopes = [slope.clip(-bound, bound) for slope in slopes]
    return slopes
