"""What `Trainer` can be told to do between epochs."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nsc.compat.nn.trainer import Trainer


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
