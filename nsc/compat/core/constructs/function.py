"""Transformations, combinations and aggregations: nsc's own, which learn to take these atoms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nsc.compat.core.constructs.body import BodyItem, FContainer, RuleBody
from nsc.compat.core.constructs.editable import frozen
from nsc.language import Aggregation, Combination, F, Transformation, operators
from nsc.language.expressions import Conjunction
from nsc.language.functions import KINDS, Function
from nsc.language.syntax import Literal, Operand

Activation = TransformationFunction = Transformation
CombinationFunction, AggregationFunction = Combination, Aggregation

__all__ = [
    "Activation",
    "Aggregation",
    "AggregationFunction",
    "Combination",
    "CombinationFunction",
    "F",
    "FContainer",
    "Function",
    "Transformation",
    "TransformationFunction",
]

_call_in_nsc = operators.call._dispatch(Function)


def _call(function: Function, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """nsc checks the call. If an operand comes from here, the result is remade of the operands."""
    given = [list(each) if isinstance(each, Iterator) else each for each in arguments]
    made = _call_in_nsc(function, frozen(given), {k: frozen(v) for k, v in keywords.items()})
    operands = RuleBody(filter(_holds_operands, given)).literals
    if not any(isinstance(operand, BodyItem) for operand in operands):
        return made
    if isinstance(made, Literal):
        return operands[0].attach_activation_function(made.functions[-1])
    return FContainer.of(made.function, operands)


def _holds_operands(argument: Any) -> bool:
    first = argument[0] if isinstance(argument, list | tuple) and argument else argument
    return isinstance(first, BodyItem | Operand | Conjunction)


for _kind in KINDS:
    operators.call.register(_kind)(_call)
