"""A GRU whose gates are graph convolutions, beside a hand-written cell."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Problem, Trainer, draws, ours, whole
from benchmarks.workloads.sequences import gru_places
from benchmarks.workloads.synthetic import columns, normal, random_edges
from nsc.modules import GConvGRU, Linear


def graph_gru(
    nodes: int, edges: int, count: int, steps: int, inputs: int, hidden: int, batch: int
) -> Contest:
    """`count` windows of a signal on one graph, with a target per window and node."""
    signal, targets = normal(count, nodes, steps, inputs), normal(count, nodes, seed=1)
    given = signal, targets, random_edges(nodes, edges), hidden, batch
    return {
        **ours(_ours, *given),
        "torch, dense adjacency": partial(_theirs, *given, csr=False),
        "torch, CSR": partial(_theirs, *given, csr=True),
    }


def _ours(x: np.ndarray, y: np.ndarray, edges: np.ndarray, hidden: int, batch: int) -> Problem:
    template = nsc.Template(GConvGRU(x.shape[3], hidden, "h", "x", "edge", bias=True, final="last"))
    template += Linear(hidden, 1, "y", "last", bias=True)
    (window, node), steps = np.indices(y.shape).reshape(2, -1), x.shape[2]
    values = columns(x.reshape(-1, x.shape[3]))
    events = {"window": window.repeat(steps), "node": node.repeat(steps), **values}
    labels = {"window": window, "node": node, "y": y.ravel()}
    data = nsc.Dataset()
    data.add_sequence("x", events, key="node", values=list(values), sample="window")
    data.add_facts("edge", edges.T, terms=[0, 1])
    data.add_queries("y", labels, terms="node", target="y", sample="window")
    model = nsc.compile(template, backend="native")
    return Problem(model, model.ground(data), batch, by="sample")


def _theirs(
    x: np.ndarray, y: np.ndarray, edges: np.ndarray, hidden: int, batch: int, csr: bool
) -> Trainer:
    """The inputs are propagated beforehand, and the state once a step for all gates and windows."""
    nodes, targets = y.shape[1], torch.from_numpy(y)
    adjacency = torch.eye(nodes)
    adjacency[edges[1], edges[0]] = 1
    norm = adjacency.sum(1).rsqrt()
    adjacency *= norm * norm[:, None]
    signal = torch.einsum("ij,wjtf->tiwf", adjacency, torch.from_numpy(x)).contiguous()
    if csr:
        propagate = partial(
            _SparseProduct.apply, adjacency.to_sparse_csr(), adjacency.T.to_sparse_csr()
        )
    else:
        propagate = partial(torch.mm, adjacency)
    from_x, from_h = nn.Linear(x.shape[3], 3 * hidden), nn.Linear(hidden, 3 * hidden)
    head, sizes = nn.Linear(hidden, 1), [2 * hidden, hidden]

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in draws(len(targets), batch, shuffle):
            h = torch.zeros(nodes * len(rows), hidden)
            for step in signal.index_select(2, rows).flatten(1, 2):
                near = propagate(h.view(nodes, -1)).view(-1, hidden)
                (x_rz, x_n), (h_rz, h_n) = (
                    from_x(step).split(sizes, 1),
                    from_h(near).split(sizes, 1),
                )
                r, z = (x_rz + h_rz).sigmoid_().chunk(2, 1)
                h = torch.lerp(torch.addcmul(x_n, r, h_n).tanh_(), h, z)
            yield head(h).view(nodes, -1).T.flatten(), targets[rows].flatten()

    places = gru_places(from_x.weight, from_h.weight, from_x.bias, from_h.bias)
    return Trainer(places + whole(*head.parameters()), steps)


class _SparseProduct(torch.autograd.Function):
    """With the transpose given, which torch's own backward would work out at every step."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, values: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ gradient
