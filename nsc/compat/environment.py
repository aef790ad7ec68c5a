"""What PyNeuraLogic sets for the whole process. All but the seed concerns Java, so does nothing."""

from __future__ import annotations

import operator
import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class _Environment:
    initial_seed: int
    generator: np.random.Generator = field(init=False)
    initialized: bool = False
    graphviz_path: str | None = None

    def __post_init__(self) -> None:
        self.generator = np.random.default_rng(self.initial_seed)


_state = _Environment(secrets.randbits(32))


def manual_seed(seed: int) -> None:
    """Make the weights of the models built from now on repeatable."""
    _state.generator = np.random.default_rng(operator.index(seed) % 2**64)


def seed() -> int:
    """Seed at random, and return that seed."""
    manual_seed(drawn := secrets.randbits(32))
    return drawn


def initial_seed() -> int:
    return _state.initial_seed


def next_seed() -> int:
    """A seed for one draw of a model's weights."""
    return int(_state.generator.integers(2**62))


def initialize(
    *debugging: Any, seed: int | None = None, graphviz_path: str | None = None, **jvm: Any
) -> None:
    if seed is not None:
        manual_seed(seed)
    _state.initialized, _state.graphviz_path = True, graphviz_path or _state.graphviz_path


def is_initialized() -> bool:
    return _state.initialized


def shutdown() -> None:
    _state.initialized = False


def set_graphviz_path(path: str | None) -> None:
    """The `dot` program that renders drawings; None for the one on the PATH."""
    _state.graphviz_path = path


def get_default_graphviz_path() -> str | None:
    return _state.graphviz_path


def set_max_memory_size(size: int) -> None:
    """Does nothing."""


def set_jvm_options(options: list[str]) -> None:
    """Does nothing."""


def set_jvm_path(path: str | None) -> None:
    """Does nothing."""
