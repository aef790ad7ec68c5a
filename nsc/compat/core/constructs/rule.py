"""Rules and their settings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nsc.language import syntax
from nsc.language.expressions import Conjunction as RuleBody
from nsc.language.rules import make_rule

__all__ = ["Metadata", "Rule", "RuleBody"]


class _IsRule(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, syntax.Rule)

    def __call__(cls, head: syntax.Literal, body: Any) -> syntax.Rule:
        return make_rule(head, body)


class Rule(metaclass=_IsRule):
    """`Rule(head, body)` is `head <= body`, and every rule counts as an instance."""


class Metadata(syntax.Metadata):
    """With positional arguments, and the names that they had in earlier releases."""

    __slots__ = ()

    def __init__(
        self,
        learnable: bool | None = None,
        transformation: Any = None,
        combination: Any = None,
        aggregation: Any = None,
        duplicate_grounding: bool | None = None,
        *,
        duplicit_grounding: bool | None = None,
        activation: Any = None,
        offset: Any = None,
    ) -> None:
        duplicate = duplicit_grounding if duplicate_grounding is None else duplicate_grounding
        super().__init__(
            learnable=learnable,
            transformation=transformation or activation,
            combination=combination,
            aggregation=aggregation,
            duplicate_grounding=duplicate,
            offset=offset,
        )

    @staticmethod
    def from_iterable(functions: Iterable[Any]) -> syntax.Metadata:
        return Metadata() | functions

    def combine(self, other: syntax.Metadata) -> syntax.Metadata:
        return self | other

    __add__ = combine

    def copy(self) -> Metadata:
        return self  # it is immutable
