"""Accuracy and AUC, and what a run knows of how to read its values and targets."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nsc.arrays import Floats, Ints, Mask
from nsc.compiler import ir
from nsc.errors import ArgumentError, DataError, warn
from nsc.training.losses import Loss, one_hot

_ON_LOGITS = (
    "bce",
    nn.BCEWithLogitsLoss,
    nn.MultiLabelSoftMarginLoss,
    functional.binary_cross_entropy_with_logits,
    functional.multilabel_soft_margin_loss,
)
_ON_PROBABILITIES = (nn.BCELoss, functional.binary_cross_entropy)
_ON_TARGETS = (
    "mse",
    *(nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss),
    *(functional.mse_loss, functional.l1_loss, functional.smooth_l1_loss, functional.huber_loss),
)
_SLACK = 0.02  # by which shares that were rounded may miss a sum of 1


class Clues(NamedTuple):
    """What some targets, and the rules, say of the task. Clues of several parts join by `any`."""

    signed: bool = False  # a target is negative, so they are -1 and 1
    several: bool = False  # a query has several labels or none, and not one class
    squashed: bool = False  # the rules end in a function that gives probabilities

    @staticmethod
    def of(targets: Floats | Ints, squashed: bool) -> Clues:
        rows = targets.reshape(len(targets), -1)
        signed = bool(rows.min() < 0)
        counts = ((rows + 1) / 2 if signed else rows).sum(axis=1)
        return Clues(signed, not np.allclose(counts, 1, atol=_SLACK), squashed)


def is_squashed(program: ir.Program) -> bool:
    """Whether the outputs come from sigmoids or softmaxes, with no weight or function after."""
    waiting, seen = list(program.outputs), set()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        match node.op:
            case ir.Unary("sigmoid") | ir.Simplex():
                pass
            case ir.State(number):
                waiting.append(program.feedback[number])
            case ir.Binary("div") if isinstance(node.inputs[1].op, ir.Count):  # a mean
                waiting.append(node.inputs[0])
            case ir.Gather() | ir.Repeat() | ir.Reduce() | ir.Take() | ir.Concat():
                waiting += node.inputs
            case ir.Binary("mul"):
                waiting += node.inputs
            case _:
                return False
    return True


class Classification:
    """One is shared by all parts of a run, so every epoch and part is scored in the same way."""

    def __init__(self, loss: Loss | None, threshold: float | None) -> None:
        if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise ArgumentError(f"threshold must be a number, not {threshold!r:.80}")
        self._loss, self._threshold, self._clues = loss, threshold, Clues()
        self._told: set[str] = set()
        self._is_observed = False  # until then, values are only tried for their shapes

    def observe(self, *clues: Clues) -> None:
        """Call it for each part, before any is scored."""
        self._clues = Clues(*map(any, zip(self._clues, *clues, strict=True)))
        self._is_observed = True

    def accuracy(self, output: Tensor, target: Tensor) -> float:
        """How often the largest value is the query's class, or an element is on the right side."""
        values, truth, exclusive = self._classes("accuracy", output, target)
        if np.isnan(values).any():
            return np.nan
        if exclusive:
            if self._threshold is not None:
                self._tell(
                    "threshold has no effect, as accuracy takes each query's largest value",
                    'for labels that do not exclude each other, pass loss="bce"',
                )
            return float(truth[np.arange(len(values)), values.argmax(axis=1)].mean())
        return float(((values > self._cut(values)) == truth).mean())

    def auc(self, output: Tensor, target: Tensor) -> float:
        """The area under the ROC curve; of several labels or classes, the mean of theirs."""
        values, truth, exclusive = self._classes("auc", output, target)
        if np.isnan(values).any():
            return np.nan
        if exclusive and not (values.min() >= 0 and np.allclose(values.sum(1), 1, atol=1e-3)):
            values = torch.from_numpy(values).log_softmax(dim=1).numpy()
        columns = zip(values.T, truth.T, strict=True)
        areas = [_area(scores, own) for scores, own in columns if own.any() and not own.all()]
        if not areas:
            self._tell("auc is NaN, as all the queries are of one class")
        return float(np.mean(areas)) if areas else np.nan

    def _cut(self, values: Floats) -> float:
        if self._threshold is not None:
            return self._threshold
        if self._clues.signed or self._loss_is(_ON_LOGITS):
            return 0
        if self._loss_is(_ON_PROBABILITIES + _ON_TARGETS):
            return 0.5
        in_range = values.min() >= 0 and values.max() <= 1
        cuts_differ = ((values > 0) & (values <= 0.5)).any()
        if cuts_differ and not (in_range and self._clues.squashed):
            self._tell(
                "the cut of accuracy was guessed: 0.5 if all values lie in [0, 1], else 0",
                "pass threshold=0 for logits or threshold=0.5 for probabilities, "
                'or the loss that the model learns by, such as loss="bce"',
            )
        return 0.5 if in_range else 0

    def _classes(self, metric: str, output: Tensor, target: Tensor) -> tuple[Floats, Mask, bool]:
        """The values, which of them should be high, and whether a query has just one such."""
        values, targets = as_rows(output), as_rows(target)
        width = values.shape[1]
        if targets.shape[1] == 1 < width:
            if not (fits := np.isin(targets, np.arange(width))).all():
                odd = targets[~fits][0]
                raise DataError(f"{metric} takes the class numbers 0 to {width - 1}, not {odd:g}")
            return values, one_hot(targets, width) == 1, True
        require_alike(metric, values, targets)
        if (np.abs(targets) == 1).all():
            targets = (targets + 1) / 2
        if (odd := targets[(targets < 0) | (targets > 1)]).size:
            raise DataError(
                f"{metric} takes targets from 0 to 1, or of -1 and 1, but one is {odd[0]:g}",
                hint='for numbers use "rmse"; for more classes, give the rules an output for each',
            )
        per_label = self._clues.several or self._loss_is(_ON_LOGITS + _ON_PROBABILITIES)
        if width == 1 or per_label:
            return values, targets > 0.5, False
        return values, targets == targets.max(axis=1, keepdims=True), True

    def _loss_is(self, kinds: tuple[Any, ...]) -> bool:
        loss = self._loss.func if isinstance(self._loss, partial) else self._loss
        return any(isinstance(loss, k) if isinstance(k, type) else loss == k for k in kinds)

    def _tell(self, message: str, hint: str | None = None) -> None:
        if self._is_observed and message not in self._told:
            self._told.add(message)
            warn(message, hint=hint)


def as_rows(tensor: Tensor) -> Floats:
    return tensor.double().reshape(len(tensor), -1).numpy()


def require_alike(metric: str, values: Floats, targets: Floats) -> None:
    if values.shape != targets.shape:
        widths = f"values of width {values.shape[1]} with targets of width {targets.shape[1]}"
        raise DataError(f"{metric} cannot compare {widths}")


def _area(scores: Floats, positive: Mask) -> float:
    """The chance that a positive scores above a negative, a tie counting half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))
