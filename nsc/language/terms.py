"""Terms, and the predicates that take them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    type: str | None = None


@dataclass(frozen=True, slots=True)
class Constant:
    """A constant is its spelling; `type` is a label on that name."""

    name: str
    type: str | None = None


Term: TypeAlias = Variable | Constant


class Predicate(NamedTuple):
    name: str
    arity: int

    def __str__(self) -> str:
        return f"{self.name}/{self.arity}"
