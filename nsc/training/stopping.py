"""Which epoch was best, and when to give up on a better one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torch import Tensor

from nsc.errors import ArgumentError
from nsc.training.history import History
from nsc.training.metrics import HIGHER_IS_BETTER


class Monitor:
    """Watches a column of the history. With patience, it keeps the weights of the best epoch."""

    def __init__(
        self, history: History, name: str | None, maximize: bool | None, patience: int | None
    ) -> None:
        validates = "valid_loss" in history
        if patience is not None and name is None and not validates:
            raise ArgumentError(
                "early stopping needs data to validate on",
                hint='pass valid, or monitor="train_loss"',
            )
        name = "loss" if name is None else name
        columns = [key for key in history.keys() if key != "lr"]  # noqa: SIM118
        key = (
            (history._key(f"valid_{name}") or history._key(name)) if isinstance(name, str) else None
        )
        if key is None or key not in columns:
            raise ArgumentError(f"monitor must be one of {', '.join(columns)}, not {name!r:.80}")
        if maximize is None and (maximize := HIGHER_IS_BETTER.get(key.partition("_")[2])) is None:
            raise ArgumentError(f"is a higher {key} better?", hint="pass maximize=True or False")
        self.key, self.maximize, self.patience, self._history = key, maximize, patience, history
        self.best: list[Tensor] = []

    @property
    def latest(self) -> float:
        return self._history[self.key][-1]

    @property
    def is_exhausted(self) -> bool:
        waited = len(self._history) - (self._history.best_epoch or 0)
        return self.patience is not None and waited >= max(self.patience, 1)

    def observe(self, tensors: Sequence[Tensor]) -> None:
        history, sign = self._history, 1 if self.maximize else -1
        best = sign * history[self.key][history.best_epoch - 1] if history.best_epoch else -math.inf
        if sign * self.latest > best:
            history.best_epoch = len(history)
            if self.patience is not None:
                self.best = [tensor.detach().clone() for tensor in tensors]
