"""Workloads that are measured at two sizes, phase by phase."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.functional import mse_loss

import nsc
from benchmarks.training import Loss, class_loss
from benchmarks.workloads import synthetic
from benchmarks.workloads.synthetic import Sequences, normal
from nsc import Combination, R, V
from nsc.modules import GRU, Linear

WIDTH = 32


@dataclass
class Study:
    """Grounding runs from arrays to the first batch. An epoch ends early after `batches`."""

    template: nsc.Template
    dataset: Callable[[], nsc.Dataset]
    batch: int | None = None
    batches: int | None = None
    loss: Loss = mse_loss
    large_template: bool = False  # whether it grows too, which makes compiling a phase

    def phases(self) -> dict[str, Callable[[], None]]:
        """To be run in order, each as often as one likes."""
        if self.large_template:
            return {"compiling": self.compile, "grounding": self.ground, "epoch": self.epoch}
        self.compile()
        return {"grounding": self.ground, "epoch": self.epoch}

    def through(self) -> None:
        for phase in self.phases().values():
            phase()

    def compile(self) -> None:
        self.model = nsc.compile(self.template, seed=0)
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=1e-3, fused=True)

    def ground(self) -> None:
        self.data: Any = None
        self.data = self.model.ground(self.dataset())
        self.parts = self.data.batches(self.batch or len(self.data), shuffle=bool(self.batch))
        self.first = self.parts[0]

    def epoch(self) -> None:
        parts = islice(self.parts, self.batches) if self.batch else [self.first]
        for part in parts:
            self.optimiser.zero_grad()
            loss = self.loss(self.model(part), part.targets)
            loss.backward()
            self.optimiser.step()
        if not loss.isfinite():
            raise FloatingPointError(f"the loss is {loss}")

    def operations(self) -> int:
        """The length of the tensor program, which should not grow."""
        return sum(" = " in line for line in self.model.program(self.first).splitlines())


def sequences(count: int, steps: int, batch: int) -> Study:
    template = synthetic.recurrent_template(GRU, 8, WIDTH)
    return Study(template, Sequences.random(count, steps, 8).dataset, batch)


def graph(nodes: int, edges: int, width: int) -> Study:
    template, arrays = synthetic.gcn_template(width), synthetic.random_graph(nodes, edges, width)
    return Study(template, lambda: synthetic.graph_dataset(arrays), loss=class_loss)


def links(entities: int, relations: int, queries: int) -> Study:
    """Only the queries grow. The rule has `entities * entities * relations` groundings in all."""
    template = nsc.Template(R.e(entity)[WIDTH,] for entity in range(entities))
    template += (R.r(relation)[WIDTH,] for relation in range(relations))
    body = R.e(V.X), R.r(V.R), R.e(V.Y)
    template += (R.p(V.X, V.R, V.Y)[1, WIDTH] <= body) | [Combination.ELPRODUCT]
    terms = np.random.default_rng(0).integers([entities, relations, entities], size=(queries, 3))
    table = dict(zip("xry", terms.T, strict=True), score=normal(queries))
    return Study(
        template, lambda: nsc.Dataset().add_queries("p", table, terms=list("xry"), target="score")
    )


def embedding_facts(count: int) -> Study:
    facts = (R.table(word)[WIDTH,] for word in range(count))
    return _embeddings([*facts, R.e(V.X) <= (R.table(V.W), R._word(V.X, V.W))], count)


def embedding_rules(count: int) -> Study:
    return _embeddings((R.e(V.X)[WIDTH,] <= R.word(V.X, word) for word in range(count)), count)


def _embeddings(entries: Iterable[Any], count: int) -> Study:
    """Each word occurs ten times."""
    template = nsc.Template([*entries, Linear(WIDTH, 1, "y", "e")])
    tokens = np.arange(10 * count)
    table = {"token": tokens, "word": tokens % count, "y": normal(len(tokens))}

    def dataset() -> nsc.Dataset:
        data = nsc.Dataset().add_facts("word", table, terms=["token", "word"])
        return data.add_queries("y", table, terms="token", target="y")

    return Study(template, dataset, large_template=True)


def customers(count: int, steps: int, batch: int, batches: int) -> Study:
    """A customer's output reads its own history and those of two others, on average."""
    template = nsc.Template(GRU(8, WIDTH, "h", "x", final="history"))
    template += R.state(V.X) <= R.history(V.X)[8, WIDTH]
    template += R.state(V.X) <= (R.history(V.Y)[8, WIDTH], R._link(V.X, V.Y))
    template += Linear(8, 1, "y", "state")
    events, pairs = Sequences.random(count, steps, 8), synthetic.random_edges(count, 2 * count).T

    def dataset() -> nsc.Dataset:
        return events.dataset(one_sample=True).add_facts("link", pairs, terms=[0, 1])

    return Study(template, dataset, batch, batches)
