"""The checkers that run after each pass in these tests do find what is wrong."""

from dataclasses import replace

import numpy as np
import pytest

from nsc import R
from nsc.compiler import checker, ir
from nsc.compiler.rewriting import rewrite
from nsc.graph import checker as graph_checker
from nsc.graph.layers import Edge, GroundGraph
from nsc.indices.index import Listed
from nsc.indices.link import Link
from nsc.model.core import Core
from tests.core.support import GRAPH, model_of, one_sample


@pytest.fixture(scope="module")
def grounded():
    model = model_of("h(X) :- {3,1} f(Y), *edge(Y, X). [activation=tanh]")
    return model, model.ground(one_sample([R.h(1), R.h(2)], GRAPH))


@pytest.mark.parametrize(
    ("change", "words"), [({"width": 4}, "widths"), ({"space": 9}, "spaces")], ids=str
)
def test_a_program_with_a_wrong_node(grounded, change, words):
    model, ground = grounded
    program = Core(model).runtime.lowered(ground.whole.plan, training=False)
    assert not list(checker.faults(program))
    broken = rewrite(program, lambda n, _: replace(n, **change) if n.op == ir.Unary("tanh") else n)
    assert f"does not fit the {words}" in next(checker.faults(broken))


@pytest.mark.parametrize(
    ("targets", "words"), [([0, 2], "reads a row that its source lacks"), ([0], "a link with 1")]
)
def test_a_ground_graph_with_a_wrong_link(grounded, targets, words):
    graph = grounded[1].full.graph
    *layers, root = graph.layers
    assert not list(graph_checker.faults(graph, is_pruned=True))
    edge = Edge(root.inputs[0].source, Link.pointer(Listed(np.array(targets))))
    with pytest.raises(AssertionError, match=words):
        graph_checker.checked(GroundGraph([*layers, root._replace(inputs=(edge,))], graph.roots))
