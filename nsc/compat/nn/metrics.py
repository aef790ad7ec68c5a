"""The metrics of `Trainer`, on lists of targets and outputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np

from nsc.arrays import Floats, Ints
from nsc.errors import ArgumentError


class Metric(StrEnum):
    MAE = auto()
    MSE = auto()
    RMSE = auto()
    R2 = auto()
    ACCURACY = auto()
    PRECISION_MACRO = auto()
    RECALL_MACRO = auto()
    F1_MACRO = auto()


def read_metrics(names: Iterable[str]) -> list[Metric]:
    try:
        return [Metric(name) for name in names]
    except ValueError as error:
        raise ArgumentError(str(error), hint=f"the metrics are {', '.join(Metric)}") from None


def compute_metrics(
    targets: Sequence[Any], outputs: Sequence[Any], names: Iterable[str], threshold: float = 0.5
) -> dict[str, float]:
    """A vector's class is its largest element; a scalar output is positive from `threshold`."""
    true, found = (np.array(x, np.float64).reshape(len(x), -1) for x in (targets, outputs))
    if true.shape != found.shape:
        raise ArgumentError(f"targets of shape {true.shape} do not fit outputs of {found.shape}")
    scores = _regression(true, found) | _classification(
        _classes(true, 0.5), _classes(found, threshold)
    )
    return {str(metric): float(scores[metric]) for metric in read_metrics(names)}


def _regression(true: Floats, found: Floats) -> dict[Metric, Any]:
    squared, spread = np.square(true - found).mean(), true.var()
    return {
        Metric.MAE: np.abs(true - found).mean(),
        Metric.MSE: squared,
        Metric.RMSE: np.sqrt(squared),
        Metric.R2: 1 - squared / spread if spread else squared == 0,
    }


def _classes(values: Floats, threshold: float) -> Ints:
    return values.argmax(1) if values.shape[1] > 1 else (values[:, 0] >= threshold).astype(np.int64)


def _classification(true: Ints, found: Ints) -> dict[Metric, Any]:
    classes = np.union1d(true, found)
    actual, claimed, hits = (
        np.bincount(labels, minlength=classes[-1] + 1)[classes]
        for labels in (true, found, true[true == found])
    )
    return {
        Metric.ACCURACY: hits.sum() / len(true),
        Metric.PRECISION_MACRO: (hits / claimed.clip(1)).mean(),
        Metric.RECALL_MACRO: (hits / actual.clip(1)).mean(),
        Metric.F1_MACRO: (2 * hits / (actual + claimed)).mean(),
    }
