"""nsc beside PyNeuraLogic. One function writes the rules for both, as they share their syntax.

Each side imports its library when it is built, so that its cold figure includes that alone.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contest import FIT, LEARNING_RATE, OURS, Contest, Side

ELEMENTS = ("c", "o", "br", "i", "f", "h", "n", "cl")
BONDS = ("b_1", "b_2", "b_3", "b_4", "b_5", "b_7")

Atoms = list[tuple[Any, list[Any]]]  # a query and its facts, per sample


class Task(NamedTuple):
    """Both functions take `nsc` or `neuralogic.core`."""

    rules: Callable[[Any], Iterator[Any]]
    atoms: Callable[[Any], Atoms] | None = None
    files: Sequence[Path] = ()


def read_molecules(examples: Path, queries: Path, width: int) -> Contest:
    return _contest("read", Task(partial(_molecule_rules, width), files=(examples, queries)))


def train_molecules(examples: Path, queries: Path, width: int) -> Contest:
    return _contest("train", Task(partial(_molecule_rules, width), files=(examples, queries)))


def read_sequences(count: int, steps: int, inputs: int, hidden: int) -> Contest:
    return _contest("read", _sequence_task(count, steps, inputs, hidden))


def train_sequences(count: int, steps: int, inputs: int, hidden: int) -> Contest:
    return _contest("train", _sequence_task(count, steps, inputs, hidden))


def predict_sequence(count: int, steps: int, inputs: int, hidden: int, ids: bool) -> Contest:
    """Each call takes the next of `count` samples. With `ids`, each has a constant of its own."""
    rules, plain, _ = _sequence_task(count, steps, inputs, hidden)

    def atoms(language: Any) -> Atoms:
        samples = enumerate(plain(language))
        return [(query, facts + [language.R.id(f"c{n}")] * ids) for n, (query, facts) in samples]

    return _contest("predict", Task(rules, atoms))


def train_scalar_rules(rules: int, count: int, facts: int) -> Contest:
    """Each rule has a predicate and a weight of its own. A sample has facts of some of them."""

    def entries(language: Any) -> Iterator[Any]:
        return (language.R.y <= language.R.get(f"f{number}")[1,] for number in range(rules))

    def atoms(language: Any) -> Atoms:
        R, rng = language.R, np.random.default_rng(0)
        return [
            (
                R.y[rng.normal()],
                [R.get(f"f{n}")[rng.normal()] for n in rng.permutation(rules)[:facts]],
            )
            for _ in range(count)
        ]

    return _contest("train", Task(entries, atoms))


def _contest(work: str, task: Task) -> Contest:
    sides = {OURS: partial(_Nsc, work, task)}
    if work == "train":
        sides = {FIT: partial(_trainer, "Fit", task), OURS: partial(_trainer, "OwnLoop", task)}
    return sides | {"PyNeuraLogic": partial(_Peer, work, task)}


def _trainer(kind: str, task: Task) -> Side:
    from benchmarks import training

    reader = _Nsc("predict", task)
    side = getattr(training, kind)(training.Problem(reader.model, reader.read(), batch=1))
    reader.draw_weights()
    return side


def _molecule_rules(width: int, language: Any) -> Iterator[Any]:
    """Three layers, each adding a neighbour, the bond to it and the atom itself."""
    R, V, tanh, matrix = language.R, language.V, language.Transformation.TANH, (width, width)
    yield from (R.h0(V.X)[width,] <= R.get(element)(V.X) for element in ELEMENTS)
    yield from (R.kind(V.B)[width,] <= R.get(bond)(V.B) for bond in BONDS)
    for layer in range(3):
        below, above = R.get(f"h{layer}"), R.get(f"h{layer + 1}")
        body = below(V.X)[matrix], below(V.Y)[matrix], R.kind(V.B), R._bond(V.X, V.Y, V.B)
        yield (above(V.X) <= body) | [tanh]
    yield R.predict[1, width] <= R.h3(V.X)


def _sequence_task(count: int, steps: int, inputs: int, hidden: int) -> Task:
    def rules(language: Any) -> Iterator[Any]:
        package = "nsc.modules" if language.__name__ == "nsc" else "neuralogic.nn.module"
        yield from import_module(package).GRU(inputs, hidden, "h", "x", "start", arity=0)()
        yield language.R.y[1, hidden] <= language.R.h(steps)

    def atoms(language: Any) -> Atoms:
        R, rng = language.R, np.random.default_rng(0)
        return [
            (
                R.y[rng.normal()],
                [R.start[[0.0] * hidden], *(R.x(t)[row] for t, row in enumerate(rows, start=1))],
            )
            for rows in rng.normal(size=(count, steps, inputs)).tolist()
        ]

    return Task(rules, atoms)


def _weight(number: int, size: int) -> np.ndarray:
    return np.random.default_rng(number).uniform(-0.3, 0.3, size)


@dataclass
class _Side(Side):
    """The model and the Python atoms are made beforehand. `work` names the method to time."""

    work: str
    task: Task

    def __post_init__(self) -> None:
        self.prepare()
        self.requests = cycle([sample] for sample in self.atoms or ())
        self.ground: Any = self.read() if self.work == "train" else None

    def run(self) -> None:
        latest = getattr(self, self.work)()
        if self.work == "read":
            self.ground = latest

    def values(self) -> dict[str, Any]:
        if self.work == "predict":
            return {"the outputs": [self.predict() for _ in self.atoms]}
        self.ground = self.ground or self.read()
        return {"the outputs": self.outputs(self.ground)}

    def predict(self) -> list[Any]:
        raise NotImplementedError

    def prepare(self) -> None:
        raise NotImplementedError

    def read(self) -> Any:
        raise NotImplementedError

    def outputs(self, ground: Any) -> list[Any]:
        raise NotImplementedError


class _Nsc(_Side):
    def prepare(self) -> None:
        import torch

        import nsc

        self.nsc, self.atoms = nsc, self.task.atoms and self.task.atoms(nsc)
        self.model = nsc.compile(nsc.Template(self.task.rules(nsc)), dtype=torch.float64)
        self.draw_weights()

    def draw_weights(self) -> None:
        for number, weight in enumerate(self.model.weights.values()):
            weight.detach().copy_(
                weight.new_tensor(_weight(number, weight.numel())).view_as(weight)
            )

    def dataset(self, atoms: Atoms | None) -> Any:
        if not atoms:
            return self.nsc.Dataset.from_files(*self.task.files)
        return self.nsc.Dataset([self.nsc.Sample([query], facts) for query, facts in atoms])

    def predict(self) -> list[Any]:
        return self.outputs(self.dataset(next(self.requests)))

    def read(self) -> Any:
        ground = self.model.ground(self.dataset(self.atoms))
        if self.work == "read":
            next(iter(ground.batches(32, shuffle=True)))
        return ground

    def outputs(self, ground: Any) -> list[Any]:
        return self.model.predict(ground).tolist()


class _Peer(_Side):
    threaded = False  # its JVM may use every core

    def prepare(self) -> None:
        from neuralogic import core, dataset
        from neuralogic.logging import Level, LogHandler, add_log_handler
        from neuralogic.nn.optim import Adam

        add_log_handler(LogHandler(io.StringIO(), Level.OFF))
        self.datasets: Any = dataset
        self.atoms = self.task.atoms and self.task.atoms(core)
        self.model: Any = core.Model()
        self.model.add_rules(list(self.task.rules(core)))
        # Its default pruning of chains changes the values of its own GRU.
        settings = core.Settings(
            optimizer=Adam(lr=LEARNING_RATE), prune_only_identities=bool(self.atoms)
        )
        self.model.build(settings)
        weights = sorted(self.model.state_dict()["weights"].items())
        drawn = {key: _weight(n, np.size(old)).tolist() for n, (key, old) in enumerate(weights)}
        self.model.load_state_dict({"weights": drawn})

    def predict(self) -> list[Any]:
        return self.outputs(self.built(next(self.requests)))

    def read(self) -> Any:
        return self.built(self.atoms)

    def built(self, atoms: Atoms | None) -> Any:
        if atoms:
            data = self.datasets.Dataset([self.datasets.Sample(*each) for each in atoms])
        else:
            data = self.datasets.FileDataset(*map(str, self.task.files))
        return self.model.build_dataset(data)

    def outputs(self, ground: Any) -> list[Any]:
        return self.model.test(ground)

    def train(self) -> None:
        self.model.train(self.ground)
