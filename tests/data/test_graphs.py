"""PyG graphs."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData

from nsc import Dataset
from nsc.errors import NscError, NscWarning
from tests.data.readable import facts, queries


def graph(**fields):
    edges = torch.tensor([[0, 2], [1, 1]])
    return Data(**{"x": torch.tensor([[1.0], [2], [3]]), "edge_index": edges, **fields})


def test_each_field_lands_in_its_own_predicate_and_a_mask_selects_queries():
    given = graph(
        edge_attr=torch.tensor([[4.0, 5], [6, 7]]),
        edge_weight=torch.tensor([0.5, 0.25]),
        y=torch.tensor([8, torch.nan, 9]),
        train_mask=torch.tensor([True, False, True]),
    )
    data = Dataset.from_pyg(given, mask="train_mask", names={"x": "f"})
    assert facts(data) == [
        dict.fromkeys(["node(0)", "node(1)", "node(2)", "edge(0,1)", "edge(2,1)"])
        | {
            "f(0)": [1],
            "f(1)": [2],
            "f(2)": [3],
            "edge_attr(0,1)": [4, 5],
            "edge_attr(2,1)": [6, 7],
        }
        | {"edge_weight(0,1)": 0.5, "edge_weight(2,1)": 0.25}
    ]
    assert queries(data) == [(0, "y(0)", 8), (0, "y(2)", 9)]


@pytest.mark.parametrize("collect", [list, Batch.from_data_list])
def test_each_graph_is_a_sample(collect):
    lone = Data(x=torch.ones(1, 1), edge_index=torch.empty(2, 0, dtype=int), y=torch.tensor([0]))
    data = Dataset.from_pyg(collect([lone, graph(y=torch.tensor([1]))]))
    assert facts(data, "x") == [{"x(0)": [1]}, {"x(0)": [1], "x(1)": [2], "x(2)": [3]}]
    assert queries(data) == [(0, "y", 0), (1, "y", 1)]


def test_level_says_what_the_labels_are_of():
    arrays = {"edge_index": np.array([[0, 1], [1, 0]]), "y": np.array([5, 6])}
    assert queries(Dataset.from_pyg(arrays)) == [(0, "y(0)", 5), (0, "y(1)", 6)]
    assert queries(Dataset.from_pyg(arrays, level="graph")) == [(0, "y", [5, 6])]
    assert queries(Dataset.from_pyg(arrays, level="edge")) == [(0, "y(0,1)", 5), (0, "y(1,0)", 6)]


def test_features_keep_their_gradients():
    x = torch.ones(3, 2, requires_grad=True)
    Dataset.from_pyg([graph(x=x), graph(x=x)]).columns().facts[2].values().sum().backward()
    assert torch.equal(x.grad, torch.full((3, 2), 2.0))


def test_parallel_edges_are_pointed_out():
    with pytest.warns(NscWarning, match="repeats 1 edges"):
        Dataset.from_pyg(graph(edge_index=torch.tensor([[0, 0], [1, 1]])))


@pytest.mark.parametrize(
    ("given", "more", "words"),
    [
        (graph(edge_index=torch.tensor([[0], [3]])), {}, "outside 0 to 2"),
        (graph(edge_index=torch.zeros(3, 2, dtype=int)), {}, r"\[2, edges\]"),
        (graph(edge_attr=torch.ones(3)), {}, "edge_attr of graph 0"),
        (graph(y=torch.tensor([0, torch.nan, 0])), {}, "graph 0, node 1: y holds nan"),
        (graph(y=torch.ones(7)), {}, "level="),
        (graph(), {"mask": "test_mask"}, "not a field"),
        (graph(), {"mask": [0, 1, 2]}, "True or False"),
        ([graph(y=torch.ones(1)), graph()], {}, "graph 1 has no y"),
        (graph(), {"level": ["node"]}, "level must be"),
        (graph(), {"names": ["feature"]}, "names must map"),
        (HeteroData(), {}, "heterogeneous"),
        ("graph.pt", {}, "edge_index"),
    ],
)
def test_faulty_graphs_are_refused(given, more, words):
    with pytest.raises(NscError, match=words):
        Dataset.from_pyg(given, **more)
