"""The training loop of release 0.9, and what it can be told to do between epochs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from nsc.compat.engine.samples import BuiltDataset, GroundedDataset
from nsc.compat.nn.loss import SoftEntropy
from nsc.compat.nn.metrics import Metric, compute_metrics, read_metrics
from nsc.errors import ArgumentError

if TYPE_CHECKING:
    from nsc.compat.core import Model

__all__ = [
    "CheckpointCallback",
    "EarlyStoppingCallback",
    "Metric",
    "ProgressCallback",
    "Trainer",
    "TrainerCallback",
    "TrainerHistory",
    "compute_metrics",
]


@dataclass
class TrainerHistory:
    """A number per epoch in each list. A loss is the mean of the queries' errors."""

    train_losses: list[float] = field(default_factory=list)
    val_losses: list[float] = field(default_factory=list)
    train_metrics: dict[str, list[float]] = field(default_factory=dict)
    val_metrics: dict[str, list[float]] = field(default_factory=dict)
    learning_rates: list[float] = field(default_factory=list)
    best_epoch: int = 0
    best_val_loss: float = math.inf
    stopped_early: bool = False


class Trainer:
    def __init__(self, module: Model) -> None:
        self.model, self.stop_training = module, False
        self._settings = module._built.settings

    def fit(
        self,
        train_dataset: Any,
        val_dataset: Any = None,
        *,
        epochs: int = 1,
        batch_size: int = 1,
        early_stopping_patience: int | None = None,
        min_delta: float = 0.0,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        metrics: Iterable[str] | None = None,
        silent: bool = False,
        callbacks: Iterable[TrainerCallback] | None = None,
    ) -> TrainerHistory:
        """A dataset that is built already keeps its own batch size."""
        names, history = read_metrics(metrics or ()), TrainerHistory()
        train = self._built(train_dataset, batch_size)
        valid = None if val_dataset is None else self._built(val_dataset, batch_size)
        if not len(train) or (valid is not None and not len(valid)):
            raise ArgumentError("a dataset of Trainer.fit has no queries")
        listeners: list[TrainerCallback] = []
        if early_stopping_patience is not None:
            listeners.append(EarlyStoppingCallback(early_stopping_patience, min_delta))
        if checkpoint_dir is not None:
            listeners.append(CheckpointCallback(checkpoint_dir))
        listeners += [*([] if silent else [ProgressCallback(epochs)]), *(callbacks or ())]

        self.stop_training = False
        for listener in listeners:
            listener.on_train_begin(self)
        for epoch in range(epochs):
            if self.stop_training:
                history.stopped_early = True
                break
            logs = self._epoch(epoch, train, valid, names, history)
            for listener in listeners:
                listener.on_epoch_end(self, epoch, logs)
        for listener in listeners:
            listener.on_train_end(self)
        return history

    def test(self, dataset: Any, *, batch_size: int = 1) -> list[Any]:
        return self.model.test(self._built(dataset, batch_size))

    def _built(self, dataset: Any, batch_size: int) -> BuiltDataset:
        if isinstance(dataset, BuiltDataset):
            return dataset
        size = 1 if isinstance(dataset, GroundedDataset) else batch_size
        return BuiltDataset(self.model._select(dataset).samples, size)

    def _epoch(
        self,
        epoch: int,
        train: BuiltDataset,
        valid: BuiltDataset | None,
        names: Sequence[Metric],
        history: TrainerHistory,
    ) -> dict[str, float]:
        loss, optimizer = self._settings.error_function, self._settings.optimizer
        threshold = 0.0 if isinstance(loss, SoftEntropy) and not loss._takes_probabilities else 0.5
        runs = [("train", self.model.train(train), history.train_losses, history.train_metrics)]
        if valid is not None:
            runs.append(
                ("val", self.model.validate(valid), history.val_losses, history.val_metrics)
            )
        logs = {}
        for part, results, losses, series in runs:
            targets, outputs, errors = zip(*results, strict=True)
            losses.append(fmean(errors))
            logs[f"{part}_loss"] = losses[-1]
            scores = compute_metrics(targets, outputs, names, threshold) if names else {}
            for name, score in scores.items():
                series.setdefault(name, []).append(score)
                logs[f"{part}_{name}"] = score
        if logs.get("val_loss", math.inf) < history.best_val_loss:
            history.best_val_loss, history.best_epoch = logs["val_loss"], epoch
        history.learning_rates.append(logs.setdefault("lr", optimizer.lr))
        optimizer._decay(epoch)  # once more, beside `train`'s own, as PyNeuraLogic does
        return logs


class TrainerCallback:
    """A subclass overrides any of these. It ends the run by setting `trainer.stop_training`."""

    def on_train_begin(self, trainer: Trainer) -> None:
        pass

    def on_epoch_end(self, trainer: Trainer, epoch: int, logs: dict[str, float]) -> None:
        """`logs` has `lr`, and `train_loss`, `val_loss` and the like for each metric."""

    def on_train_end(self, trainer: Trainer) -> None:
        pass


class EarlyStoppingCallback(TrainerCallback):
    """Stops after `patience` epochs that lower the validation loss by `min_delta` or less."""

    def __init__(self, patience: int, min_delta: float = 0.0) -> None:
        self.patience, self.min_delta = patience, min_delta

    def on_train_begin(self, trainer: Trainer) -> None:
        self._best, self._best_epoch = math.inf, -1

    def on_epoch_end(self, trainer: Trainer, epoch: int, logs: dict[str, float]) -> None:
        if "val_loss" in logs:
            if logs["val_loss"] < self._best - self.min_delta:
                self._best, self._best_epoch = logs["val_loss"], epoch
            trainer.stop_training |= epoch - self._best_epoch >= self.patience


class CheckpointCallback(TrainerCallback):
    """Saves the model to `path` whenever the validation loss is the lowest so far."""

    def __init__(self, directory: str | os.PathLike[str], filename: str = "best.pkl") -> None:
        self.directory, self.filename = Path(directory), filename
        self.path = self.directory / filename

    def on_train_begin(self, trainer: Trainer) -> None:
        self._best = math.inf
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def on_epoch_end(self, trainer: Trainer, epoch: int, logs: dict[str, float]) -> None:
        if logs.get("val_loss", math.inf) < self._best:
            self._best = logs["val_loss"]
            trainer.model.save(self.path)


class ProgressCallback(TrainerCallback):
    def __init__(self, epochs: int) -> None:
        self._epochs = epochs

    def on_train_begin(self, trainer: Trainer) -> None:
        from tqdm.auto import tqdm

        self._bar = tqdm(total=self._epochs, unit="epoch")

    def on_epoch_end(self, trainer: Trainer, epoch: int, logs: dict[str, float]) -> None:
        self._bar.set_postfix(logs, refresh=False)
        self._bar.update()

    def on_train_end(self, trainer: Trainer) -> None:
        self._bar.close()
