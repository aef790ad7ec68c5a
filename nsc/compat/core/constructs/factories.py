"""Relations, variables and constants by attribute."""

from __future__ import annotations

from typing import Any

from nsc.compat.core.constructs import term
from nsc.compat.core.constructs.predicate import Predicate
from nsc.compat.core.constructs.relation import BaseRelation
from nsc.language import factories
from nsc.language.terms import spelling_of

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


class AtomFactory(factories.RelationFactory):
    """An unknown special predicate is an error once it stands in a rule."""

    __slots__ = ()

    get_predicate = staticmethod(Predicate)

    @property
    def hidden(self) -> AtomFactory:
        return AtomFactory(*super().hidden.__reduce__()[1])

    @property
    def special(self) -> AtomFactory:
        return AtomFactory(*super().special.__reduce__()[1])

    def get(self, name: str) -> Any:
        if not isinstance(name, str) or name in ("", "_"):
            super().get(name)  # raises
        hidden, special = super().__reduce__()[1]
        name = "in" if special and name == "_in" else name  # `in` is a keyword of Python
        return BaseRelation(Predicate(name, 0, hidden, special))

    def __reduce__(self) -> tuple[Any, ...]:
        return AtomFactory, super().__reduce__()[1]


class VariableFactory(factories.VariableFactory):
    def get(self, name: str, type: str | None = None, *, var_type: str | None = None) -> Any:
        return term.Variable(super().get(name).name, type or var_type)


class ConstantFactory(factories.ConstantFactory):
    def __call__(self, spelling: str | float, type: str | None = None) -> Any:
        return term.Constant(spelling_of(spelling), type)

    def get(
        self, name: str | float, type: str | None = None, *, const_type: str | None = None
    ) -> Any:
        return super().get(name, type or const_type)


R, V, C = AtomFactory(), VariableFactory(), ConstantFactory()
Relation, Var, Const, Constant = R, V, C, C
