"""Ways to draw the random weights."""

from __future__ import annotations

from nsc.language import initializers
from nsc.language.initializers import Constant, Initializer, Longtail, Normal, Torch

__all__ = ["Constant", "Glorot", "He", "Initializer", "Longtail", "Normal", "Torch", "Uniform"]


class Uniform(initializers.Uniform):
    """Uniform in ±scale/2."""

    @property
    def scale(self) -> float:
        return self.high - self.low


class Glorot(initializers.Glorot):
    def __init__(self, scale: float = 2) -> None:
        """`scale` has no effect, here as in PyNeuraLogic 0.9."""


class He(initializers.He):
    def __init__(self, scale: float = 2) -> None:
        """`scale` has no effect, here as in PyNeuraLogic 0.9."""
