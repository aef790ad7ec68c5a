"""Variables and constants. Each equals its text, so `answer[V.X]` is `answer["X"]`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Self

from nsc.compat.core.constructs.editable import Editable
from nsc.language import terms

__all__ = ["Constant", "Variable"]


class _NamedTerm(Editable):
    __slots__ = ("name", "type")

    def __init__(self, name: str, type: str | None = None) -> None:
        self.name, self.type = name, terms.checked_type(type)

    def __call__(self, label: str | None) -> Self:
        """The same name with this type."""
        return type(self)(self.name, label)

    def __iter__(self) -> Iterator[terms.Term]:
        """nsc's own term, which is how the atoms of `nsc.R` take this one."""
        yield self._frozen()

    def __repr__(self) -> str:
        return self.name if self.type is None else f"{self.type}:{self.name}"

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other)

    def __gt__(self, other: object) -> bool:
        return str(self) > str(other)


class Variable(_NamedTerm):
    __slots__ = ()

    def __getitem__(self, numbers: slice) -> list[Variable]:
        """`V.X[0:2]` is the list `X0, X1`."""
        return [Variable(each.name, each.type) for each in self._frozen()[numbers]]

    def _frozen(self) -> terms.Variable:
        return terms.Variable(self.name, self.type)


class Constant(_NamedTerm):
    __slots__ = ()

    def _frozen(self) -> terms.ConstantTerm:
        return terms.ConstantTerm(self.name, self.type)


def editable_term(term: terms.Term) -> Any:
    """A constant is a plain string, unless that would read as something else."""
    if isinstance(term, terms.Variable):
        return Variable(term.name, term.type)
    is_plain = term.type is None and ":" not in term.name and not term.name[:1].isupper()
    return term.name if is_plain else Constant(term.name, term.type)


def spliced(given: Iterable[Any]) -> list[Any]:
    """The arguments of an atom as they are, but with the items of those that are lists."""
    found = []
    for item in given:
        if isinstance(item, _SINGLE) or not isinstance(item, Iterable):
            found.append(item)
        elif getattr(item, "ndim", 1):
            found += spliced(item)
        else:  # an array or tensor of one element
            found.append(item.item())  # type: ignore[attr-defined]
    return found


_SINGLE = (int, str, _NamedTerm, bytes, dict, set, frozenset)  # nsc refuses the last four
