"""A loss, and the targets of some queries in the form that it takes."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nsc.arrays import Floats, Ints
from nsc.errors import ArgumentError, DataError, warn
from nsc.language.shapes import size
from nsc.training.labels import Labelled
from nsc.training.signatures import values_first

Loss: TypeAlias = str | Callable[[Tensor, Tensor], Tensor]

LOSSES: dict[str, Callable[..., Tensor]] = {
    "mse": functional.mse_loss,
    "bce": functional.binary_cross_entropy_with_logits,
    "cross_entropy": functional.cross_entropy,
}


_MODULES = {
    "mse": torch.nn.MSELoss,
    "bce": torch.nn.BCEWithLogitsLoss,
    "cross_entropy": torch.nn.CrossEntropyLoss,
}


def require_loss(loss: Any) -> None:
    if isinstance(loss, type):
        raise ArgumentError(f"loss is the class {loss.__name__}", hint=f"write {loss.__name__}()")
    if not (loss in LOSSES if isinstance(loss, str) else callable(loss)):
        names = ", ".join(map(repr, LOSSES))
        raise ArgumentError(f"loss must be {names} or a callable, not {loss!r:.80}")


def built_in(loss: Loss) -> str | None:
    """The name of the loss, if it is one of ours or torch's equal of that, with no option set."""
    for name, function in LOSSES.items():
        is_plain = type(loss) is _MODULES[name] and _settings(loss) == _settings(_MODULES[name]())
        if loss == name or loss is function or is_plain:
            return name
    return None


def _settings(module: Any) -> dict[str, Any]:
    """They include its hooks. Of a tensor it only matters that there is one."""
    return vars(module) | {"_buffers": len([*module.buffers()])}


def name_of(function: Any) -> str:
    if isinstance(function, str):
        return function
    return getattr(function, "__name__", type(function).__name__).strip("<>")


@dataclass(frozen=True, slots=True)
class _Form:
    shape: tuple[int, ...]  # in which the loss takes a query's value
    targets: Tensor


class Objective:
    """The mean over queries of importance times loss. No target is ever broadcast."""

    def __init__(self, loss: Loss, data: Labelled, like: Tensor) -> None:
        self.built_in = built_in(loss)
        self._loss: Loss = loss if isinstance(loss, str) else values_first(loss)
        self._data, self._like = data, like
        self._forms: dict[tuple[int, ...], _Form] = {}
        importance = data.importance
        self._importance = None if importance is None else self._tensor(importance)

    def __call__(self, output: Tensor, positions: Ints) -> Tensor:
        """The loss of the queries at these positions, given their values."""
        if not isinstance(output, Tensor) or output.shape[:1] != positions.shape:
            found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ArgumentError(
                f"the model must give a row for each of {len(positions)} queries, not {found}"
            )
        form = self.form(output.shape[1:], len(positions))
        rows = torch.from_numpy(positions).to(self._like.device)
        if output.shape[1:] != form.shape:
            output = output.reshape(-1, *form.shape)
        targets = form.targets.index_select(0, rows)
        if not isinstance(self._loss, str):
            losses = self._checked(self._loss(output, targets), len(output))
        elif self._importance is None:
            return LOSSES[self._loss](output, targets)
        else:
            losses = LOSSES[self._loss](output, targets, reduction="none")
        if self._importance is not None:
            losses = losses.reshape(len(output), -1) * self._importance[rows, None]
        return losses.mean() if losses.ndim else losses

    def form(self, shape: tuple[int, ...], batch_size: int) -> _Form:
        """How values of this shape meet their targets; an error if they cannot."""
        if shape not in self._forms:
            if self._loss == "cross_entropy":
                form = self._for_softmax(tuple(shape))
            elif isinstance(self._loss, str):
                form = self._element_wise(tuple(shape))
            else:
                form = self._for_callable(self._loss, tuple(shape), batch_size)
            self._forms[shape] = form
        return self._forms[shape]

    def acts_as_built_in(self, shape: tuple[int, ...]) -> bool:
        """Whether torch's equal of a built-in loss gets just the targets that ours would."""
        if isinstance(self._loss, str):
            return True
        targets = self._forms[shape].targets
        if self._importance is not None or (self.built_in == "cross_entropy" and len(shape) != 1):
            return False
        if targets.is_floating_point():
            return targets.shape[1:] == shape
        are_classes = 0 <= int(targets.min()) <= int(targets.max()) < size(shape)
        return self.built_in == "cross_entropy" and are_classes

    def _element_wise(self, shape: tuple[int, ...]) -> _Form:
        data, width = self._data, size(shape)
        if data.has_classes and width == 1 and self._loss == "mse":
            raise DataError(
                f"the query {data.describe(0)} has a class label, which is no number for mse",
                hint='use loss="bce"',
            )
        if data.has_classes:
            _require_class_numbers(data, max(width, 2))
        targets = one_hot(data.targets, width) if data.has_classes and width > 1 else data.targets
        if not pairs_up(shape, targets.shape[1:]):
            numbers = size(targets.shape[1:]) == 1
            hint = 'for class numbers use loss="cross_entropy"; else ' if numbers else ""
            raise data.misfit(width, f"{hint}give as many targets as the rules give outputs")
        if self._loss == "bce":
            hint = 'for labels of -1 and 1, or for any numbers, use loss="mse"'
            data.refuse((targets < 0) | (targets > 1), "bce takes 0 to 1", hint)
        return _Form(shape, self._tensor(targets.reshape(-1, *shape)))

    def _for_softmax(self, shape: tuple[int, ...]) -> _Form:
        data, width = self._data, size(shape)
        targets = data.targets.reshape(len(data), -1)
        if targets.shape[1] not in (1, width):
            raise data.misfit(width, "cross_entropy takes a class number, or a share per class")
        if width == 1 or width not in shape:
            raise DataError(
                f"cross_entropy needs a logit for each class, but the value of {data.describe(0)} "
                + ("has width 1" if width == 1 else "is a matrix"),
                hint='for two classes and one logit use loss="bce"',
            )
        if targets.shape[1] == 1:
            _require_class_numbers(data, width)
            return _Form((width,), self._tensor(targets[:, 0], torch.int64))
        data.refuse(targets < 0, "cross_entropy takes no negative share")
        if (off := np.abs(targets.sum(axis=1) - 1) > 0.02).any():
            warn(
                f"the target of {data.describe(int(off.argmax()))} does not add up to 1",
                hint='for labels that do not exclude each other use loss="bce"',
            )
        return _Form((width,), self._tensor(targets))

    def _for_callable(
        self, loss: Callable[..., Tensor], shape: tuple[int, ...], batch_size: int
    ) -> _Form:
        """Where the widths differ, only the loss knows whether that is meant, so it is tried.

        The trial has a number of rows that no width equals, so that nothing can broadcast.
        """
        data, targets = self._data, self._data.targets
        if data.has_classes:
            _require_class_numbers(data, max(size(shape), 2))
        if pairs_up(shape, targets.shape[1:]):
            return _Form(shape, self._tensor(targets.reshape(-1, *shape)))
        shape = shape if size(shape) > 1 else ()
        targets = targets if size(targets.shape[1:]) > 1 else targets.reshape(-1)
        count = batch_size
        while count in (1, *shape, *targets.shape[1:]):
            count += batch_size
        dtypes = [torch.int64] if data.has_classes else [self._like.dtype]
        if targets.ndim == 1 and (targets % 1 == 0).all():
            dtypes.append(torch.int64)
        for dtype in dtypes:
            form = _Form(shape, self._tensor(targets, dtype))
            trial = form.targets[torch.arange(count) % len(data)]
            try:
                with warnings.catch_warnings(action="ignore"):
                    loss(self._like.new_full((count, *shape), 0.5).requires_grad_(), trial)
            except (RuntimeError, ValueError, IndexError) as error:
                failure = error
            else:
                return form
        raise data.misfit(size(shape), f"the loss does not take them: {failure}") from failure

    def _checked(self, losses: Any, count: int) -> Tensor:
        if not isinstance(losses, Tensor):
            raise ArgumentError(f"the loss must return a tensor, not {type(losses).__name__}")
        if self._importance is not None and losses.shape[:1] != (count,):
            raise ArgumentError(
                "the queries differ in importance, so the loss must return a row for each",
                hint='give it reduction="none"',
            )
        return losses

    def _tensor(self, array: Floats | Ints, dtype: torch.dtype | None = None) -> Tensor:
        return torch.tensor(array, dtype=dtype or self._like.dtype, device=self._like.device)


def pairs_up(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether two shapes have the same elements, as a row and a column do."""
    return [n for n in one if n != 1] == [n for n in other if n != 1]


def one_hot(numbers: Floats | Ints, width: int) -> Floats:
    return (numbers.reshape(-1, 1) == np.arange(width)).astype(np.float64)


def _require_class_numbers(data: Labelled, count: int) -> None:
    targets = data.targets
    data.refuse(
        (targets % 1 != 0) | (targets < 0) | (targets >= count),
        f"its value has room for the class numbers 0 to {count - 1} only",
        "give the rules an output for each class"
        + ("" if data.has_classes else "; add_queries(..., classes=True) takes numbers as labels"),
    )
