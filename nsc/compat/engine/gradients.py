"""The gradients of a model that is built with `torch=True`."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


class GradientExpiry:
    """Drops the gradients that an optimiser has used, as PyNeuraLogic needs no `zero_grad`.

    They add up until the weights change, so several `backward` calls can still make one step.
    """

    def __init__(self) -> None:
        self._seen: list[Tensor] = []

    def before_forward(self, weights: Sequence[Tensor]) -> None:
        if self._seen and all(map(torch.equal, weights, self._seen)):
            return
        self._seen = [weight.detach().clone() for weight in weights]
        for weight in weights:
            weight.grad = None
