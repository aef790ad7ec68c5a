"""Which epoch was best, and when to give up on a better one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from torch import Tensor

from nsc.errors import ArgumentError
from nsc.training.history import History


class Monitor:
    """Watches a column of the history. With patience, it keeps the weights of the best epoch.

    `directions` has, for each column that it may watch, whether more is better if that is known.
    """

    def __init__(
        self,
        history: History,
        directions: Mapping[str, bool | None],
        name: str | None,
        maximize: bool | None,
        patience: int | None,
    ) -> None:
        validates = "valid_loss" in history
        if patience is not None and name is None and not validates:
            raise ArgumentError(
                "early stopping needs data to validate on",
                hint='pass valid, or monitor="train_loss"',
            )
        name = "loss" if name is None else name
        key = (
            (history._key(f"valid_{name}") or history._key(name)) if isinstance(name, str) else None
        )
        is_unvalidated = validates and key == f"train_{name}"  # as valid lacks that predicate
        if key is None or key not in directions or is_unvalidated:
            raise ArgumentError(f"monitor must be one of {', '.join(directions)}, not {name!r:.80}")
        if maximize is None and (maximize := directions[key]) is None:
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
