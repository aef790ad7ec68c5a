"""Reading a sequence at fixed distances before step T, and filling the steps before its first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nsc.language import F, R, V
from nsc.language.syntax import Entry, Literal
from nsc.language.terms import Term
from nsc.modules.rules import atom, fixed, leading_terms, rule
from nsc.modules.steps import STEP_0_ADDED, Steps


@dataclass(frozen=True)
class LaggedInput:
    """A predicate, the width of its atoms, and the distances to read. With none it has no step."""

    name: str
    width: int
    lags: tuple[int, ...]

    @property
    def span(self) -> int:
        """How far the earliest step that is read lies before the latest."""
        return max(self.lags) - min(self.lags) if self.lags else 0

    def read(self, arity: int) -> list[Literal]:
        """A literal for each lag. RESHAPE makes any other width an error."""
        steps = [[_step(lag)] for lag in self.lags] or [[]]
        atoms = (atom(self.name, *leading_terms(arity), *step) for step in steps)
        return [F.reshape(each, self.width) for each in atoms]

    def padded(self, name: str, owner: str, arity: int, mode: str) -> Iterator[Entry]:
        """Define `name` as the input from step 1 on, with `span` steps before that.

        No more are added, or a copy of step 1 would be read before step 1 itself is.
        """
        steps = Steps(owner, self.name, leading_terms(arity))
        head, early = steps.at(name), R.special.get("in")(V.T, *range(1 - self.span, 1))
        yield rule(head, F.reshape(steps.at(self.name), self.width), R.special.gt(V.T, 0))
        if mode == "zeros":
            yield rule(fixed(head, [0.0] * self.width), steps.has(1), early)
        else:
            yield rule(head, F.reshape(steps.at(self.name, 1), self.width), early)
        yield steps.unused_steps(excuse=atom(STEP_0_ADDED))


def read_all(inputs: Sequence[LaggedInput], arity: int) -> list[Literal]:
    """A body with the values of all inputs in turn, which holds at each T that has them all."""
    lags = list(dict.fromkeys(lag for each in inputs for lag in each.lags))
    shifts = [R.special.shift(V.T, -lag, _step(lag)) for lag in lags if lag]
    if lags and 0 not in lags:  # no input binds T, which may lie after the last step
        shifts[0] = R.special.shift(_step(lags[0]), lags[0], V.T)
    return [*(value for each in inputs for value in each.read(arity)), *shifts]


def _step(lag: int) -> Term:
    return V.get(f"Z{lag}") if lag else V.T
