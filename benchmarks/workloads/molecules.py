"""Message passing on the molecules of mutagenesis, beside PyTorch Geometric."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphConv, global_mean_pool

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Problem, Trainer, draws, members, ours, whole
from benchmarks.workloads.peer import ELEMENTS
from nsc import Aggregation, R, Transformation, V, Weight
from nsc.modules import AvgPooling, Linear

LAYERS = 3

Part = tuple[Tensor, Tensor, Tensor, Tensor]  # elements, edges, each atom's molecule, targets
Loader = Callable[[bool], Iterable[Part]]  # shuffle?


def message_passing(examples: Path, queries: Path, width: int, batch: int | None) -> Contest:
    loaders: dict[str, Callable[..., Loader]] = {
        "PyG, edge_index": partial(_by_offsets, lambda edges, atoms: edges),
        "PyG, CSR": partial(_by_offsets, _csr),
        "PyG, EdgeIndex": partial(_by_offsets, _sorted_index),
        **({"PyG, DataLoader": _by_data_loader} if batch else {}),
    }
    return {**ours(_ours, examples, queries, width, batch)} | {
        name: partial(_theirs, loader, examples, queries, width, batch)
        for name, loader in loaders.items()
    }


def _ours(examples: Path, queries: Path, width: int, batch: int | None) -> Problem:
    template = nsc.Template(R.h0(V.X)[width,] <= R.get(name)(V.X) for name in ELEMENTS)
    for layer in range(LAYERS):
        below, above, matrix = R.get(f"h{layer}"), R.get(f"h{layer + 1}"), (width, width)
        neighbour = below(V.Y)[matrix], R._bond(V.X, V.Y, V.B)
        template += (above(V.X) <= neighbour) | [Aggregation.SUM]
        template += above(V.X) <= below(V.X)[matrix]
        template += above / 1 | nsc.Metadata(
            transformation=Transformation.TANH, offset=Weight.of((width,))
        )
    template += AvgPooling("molecule", f"h{LAYERS}")
    template += Linear(width, 1, "predict", "molecule", arity=0, bias=True)
    model = nsc.compile(template)
    return Problem(model, model.ground(nsc.Dataset.from_files(examples, queries)), batch)


def _theirs(
    loader: Callable[..., Loader], examples: Path, queries: Path, width: int, batch: int | None
) -> Trainer:
    molecules = list(_read(examples, queries))
    parts = loader(molecules, batch or len(molecules))
    only = None if batch else list(parts(False))
    elements, head = nn.Embedding(len(ELEMENTS), width), nn.Linear(width, 1)
    layers = [GraphConv(width, width) for _ in range(LAYERS)]

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for kinds, edges, molecule, y in only or parts(shuffle):
            h = elements.weight.index_select(0, kinds)
            for layer in layers:
                h = layer(h, edges).tanh_()
            yield head(global_mean_pool(h, molecule, len(y))).squeeze(1), y

    places = [(elements.weight, row) for row in range(len(ELEMENTS))]
    for layer in layers:
        places += whole(layer.lin_rel.weight, layer.lin_root.weight, layer.lin_rel.bias)
    return Trainer(places + whole(*head.parameters()), steps)


def _read(examples: Path, queries: Path) -> Iterator[Data]:
    """A graph per line, with its edges sorted by target."""
    lines = (file.read_text().strip().splitlines() for file in (examples, queries))
    for facts, query in zip(*lines, strict=True):
        atoms = {a: e for e, a in re.findall(r"(\w+)\((\w+)\)", facts) if e in ELEMENTS}
        numbers = {atom: number for number, atom in enumerate(atoms)}
        bonds = {(numbers[a], numbers[b]) for a, b in re.findall(r"bond\((\w+), *(\w+)", facts)}
        yield Data(
            x=torch.tensor([ELEMENTS.index(element) for element in atoms.values()]),
            edge_index=torch.tensor(sorted(bonds)).T.flip(0),
            y=torch.tensor([float(query.split()[0])]),
        )


def _by_data_loader(molecules: list[Data], size: int) -> Loader:
    return lambda shuffle: (
        (part.x, part.edge_index, part.batch, part.y)
        for part in DataLoader(molecules, size, shuffle)
    )


def _by_offsets(
    layout: Callable[[Tensor, int], Tensor], molecules: list[Data], size: int
) -> Loader:
    """Cut batches from one joined graph by array arithmetic, which beats collating objects."""
    joined = Batch.from_data_list(molecules)
    kinds, ends, atom_offsets = joined.x.numpy(), joined.edge_index.numpy(), joined.ptr.numpy()
    bond_offsets = np.searchsorted(ends[1], atom_offsets)

    def cut(chosen: np.ndarray) -> Part:
        atoms, number = members(atom_offsets, chosen), np.empty(len(kinds), np.int64)
        number[atoms] = np.arange(len(atoms))
        edges = torch.from_numpy(number[ends.take(members(bond_offsets, chosen), axis=1)])
        edges = layout(edges, len(atoms))
        molecule = np.arange(len(chosen)).repeat(np.diff(atom_offsets)[chosen])
        return torch.from_numpy(kinds[atoms]), edges, torch.from_numpy(molecule), joined.y[chosen]

    return lambda shuffle: (cut(rows.numpy()) for rows in draws(len(molecules), size, shuffle))


def _csr(edges: Tensor, atoms: int) -> Tensor:
    starts = torch.from_numpy(np.r_[0, np.bincount(edges[1].numpy(), minlength=atoms).cumsum()])
    ones = torch.ones(edges.shape[1])
    return torch.sparse_csr_tensor(starts, edges[0], ones, (atoms, atoms), check_invariants=False)


def _sorted_index(edges: Tensor, atoms: int) -> Tensor:
    """PyG's own sparse layout, which keeps its transpose for the backward pass."""
    return EdgeIndex(edges, sparse_size=(atoms, atoms), sort_order="col", is_undirected=True)
