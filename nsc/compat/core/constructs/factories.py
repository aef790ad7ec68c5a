"""Relations, variables and constants by attribute."""

from __future__ import annotations

from typing import Any

from nsc.compat.core.constructs.rule import Rule
from nsc.compat.engine.numbering import recast
from nsc.language import factories
from nsc.language.factories import C, ConstantFactory, V, VariableFactory
from nsc.language.syntax import Literal
from nsc.language.terms import Term
from nsc.language.weights import Weight

__all__ = [
    "AtomFactory",
    "C",
    "Const",
    "Constant",
    "ConstantFactory",
    "R",
    "Relation",
    "V",
    "Var",
    "VariableFactory",
]


class _EditableAtom(Literal):
    """Equal to nsc's own atom, but as a head it makes a rule that can be edited."""

    __slots__ = ()
    __hash__ = Literal.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Literal):
            return NotImplemented
        return Literal.__eq__(
            self, other if type(other) is _EditableAtom else recast(other, _EditableAtom)
        )

    def __le__(self, body: Any) -> Any:
        return Rule(self, body)

    def attach_activation_function(self, function: Any) -> Literal:
        return self._transformed(function)

    def to_str(self, end: bool = False) -> str:
        return f"{self}{'.' * end}"

    def _with(self, terms: tuple[Term, ...], weight: Weight | None) -> Literal:
        return _EditableAtom(
            self.name, terms, weight, self.functions, self.hidden, self.negated, self.special
        )


class AtomFactory(factories.RelationFactory):
    __slots__ = ()

    @property
    def hidden(self) -> AtomFactory:
        return AtomFactory(*super().hidden.__reduce__()[1])

    @property
    def special(self) -> AtomFactory:
        return AtomFactory(*super().special.__reduce__()[1])

    def get(self, name: str) -> Literal:
        atom = super().get(name)
        return _EditableAtom(atom.name, hidden=atom.hidden, special=atom.special)

    def __reduce__(self) -> tuple[Any, ...]:
        return AtomFactory, super().__reduce__()[1]


R = AtomFactory()
Relation, Var, Const, Constant = R, V, C, C
