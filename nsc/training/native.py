"""The steps of `fit` as generated code: when that is possible, and the epochs that it runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from time import perf_counter

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules import module as registry

from nsc.arrays import Floats, Ints
from nsc.backends.native import jobs
from nsc.backends.native.parts import best_parts
from nsc.backends.native.trainer import Trainer, looked_up
from nsc.batching.batch import Batch
from nsc.batching.ground import Batches
from nsc.compiler import ir, losses
from nsc.compiler.build import Builder
from nsc.compiler.checker import checked
from nsc.language.shapes import SCALAR, size, tensor_shape
from nsc.model import Model
from nsc.model.core import Core
from nsc.training.evaluation import Scorer
from nsc.training.optimizers import parameters_of
from nsc.training.rules import Updates, leaves_unread_rows, obstacle_in
from nsc.tuning import TUNING

_LOSSES = {
    "mse": losses.squared_error,
    "bce": losses.binary_entropy,
    "cross_entropy": losses.cross_entropy,
}
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")
_SECONDS = 0.05  # of one native call, so that Ctrl-C and the progress bar need not wait


class NativeSteps:
    def __init__(
        self,
        train: Scorer,
        optimizer: torch.optim.Optimizer,
        clip: float | None,
        batches: Sequence[Batch],
    ) -> None:
        self.train, self.optimizer, self.clip = train, optimizer, math.inf if clip is None else clip
        self._core, self._ground = Core(train.model), train.data.ground
        self._batches, self._trainers = batches, dict[object, Trainer]()
        self.steps_per_call = 1
        if len(batches) == 1:
            self._batches = train.grouped(None)  # type: ignore[assignment]

    def obstacle(self, steps: int) -> str | None:
        """Why so many steps are to be torch's, if they are."""
        train, core = self.train, self._core
        if train.module is not train.model or type(train.model).forward is not Model.forward:
            return "the model is inside another module"
        if train.ranks.count > 1:
            return "several processes train together"
        if reason := core.runtime.obstacle(core.like) or self._of_loss():
            return reason
        if any(table.is_live for table in self._ground.tables):
            return "some facts are tensors"
        if reason := obstacle_in(self.optimizer) or self._of_weights():
            return reason
        dispatcher, variant = core.dispatcher(self._sample), self._sample.cut.variant
        if dispatcher.obstacle or variant is None:
            return dispatcher.obstacle
        if dispatcher.is_heavy(variant, len(self._sample)):
            return "a batch has sums that are large enough for torch's threads"
        if steps < TUNING.fewest_steps and not dispatcher.is_worth_a_kernel(self._sample):
            return "so few steps would not repay generating code"
        self._trainer = self._for_learned_weights()
        return None if self._trainer.routine.plan.wanted else "no weight is learned"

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

    def _of_weights(self) -> str | None:
        model, tensors = self.train.model, self._core.tensors()
        hooks = [getattr(model, f"_{name}") for name in _HOOKS]
        hooks += [getattr(registry, f"_global_{name}") for name in _HOOKS]
        hooks += [t._backward_hooks or t._post_accumulate_grad_hooks for t in tensors]
        if any(hooks) or "forward" in vars(model) or torch.is_anomaly_enabled():
            return "the model has hooks"
        if not all(t.is_leaf and t.is_contiguous() for t in tensors):
            return "a weight is computed from others, or is not contiguous"
        if len({t.data_ptr() for t in tensors}) < len(tensors):
            return "two weights are one tensor"
        return None

    @property
    def _loss(self) -> str:
        assert self.train.objective and self.train.objective.built_in
        return self.train.objective.built_in

    @property
    def _targets(self) -> Tensor:
        assert self.train.objective
        shape = tensor_shape(self.train.data.shape)
        return self.train.objective.form(shape, self.train.batch_length).targets

    @cached_property
    def _rows(self) -> Ints:
        """Of each query, in the model's output."""
        return np.concatenate(self._ground.full.queries.seeds(self._ground.rows))

    def _for_learned_weights(self) -> Trainer:
        tensors, held = self._core.tensors(), set(parameters_of(self.optimizer))
        wanted = tuple(tensor.requires_grad and tensor in held for tensor in tensors)
        threads, groups = jobs.thread_count(), self.optimizer.param_groups
        key = wanted, threads, self._core.like.dtype, self._core.is_training
        if key not in self._trainers:
            sparse = {p for group in groups if leaves_unread_rows(group) for p in group["params"]}
            self._trainers = {key: self._made(wanted, threads, [t in sparse for t in tensors])}
        return self._trainers[key]

    def _made(self, wanted: Sequence[bool], threads: int, is_sparse: Sequence[bool]) -> Trainer:
        data, sample, like = self.train.data, self._sample, self._core.like
        dispatcher = self._core.dispatcher(sample)
        tailored = dispatcher.tailored(sample)
        tables = [*sample.tables, *tailored.tables]
        number = sample.outputs.item(0)
        values, kept = tailored.program.outputs[number], 1 + bool(self.train.metrics)
        space = values.space or 0
        columns = [self._targets.reshape(len(data), -1).to(like.dtype)]
        if data.importance is not None:
            columns.append(torch.from_numpy(data.importance).to(like.dtype)[:, None])

        def with_loss() -> ir.Program:
            make, link = Builder(values.space, values.origin), tailored.queries[values.space]
            targets, *importance = (
                ir.Node(ir.Data(table, link), (), make.space, own.shape[1], make.origin)
                for table, own in enumerate(columns, len(tables))
            )
            loss = make.chain("mul", [_LOSSES[self._loss](make, values, targets), *importance])
            outputs, shapes = (loss, values)[:kept], (SCALAR, data.shape)[:kept]
            return checked(replace(tailored.program, outputs=outputs, shapes=shapes))

        key = tailored.key, number, self._loss, *(c.shape[1] for c in columns), kept, wanted
        routine = dispatcher.learning(key, with_loss, lambda node: wanted[node.op.number])  # type: ignore[attr-defined]
        rows, count = torch.from_numpy(self._rows), tailored.cutter.wiring.sizes[space]
        by_row = (own.new_zeros(count, own.shape[1]).index_copy_(0, rows, own) for own in columns)
        given = dict(enumerate(by_row, len(tables)))
        read = {
            table: given[table] if table in given else tables[table].fixed(like.dtype, like.device)
            for table in routine.plan.tables
        }
        positions, ends = self.train.grouped(None).first_groups()

        def cut(groups: int) -> Ints:
            frame = tailored.cutter.cut({space: self._rows[positions[: ends[groups - 1]]]})
            assert frame.cut
            return frame.cut.record

        has_sparse = any(is_sparse[node.op.number] for node in looked_up(routine))  # type: ignore[attr-defined]
        way = best_parts(routine.plan, cut, len(ends), threads, is_one_each=has_sparse)
        return Trainer(routine, tailored.cutter, read, *way)

    @contextmanager
    def epoch(self, seed: int) -> Iterator[Epoch]:
        """To be called after `obstacle` has found none."""
        batches, trainer, tensors = self._batches, self._trainer, self._core.tensors()
        assert isinstance(batches, Batches)
        positions, bounds = batches.next_pass(), batches.bounds(trainer.parts)
        elements = 1 if self._loss == "cross_entropy" else size(self.train.data.shape)
        scales = 1 / (elements * np.diff(bounds[:: trainer.parts]))
        results = trainer.begin(self._rows[positions], bounds, scales, seed << 30)
        epoch = Epoch(self, trainer, tensors, positions, bounds, results, elements)
        try:
            yield epoch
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
        plan = trainer.routine.plan
        self._inputs = [tensors[node.op.number] for node in plan.region.inputs]  # type: ignore[attr-defined]
        self._learned = [tensors[node.op.number] for node in plan.wanted]  # type: ignore[attr-defined]
        self._open()

    def _open(self) -> None:
        self._updates, self._first = Updates(self._steps.optimizer, self._learned), self.step
        own = self._updates
        self._trainer.hold(self._inputs, own.learners, own.rules, self._steps.clip)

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
        steps, updates, start = self._steps, self._updates, perf_counter()
        if count or updates.is_starting:  # the rules may have changed
            updates.steps = self.step - self._first
            updates.refresh()
            updates.is_starting &= not updates.steps
        count = 1 if updates.is_starting else count or steps.steps_per_call
        count = min(count, len(self._bounds) - 1 - self.step)
        steps.optimizer._opt_called = True  # type: ignore[attr-defined]  # schedulers ask for it
        is_fine = self._trainer.run(self.step + count)
        steps.steps_per_call = int(count * _SECONDS / (perf_counter() - start + 1e-6)) + 1
        return is_fine

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Meanwhile torch takes the next step, with the optimiser's true state."""
        self.close()
        self._first, self._updates = self.step, Updates(self._steps.optimizer, ())
        yield
        self._trainer.step += 1
        self._open()

    def take(self, output: Tensor | None, loss: float) -> None:
        """The results of the step that torch took."""
        rows = slice(*self._bounds[self.step : self.step + 2])
        self._results[0][rows] = loss * self._elements
        for own in self._results[1:]:
            assert output is not None
            own[rows] = output.detach().reshape(len(output), -1).numpy()
