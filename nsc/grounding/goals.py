"""Literals as the join sees them, and partial substitutions as columns."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from nsc.arrays import Ints, Mask
from nsc.grounding.specials import can_solve
from nsc.language.terms import Predicate

SAMPLE = "\0sample"  # the variable that leads the terms of a predicate that differs by sample
Argument: TypeAlias = str | int  # a variable's name, or a constant's number


@dataclass(frozen=True, slots=True)
class Goal:
    predicate: Predicate
    terms: tuple[Argument, ...]
    negated: bool = False
    special: bool = False
    variables: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        names = frozenset(term for term in self.terms if isinstance(term, str))
        object.__setattr__(self, "variables", names)

    @property
    def positive(self) -> bool:
        return not self.negated and not self.special

    def solves(self, bound: Container[Argument]) -> int | None:
        """The position of the one free argument, if this special can compute it."""
        if not self.special or self.negated:
            return None
        free = [i for i, t in enumerate(self.terms) if isinstance(t, str) and t not in bound]
        return free[0] if len(free) == 1 and can_solve(self.predicate.name, free[0]) else None


def determined(bound: Iterable[str], goals: Sequence[Goal]) -> set[str]:
    """These variables, and those that the specials among the goals compute from them."""
    known: set[Any] = set(bound)
    while new := [goal for goal in goals if goal.solves(known) is not None]:
        known |= new[0].variables
    return known


def guards(goals: Sequence[Goal]) -> list[int]:
    """The goals whose atoms each fix all variables. With one, a body is linear in its input."""
    everything = set().union(*(goal.variables for goal in goals))
    return [
        number
        for number, goal in enumerate(goals)
        if goal.positive and determined(goal.variables, goals) >= everything
    ]


@dataclass(slots=True)
class Bindings:
    """`size` substitutions. A string key is a variable; an integer, the goal whose atom it is."""

    size: int = 1
    columns: dict[str | int, Ints] = field(default_factory=dict)

    def of(self, term: Argument) -> Ints:
        return self.columns[term] if isinstance(term, str) else np.full(self.size, term)

    def take(self, rows: Ints) -> None:
        self.size = len(rows)
        self.columns = {key: column[rows] for key, column in self.columns.items()}

    def keep(self, mask: Mask) -> None:
        if not mask.all():
            self.take(np.flatnonzero(mask))

    def unify(self, terms: Sequence[Argument], columns: Sequence[Ints]) -> None:
        """Bind the new variables among the terms, and keep the rows where the rest agree."""
        agree = None
        for term, column in zip(terms, columns, strict=True):
            if isinstance(term, str) and term not in self.columns:
                self.columns[term] = column
            else:
                same = column == (self.columns[term] if isinstance(term, str) else term)
                agree = same if agree is None else agree & same
        if agree is not None:
            self.keep(agree)
