"""The metrics that a user asks for, as functions of all the values and targets of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from nsc.errors import ArgumentError
from nsc.training.classification import Classification, as_rows, require_alike
from nsc.training.losses import name_of
from nsc.training.signatures import values_first

Metric: TypeAlias = Callable[[Tensor, Tensor], Any]
Metrics: TypeAlias = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]

HIGHER_IS_BETTER = {"loss": False, "accuracy": True, "auc": True, "rmse": False}


def chosen(metrics: Metrics | None, task: Classification) -> dict[str, Metric]:
    """The metrics by name."""
    known: dict[str, Metric] = {"accuracy": task.accuracy, "auc": task.auc, "rmse": rmse}
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        single = isinstance(metrics, str) or not isinstance(metrics, Iterable)
        listed: Any = [] if metrics is None else [metrics] if single else metrics
        named = [(name_of(metric).lower(), metric) for metric in listed]
    found: dict[str, Metric] = {}
    for name, metric in named:
        function = known.get(metric.lower()) if isinstance(metric, str) else metric
        if not callable(function):
            names = ", ".join(map(repr, known))
            raise ArgumentError(f"a metric is {names} or a callable, not {metric!r:.80}")
        if name in found or name == "loss":
            raise ArgumentError(f"the name {name!r} is taken", hint="pass a dict of name to metric")
        found[name] = values_first(function)
    return found


def is_built_in(metric: Metric) -> bool:
    return metric is rmse or isinstance(getattr(metric, "__self__", None), Classification)


def rmse(output: Tensor, target: Tensor) -> float:
    values, targets = as_rows(output), as_rows(target)
    require_alike("rmse", values, targets)
    return float(np.sqrt(np.mean((values - targets) ** 2)))
