"""Transformations, combinations and aggregations: names with parameters, and no behaviour."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Function:
    """`name` is upper case, as in `Transformation.TANH`. `parameters` are checked and hashable.

    LEAKY_RELU slope; NORM eps; SLICE rows, cols (pairs, absent for all); RESHAPE shape (a pair);
    TAKE indices (a tuple); ELEMENTWISE name; DROPOUT p; MODULE module; CONCAT axis (0 or absent);
    the SOFTMAX aggregation agg_terms (a tuple of variable names, or absent).
    """

    name: str
    parameters: tuple[tuple[str, Any], ...] = ()

    def get(self, key: str, default: Any = None) -> Any:
        return dict(self.parameters).get(key, default)


class Transformation(Function):
    """A function of one value."""


class Combination(Function):
    """A function of a rule's literals, or of a predicate's rules."""


class Aggregation(Function):
    """A function of the groundings that a rule has for one head."""
