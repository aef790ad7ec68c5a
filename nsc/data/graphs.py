"""Graphs with the fields of PyTorch Geometric's `Data`, as tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Ints, offsets_of, ranges
from nsc.data import values
from nsc.data.atoms import detached
from nsc.data.blocks import FactBlock, QueryBlock
from nsc.data.columns import Queries
from nsc.data.origins import Picked
from nsc.data.store import Store
from nsc.errors import ArgumentError, DataError, warn
from nsc.language.shapes import SCALAR, Shape
from nsc.language.terms import Predicate

_LEVELS = {"x": "node", "pos": "node", "edge_attr": "edge", "edge_weight": "edge"}
_FIELDS = ("node", "edge", *_LEVELS, "y")
_TERM_NAMES = {"graph": (), "node": ("node",), "edge": ("source", "target")}


@dataclass(frozen=True, slots=True, eq=False)
class _Items:
    """The graphs, their nodes or their edges, end to end."""

    level: str
    counts: Ints
    terms: Ints

    def describe(self, row: int) -> str:
        offsets = offsets_of(self.counts)
        graph = int(np.searchsorted(offsets, row, "right")) - 1
        item = "" if self.level == "graph" else f", {self.level} {row - offsets[graph]}"
        return f"graph {graph}{item}"


def load_graphs(
    store: Store, graphs: Any, mask: Any, level: str | None, names: Mapping[str, str]
) -> None:
    if unknown := [field for field in names if field not in _FIELDS]:
        raise ArgumentError(f"names= has {unknown[0]!r}, which is none of {', '.join(_FIELDS)}")
    if not isinstance(level, str | None) or level not in (None, *_TERM_NAMES):
        raise ArgumentError(f'level must be "node", "edge" or "graph", not {level!r}')
    graphs = list(_each_graph(graphs))
    if not graphs:
        return
    items = _items(graphs)
    first = store.new_samples(len(graphs))

    def samples(rows: _Items) -> Ints:
        return np.repeat(np.arange(first, first + len(graphs)), rows.counts)

    for field in ("node", "edge", *_LEVELS):
        rows = items[_LEVELS.get(field, field)]
        recipe, shape = None, SCALAR
        if field in _LEVELS:
            if (tensors := _tensors(graphs, field)) is None:
                continue
            recipe, shape = _values(tensors, field, rows)
        predicate = Predicate(names.get(field, field), len(rows.terms))
        store.facts.append(FactBlock(predicate, samples(rows), rows.terms, shape, recipe, rows))

    labels = _tensors(graphs, "y")
    if labels is None and level is None and mask is None:
        return
    rows = items[level or _find_level(labels, mask, items)]
    chosen = _chosen(graphs, mask, rows)
    targets, shape = None, SCALAR
    if labels is not None:
        if rows.level == "graph":
            labels = [y if y.shape[:1] == (1,) else y[None] for y in labels]
        recipe, shape = _values(labels, "y", rows, chosen)
        targets = detached(recipe)
    queries = Queries(
        Predicate(names.get("y", "y"), len(rows.terms)),
        store.new_queries(len(chosen)) + np.arange(len(chosen)),
        samples(rows)[chosen],
        rows.terms.take(chosen, axis=1),
        shape,
        targets,
        Picked(rows, chosen),
        names=_TERM_NAMES[rows.level],
    )
    if len(chosen):
        store.queries.append(QueryBlock(queries))


def _each_graph(graphs: Any) -> Iterator[Any]:
    if hasattr(graphs, "node_types"):
        raise ArgumentError(
            "a heterogeneous graph has no single set of nodes",
            hint="add each type of node and edge with add_facts",
        )
    if hasattr(graphs, "to_data_list"):
        yield from graphs.to_data_list()
    elif isinstance(graphs, Mapping) or (hasattr(graphs, "edge_index") and not _is_many(graphs)):
        yield graphs
    elif _is_many(graphs) and not isinstance(graphs, str | Tensor | np.ndarray):
        for position in range(len(graphs)):
            yield from _each_graph(graphs[position])
    else:
        raise ArgumentError(f"a graph needs an edge_index, which {type(graphs).__name__} lacks")


def _is_many(graphs: Any) -> bool:
    return (
        hasattr(graphs, "__len__")
        and hasattr(graphs, "__getitem__")
        and not hasattr(graphs, "keys")
    )


def _field(graph: Any, name: str) -> Any:
    return graph.get(name) if isinstance(graph, Mapping) else getattr(graph, name, None)


def _tensors(graphs: Sequence[Any], field: str) -> list[Tensor] | None:
    found = [_field(graph, field) for graph in graphs]
    absent = [number for number, value in enumerate(found) if value is None]
    if len(absent) == len(graphs):
        return None
    if absent:
        raise DataError(f"graph {absent[0]} has no {field}, though others have")
    return [_tensor(value, field) for value in found]


def _tensor(value: Any, field: str) -> Tensor:
    try:
        return value.to_dense() if isinstance(value, Tensor) else torch.tensor(np.asarray(value))
    except (TypeError, ValueError):
        raise DataError(f"{field} of a graph must be an array of numbers") from None


def _items(graphs: Sequence[Any]) -> dict[str, _Items]:
    edges, sizes = [], []
    for number, graph in enumerate(graphs):
        index = _field(graph, "edge_index")
        if index is None and _field(graph, "adj_t") is not None:
            raise DataError(f"graph {number} has adj_t, but its edges must be an edge_index")
        pairs = (
            np.empty((2, 0)) if index is None else _tensor(index, "edge_index").numpy(force=True)
        )
        if pairs.ndim != 2 or len(pairs) != 2 or (pairs.dtype.kind == "f" and pairs.size):
            raise DataError(f"edge_index of graph {number} must be integers of shape [2, edges]")
        pairs = pairs.astype(np.int64, copy=False)
        features, size = _field(graph, "x"), None
        if features is None:
            size = _field(graph, "num_nodes")
        size = len(features) if features is not None else size or int(pairs.max(initial=-1)) + 1
        if pairs.size and not 0 <= pairs.min() <= pairs.max() < size:
            raise DataError(f"edge_index of graph {number} names a node outside 0 to {size - 1}")
        edges.append(pairs)
        sizes.append(size)
    counts, edge_counts = np.array(sizes), np.array([pairs.shape[1] for pairs in edges])
    terms = np.concatenate(edges, axis=1)
    keys = np.sort(
        (terms[0] + np.repeat(offsets_of(counts)[:-1], edge_counts)) * max(sizes) + terms[1]
    )
    if repeats := int((keys[1:] == keys[:-1]).sum()):
        warn(
            f"edge_index repeats {repeats:,} edges, and a repeated fact counts once",
            hint="coalesce the graph, or give each edge an id of its own with add_facts",
        )
    return {
        "graph": _Items("graph", np.ones_like(counts), np.empty((0, len(graphs)), np.int64)),
        "node": _Items("node", counts, ranges(np.zeros_like(counts), counts)[None]),
        "edge": _Items("edge", edge_counts, terms),
    }


def _values(
    tensors: Sequence[Tensor], field: str, rows: _Items, chosen: Ints | None = None
) -> tuple[values.Values, Shape]:
    each = tuple(tensors[0].shape[1:])
    for number, (tensor, count) in enumerate(zip(tensors, rows.counts.tolist(), strict=True)):
        if tuple(tensor.shape) != (count, *each) or len(each) > 2:
            raise DataError(
                f"{field} of graph {number} has shape {list(tensor.shape)}, but a value for each "
                f"{rows.level} has shape {[count, *each[:2]]}"
            )
    recipe = values.join([values.from_tensor(tensor) for tensor in tensors], axis=0)
    recipe = recipe if chosen is None else values.take(recipe, chosen)
    made = values.evaluate(recipe)
    if fault := values.first_not_finite(made):
        row = fault[0] if chosen is None else int(chosen[fault[0]])
        raise DataError(f"{rows.describe(row)}: {field} holds {fault[1]}")
    learns = any(t.requires_grad or isinstance(t, torch.nn.Parameter) for t in tensors)
    if isinstance(made, Tensor) and not learns:  # plain data, which can be shared
        recipe = made.clone().numpy()
    return recipe, (*each, 1)[:2] if each else SCALAR


def _find_level(labels: Sequence[Tensor] | None, mask: Any, items: Mapping[str, _Items]) -> str:
    if labels is None:
        return "node"
    lengths = np.array([len(y) if y.dim() else 1 for y in labels])
    for level in ("node", "graph", "edge") if mask is not None else ("graph", "node", "edge"):
        if np.array_equal(lengths, items[level].counts):
            return level
    raise DataError(
        "y has neither a row for each node, nor for each edge, nor one for each graph",
        hint='pass level="graph" if the whole of y is the graph\'s target',
    )


def _chosen(graphs: Sequence[Any], mask: Any, rows: _Items) -> Ints:
    total = int(rows.counts.sum())
    if mask is None:
        return np.arange(total)
    parts = _tensors(graphs, mask) if isinstance(mask, str) else [_tensor(mask, "mask")]
    if parts is None:
        raise ArgumentError(f"mask={mask!r} is not a field of the graph")
    if any(part.dim() != 1 or part.dtype != torch.bool for part in parts) or (
        sum(map(len, parts)) != total
    ):
        raise ArgumentError(f"mask must be True or False for each {rows.level}, {total:,} in all")
    return np.flatnonzero(torch.cat(parts).numpy(force=True))
