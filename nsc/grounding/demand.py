"""What is asked of a predicate, less what it has answered before."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from nsc.arrays import Ints
from nsc.grounding.goals import Bindings, Goal
from nsc.grounding.numbering import Numbering

Keys = dict[tuple[int, ...], Numbering]  # by the positions that they are for


@dataclass(frozen=True, slots=True)
class Demand:
    """The atoms that have one of `count` keys at the known positions. By default, all atoms."""

    known: dict[int, Ints] = field(default_factory=dict)
    count: int = 1
    answered: Keys = field(default_factory=dict)  # for other positions

    @staticmethod
    def new(asked: Keys, known: dict[int, Ints], count: int) -> Demand | None:
        """The keys that are not among those `asked`, if there are any. They are from now on."""
        if () in asked:
            return None
        answered = {other: keys for other, keys in asked.items() if other != tuple(known)}
        keys = asked.setdefault(tuple(known), Numbering(len(known)))
        before = len(keys)
        keys.add(list(known.values()), count)
        new = {p: np.ascontiguousarray(keys.column(i)[before:]) for i, p in enumerate(known)}
        return Demand(new, len(keys) - before, answered) if len(keys) > before else None

    def start(self, head: Goal) -> Bindings:
        bindings = Bindings(self.count)
        bindings.unify([head.terms[position] for position in self.known], [*self.known.values()])
        return bindings

    def unanswered(self, head: Goal, found: Bindings) -> Bindings:
        """Without the heads whose groundings an earlier demand has listed."""
        for positions, keys in self.answered.items():
            found.keep(keys.find([found.of(head.terms[p]) for p in positions], found.size) < 0)
        return found
