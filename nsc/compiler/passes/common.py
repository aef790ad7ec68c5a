"""Common subexpressions."""

from collections.abc import Hashable

from nsc.compiler.ir import Call, Node, Program
from nsc.compiler.rewriting import rewrite


def merge_equal_nodes(program: Program) -> Program:
    """Compute once what several rules ask for, such as the previous state of each gate.

    An operation is a function of its inputs and the batch. A mask says which draw it is; a
    module's call may be random or count its calls, so each stays.
    """
    known: dict[Hashable, Node] = {}

    def merge(node: Node, _: Node) -> Node | None:
        if isinstance(node.op, Call):
            return None
        return known.setdefault((node.op, node.inputs, node.space, node.width), node)

    return rewrite(program, merge)
