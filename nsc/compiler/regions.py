"""Gather the steps outside recursion into loops of one level, for a native kernel each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from nsc.compiler.build import Builder
from nsc.compiler.checker import checked
from nsc.compiler.ir import LinearSum, Node, Program, State, reads, reduction
from nsc.compiler.rewriting import rewrite
from nsc.compiler.schedule import Loop, Step


def settle_sides(
    program: Program, weight_first: Mapping[Node, bool]
) -> tuple[Program, dict[Node, Node]]:
    """The program with each `LinearSum` written out, and for each new node the one that it was."""
    former: dict[Node, Node] = {}

    def settle(node: Node, old: Node) -> Node:
        parts = [node]
        if isinstance(node.op, LinearSum):
            make, weight, entries = Builder(node.space, node.origin), node.inputs[-1], reads(node)
            if weight_first[old]:
                parts = [make.linear(weight, entries[0].source)]
                entries = [read._replace(source=parts[0]) for read in entries]
            if (
                len(entries) == 1
                and entries[0].scale is None
                and program.pointers.issuperset(entries[0].route)
            ):
                total = make.gather(entries[0].source, entries[0].route)
            else:
                total = reduction("sum", entries, node.space, node.origin)
            parts = [*parts, total] if weight_first[old] else [total, make.linear(weight, total)]
        former.update(dict.fromkeys(parts, old))
        return parts[-1]

    return checked(rewrite(program, settle)), former


def inputs_of(step: Step, program: Program) -> tuple[Node, ...]:
    if isinstance(step, Node) and isinstance(step.op, State):
        return (program.feedback[step.op.number],)
    return step.inputs


def fuse_regions(
    program: Program,
    steps: Sequence[Step],
    can_join: Callable[[Node], bool],
    is_worth_it: Callable[[Sequence[Node]], bool],
) -> list[Step]:
    """Steps that can join go to odd layers and all others to even ones, each as early as it can."""
    layer_of: dict[Node, int] = {}
    layers: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        joins = isinstance(step, Node) and can_join(step)
        layer = max((layer_of[source] for source in inputs_of(step, program)), default=0)
        layer += layer % 2 != joins
        layers[layer].append(step)
        layer_of.update(dict.fromkeys(step.outputs if isinstance(step, Loop) else [step], layer))
    exported = set(program.outputs)
    for layer, own in layers.items():
        exported.update(n for step in own for n in inputs_of(step, program) if layer_of[n] != layer)

    result: list[Step] = []
    for layer, own in sorted(layers.items()):
        body = [step for step in own if isinstance(step, Node)]
        if layer % 2 and is_worth_it(body):
            inputs = dict.fromkeys(n for node in body for n in node.inputs if layer_of[n] != layer)
            outputs = [node for node in body if node in exported]
            own = [Loop(tuple(body), {}, tuple(inputs), tuple(outputs))]
        result += own
    return result
