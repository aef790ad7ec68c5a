"""Graph layers equal PyTorch Geometric's, on a graph with self-loops and isolated nodes."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric import nn as pyg
from torch_geometric.nn.resolver import aggregation_resolver

from nsc import Aggregation, C, NscWarning, R, Transformation
from nsc import modules as m
from nsc.compat.nn import module as compat
from tests.modules.harness import F64, agree, ask, bound, build, evaluate, ground, randn, rows

# Node 4 has only a loop, no edge leads to node 5, and node 6 is isolated.
EDGES = [(0, 1), (1, 0), (2, 1), (3, 1), (1, 2), (2, 2), (0, 3), (5, 3), (4, 4), (5, 0)]
INDEX, NODES = torch.tensor(EDGES).T, 7
NAMES, ELMAX, AVG = ("h", "x", "e"), Aggregation.ELMAX, Aggregation.AVG


def with_biases(*layers):
    return [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]


def gin(inputs, outputs, bias=False, **options):
    return pyg.GINConv(torch.nn.Linear(inputs, outputs, bias), **options).double()


def same(name, inputs, outputs, order, **options):
    """A case in which both libraries take the same keywords."""
    options = {"bias": False} | options
    theirs = getattr(pyg, name)(inputs, outputs, **options)
    return getattr(m, name)(inputs, outputs, *NAMES, **options), theirs, order


GCN, SAGE = ["lin.weight", "bias"], ["lin_l.weight", "lin_r.weight", "lin_l.bias"]
GAT = [*with_biases("lin_r", "lin_l"), "att", "bias"]
GEN = with_biases("lin_edge", "lin_src", "lin_dst", "mlp.0", "mlp.3", "mlp.6")
TAG = [*(f"lins.{hop}.weight" for hop in range(4)), "bias"]
GATED = [*with_biases("lin_key", "lin_query", "lin_skip", "lin_value"), "bias"]
WEIGHTED = {
    "gcn": same("GCNConv", 3, 5, GCN),
    "gcn-narrow": same("GCNConv", 3, 1, GCN, bias=True),
    "gcn-no-loops": same("GCNConv", 3, 2, GCN, add_self_loops=False, bias=True),
    "gcn-raw": same("GCNConv", 3, 2, GCN, normalize=False),
    "gcn-mean": (
        m.GCNConv(3, 2, *NAMES, aggregation=AVG),
        pyg.GCNConv(3, 2, bias=False, aggr="mean"),
        GCN,
    ),
    "sg": (m.SGConv(3, 2, *NAMES, 3, bias=True), pyg.SGConv(3, 2, 3), with_biases("lin")),
    "sg-no-loops": (
        m.SGConv(3, 2, *NAMES, 2, add_self_loops=False),
        pyg.SGConv(3, 2, 2, add_self_loops=False, bias=False),
        GCN,
    ),
    "tag": (m.TAGConv(3, 2, *NAMES, 3, bias=True), pyg.TAGConv(3, 2, 3), TAG),
    "tag-raw": (m.TAGConv(3, 2, *NAMES, normalize=False), pyg.TAGConv(3, 2, 2, False, False), TAG),
    "appnp": (m.APPNPConv(*NAMES, 3, 0.2), pyg.APPNP(3, 0.2), []),
    "appnp-no-loops": (
        m.APPNPConv(*NAMES, 2, 0.1, add_self_loops=False),
        pyg.APPNP(2, 0.1, add_self_loops=False),
        [],
    ),
}
UNWEIGHTED = {
    "sage": same("SAGEConv", 3, 2, SAGE, bias=True),
    "sage-max": (
        m.SAGEConv(3, 2, *NAMES, aggregation=ELMAX),
        pyg.SAGEConv(3, 2, "max", bias=False),
        SAGE,
    ),
    "gin": (m.GINConv(3, 2, *NAMES), gin(3, 2), ["nn.weight"]),
    "gin-eps": (
        m.GINConv(3, 2, *NAMES, eps=0.5, bias=True),
        gin(3, 2, True, eps=0.5),
        with_biases("nn"),
    ),
    "gat": same("GATv2Conv", 3, 4, GAT),
    "gat-narrow": same("GATv2Conv", 3, 1, GAT, bias=True, negative_slope=0.3),
    "gat-no-loops": same("GATv2Conv", 3, 2, GAT, bias=True, add_self_loops=False),
    "gat-shared": same("GATv2Conv", 3, 2, GAT, share_weights=True),
    "gated": (m.ResGatedGraphConv(3, 2, *NAMES, bias=True), pyg.ResGatedGraphConv(3, 2), GATED),
    "gen": (m.GENConv(3, 2, *NAMES), pyg.GENConv(3, 2, norm=None), GEN),
    "gen-deep": (
        m.GENConv(3, 3, *NAMES, AVG, 3, 1, 0.1, bias=True),
        pyg.GENConv(3, 3, "mean", norm=None, num_layers=3, expansion=1, eps=0.1, bias=True),
        GEN,
    ),
}
CASES = WEIGHTED | UNWEIGHTED


def check(module, oracle, values=None, scale=1):
    x = randn(NODES, 3)
    edges = [R.e(*edge) for edge in EDGES]
    if values is not None:
        edges = [edge[value] for edge, value in zip(edges, values, strict=True)]
    inputs = [x, values] if values is not None and values.requires_grad else [x]
    agree(
        module,
        rows("x", scale * x) + edges,
        ask("h", NODES),
        lambda w: oracle(w, scale * x),
        inputs,
    )


@pytest.mark.parametrize("case", CASES)
def test_layer_matches_pyg(case):
    module, layer, order = CASES[case]
    ones = [torch.ones(len(EDGES), dtype=F64)] if case in WEIGHTED else []
    check(module, lambda w, x: w.bind(layer, *order)(x, INDEX, *ones))


@pytest.mark.parametrize("case", WEIGHTED)
def test_edge_values_are_weights(case):
    module, layer, order = CASES[case]
    values = 0.5 + torch.rand(len(EDGES), dtype=F64)
    check(module, lambda w, x: w.bind(layer, *order)(x, INDEX, values), values)


@pytest.mark.parametrize("case", ["gcn", "gcn-no-loops", "gcn-mean", "tag"])
def test_a_hidden_edge_name_ignores_the_values(case):
    module, layer, order = CASES[case]
    values = 0.5 + torch.rand(len(EDGES), dtype=F64)
    hiding = replace(module, edge_name="_e")
    check(hiding, lambda w, x: w.bind(layer, *order)(x, INDEX, torch.ones_like(values)), values)


def weights_with_degrees_of_zero(loops):
    """At node 1 the edges cancel, with its added loop if it gets one. Node 4's loop weighs 0."""
    special = {(0, 1): 0.5, (2, 1): 0.25, (3, 1): -0.75 - loops, (4, 4): 0}
    return torch.tensor([special.get(edge, 1.5) for edge in EDGES], dtype=F64)


@pytest.mark.parametrize("aggregation", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    "case", [case for case in WEIGHTED if case not in ("gcn-narrow", "gcn-mean")]
)
def test_degrees_of_zero_and_nodes_that_no_edge_leads_to(case, aggregation):
    module, layer, order = CASES[case]
    ours = {"sum": Aggregation.SUM, "mean": AVG, "max": ELMAX}[aggregation]
    layer = copy.deepcopy(layer)
    layer.aggr_module = aggregation_resolver(aggregation)
    values = weights_with_degrees_of_zero(getattr(layer, "add_self_loops", False))
    module = replace(module, aggregation=ours)
    check(module, lambda w, x: w.bind(layer, *order)(x, INDEX, values), values)


@pytest.mark.parametrize(
    "module",
    [m.GCNConv(3, 2, *NAMES), m.APPNPConv(*NAMES, 2, 0.1), compat.GCNConv(3, 2, *NAMES)],
    ids=["gcn", "appnp", "compat"],
)
def test_edge_weights_have_finite_gradients_at_a_degree_of_zero(module):
    values = weights_with_degrees_of_zero(loops=True).requires_grad_()
    edges = [R.e(*edge)[value] for edge, value in zip(EDGES, values, strict=True)]
    output = evaluate(module, rows("x", randn(NODES, 3)) + edges, ask("h", NODES))
    assert output.isfinite().all()
    assert torch.autograd.grad(output.sum(), values)[0].isfinite().all()


@pytest.mark.parametrize("loops", [True, False])
@pytest.mark.parametrize("degree", [-0.25, -3])
def test_a_negative_degree_is_nan_and_its_rule_is_named(loops, degree):
    model = build(m.GCNConv(1, 1, *NAMES, add_self_loops=loops))
    facts = [R.x(0)[1], R.x(1)[1], R.e(1, 0)[1], R.e(0, 1)[degree - loops]]
    with pytest.warns(NscWarning, match="h__norm.*SQRT"):
        (value,) = model.predict(ground(model, facts, [R.h(1)]))
    assert np.isnan(value)


def test_the_softmax_of_gen_does_not_overflow():
    module, layer, order = CASES["gen"]
    check(module, lambda w, x: w.bind(layer, *order)(x, INDEX), scale=2000)


@pytest.mark.parametrize("edge_dim", [2, 4])
def test_gen_reads_edge_features(edge_dim):
    values, layer = randn(len(EDGES), edge_dim), pyg.GENConv(3, 2, norm=None, edge_dim=edge_dim)
    module = m.GENConv(3, 2, *NAMES, edge_dim=edge_dim)
    check(module, lambda w, x: w.bind(layer, *GEN)(x, INDEX, values), values)


@pytest.mark.parametrize("edge_dim", [None, 2])
def test_gine_feeds_a_network(edge_dim):
    values = randn(len(EDGES), edge_dim or 3)
    layer = pyg.GINEConv(torch.nn.Linear(3, 2, False), train_eps=True, edge_dim=edge_dim)

    def oracle(w, x):
        parameters = w.named(layer, with_biases("lin")) | {"eps": w.take(1) - 1}
        return bound(layer, parameters | w.named(layer, ["nn.weight"]))(x, INDEX, values)

    gine = m.GINEConv(3, "x", "e", "g", 0.1, True, edge_dim, bias=True)
    check([gine, m.Linear(3, 2, "h", "g")], oracle, values)


@pytest.mark.parametrize("concat", [True, False])
def test_gat_heads(concat):
    layer = pyg.GATv2Conv(3, 2, 3, concat)

    def oracle(w, x):
        shapes = [(2, 3), (2,), (2, 3), (2,), (2,)]
        heads = [[w.take(*shape) for shape in shapes] for _ in range(3)]
        parameters = dict(zip(GAT, map(torch.cat, zip(*heads, strict=True)), strict=False))
        parameters["att"] = parameters["att"].reshape(1, 3, 2)
        return torch.tanh(bound(layer, parameters | w.named(layer, ["bias"]))(x, INDEX))

    options = {"heads": 3, "concat": concat, "bias": True}
    check(m.GATv2Conv(3, 2, *NAMES, False, Transformation.TANH, **options), oracle)


@pytest.mark.parametrize("edge_name", ["e", None])
def test_rgcn_matches_pyg(edge_name):
    x, kinds, names = randn(NODES, 3), torch.arange(len(EDGES)) % 2, ["Cites", "reads"]
    edges = [
        R.e(j, C(names[kind]), i) if edge_name else R.get(names[kind])(j, i)
        for (j, i), kind in zip(EDGES, kinds, strict=True)
    ]

    def oracle(w):
        root, *relations = (w.take(2, 3).T for _ in range(3))
        parameters = {"root": root, "weight": torch.stack(relations), "bias": w.take(2)}
        return bound(pyg.RGCNConv(3, 2, 2), parameters)(x, INDEX, kinds)

    module = m.RGCNConv(3, 2, "h", "x", edge_name, names, bias=True)
    agree(module, rows("x", x) + edges, ask("h", NODES), oracle, [x])


@pytest.mark.parametrize(
    "case", ["gcn", "sg-no-loops", "tag", "appnp", "sage", "gin", "gat", "gated", "gen"]
)
@pytest.mark.parametrize(("node_term", "edge_arity"), [(-1, 0), (0, 1)])
def test_a_layer_runs_at_every_step(case, node_term, edge_arity):
    module, layer, order = CASES[case]
    x, graphs = randn(2, NODES, 3), [INDEX, INDEX[:, 3:] if edge_arity else INDEX]
    terms = [(i, t) if node_term == 0 else (t, i) for t in range(2) for i in range(NODES)]
    facts = [R.x(*term)[row] for term, row in zip(terms, x.flatten(0, 1), strict=True)]
    facts += [R.e(*[t][:edge_arity], *edge) for t in range(2) for edge in graphs[t].T.tolist()]

    def oracle(w):
        convolve = w.bind(layer, *order)
        ones = [[torch.ones(g.shape[1], dtype=F64)] * (case in WEIGHTED) for g in graphs]
        return torch.cat([convolve(x[t], graphs[t], *ones[t]) for t in range(2)])

    stepwise = replace(module, arity=1, node_term=node_term, edge_arity=edge_arity)
    agree(stepwise, facts, [R.h(*term) for term in terms], oracle, [x])
