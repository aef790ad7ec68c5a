"""The driver that passes share, and the questions that they ask about a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from nsc.compiler.ir import Node, Program, State


def rewrite(program: Program, rule: Callable[[Node, Node], Node | None]) -> Program:
    """Visit each node after its inputs, and put what the rule gives in its place.

    The rule gets the node with its new inputs, and the node as it was.
    """
    new: dict[Node, Node] = {}
    for old in program.nodes():
        inputs = tuple(new[source] for source in old.inputs)
        node = old if inputs == old.inputs else replace(old, inputs=inputs)
        new[old] = rule(node, old) or node
    feedback = {number: new[node] for number, node in program.feedback.items() if node in new}
    return replace(program, outputs=tuple(new[node] for node in program.outputs), feedback=feedback)


def use_counts(program: Program) -> Counter[Node]:
    counts = Counter(source for node in program.nodes() for source in node.inputs)
    counts.update([*program.outputs, *program.feedback.values()])
    return counts


def recursive_spaces(program: Program) -> set[int | None]:
    """The spaces of the nodes that lie between a state and what some state stands for."""
    nodes = program.nodes()
    after: set[Node] = set()
    for node in nodes:
        if isinstance(node.op, State) or not after.isdisjoint(node.inputs):
            after.add(node)
    before = set(program.feedback.values())
    for node in reversed(nodes):
        if node in before:
            before.update(node.inputs)
    return {node.space for node in after & before}
