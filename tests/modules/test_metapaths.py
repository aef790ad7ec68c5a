"""MetaConv and the MAGNN layers equal their formulas, and the rules of neuralogic's modules."""

import warnings

import pytest
import torch

import nsc
from nsc import Aggregation, R
from nsc import modules as m
from tests.modules.harness import agree, ask, build, ground, randn, rows

EDGES = [(0, 1), (0, 2), (1, 3), (2, 3), (2, 0), (3, 1), (3, 3), (1, 0)]
TYPES = "abbaa"  # of each node; node 4 is isolated
GRAPH = [
    *(R.e(*edge) for edge in EDGES),
    *(R.type(node, kind) for node, kind in enumerate(TYPES)),
    *(R.get(kind)(node) for node, kind in enumerate(TYPES)),
    *(R.role(j, TYPES[j], i) for j, i in EDGES),
    *(R.get(TYPES[j])(j, i) for j, i in EDGES),
]


def test_metaconv_formula():
    x = randn(5, 3)

    def oracle(w):
        own, *roles = (x @ w.take(2, 3).T for _ in range(3))
        outputs = []
        for node in range(5):
            groups = [[j for j, i in EDGES if i == node and TYPES[j] == kind] for kind in "ab"]
            means = [
                role[group].mean(0) for role, group in zip(roles, groups, strict=True) if group
            ]
            outputs.append(own[node] + sum(means))
        return torch.sigmoid(torch.stack(outputs) + w.take(2))

    module = m.MetaConv(3, 2, "h", "x", "_role", ["a", "b"], aggregation=Aggregation.SUM, bias=True)
    agree(module, rows("x", x) + GRAPH, ask("h", 5), oracle, [x])


def test_magnn_formula():
    x, paths = (
        randn(5, 3),
        {0: [(0, 1, 3), (0, 1, 0), (0, 2, 3), (0, 2, 0)], 3: [(3, 1, 3), (3, 1, 0)]},
    )

    def oracle(w):
        means = torch.stack([x[torch.tensor(paths[node])].mean((0, 1)) for node in paths])
        return torch.sigmoid(means @ w.take(2, 3).T)

    module = m.MAGNNLinear(3, 2, "h", "x", "_e", "_type", ["a", "b", "a"])
    agree(module, rows("x", x) + GRAPH, [R.h(node) for node in paths], oracle, [x])


@pytest.mark.parametrize(
    ("name", "arguments", "nodes"),
    [
        ("MetaConv", (3, 2, "h", "x", "role", ["a", "b"]), range(5)),
        ("MetaConv", (3, 2, "h", "x", "_role", ["a", "b"]), range(5)),
        ("MetaConv", (3, 2, "h", "x", None, ["a", "b"]), range(5)),
        ("MAGNNMean", ("h", "x", "e", "type", ["a", "b", "a"]), [0, 3]),
        ("MAGNNMean", ("h", "x", "_e", None, ["b", "a"]), [1, 2]),
        ("MAGNNLinear", (3, 2, "h", "x", "_e", "_type", ["a", "b", "a"]), [0, 3]),
    ],
)
def test_the_same_values_and_gradients_as_neuralogics_rules(name, arguments, nodes):
    peer = pytest.importorskip("neuralogic.nn.module")
    theirs = nsc.Template.parse("\n".join(map(str, getattr(peer, name)(*arguments)())))
    x, queries = randn(5, 3), [R.h(node) for node in nodes]
    facts = rows("x", x) + GRAPH

    def oracle(w):
        model = build(theirs)
        names = [name for name, _ in model.named_parameters()]
        with warnings.catch_warnings(action="ignore"):  # that facts without a value add 1
            data = ground(model, facts, queries)
        return w.bind(model, *names)(data)

    agree(getattr(m, name)(*arguments), facts, queries, oracle, [x])
