"""The templates and data of the model files that release 0.1 wrote into this folder.

Beside each file, a JSON file holds what that release predicted with it, and its weights' names.
"""

import numpy as np

import nsc
from nsc import F, R, V
from nsc.modules import GRU, AvgPooling, Embedding, GCNConv, PositionalEncoding, SAGEConv


def tickets():
    """A GRU over embedded activities, with class labels."""
    activities = ["open", "Wait", "fix", "007", "größer", "close"]
    template = nsc.Template()
    template += Embedding(activities, 3, "kind", "activity", arity=2)
    template += PositionalEncoding(3, 6, "placed", "kind", arity=2, learnable=True, start=1)
    template += R.event(V.X, V.T) <= F.concat(R.cost(V.X, V.T), R.placed(V.X, V.T))
    template += GRU(4, 5, "h", "event", bias=True, final="history")
    template += R.outcome(V.X) <= R.history(V.X)["out":3, 5]

    events = {
        "ticket": [f"T{row * row % 7}" for row in range(14)],
        "day": [f"2024-03-{28 - 2 * row:02}" for row in range(14)],
        "cost": [row % 5 / 2 - 1 for row in range(14)],
        "activity": [activities[row * 5 % 6] for row in range(14)],
    }
    labels = {"ticket": ["T0", "T1", "T2", "T4"], "outcome": ["solved", "lost", "late", "lost"]}
    data = nsc.Dataset()
    data.add_sequence(
        "cost", events, key="ticket", time="day", values="cost", categories=["activity"]
    )
    return template, data.add_queries("outcome", labels, terms="ticket", target="outcome")


def rings():
    """Two graph layers and a pooled read-out, over rings of 3 to 6 nodes."""
    template = nsc.Template()
    template += GCNConv(2, 4, "first", "x", "edge", activation=nsc.Transformation.TANH)
    template += SAGEConv(4, 3, "second", "first", "edge")
    template += AvgPooling("pooled", "second")
    template += R.y <= R.pooled[1, 3]

    graphs = []
    for size in range(3, 7):
        nodes = np.arange(size)
        edges = np.stack([nodes, (nodes + 1) % size])
        features = np.stack([nodes / 4, nodes % 2 - size / 8], axis=1)
        graphs.append({"x": features, "edge_index": edges, "y": np.array([size / 4])})
    return template, nsc.Dataset.from_pyg(graphs)
