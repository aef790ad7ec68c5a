"""Graph convolution on one large graph, beside PyTorch Geometric.

Both sides normalise the edges once. Neither keeps anything that it computes from the features:
nsc gets them as a tensor that may change between calls.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Problem, Trainer, class_loss, ours, whole
from benchmarks.workloads.synthetic import gcn_template, graph_dataset, random_graph


def gcn(nodes: int, edges: int, width: int) -> Contest:
    graph = random_graph(nodes, edges, width)
    return {
        **ours(_ours, graph),
        "PyG, edge_index": partial(_theirs, graph, csr=False),
        "PyG, CSR": partial(_theirs, graph, csr=True),
    }


def _ours(graph: dict[str, np.ndarray]) -> Problem:
    model = nsc.compile(gcn_template(graph["x"].shape[1]))
    ground = model.ground(graph_dataset(graph)).with_values("x", torch.from_numpy(graph["x"]))
    return Problem(model, ground, None, loss="cross_entropy")


def _theirs(graph: dict[str, np.ndarray], csr: bool) -> Trainer:
    x, edge_index, y = (torch.from_numpy(graph[key]) for key in ("x", "edge_index", "y"))
    nodes, width = x.shape
    edges = gcn_norm(edge_index, num_nodes=nodes)
    if csr:
        matrix = to_torch_csr_tensor(edges[0].flip(0), edges[1], size=nodes)
        edges = (matrix,)
    first, second = (GCNConv(width, width, normalize=False) for _ in range(2))

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        yield second(first(x, *edges).relu_(), *edges), y

    places = whole(first.lin.weight, first.bias, second.lin.weight, second.bias)
    return Trainer(places, steps, class_loss)
