"""Weights: the values and shapes written on atoms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nsc.errors import Span
from nsc.language.shapes import Shape


@dataclass(frozen=True, slots=True, eq=False)
class Weight:
    """Equal to another by shape, values, name, fixedness and initialiser; hashable."""

    shape: Shape
    # A flat, read-only float64 array in row-major order; a torch tensor (of any matching
    # shape) where the user gave one; None for a weight that is drawn at random.
    values: Any = None
    name: str | None = None
    fixed: bool = False
    initializer: Any = None  # an Initializer
    span: Span | None = None
