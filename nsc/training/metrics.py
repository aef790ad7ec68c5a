"""Scores of all the values of a dataset against their targets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nsc.arrays import Floats, Mask
from nsc.errors import ArgumentError, DataError, warn
from nsc.training.losses import Loss, name_of, one_hot

Metric: TypeAlias = Callable[[Tensor, Tensor], Any]
Metrics: TypeAlias = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]

HIGHER_IS_BETTER = {"loss": False, "accuracy": True, "auc": True, "rmse": False}

_ON_LOGITS = ("bce", torch.nn.BCEWithLogitsLoss, functional.binary_cross_entropy_with_logits)
_ON_TARGETS = ("mse", torch.nn.MSELoss, functional.mse_loss, torch.nn.L1Loss, functional.l1_loss)


def chosen(
    metrics: Metrics | None, loss: Loss | None, threshold: float | None = None
) -> dict[str, Metric]:
    """The metrics by name. The loss tells whether a single value is a logit."""
    logits = next(
        (
            kind is _ON_LOGITS
            for kind in (_ON_LOGITS, _ON_TARGETS)
            if loss in kind or type(loss) in kind
        ),
        None,
    )
    known: dict[str, Metric] = {
        "accuracy": partial(accuracy, logits=logits, threshold=threshold),
        "auc": auc,
        "rmse": rmse,
    }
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
        found[name] = function
    return found


def is_built_in(metric: Metric) -> bool:
    return getattr(metric, "func", metric) in (accuracy, auc, rmse)


def accuracy(
    output: Tensor, target: Tensor, *, logits: bool | None = None, threshold: float | None = None
) -> float:
    """The share of queries whose largest value is their class, or of elements on the right side."""
    values, truth, exclusive = _classes("accuracy", output, target)
    if np.isnan(values).any():
        return np.nan
    if exclusive:
        return float(truth[np.arange(len(values)), values.argmax(axis=1)].mean())
    if threshold is None:
        if logits is None:
            logits = bool(values.min() < 0 or values.max() > 1)
        threshold = 0.0 if logits or target.min() < 0 else 0.5
    return float(((values > threshold) == truth).mean())


def auc(output: Tensor, target: Tensor) -> float:
    """The area under the ROC curve; of several classes, the mean of each against the rest."""
    values, truth, exclusive = _classes("auc", output, target)
    if np.isnan(values).any():
        return np.nan
    if exclusive and not (values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-3)):
        values = torch.from_numpy(values).log_softmax(dim=1).numpy()
    columns = zip(values.T, truth.T, strict=True)
    areas = [_area(scores, own) for scores, own in columns if own.any() and not own.all()]
    if not areas:
        warn("auc is NaN, as all the queries are of one class")
    return float(np.mean(areas)) if areas else np.nan


def rmse(output: Tensor, target: Tensor) -> float:
    values, targets = _rows(output), _rows(target)
    if values.shape != targets.shape:
        raise _misfit("rmse", values, targets)
    return float(np.sqrt(np.mean((values - targets) ** 2)))


def _area(scores: Floats, positive: Mask) -> float:
    """The chance that a positive scores above a negative, a tie counting half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def _classes(metric: str, output: Tensor, target: Tensor) -> tuple[Floats, Mask, bool]:
    """The values, which of them should be high, and whether a query has just one such."""
    values, targets = _rows(output), _rows(target)
    width = values.shape[1]
    if targets.shape[1] == 1 < width:
        if not (fits := np.isin(targets, np.arange(width))).all():
            odd = targets[~fits][0]
            raise DataError(f"{metric} takes the class numbers 0 to {width - 1}, not {odd:g}")
        targets = one_hot(targets, width)
    if values.shape != targets.shape:
        raise _misfit(metric, values, targets)
    if (np.abs(targets) == 1).all():
        targets = (targets + 1) / 2
    if (odd := targets[(targets < 0) | (targets > 1)]).size:
        raise DataError(
            f"{metric} takes targets from 0 to 1, or of -1 and 1, but one is {odd[0]:g}",
            hint='for numbers use "rmse"; for more classes, give the rules an output for each',
        )
    if width > 1 and np.allclose(targets.sum(axis=1), 1, atol=0.02):
        return values, targets == targets.max(axis=1, keepdims=True), True
    return values, targets > 0.5, False


def _rows(tensor: Tensor) -> Floats:
    return tensor.double().reshape(len(tensor), -1).numpy()


def _misfit(metric: str, values: Floats, targets: Floats) -> DataError:
    widths = f"values of width {values.shape[1]} with targets of width {targets.shape[1]}"
    return DataError(f"{metric} cannot compare {widths}")
