"""Each module has neuralogic's arguments, weight numbers and names, outputs and gradients."""

import inspect

import pytest

from tests.compat.harness import agree, build, column, library, peer, trace

# Nothing leads to node 4, node 2 has a loop, and node 5 is alone.
EDGES = [(0, 1), (1, 0), (2, 1), (1, 2), (2, 2), (3, 2), (0, 3), (4, 0), (4, 3)]
KINDS = {0: "a", 1: "b", 2: "a", 3: "b", 4: "a", 5: "b"}


def graph(n):
    R, facts = n.R, []
    for node, kind in KINDS.items():
        facts += [R.x(node)[column(node)], R.kind(node, kind)[0.2], R.get(kind)(node)[0.3]]
    for j, i in EDGES:
        label, value = "pq"[(i + j) % 2], 0.5 + 0.1 * j + 0.3 * i
        facts += [R.e(j, i)[value], R.labelled(j, label, i)[value], R.get(label)(j, i)[value]]
        facts += [R.wide(j, i)[column(j, i)], R.narrow(j, i)[column(j, i, width=2)]]
    return facts


def connected(n):
    """neuralogic cannot train the softmax of a lone self-loop."""
    return [*graph(n), n.R.e(5, 4), n.R.e(4, 5)]


def sequences(n):
    R, facts = n.R, []
    for key, length in ("s", 3), ("t", 2):
        facts += [R.h0(key)[column(length, width=2)], R.c0(key)[column(length, 1, width=2)]]
        for step in range(1, length + 1):
            facts += [
                R.x(key, step)[column(length, step)],
                R.pair(key, step - 1)[column(step, width=2)],
            ]
    return facts


def tokens(n):
    R, facts = n.R, []
    for i in range(3):
        facts += [R.x(i)[column(i, width=4)], R.m(i)[column(i, 1, width=4)], R.v(i)[column(i)]]
        facts += [R.xs(key, i)[column(i, key, width=4)] for key in (7, 8)]
        facts += [R.sees(i, j) for j in range(3) if j != i]
        facts += [R.sees(head, i, j) for head in (0, 1) for j in range(3) if j != (i + head) % 3]
    return facts


def tree(n):
    R = n.R
    leaves = [fact for i in (1, 2, 3) for fact in (R.x("t", i)[column(i)], R.up(i))]
    return [*leaves, R.up(4, 1, 2), R.up(5, 3), R.up(0, 4, 5)[0.5]]


# By the facts that they read. The output of each is h.
CASES = {
    graph: [
        "Linear(3, 2, 'h', 'x', Transformation.TANH)",
        "MLP([3, 2], 'h', 'x', Transformation.TANH)",
        "MLP([3, 4, 2], 'h', 'x')",
        "MLP([3, 4, 4, 2], 'h', 'x', Transformation.SIGMOID)",
        "MLP([3, 4, 4, 3, 2], 'h', 'x', [F.tanh, F.sigmoid, F.tanh, F.identity])",
        "GCNConv(3, 2, 'h', 'x', 'e')",
        "GCNConv(3, 2, 'h', 'x', '_e', Transformation.TANH)",
        "GCNConv(3, 2, 'h', 'x', 'e', aggregation=Aggregation.MAX)",
        "GCNConv(3, 2, 'h', 'x', 'e', add_self_loops=False)",
        "GCNConv(3, 2, 'h', 'x', '_e', add_self_loops=False)",
        "GCNConv(3, 2, 'h', 'x', 'e', normalize=False)",
        "GCNConv(3, 2, 'h', 'x', 'e', add_self_loops=True, normalize=False)",
        "SGConv(3, 2, 'h', 'x', 'e', k=2)",
        "SGConv(3, 2, 'h', 'x', '_e', 2, aggregation=Aggregation.AVG, normalize=False)",
        "TAGConv(3, 2, 'h', 'x', 'e')",
        "TAGConv(3, 2, 'h', 'x', '_e')",
        "TAGConv(3, 2, 'h', 'x', '_e', k=3, normalize=False)",
        "APPNPConv('h', 'x', 'e', 3, 0.2, Transformation.TANH)",
        "APPNPConv('h', 'x', '_e', 1, 0.3, normalize=False)",
        "SAGEConv(3, 2, 'h', 'x', 'e', Transformation.RELU)",
        "SAGEConv(3, 2, 'h', 'x', 'e', aggregation=Aggregation.MAX)",
        "GINConv(3, 2, 'h', 'x', 'e', Transformation.TANH)",
        "GATv2Conv(3, 2, 'h', 'x', '_e', True, Transformation.TANH, False, 0.1)",
        "ResGatedGraphConv(3, 2, 'h', 'x', 'e')",
        "ResGatedGraphConv(3, 2, 'h', 'x', '_e', Transformation.TANH)",
        "GINEConv(3, 'x', 'wide', 'h', eps=0.2)",
        "GINEConv(3, 'x', 'narrow', 'h', edge_dim=2)",
        "GENConv(3, 3, 'h', 'x', 'wide', Aggregation.AVG)",
        "GENConv(3, 4, 'h', 'x', 'narrow', Aggregation.SUM, 3, edge_dim=2)",
        "RGCNConv(3, 2, 'h', 'x', 'labelled', ['p', 'q'])",
        "RGCNConv(3, 2, 'h', 'x', None, ['p', '_q'], aggregation=Aggregation.MAX)",
        "MetaConv(3, 2, 'h', 'x', 'labelled', ['p', 'q'])",
        "MetaConv(3, 2, 'h', 'x', None, ['p', 'q'], aggregation=Aggregation.SUM)",
        "MAGNNMean('h', 'x', 'e', 'kind', ['a', 'b', 'a'])",
        "MAGNNLinear(3, 2, 'h', 'x', '_e', None, ['a', '_b'], aggregation=Aggregation.MAX)",
        "MaxPooling('h', 'x')",
        "AvgPooling('h', 'wide', input_arity=2)",
        "SumPooling('h', 'x')",
        "Pooling('h', 'x', Aggregation.MIN)",
    ],
    sequences: [
        "RNN(3, 2, 'h', 'x', 'h0')",
        "RNN(3, 2, 'h', 'x', 'h0', Transformation.SIGMOID, arity=1)",
        "GRU(3, 2, 'h', 'x', 'h0')",
        "GRU(3, 2, 'h', 'x', 'h0', next_name='after')",
        "LSTM(3, 2, 'h', 'x', 'h0', 'c0')",
        "RNNCell(3, 2, 'h', 'x', 'pair')",
        "GRUCell(3, 2, 'h', 'x', 'pair')",
        "LSTMCell(3, 2, 'h', 'x', 'pair', 'c0')",
    ],
    tokens: [
        "Attention(4, 'h', 'x', 'm', 'v')",
        "Attention(4, 'h', 'x', 'x', 'x', 'sees')",
        "MultiheadAttention(4, 1, 'h', 'x', 'm', 'v', vdim=3, mask_name='sees')",
        "MultiheadAttention(4, 2, 'h', 'x', 'v', 'm', kdim=3, mask_name='sees')",
        "MultiheadAttention(4, 2, 'h', 'xs', 'xs', 'xs', arity=2)",
        "PositionalEncoding(4, 3, 'h', 'x')",
        "PositionalEncoding(4, 3, 'h', 'xs', 2, learnable=True)",
        "TransformerEncoder(4, 2, 5, 'h', 'x')",
        "TransformerDecoder(4, 1, 5, 'h', 'x', 'm', 'sees')",
        "Transformer(4, 2, 5, 'h', 'x', 'm', tgt_mask_name='sees')",
    ],
    connected: ["GATv2Conv(3, 2, 'h', 'x', 'e')"],
    tree: ["RvNN(3, 'h', 'x', 'up')", "RvNN(3, 'h', 'x', '_up', 2, Transformation.SIGMOID)"],
}


@pytest.mark.parametrize(
    ("facts", "call"),
    [pytest.param(f, call, id=call) for f, calls in CASES.items() for call in calls],
)
# With hidden edges PyNeuraLogic's degrees are all 1. They stay so, and the user is told.
@pytest.mark.filterwarnings("ignore:(?s).*h__degree.*aggregation has no effect")
def test_module(facts, call):
    def program(n):
        """A weight follows the module, so that a number too few or too many shows."""
        module, example = eval(call, vars(n).copy()), facts(n)
        arity = next(e.head.predicate.arity for e in module() if _gives_h(e))
        pattern = n.R.h([f"X{i}" for i in range(arity)])
        model = build(n, [module, n.R.last[1.0]], optimizer=n.SGD(0.01))
        answers = sorted(tuple(s[f"X{i}"] for i in range(arity)) for s in model.q(pattern, example))
        outputs = model.test(n.Dataset([n.Sample(n.R.h(terms), example) for terms in answers]))
        targets = [column(number, width=len(value)) for number, value in enumerate(outputs)]
        samples = [n.Sample(n.R.h(a)[t], example) for a, t in zip(answers, targets, strict=True)]
        return answers, trace(model, n.Dataset(samples), epochs=1)

    agree(program, tolerance=1e-8)


def _gives_h(entry):
    return hasattr(entry, "head") and entry.head.predicate.name == "h"


def test_every_module_is_there_with_the_same_arguments():
    theirs = pytest.importorskip("neuralogic.nn.module")
    ours = library("nsc.compat")
    called = {call.partition("(")[0] for calls in CASES.values() for call in calls}
    assert set(theirs.__all__) - {"Module"} <= called
    for name in called:
        expected = list(inspect.signature(getattr(peer(), name)).parameters)
        assert list(inspect.signature(getattr(ours, name)).parameters)[: len(expected)] == expected
