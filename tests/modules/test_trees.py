"""Tree networks equal direct recursive functions."""

import pytest
import torch

from nsc import NscError, R
from nsc.modules import RvNN, TreeLSTM
from tests.modules.harness import F64, agree, ask, evaluate, randn, rows

CHILDREN = {0: [], 1: [], 2: [], 3: [], 4: [1, 0], 5: [4], 6: [2, 5, 3]}
BACKENDS = pytest.mark.parametrize("backend", ["auto", "torch"])


@BACKENDS
def test_rvnn_shares_one_tree_between_its_leading_terms(backend):
    x = randn(2, 4, 3)

    def oracle(w):
        matrices, bias = [w.take(3, 3) for _ in range(3)], w.take(3)

        def state(key, node):
            if not CHILDREN[node]:
                return torch.tanh(x[key, node])
            pairs = zip(matrices, CHILDREN[node], strict=False)
            return torch.tanh(bias + sum(matrix @ state(key, child) for matrix, child in pairs))

        return torch.stack([state(key, node) for key in range(2) for node in CHILDREN])

    facts = rows("x", x[0], "a") + rows("x", x[1], "b")
    facts += [R.tree(node, *children) for node, children in CHILDREN.items()]
    module, queries = RvNN(3, "h", "x", "tree", 3, bias=True), ask("h", 7, "a") + ask("h", 7, "b")
    agree(module, facts, queries, oracle, [x], backend=backend)


def test_rvnn_on_binary_trees_of_their_own():
    x = randn(2, 3)
    facts = [*rows("x", x, "a"), *rows("x", x, "b"), *ask("tree", 2, "a"), *ask("tree", 2, "b")]
    facts += [R.tree("a", 2, 0, 1), R.tree("b", 2, 1, 0)]

    def oracle(w):
        return torch.tanh(x.tanh() @ w.take(3, 3).T + x.flip(0).tanh() @ w.take(3, 3).T)

    agree(RvNN(3, "h", "x", "tree", map_arity=1), facts, [R.h("a", 2), R.h("b", 2)], oracle, [x])


@BACKENDS
@pytest.mark.parametrize("inputs", [4, 7], ids=["leaves", "all nodes"])
def test_tree_lstm(inputs, backend):
    x = randn(inputs, 2)

    def oracle(w):
        matrices = {gate: (w.take(3, 2), w.take(3, 3)) for gate in "ifon"}
        biases = {gate: w.take(3) for gate in "ifon"}

        def gate(name, node, h):
            own = matrices[name][0] @ x[node] if node < inputs else 0
            return own + matrices[name][1] @ h + biases[name]

        def state(node):
            children = [state(child) for child in CHILDREN[node]]
            total = sum((h for h, _ in children), torch.zeros(3, dtype=F64))
            c = gate("i", node, total).sigmoid() * gate("n", node, total).tanh()
            c = c + sum(gate("f", node, h).sigmoid() * kept for h, kept in children)
            return gate("o", node, total).sigmoid() * c.tanh(), c

        return torch.stack([state(node)[0] for node in CHILDREN])

    facts = rows("x", x) + [R.child(node, c) for node in CHILDREN for c in CHILDREN[node]]
    module = TreeLSTM(2, 3, "h", "x", "child", 0, bias=True)
    agree(module, facts, ask("h", 7), oracle, [x], backend=backend)


def test_tree_lstm_refuses_a_leaf_without_input():
    facts = [R.x("a")[randn(2)], R.child("root", "a"), R.child("root", "b")]
    with pytest.raises(NscError, match=r"child\(root, b\): a leaf needs x"):
        evaluate(TreeLSTM(2, 3, "h", "x", "child", 0), facts, [R.h("root")])
