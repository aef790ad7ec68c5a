"""Passes that decide where weights are applied."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from nsc.compiler.build import Builder
from nsc.compiler.ir import (
    Constant,
    Gather,
    Linear,
    LinearSum,
    Node,
    Parameter,
    Program,
    Reduce,
    reads,
)
from nsc.compiler.rewriting import recursive_spaces, rewrite, use_counts


def stack_weights(program: Program) -> Program:
    """In a recursion, apply all the weights on one input as one taller matrix.

    A level has few rows, so one product costs little more than each of several. Every element of
    the result is the same dot product as before.
    """
    spaces = recursive_spaces(program)
    groups: dict[Node, list[Node]] = defaultdict(list)
    for node in program.nodes():
        if isinstance(node.op, Linear) and node.space in spaces:
            weight, operand = node.inputs
            if isinstance(weight.op, Parameter | Constant):
                groups[operand].append(node)
    stacked: dict[Node, Node] = {}

    def stack(node: Node, old: Node) -> Node | None:
        group = groups.get(old.inputs[-1], []) if isinstance(old.op, Linear) else []
        if len(group) < 2 or old not in group:
            return None
        make, operand = Builder(node.space, node.origin), node.inputs[1]
        if group[0] not in stacked:
            stacked[group[0]] = make.linear(
                make.concat([each.inputs[0] for each in group]), operand
            )
        start = sum(each.width for each in group[: group.index(old)])
        return make.take(stacked[group[0]], np.arange(start, start + node.width))

    return rewrite(program, stack)


def place_weights(program: Program) -> Program:
    """Let each batch apply a weight on whichever side of a gather or sum is less work.

    Both orders give the same value, by linearity. A mask is no gather, so nothing crosses it.
    """
    spaces, uses = recursive_spaces(program), use_counts(program)

    def place(node: Node, old: Node) -> Node | None:
        if not isinstance(node.op, Linear) or node.space in spaces:
            return None
        weight, operand = node.inputs
        match operand.op:
            case Gather():
                pass
            case Reduce("sum", ((route, _),)) if route and uses[old.inputs[1]] == 1:
                pass
            case _:
                return None
        if not isinstance(weight.op, Parameter | Constant):
            return None
        (read,) = reads(operand)
        op = LinearSum(read.route, read.scale_route)
        return Node(op, (weight, *operand.inputs), node.space, node.width, node.origin)

    return rewrite(program, place)
