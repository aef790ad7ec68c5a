"""In which order a user's loss or metric takes the values and the targets."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TypeVar

from torch import Tensor

T = TypeVar("T")

_TARGETS = {"y_true", "labels_true", "truth", "actual", "target", "targets", "label", "labels"}
_VALUES = {"y_pred", "y_score", "y_hat", "pred", "preds", "predicted", "prediction", "predictions"}


def values_first(function: Callable[[Tensor, Tensor], T]) -> Callable[[Tensor, Tensor], T]:
    """The function as one of values and targets, which is torch's order.

    scikit-learn and Keras have the targets first, and the names of the parameters show it.
    """
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError):  # some functions written in C have none
        return function
    first, second = [*signature.parameters, "", ""][:2]
    targets_come_first = first in _TARGETS and second not in _TARGETS
    if targets_come_first or (second in _VALUES and first not in _VALUES):
        return lambda values, targets: function(targets, values)
    return function
