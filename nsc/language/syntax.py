"""Literals, rules and the other entries of a template. All are immutable and hashable."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from nsc.errors import Span
from nsc.language.functions import Aggregation, Combination, Transformation
from nsc.language.terms import Predicate, Term
from nsc.language.weights import Weight


@dataclass(frozen=True, slots=True)
class Literal:
    """An atom with its marks. Alone in a template or an example it is a fact."""

    name: str  # without the mark of hiding; a special's is `next`, `in`, `add_eval`, ...
    terms: tuple[Term, ...] = ()
    weight: Weight | None = None
    functions: tuple[Transformation, ...] = ()  # innermost first, all before the weight
    hidden: bool = False
    negated: bool = False
    special: bool = False
    span: Span | None = field(default=None, compare=False)

    @property
    def predicate(self) -> Predicate:
        return Predicate(self.name, len(self.terms))

    @property
    def valued(self) -> bool:
        """Whether this literal, in a body, gives the rule an input."""
        if self.negated:
            return False
        return self.name.endswith("_eval") if self.special else not self.hidden


@dataclass(frozen=True, slots=True)
class Formula:
    """An expression body. An integer operand is a position in the rule's body.

    The root has a combination, or None for the rule's own; the rule offset is its first input.
    A transformation has one operand.
    """

    function: Transformation | Combination | None
    operands: tuple[Formula | int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Metadata:
    """Settings of a rule or predicate. None leaves the default."""

    transformation: Transformation | None = None
    combination: Combination | None = None
    aggregation: Aggregation | None = None
    duplicate_grounding: bool | None = None
    learnable: bool | None = None
    offset: Weight | None = None


@dataclass(frozen=True, slots=True)
class Rule:
    head: Literal
    body: tuple[Literal, ...]  # `alldiff(...)` is already spelled out
    formula: Formula | None = None
    settings: Metadata = Metadata()
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class PredicateSettings:
    """A transformation, combination or offset for every atom of a predicate."""

    predicate: Predicate
    settings: Metadata
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Check:
    """Raises, or warns, at grounding if its body fires. `{X}` in the message is X's binding."""

    body: tuple[Literal, ...]
    message: str
    warn: bool = False
    span: Span | None = field(default=None, compare=False)


Entry: TypeAlias = Rule | Literal | PredicateSettings | Check
