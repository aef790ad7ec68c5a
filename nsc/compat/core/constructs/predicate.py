"""Predicates, and the entries that give them settings."""

from __future__ import annotations

from typing import Any

from nsc.compat.core.constructs.editable import Editable
from nsc.compat.core.constructs.metadata import merged
from nsc.errors import Span, TemplateError
from nsc.language import syntax, terms
from nsc.language.rules import make_predicate_settings

__all__ = ["Predicate", "PredicateMetadata"]


class Predicate(Editable):
    """A name that starts with an underscore is hidden, and loses the underscore."""

    __slots__ = ("arity", "hidden", "name", "special")

    def __init__(self, name: str, arity: int, hidden: bool = False, special: bool = False) -> None:
        self.name, self.arity = name.removeprefix("_"), arity
        self.hidden, self.special = hidden or name.startswith("_"), special

    def __or__(self, settings: Any) -> PredicateMetadata:
        return PredicateMetadata(self, settings)

    def to_str(self) -> str:
        return "*" * self.hidden + "@" * self.special + self.name

    def __repr__(self) -> str:
        return f"{self.to_str()}/{self.arity}"

    def _with(self, arity: int, hidden: bool = False) -> Predicate:
        twin = Predicate("", arity, hidden or self.hidden, self.special)
        twin.name = self.name  # even if it starts with a second underscore
        return twin

    def _frozen(self) -> terms.Predicate:
        return terms.Predicate(self.name, self.arity)


class PredicateMetadata(Editable):
    """`R.p / 2 | settings`. Calling it gives nsc's entry."""

    __slots__ = ("_span", "metadata", "predicate")

    def __init__(self, predicate: Predicate, metadata: Any, span: Span | None = None) -> None:
        self.predicate, self.metadata = predicate, merged(None, metadata)
        self._span = span or Span.of_caller()
        self._frozen()  # so that an error comes from the line that has it

    def __or__(self, settings: Any) -> PredicateMetadata:
        return self.predicate | merged(self.metadata, settings)

    def __repr__(self) -> str:
        return f"{self.predicate} {self.metadata}"

    def _frozen(self) -> syntax.PredicateSettings:
        if self.predicate.special:
            raise TemplateError(f"the special {self.predicate} takes no settings", self._span)
        settings = syntax.Metadata() | self.metadata
        return make_predicate_settings(self.predicate._frozen(), settings, self._span)

    __call__ = _frozen
