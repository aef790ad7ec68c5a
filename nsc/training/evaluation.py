"""Measuring a model on labelled queries, without changing it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Ints
from nsc.batching.batch import Batch
from nsc.batching.ground import Batches, Ground
from nsc.data import Dataset
from nsc.errors import ArgumentError, TrainingError, warn
from nsc.language.shapes import tensor_shape
from nsc.model import Model
from nsc.model.core import Core
from nsc.model.inspection import Fault
from nsc.module_mode import evaluating
from nsc.training.arguments import unwrapped
from nsc.training.classification import Classification, Clues, is_squashed
from nsc.training.faults import loss_fault
from nsc.training.labels import agree_on_classes, grounded, labelled
from nsc.training.losses import Loss, Objective, require_loss
from nsc.training.metrics import Metric, Metrics, chosen, is_built_in
from nsc.training.ranks import Ranks


def evaluate(
    model: torch.nn.Module,
    data: Ground | Dataset,
    metrics: Metrics = (),
    *,
    loss: Loss | None = None,
    threshold: float | None = None,
    batch_size: int | None = None,
    batch_by: str | int = "query",
) -> dict[str, float]:
    """Score a model in evaluation mode: a dict with the loss, if one is given, and each metric.

    Masked queries are left out, with a warning.

    Args:
        model: a compiled model. In DistributedDataParallel, it is scored on the data of all ranks.
        data: a ground dataset, or a dataset to ground.
        metrics: "accuracy", "auc", "rmse", a function, a list of these, or a dict that names them.
        loss: as in `fit`. It also tells accuracy whether the values are logits or probabilities.
        threshold: where accuracy cuts a single value: by default 0 for logits, and 0.5 for
            probabilities.
        batch_size: the queries in a batch. By default all are one batch.
        batch_by: "sample", or a term's name or position, to count such groups in place of queries.

    Example:
        >>> model = nsc.compile(nsc.Template(R.y <= R.x[2.0]))
        >>> nsc.evaluate(model, nsc.Dataset([nsc.Sample(R.y[5.0], R.x[1.0])]), "rmse", loss="mse")
        {'loss': 9.0, 'rmse': 3.0}
    """
    module, inner = unwrapped(model)
    ranks, task = Ranks(model, model is not module), Classification(loss, threshold)
    functions = chosen(metrics, task)
    if loss is not None:
        require_loss(loss)
    elif not functions:
        raise ArgumentError("there is nothing to measure", hint='pass "accuracy", or loss="mse"')
    ground = grounded(inner, data, "data", learns=False)
    (ground,) = agree_on_classes(inner, [ground], ranks, learns=False)
    scorer = Scorer("data", module, inner, ground, loss, functions, ranks, batch_size, batch_by)
    scorer.prepare(task)
    return scorer.evaluate("the")


class Scorer:
    """This rank's part of a dataset, checked against the loss and the metrics."""

    def __init__(
        self,
        name: str,
        module: torch.nn.Module,
        model: Model,
        ground: Ground,
        loss: Loss | None,
        metrics: Mapping[str, Metric],
        ranks: Ranks,
        batch_size: int | None,
        batch_by: str | int,
    ) -> None:
        self.module, self.model, self.metrics, self.ranks = module, model, metrics, ranks
        self.data = data = labelled(model, ground)
        self._name, self._masked = name, len(ground) - len(data)
        self._batching = batch_size, batch_by
        self._in_order = self.batches(None)
        self.batch_length = len(self._in_order[0]) if len(data) else 0
        self.objective = None if loss is None else Objective(loss, data, Core(model).like)
        self._targets = torch.from_numpy(data.targets)
        shape, is_bare = tensor_shape(data.shape), module is model
        if self.objective and len(data) and is_bare:
            self.objective.form(shape, self.batch_length)
        if not sum(ranks.gather(len(data))):
            masked = f": all {len(ground):,} are masked" if len(ground) else ""
            raise TrainingError(f"{name} has no queries to score{masked}")
        if is_bare and (checked := {n: m for n, m in metrics.items() if is_built_in(m)}):
            self.scores([torch.zeros(len(data), *shape)], [np.arange(len(data))], checked)

    def prepare(self, task: Classification) -> None:
        """Before scores are reported: say what they leave out, and show `task` the targets."""
        data, clues = self.data, Clues()
        if len(data) and any(map(is_built_in, self.metrics.values())):
            program = Core(self.model).runtime.lowered(self._in_order[0].plan, training=False)
            clues = Clues.of(data.targets, self.module is self.model and is_squashed(program))
        each, masked, scored = zip(
            *self.ranks.gather((clues, self._masked, len(data))), strict=True
        )
        task.observe(*each)
        if left_out := sum(masked):
            warn(
                f"the scores of {self._name} leave out {left_out:,} of its "
                f"{left_out + sum(scored):,} queries, masked as the rules cannot derive them",
                hint="give them a value by a rule; to leave them out, pass ground[ground.mask]",
            )

    def batches(self, seed: int | None) -> Sequence[Batch]:
        """Shuffled anew for each pass, if there is a seed."""
        if len(batches := self.grouped(seed)) > 1:
            return batches  # type: ignore[return-value]
        return [self.data.ground.whole] if len(self.data) else []

    def grouped(self, seed: int | None) -> Batches:
        """The same, even if there is just one."""
        ground, (size, by) = self.data.ground, self._batching
        size = max(len(ground), 1) if size is None else size
        return ground.batches(size, by=by, shuffle=seed is not None, seed=seed)

    def evaluate(self, title: str) -> dict[str, float]:
        """`title` starts the error about a loss that is not finite."""
        outputs, positions, total, fault = [], [], 0.0, None
        with evaluating(self.module), torch.no_grad():
            for batch in self._in_order:
                outputs.append(output := self.module(batch))
                positions.append(batch.positions)
                if self.objective:
                    total += self.objective(output, batch.positions).item() * len(batch)
                if fault is None and not (math.isfinite(total) and output.isfinite().all()):
                    fault = loss_fault(self.model, self.data, batch, output)
        totals, counts, faults = zip(
            *self.ranks.gather((total, len(self.data), fault)), strict=True
        )
        stop_at_fault(f"{title} values or their loss are not finite", faults)
        loss = {"loss": sum(totals) / sum(counts)} if self.objective else {}
        return loss | self.scores(outputs, positions, self.metrics)

    def scores(
        self, outputs: Sequence[Tensor], positions: Sequence[Ints], metrics: Mapping[str, Metric]
    ) -> dict[str, float]:
        """The metrics of these batches, with those of the other ranks."""
        if not metrics:
            return {}
        own = None
        if len(self.data):
            own = torch.cat(list(outputs)).cpu(), self._targets[np.concatenate(positions)]
        parts = [part for part in self.ranks.gather(own) if part is not None]
        output, target = (torch.cat(column) for column in zip(*parts, strict=True))
        output = output.to(torch.promote_types(output.dtype, torch.float32))  # for NumPy's sake
        if target.numel() == output.numel():
            target = target.view_as(output)
        return {name: float(metric(output, target)) for name, metric in metrics.items()}


def stop_at_fault(what: str, faults: Iterable[Fault | None]) -> None:
    """Raise the first of the ranks' faults, on all of them alike."""
    for fault in filter(None, faults):
        raise TrainingError(f"{what}: {fault.message}", fault.at, fault.hint)
