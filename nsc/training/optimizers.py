"""The optimiser and the scheduler, from the ways in which they can be given."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from nsc.errors import ArgumentError


def make_optimizer(
    given: Any, parameters: Sequence[Tensor], lr: float, weight_decay: float
) -> Optimizer:
    if given is None:
        fused = all(p.device.type in ("cpu", "cuda") and p.is_contiguous() for p in parameters)
        return torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=fused or None)
    if weight_decay:
        raise ArgumentError(
            "weight_decay is for the default Adam", hint="give it to your optimiser"
        )
    if callable(given):
        given = given(parameters, lr=lr) if _lacks_rate(given) else given(parameters)
    if not isinstance(given, Optimizer):
        raise ArgumentError(
            f"optimizer must be a torch optimiser or a function that makes one, not {given!r:.80}",
            hint="write optimizer=torch.optim.SGD",
        )
    if set(map(id, parameters)).isdisjoint(map(id, parameters_of(given))):
        raise ArgumentError(
            "the optimiser holds none of the model's parameters",
            hint="make it from model.parameters()",
        )
    return given


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def needs_closure(optimizer: Optimizer) -> bool:
    """Whether it computes the loss itself, several times a step, as L-BFGS does."""
    closure = inspect.signature(type(optimizer).step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def _lacks_rate(factory: Callable[..., Any]) -> bool:
    bound = getattr(factory, "keywords", {})
    return "lr" in inspect.signature(factory).parameters and "lr" not in bound


class Schedule:
    """Steps a scheduler when its kind expects it: after a batch, or after an epoch."""

    def __init__(self, given: Any, optimizer: Optimizer, maximize: bool) -> None:
        if isinstance(given, type) and not issubclass(given, lr_scheduler.ReduceLROnPlateau):
            name = given.__name__
            raise ArgumentError(
                f"scheduler is the class {name}",
                hint=f"write scheduler=lambda optimizer: {name}(optimizer, ...)",
            )
        self.scheduler = scheduler = given(optimizer) if callable(given) else given
        if given is not None and not hasattr(scheduler, "step"):
            raise ArgumentError(
                f"scheduler must be torch's or a function that makes one, not {given!r:.80}"
            )
        if getattr(scheduler, "optimizer", optimizer) is not optimizer:
            raise ArgumentError("the scheduler belongs to another optimiser")
        self.is_per_batch = isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
        self._on_plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        if self._on_plateau and scheduler.mode != (mode := "max" if maximize else "min"):
            raise ArgumentError(f"for what is monitored, ReduceLROnPlateau needs mode={mode!r}")

    def after_batch(self) -> None:
        if self.is_per_batch:
            self.scheduler.step()

    def after_epoch(self, monitored: float) -> None:
        if self._on_plateau:
            self.scheduler.step(monitored)
        elif self.scheduler is not None and not self.is_per_batch:
            self.scheduler.step()
