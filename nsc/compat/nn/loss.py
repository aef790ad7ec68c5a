"""The error of a query's output against its target."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from nsc.errors import ArgumentError

__all__ = ["MSE", "CrossEntropy", "ErrorFunction", "SoftEntropy"]

_TINY = math.exp(-100)  # so that log 0 counts as -100


class ErrorFunction(ABC):
    """`reduction` adds the errors of a batch ("sum"), or divides that by its elements ("mean")."""

    def __init__(self, reduction: str = "mean") -> None:
        if reduction not in ("mean", "sum"):
            raise ArgumentError(f"reduction must be 'mean' or 'sum', not {reduction!r}")
        self.reduction = reduction

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"

    @property
    def _takes_probabilities(self) -> bool:
        return False

    @abstractmethod
    def _errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One for each row."""


class MSE(ErrorFunction):
    def _errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square().sum(1)


class SoftEntropy(ErrorFunction):
    """Cross-entropy of the sigmoid of a scalar output, or of the softmax of a vector."""

    def _errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if outputs.shape[1] == 1:
            return binary_cross_entropy_with_logits(outputs, targets, reduction="none")[:, 0]
        return -(targets * outputs.log_softmax(1)).sum(1)


class CrossEntropy(SoftEntropy):
    """`SoftEntropy`, or without `with_logits` the cross-entropy of probabilities.

    In that case an output whose predicate sets no transformation is first made a probability.
    """

    def __init__(self, with_logits: bool = True, reduction: str = "mean") -> None:
        self.with_logits = with_logits
        super().__init__(reduction)

    @property
    def _takes_probabilities(self) -> bool:
        return not self.with_logits

    def _errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.with_logits:
            return super()._errors(outputs, targets)
        terms = targets * outputs.clamp(min=_TINY).log()
        if outputs.shape[1] == 1:
            terms = terms + (1 - targets) * (1 - outputs).clamp(min=_TINY).log()
        return -terms.sum(1)
