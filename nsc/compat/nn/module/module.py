"""The base of all modules."""

from abc import ABC, abstractmethod
from typing import Any


class Module(ABC):
    @abstractmethod
    def __call__(self) -> Any:
        """A list of rules, facts and predicate settings."""
