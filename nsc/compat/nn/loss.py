"""The error of a query's output against its target.

Each loss gives its own gradient, since autograd would cost an update on one query a fifth more.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from nsc.arrays import Floats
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
    def _errors(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """The error of each row, and its gradient with respect to that row."""


class MSE(ErrorFunction):
    def _errors(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        difference = outputs - targets
        return (difference * difference).sum(1), 2 * difference


class SoftEntropy(ErrorFunction):
    """Cross-entropy of the sigmoid of a scalar output, or of the softmax of a vector."""

    def _errors(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        if outputs.shape[1] == 1:
            if_true, if_false = np.logaddexp(0, -outputs), np.logaddexp(0, outputs)
            return (targets * if_true + (1 - targets) * if_false)[:, 0], np.exp(-if_true) - targets
        logs = outputs - np.logaddexp.reduce(outputs, 1, keepdims=True)
        return -(targets * logs).sum(1), np.exp(logs) * targets.sum(1, keepdims=True) - targets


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

    def _errors(self, outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
        if self.with_logits:
            return super()._errors(outputs, targets)
        errors, slopes = _surprise(outputs, targets)
        if outputs.shape[1] > 1:
            return errors, slopes
        if_false, falling = _surprise(1 - outputs, 1 - targets)
        return errors + if_false, slopes - falling


def _surprise(chances: Floats, targets: Floats) -> tuple[Floats, Floats]:
    bounded = np.maximum(chances, _TINY)
    return -(targets * np.log(bounded)).sum(1), -targets / bounded * (chances >= _TINY)
