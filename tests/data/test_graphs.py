"""PyG graphs."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData, TemporalData
from torch_geometric.nn import RGCNConv

import nsc
from nsc import Dataset, Limits, Template
from nsc.errors import NscError, NscWarning
from tests.data.readable import facts, queries, seen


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


@pytest.mark.parametrize("collect", [list, Batch.from_data_list])
@pytest.mark.parametrize("pairs", [[[0, 2], [1, 1]], [[0], [1]]], ids=["three", "two nodes"])
def test_an_edge_index_object_is_its_pairs(collect, pairs):
    plain, wrapped = (Data(edge_index=kind(pairs)) for kind in (torch.tensor, EdgeIndex))
    for given in (plain, wrapped):
        given.num_nodes = len(pairs[0]) + 1
    assert facts(Dataset.from_pyg(collect([wrapped] * 2))) == facts(Dataset.from_pyg([plain] * 2))


def test_typed_edges_give_what_pyg_computes():
    edges, types = torch.tensor([[0, 0, 2, 1], [1, 1, 1, 0]]), torch.tensor([0, 1, 1, 0])
    given = graph(edge_index=edges, edge_type=types, node_type=torch.tensor([4, 4, 5]))
    data = Dataset.from_pyg(given, level="node")
    assert list(*facts(data, "node_type")) == ["node_type(0,4)", "node_type(1,4)", "node_type(2,5)"]
    model = nsc.compile(Template(nsc.modules.RGCNConv(1, 2, "y", "x", "edge_type", [0, 1])))
    oracle = RGCNConv(1, 2, 2, bias=False)
    root, *by_type = (weight.detach().reshape(1, 2) for weight in model.weights.values())
    oracle.load_state_dict({"root": root, "weight": torch.stack(by_type)})
    torch.testing.assert_close(model(model.ground(data)), oracle(given.x, edges, types))


EVENTS = {
    "src": torch.tensor([0, 1, 0]),
    "dst": torch.tensor([1, 2, 1]),
    "t": torch.tensor([9, 5, 3]),
    "msg": torch.tensor([[1.0], [10], [100]]),
}


@pytest.mark.parametrize("given", [EVENTS, TemporalData(**EVENTS)], ids=["dict", "TemporalData"])
def test_events_keep_their_times_and_messages(given):
    assert facts(Dataset.from_pyg(given)) == [
        dict.fromkeys(["node(0)", "node(1)", "node(2)", "edge(0,1)", "edge(1,2)"])
        | {"t(0,1,1)": 3, "t(0,1,2)": 9, "t(1,2,1)": 5}
        | {"msg(0,1,1)": [100], "msg(0,1,2)": [1], "msg(1,2,1)": [10]}
    ]


def test_a_query_as_of_a_time_sees_no_later_event():
    late = 1_700_000_000_000_000_000  # where a float cannot tell the times apart
    data = Dataset.from_pyg(TemporalData(**EVENTS | {"t": EVENTS["t"] + late}))
    data.add_queries("q", {"at": [late + 4, late + 5]}, as_of="at")
    assert list(map(sorted, seen(data, "edge"))) == [["edge(0,1)"], ["edge(0,1)", "edge(1,2)"]]


@pytest.mark.parametrize("copies", [1, 2])
def test_the_label_of_an_event_is_asked_as_of_its_time(copies):
    data = Dataset.from_pyg([TemporalData(**EVENTS, y=torch.ones(3))] * copies, level="event")
    assert [atom for _, atom, _ in queries(data)][:3] == ["y(0,1,2)", "y(1,2,1)", "y(0,1,1)"]
    rules = "total :- msg(S,T,K). [aggregation=sum]  y(S,T,K) :- *t(S,T,K), total."
    model = nsc.compile(Template.parse(rules))
    assert model.predict(data).tolist() == [[111], [110], [100]] * copies


def test_the_events_of_one_graph_are_not_copied_for_each_query():
    events = {"src": np.arange(500), "dst": np.arange(500), "t": np.arange(500)}
    model = nsc.compile(Template.parse("y(S,T,K) :- t(S,T,K)."))
    data = Dataset.from_pyg(events, level="event")
    ground = model.ground(data, limits=Limits(groundings_per_rule=5000))
    assert model(ground).tolist() == list(range(500))


def test_labels_that_see_later_events_are_pointed_out():
    given = TemporalData(**EVENTS, y=torch.tensor([7, 8, 9]))
    with pytest.warns(NscWarning, match='(?s)see later events.*level="event"'):
        unsaid = Dataset.from_pyg(given)
    expected = [(0, "y(0,1)", 7), (0, "y(1,2)", 8), (0, "y(0,1)", 9)]
    assert queries(unsaid) == queries(Dataset.from_pyg(given, level="edge")) == expected


@pytest.mark.parametrize(
    ("given", "lost"),
    [
        (graph(z=torch.ones(3), smiles="CCO", val_mask=torch.ones(3, dtype=bool)), "smiles, z"),
        ([graph(), graph(time=torch.ones(2))], "time"),
        (graph(t=torch.ones(2), msg=torch.ones(2)), "msg, t"),
        (TemporalData(**EVENTS, neg_dst=torch.ones(3)), "neg_dst"),
        ({"x": np.ones(2), "edge_idx": [[0], [1]], "num_nodes": 2}, "edge_idx"),
        (SimpleNamespace(edge_index=[[0], [1]], features=[1, 2], y=None), "features"),
    ],
)
def test_fields_that_are_left_out_are_named(given, lost):
    with pytest.warns(NscWarning, match=f"left out: {lost}\n"):
        Dataset.from_pyg(given)
    Dataset.from_pyg(given, names=dict.fromkeys(lost.split(", ")))


def test_names_reads_other_fields_by_their_length_and_leaves_out_any():
    own = {"z": torch.tensor([6, 7]), "edge_time": torch.tensor([8, 9]), "u": torch.ones(3)}
    given = Data(x=torch.ones(2), edge_index=torch.tensor([[0, 1], [1, 0]]), y=1, **own)
    data = Dataset.from_pyg(given, names={f: f for f in own} | dict.fromkeys(["x", "y", "edge"]))
    assert facts(data) == [
        {"node(0)": None, "node(1)": None, "z(0)": 6, "z(1)": 7, "u": [1, 1, 1]}
        | {"edge_time(0,1)": 8, "edge_time(1,0)": 9}
    ]
    assert queries(data) == []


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
        (graph(), {"names": {"xx": "f"}}, "did you mean x"),
        (graph(label="a"), {"names": {"label": "label"}}, "array of numbers"),
        (graph(edge_type=torch.tensor([0.5, 1])), {}, "integers"),
        (graph(edge_type=torch.eye(2)), {}, "one number for each edge"),
        (graph(edge_index=torch.eye(2, dtype=int).to_sparse()), {}, "sparse matrix"),
        (graph(), {"level": "event"}, "needs a temporal graph"),
        ({"src": [0, 1], "dst": [1, 0], "t": [1, np.nan]}, {}, "edge 1: t holds nan"),
        ({"src": [0, 1], "dst": [1, 0], "t": [1]}, {}, "t of graph 0"),
        ({"src": [0], "dst": [10**15], "t": [1]}, {}, "without gaps"),
        (HeteroData(), {}, "heterogeneous"),
        ("graph.pt", {}, "edge_index"),
    ],
)
def test_faulty_graphs_are_refused(given, more, words):
    with pytest.raises(NscError, match=words):
        Dataset.from_pyg(given, **more)
