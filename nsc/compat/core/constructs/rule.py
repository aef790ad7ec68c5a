"""Rules and their settings. Unlike nsc's own, they can be edited until a model is built."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from nsc.compat.engine.numbering import recast
from nsc.language import syntax
from nsc.language.expressions import Conjunction as RuleBody
from nsc.language.expressions import operands_of
from nsc.language.rules import make_rule, with_settings

__all__ = ["Metadata", "Rule", "RuleBody"]


class Rule:
    """`head <= body`. Calling it gives nsc's rule, which is how a template takes it."""

    __slots__ = ("_kind", "_span", "body", "head", "metadata")  # so a misspelt name is an error

    head: syntax.Literal
    body: list[syntax.Operand]
    metadata: syntax.Metadata | None

    def __init__(self, head: syntax.Literal, body: Any) -> None:
        self._become(make_rule(head, body))

    def __call__(self) -> syntax.Rule:
        rule = make_rule(self.head, self.body, self._span)
        return recast(with_settings(rule, syntax.Metadata() | (self.metadata or ())), self._kind)

    def __and__(self, more: Any) -> Self:
        longer = self() & more
        self.body = list(operands_of(longer))
        return self if longer.settings == self().settings else self | longer.settings

    def __or__(self, settings: Any) -> Self:
        merged = (self() | settings).settings
        is_shared = self.metadata is None and isinstance(settings, Metadata)
        self.metadata = settings if is_shared else Metadata(**dict(merged.items()))
        return self

    def __eq__(self, other: object) -> bool:
        return self() == frozen(other)

    def __hash__(self) -> int:
        return hash(self())

    def __copy__(self) -> Rule:
        return editable(self())

    def __repr__(self) -> str:
        return repr(self())

    def to_str(self, end: bool = False) -> str:
        return repr(self)

    def _become(self, rule: syntax.Rule) -> Self:
        settings = dict(rule.settings.items())
        self.head, self.body = rule.head, list(operands_of(rule))
        self.metadata = Metadata(**settings) if settings else None
        self._kind, self._span = type(rule), rule.span
        return self


def editable(entry: Any) -> Any:
    """A `Rule` for one of nsc's, and anything else as it is."""
    return object.__new__(Rule)._become(entry) if isinstance(entry, syntax.Rule) else entry


def frozen(entry: Any) -> Any:
    """The inverse of `editable`."""
    return entry() if isinstance(entry, Rule) else entry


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
        **others: Any,
    ) -> None:
        duplicate = duplicit_grounding if duplicate_grounding is None else duplicate_grounding
        super().__init__(
            learnable=learnable,
            transformation=transformation or activation,
            combination=combination,
            aggregation=aggregation,
            duplicate_grounding=duplicate,
            **others,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        slot = _EARLIER_NAMES.get(name, name)
        getattr(self, slot)  # raises for an unknown name
        object.__setattr__(self, slot, getattr(syntax.Metadata(**{slot: value}), slot))

    @staticmethod
    def from_iterable(functions: Iterable[Any]) -> syntax.Metadata:
        return Metadata() | functions

    def combine(self, other: syntax.Metadata) -> syntax.Metadata:
        return self | other

    __add__ = combine

    def copy(self) -> syntax.Metadata:
        return self | ()


_EARLIER_NAMES = {"activation": "transformation", "duplicit_grounding": "duplicate_grounding"}
