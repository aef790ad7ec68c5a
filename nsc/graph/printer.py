"""A ground graph as text, a line a layer.

`L3: 40 x [8, 1] = SUM(L2[runs])` is a layer with 40 rows of that shape, each the sum of a run
of rows of layer 2. A source without brackets is read row for row. A pointer shows its targets,
where `i` is the reader's row.
"""

from __future__ import annotations

from collections.abc import Sequence

from nsc.analysis.expressions import (
    Apply,
    Expression,
    Fixed,
    Given,
    Input,
    Learned,
    Pick,
    Weigh,
    WeightStack,
)
from nsc.graph.layers import Edge, Fold, GroundGraph, Layer
from nsc.language.printer import brief
from nsc.language.syntax import Rule


def text(graph: GroundGraph) -> str:
    lines, origin = [], None
    for number, layer in enumerate(graph.layers):
        if layer.origin != origin:
            origin = layer.origin
            lines.append(f"# {brief(origin) if isinstance(origin, Rule) else origin}")
        shape = "" if layer.shape is None else f" x {list(layer.shape)}"
        lines.append(f"L{number}: {layer.size}{shape} = {_value(layer)}")
    return "\n".join([*lines, f"return {', '.join(f'L{root}' for root in graph.roots)}"])


def _value(layer: Layer) -> str:
    inputs = list(map(_edge, layer.inputs))
    if isinstance(layer.op, Fold):
        return f"{layer.op.function.name}({', '.join(inputs)})"
    return _expression(layer.op, inputs, str(layer.picks))


def _edge(edge: Edge) -> str:
    source, link = edge
    if link.is_identity:
        return f"L{source}"
    return f"L{source}[{link.targets if link.is_pointer else link.kind}]"


def _expression(
    expression: Expression | Given | WeightStack, inputs: Sequence[str], picks: str
) -> str:
    match expression:
        case Input(position):
            return inputs[position]
        case Learned(parameter):
            return f"w{parameter}"
        case Fixed(values):
            return repr(values)
        case Given(table):
            return f"facts{table}"
        case WeightStack(parts):
            return f"({', '.join(_expression(part, inputs, picks) for part in parts)})"
        case Pick(table):
            return f"{_expression(table, inputs, picks)}[{picks}]"
        case Weigh(weight, operand):
            return " * ".join(_expression(side, inputs, picks) for side in (weight, operand))
        case Apply(function, operands):
            listed = ", ".join(_expression(operand, inputs, picks) for operand in operands)
            return f"{function.name}({listed})"
