"""The steps of `fit` as generated code: when that is possible, and the epochs that it runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Floats, Ints
from nsc.backends.native import jobs
from nsc.backends.native.trainer import Trainer
from nsc.batching.batch import Batch
from nsc.batching.ground import Batches
from nsc.compiler import losses
from nsc.language.shapes import size, tensor_shape
from nsc.model import Model
from nsc.model.core import Core
from nsc.training.evaluation import Scorer
from nsc.training.optimizers import parameters_of
from nsc.training.rules import Updates, leaves_unread_rows, obstacle_in
from nsc.training.trainers import Criterion, obstacle_to_steps, trainer_for

_LOSSES = {
    "mse": losses.squared_error,
    "bce": losses.binary_entropy,
    "cross_entropy": losses.cross_entropy,
}


class NativeSteps:
    def __init__(
        self,
        train: Scorer,
        optimizer: torch.optim.Optimizer,
        clip: float | None,
        batches: Sequence[Batch],
    ) -> None:
        self.train, self.optimizer, self.clip = train, optimizer, math.inf if clip is None else clip
        self._core = Core(train.model)
        self._batches, self._trainers = batches, dict[object, Trainer]()
        if len(batches) == 1:
            self._batches = train.grouped(None)  # type: ignore[assignment]

    def obstacle(self, steps: int) -> str | None:
        """Why so many steps are to be torch's, if they are."""
        train, core = self.train, self._core
        if train.module is not train.model or type(train.model).forward is not Model.forward:
            return "the model is inside another module"
        if train.ranks.count > 1:
            return "several processes train together"
        if reason := self._of_loss() or obstacle_in(self.optimizer):
            return reason
        if reason := obstacle_to_steps(core, self._sample, steps):
            return reason
        self._trainer = self._for_learned_weights()
        return None if self._trainer.learned else "no weight is learned"

    @cached_property
    def _sample(self) -> Batch:
        return self.train.grouped(None)[0]

    def _of_loss(self) -> str | None:
        objective, data = self.train.objective, self.train.data
        if objective is None or objective.built_in is None:
            return "the loss is not built in"
        return (
            None if objective.acts_as_built_in(tensor_shape(data.shape)) else "the loss is torch's"
        )

    @cached_property
    def _criterion(self) -> Criterion:
        train, data, objective = self.train, self.train.data, self.train.objective
        assert objective and objective.built_in
        loss = _LOSSES[objective.built_in]
        targets = objective.form(tensor_shape(data.shape), train.batch_length).targets
        return Criterion(
            data.ground, loss, targets, data.importance, keeps_values=bool(train.metrics)
        )

    def _for_learned_weights(self) -> Trainer:
        core, tensors, held = self._core, self._core.tensors(), set(parameters_of(self.optimizer))
        wanted = frozenset(n for n, own in enumerate(tensors) if own.requires_grad and own in held)
        key = wanted, jobs.thread_count(), core.like.dtype, core.is_training
        if key not in self._trainers:
            groups = filter(leaves_unread_rows, self.optimizer.param_groups)
            staying = {parameter for group in groups for parameter in group["params"]}
            sparse = {number for number in wanted if tensors[number] in staying}
            batches = self.train.grouped(None)
            self._trainers = {key: trainer_for(core, self._criterion, batches, wanted, sparse)}
        return self._trainers[key]

    @contextmanager
    def epoch(self, seed: int, leaves_gradients: bool) -> Iterator[Epoch]:
        """To be called after `obstacle` has found none. It can leave the last step's `.grad`."""
        batches, trainer, tensors = self._batches, self._trainer, self._core.tensors()
        assert isinstance(batches, Batches)
        positions, bounds = batches.next_pass(), batches.bounds(trainer.parts)
        elements = (
            1 if self._criterion.loss is losses.cross_entropy else size(self.train.data.shape)
        )
        scales = 1 / (elements * np.diff(bounds[:: trainer.parts]))
        results = trainer.begin(self._criterion.rows[positions], bounds, scales, seed << 30)
        epoch = Epoch(self, trainer, tensors, positions, bounds, results, elements)
        gradients = trainer.keep_gradient(len(scales) - 1) if leaves_gradients else None
        try:
            yield epoch
            if gradients and not epoch.ended_in_torch:
                for number, gradient in zip(trainer.learned, gradients(), strict=True):
                    tensors[number].grad = gradient
        finally:
            epoch.close()


class Epoch:
    """The steps of one pass over the batches, and their results."""

    def __init__(
        self,
        steps: NativeSteps,
        trainer: Trainer,
        tensors: Sequence[Tensor],
        positions: Ints,
        bounds: Ints,
        results: Sequence[Floats],
        elements: int,
    ) -> None:
        self._steps, self._trainer, self._elements = steps, trainer, elements
        self.positions, self._bounds, self._results = positions, bounds[:: trainer.parts], results
        self.ended_in_torch = False
        self._tensors, self._learned = tensors, [tensors[number] for number in trainer.learned]
        self._open()

    def _open(self) -> None:
        self._updates, self._first = Updates(self._steps.optimizer, self._learned), self.step
        own = self._updates
        self._trainer.hold(self._tensors, own.learners, own.rules, self._steps.clip)

    def close(self) -> None:
        self._updates.steps = self.step - self._first
        self._updates.close()

    @property
    def step(self) -> int:
        return self._trainer.step

    @property
    def loss(self) -> float:
        return self._results[0].sum(dtype=np.float64).item() / (
            self._elements * len(self.positions)
        )

    @property
    def values(self) -> list[Tensor]:
        shape = tensor_shape(self._steps.train.data.shape)
        return [torch.from_numpy(own).view(len(own), *shape) for own in self._results[1:]]

    def run(self, count: int | None) -> bool:
        """Take so many steps, or those of a moment. Gives False at one that is not finite."""
        updates = self._updates
        if count or updates.is_starting:  # the rules may have changed
            updates.steps = self.step - self._first
            updates.refresh()
            updates.is_starting &= not updates.steps
        count = 1 if updates.is_starting else count or self._trainer.steps_per_moment
        self._steps.optimizer._opt_called = True  # type: ignore[attr-defined]  # schedulers ask
        return self._trainer.run(min(self.step + count, len(self._bounds) - 1))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Meanwhile torch takes the next step, with the optimiser's true state."""
        self.close()
        self._first, self._updates = self.step, Updates(self._steps.optimizer, ())
        yield
        self._trainer.step += 1
        self.ended_in_torch = self.step == len(self._bounds) - 1
        self._open()

    def take(self, output: Tensor | None, loss: float) -> None:
        """The results of the step that torch took."""
        rows = slice(*self._bounds[self.step : self.step + 2])
        self._results[0][rows] = loss * self._elements
        for own in self._results[1:]:
            assert output is not None
            own[rows] = output.detach().reshape(len(output), -1).numpy()
