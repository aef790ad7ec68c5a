"""What `fit` measured, epoch by epoch."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, KeysView
from typing import TYPE_CHECKING, Any

from nsc.errors import ArgumentError, NscError

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


class History:
    """A list per column: `history.train_loss`, `history["valid_accuracy"]`, `history.lr`.

    `"loss"` is short for `"train_loss"` and `"val_loss"` for `"valid_loss"`, and so for metrics.
    By position, the history is the sequence of its training losses.
    """

    def __init__(self, columns: Iterable[str]) -> None:
        self._columns: dict[str, list[float]] = {name: [] for name in columns}
        self.best_epoch: int | None = None  # counted from 1, by what was monitored
        self.stopped_early = self._stops = False
        self.path = ""  # what ran the last epoch's steps, in words

    @property
    def train_loss(self) -> list[float]:
        """The training loss of each epoch, taken from each batch before its update."""
        return self._columns["train_loss"]

    @property
    def valid_loss(self) -> list[float]:
        """Empty if there was nothing to validate on."""
        return self._columns.get("valid_loss", [])

    def stop(self) -> None:
        """In a callback of `fit`: make this epoch the last, as if patience had run out."""
        self._stops = True

    def keys(self) -> KeysView[str]:
        """The names of the columns, such as "train_loss" and "valid_accuracy"."""
        return self._columns.keys()

    def to_pandas(self) -> pandas.DataFrame:
        """A data frame with a row per epoch, and a column per loss and metric."""
        import pandas

        epochs = pandas.RangeIndex(1, len(self) + 1, name="epoch")
        return pandas.DataFrame(self._columns, index=epochs)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A panel for the loss and one for each metric, shown by pyplot or written to `path`."""
        try:
            from matplotlib import pyplot
            from matplotlib.figure import Figure
        except ImportError:
            raise NscError("a plot needs matplotlib", hint="pip install matplotlib") from None
        names = [key.removeprefix("train_") for key in self._columns if key.startswith("train_")]
        make: Any = pyplot.figure if path is None else Figure
        figure = make(figsize=(4.5 * len(names), 3.4), layout="constrained")
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            for part in ("train", "valid"):
                if values := self._columns.get(f"{part}_{name}"):
                    marker = "." if len(values) < 30 else None
                    axes.plot(range(1, len(values) + 1), values, label=part, marker=marker)
            if self.best_epoch is not None and self.valid_loss:
                axes.axvline(self.best_epoch, color="grey", linestyle=":", label="best epoch")
            axes.set(xlabel="epoch", ylabel=name)
            axes.xaxis.get_major_locator().set_params(integer=True)
            if axes.lines:
                axes.legend()
        if path is not None:
            try:
                figure.savefig(path)
            except (OSError, ValueError) as error:
                raise ArgumentError(f"cannot write the plot to {path}: {error}") from error
        return figure

    def __len__(self) -> int:
        return len(self.train_loss)

    def __iter__(self) -> Iterator[float]:
        return iter(self.train_loss)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._key(name) is not None

    def __getitem__(self, key: str | int | slice) -> Any:
        if not isinstance(key, str):
            return self.train_loss[key]
        if (found := self._key(key)) is None:
            raise KeyError(f"the history has no {key!r}, only {', '.join(self._columns)}")
        return self._columns[found]

    def __getattr__(self, name: str) -> list[float]:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"the history has no {name!r}")
        return self[name]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, History):
            return NotImplemented
        return vars(self) | {"path": ""} == vars(other) | {"path": ""}

    def __repr__(self) -> str:
        return f"<History of {len(self):,} epochs{': ' * bool(self)}{self._latest()}>"

    def _key(self, name: str) -> str | None:
        short = re.sub("^val(idation)?(?=_|$)", "valid", name).replace("losses", "loss")
        keys = (name, short, f"train_{short}", f"{short}_loss")
        return next((key for key in keys if key in self._columns), None)

    def _latest(self) -> str:
        shown = {key: values for key, values in self._columns.items() if values and key != "lr"}
        return ", ".join(f"{key} {values[-1]:.4g}" for key, values in shown.items())
