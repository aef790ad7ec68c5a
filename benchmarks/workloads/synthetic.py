"""Seeded random data, and the templates that several rows share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import nsc
from nsc.modules import GCNConv, Linear


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def columns(values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"v{number}": column for number, column in enumerate(values.T)}


def random_edges(nodes: int, edges: int) -> np.ndarray:
    """Sources over targets: distinct pairs without loops, in no order."""
    pairs = np.random.default_rng(2).choice(nodes * (nodes - 1), edges, replace=False)
    source, other = np.divmod(pairs, nodes - 1)
    return np.stack([source, other + (other >= source)])


class Sequences(NamedTuple):
    values: np.ndarray  # sequences, steps, inputs; padded beyond the lengths
    lengths: np.ndarray
    targets: np.ndarray

    @classmethod
    def random(cls, count: int, steps: int, inputs: int, shortest: int | None = None) -> Sequences:
        lengths = np.random.default_rng(3).integers(shortest or steps, steps + 1, count)
        return cls(normal(count, steps, inputs), lengths, normal(count, seed=1))

    def dataset(self, *, one_sample: bool = False) -> nsc.Dataset:
        """`x(T)` and `y` in a sample each, or `x(S, T)` and `y(S)` in one for all."""
        ids = np.arange(len(self.lengths))
        values = columns(self.values[np.arange(self.values.shape[1]) < self.lengths[:, None]])
        events, labels = {"id": ids.repeat(self.lengths), **values}, {"id": ids, "y": self.targets}
        data = nsc.Dataset()
        if one_sample:
            data.add_sequence("x", events, key="id", values=list(values))
            return data.add_queries("y", labels, terms="id", target="y")
        data.add_sequence("x", events, sample="id", values=list(values))
        return data.add_queries("y", labels, sample="id", target="y")


def recurrent_template(layer: Any, inputs: int, hidden: int) -> nsc.Template:
    """`y` is a linear function of the last state."""
    template = nsc.Template(layer(inputs, hidden, "h", "x", arity=0, bias=True, final="last"))
    template += Linear(hidden, 1, "y", "last", arity=0, bias=True)
    return template


def random_graph(nodes: int, edges: int, width: int) -> dict[str, np.ndarray]:
    """With a class for each node, of `width` classes."""
    classes = np.random.default_rng(1).integers(width, size=nodes)
    return {"x": normal(nodes, width), "edge_index": random_edges(nodes, edges), "y": classes}


def gcn_template(width: int) -> nsc.Template:
    template = nsc.Template(GCNConv(width, width, "h", "x", "edge", "relu", bias=True))
    template += GCNConv(width, width, "y", "h", "edge", bias=True)
    return template


def graph_dataset(graph: dict[str, np.ndarray]) -> nsc.Dataset:
    nodes, values = np.arange(len(graph["x"])), columns(graph["x"])
    data = nsc.Dataset()
    data.add_facts("x", {"node": nodes, **values}, terms="node", values=list(values))
    data.add_facts("edge", graph["edge_index"].T, terms=[0, 1])
    labels = {"node": nodes, "y": graph["y"]}
    return data.add_queries("y", labels, terms="node", target="y")
