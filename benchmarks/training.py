"""The training loop that nsc and the torch baselines share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

import nsc

Steps = Callable[[bool], Iterable[tuple[Tensor, Tensor]]]  # shuffle? -> outputs and targets
Place = tuple[Tensor, Any]  # a parameter, and an index into it
Loss = Callable[[Tensor, Tensor], Tensor]


class Trainer:
    """A side whose work is an epoch. `places` hold the weights of the template, in its order.

    Each place is filled from its own number, so all sides start from the same weights. What no
    place covers, such as torch's second bias of a gate, starts at zero.
    """

    threaded = True

    def __init__(self, places: Sequence[Place], steps: Steps, loss: Loss = mse_loss) -> None:
        self.places, self.steps, self.loss = places, steps, loss
        self.parameters = list(dict.fromkeys(parameter for parameter, _ in places))
        with torch.no_grad():
            for parameter in self.parameters:
                parameter.zero_()
            for number, (parameter, index) in enumerate(places):
                part = parameter[index]
                bound = (part.shape[-1] if part.ndim else 1) ** -0.5
                part.copy_(
                    torch.from_numpy(np.random.default_rng(number).uniform(-1, 1, part.shape))
                ).mul_(bound)

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters, lr=1e-3, fused=True)

    def run(self) -> None:
        for output, target in self.steps(True):
            self.optimiser.zero_grad()
            self.loss(output, target).backward()
            self.optimiser.step()

    def values(self) -> dict[str, Tensor]:
        """The outputs of an epoch in order and without updates, and the sum of its gradients."""
        outputs, targets = [], []
        for output, target in self.steps(False):
            self.loss(output, target).backward()
            outputs.append(output.detach())
            targets.append(target)
        gradients = {
            f"the gradient of weight {number}": parameter.grad[index]  # type: ignore[index]
            for number, (parameter, index) in enumerate(self.places)
        }
        return {"the outputs": torch.cat(outputs), "the targets": torch.cat(targets), **gradients}


def class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    return cross_entropy(logits, classes.long())


def whole(*parameters: Tensor) -> list[Place]:
    return [(parameter, ...) for parameter in parameters]


def draws(count: int, size: int, shuffle: bool) -> Sequence[Tensor]:
    """The positions of each batch."""
    return (torch.randperm(count) if shuffle else torch.arange(count)).split(size)


def nsc_trainer(
    model: nsc.Model, ground: Any, batch: int | None, by: str = "query", loss: Loss = mse_loss
) -> Trainer:
    """As in `nsc.fit`: every batch is cut anew, unless it is the whole dataset."""

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for part in [ground] if batch is None else ground.batches(batch, by=by, shuffle=shuffle):
            yield model(part), part.targets

    return Trainer(whole(*model.parameters()), steps, loss)


def members(offsets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The rows of these groups, end to end. Group i has rows `offsets[i]` to `offsets[i + 1]`."""
    sizes = offsets[groups + 1] - offsets[groups]
    return np.repeat(offsets[groups] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
