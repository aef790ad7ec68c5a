"""Transformations, combinations and aggregations."""

from nsc.language import Aggregation, Combination, F, Transformation
from nsc.language.expressions import Expression as FContainer
from nsc.language.functions import Function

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
