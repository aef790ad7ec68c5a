"""The fields of PyTorch Geometric's `Data` and `TemporalData`, or of a dict, as tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.arrays import Ints
from nsc.errors import ArgumentError, DataError


def each_graph(graphs: Any) -> Iterator[Any]:
    """The graphs of a batch, a dataset or a list, or the one graph that is given."""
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
            yield from each_graph(graphs[position])
    else:
        raise ArgumentError(f"a graph needs an edge_index, which {type(graphs).__name__} lacks")


def _is_many(graphs: Any) -> bool:
    return (
        hasattr(graphs, "__len__")
        and hasattr(graphs, "__getitem__")
        and not hasattr(graphs, "keys")
    )


def field_names(graphs: Sequence[Any]) -> list[str]:
    """The fields that any of the graphs has, in alphabetical order."""
    names = set()
    for graph in graphs:
        keys = graph.keys() if callable(getattr(graph, "keys", None)) else _attributes(graph)
        names |= {key for key in keys if isinstance(key, str) and field(graph, key) is not None}
    return sorted(names)


def _attributes(graph: Any) -> list[str]:
    """Those of a named tuple or a plain object."""
    names = getattr(graph, "_fields", None) or getattr(graph, "__dict__", ())
    return [name for name in names if not name.startswith("_")]


def field(graph: Any, name: str) -> Any:
    return graph.get(name) if isinstance(graph, Mapping) else getattr(graph, name, None)


def tensors(graphs: Sequence[Any], name: str) -> list[Tensor] | None:
    """A field of each graph, or None if no graph has it."""
    found = [field(graph, name) for graph in graphs]
    absent = [number for number, value in enumerate(found) if value is None]
    if len(absent) == len(graphs):
        return None
    if absent:
        raise DataError(f"graph {absent[0]} has no {name}, though others have")
    return [tensor(value, name) for value in found]


def tensor(value: Any, name: str) -> Tensor:
    if hasattr(value, "as_tensor"):  # an EdgeIndex, whose dense form is the adjacency matrix
        return value.as_tensor()
    try:
        return value.to_dense() if isinstance(value, Tensor) else torch.tensor(np.asarray(value))
    except (TypeError, ValueError):
        raise DataError(f"{name} of a graph must be an array of numbers") from None


def edges_and_size(graph: Any, number: int) -> tuple[Ints, int]:
    """The sources and targets of the graph's edges, as two rows, and its number of nodes."""
    pairs = _edges(graph, number)
    if (features := field(graph, "x")) is not None:
        size = len(features)
    elif not pairs.size and field(graph, "src") is not None:
        size = 0  # where TemporalData cannot count
    else:
        size = int(field(graph, "num_nodes") or pairs.max(initial=-1) + 1)
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < size:
        raise DataError(f"edge_index of graph {number} names a node outside 0 to {size - 1}")
    return pairs, size


def _edges(graph: Any, number: int) -> Ints:
    index, ends = field(graph, "edge_index"), [field(graph, "src"), field(graph, "dst")]
    if index is None and all(end is not None for end in ends):
        index = [tensor(end, "src or dst").numpy(force=True) for end in ends]
    if index is None:
        if field(graph, "adj_t") is not None:
            raise DataError(f"graph {number} has adj_t, but its edges must be an edge_index")
        return np.empty((2, 0), np.int64)
    if getattr(index, "layout", torch.strided) != torch.strided:
        raise DataError(
            f"edge_index of graph {number} is a sparse matrix",
            hint="pass its indices: matrix.to_sparse_coo().coalesce().indices()",
        )
    pairs = tensor(index, "edge_index").numpy(force=True)
    if pairs.ndim != 2 or len(pairs) != 2 or (pairs.dtype.kind == "f" and pairs.size):
        raise DataError(f"edge_index of graph {number} must be integers of shape [2, edges]")
    return pairs.astype(np.int64, copy=False)
