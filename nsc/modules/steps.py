"""How one step of a sequence reaches the state before it, and what a sequence must look like.

Steps are the integers 1, 2, ..., with the initial state at step 0, or else any constants,
ordered by a successor relation in the facts.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nsc.language import F, R, V
from nsc.language.syntax import Entry, Literal
from nsc.language.terms import Term
from nsc.modules.rules import absent, atom, check, fixed, hidden, rule, spell

T, Z, N = V.T, V.Z, V.N

# Every module derives this one predicate, to tell the others that a step 0 is a state.
STEP_0_ADDED = "recurrence__adds_step_0"


@dataclass(frozen=True)
class Steps:
    """A walk over the steps of the predicate `source`. Helper predicates start with `owner`."""

    owner: str
    source: str
    leading: tuple[Term, ...]
    next_name: str | None = None
    backward: bool = False

    def at(self, name: str, step: Term | int = T) -> Literal:
        return atom(name, *self.leading, step)

    def has(self, step: Term | int = T) -> Literal:
        """The condition that the sequence has this step."""
        return hidden(self.source, *self.leading, step)

    def before(self, state: str) -> Literal:
        """The state that step T reads, in a rule that also has the conditions of `link`."""
        return self.at(state, Z) if self._from_0 else self.at(f"{state}__previous")

    @property
    def link(self) -> tuple[Literal, ...]:
        return (R.special.next(Z, T),) if self._from_0 else ()

    def carry(self, state: str) -> Iterator[Entry]:
        """Define `before(state)` for steps with predecessors, as the mean of their states."""
        if self.next_name:
            yield rule(self.before(state), self.at(state, Z), self._follows(Z, T))
        elif self.backward:
            later = R.special.next(T, Z), R.special.gt(T, 0)
            yield rule(self.before(state), self.at(state, Z), self.has(), *later)

    def start(
        self, state: str, initial: str | None, width: int, as_column: bool = False
    ) -> Iterator[Entry]:
        """Define `before(state)` for first steps, as the predicate `initial` or as zeros."""
        head = self.at(state, 0) if self._from_0 else self.before(state)
        first = self.has(1) if self._from_0 else self._mark("first")
        if initial is None:
            yield rule(fixed(head, [0.0] * width), first)
            return
        given = atom(initial, *self.leading)
        value = F.reshape(given, width) if as_column else given
        yield rule(head, value) if self._from_0 else rule(head, value, first)
        yield check(
            f"the initial state {spell(given)} of {self.owner} is missing; "
            "give it, or name no initial state to start from zeros",
            first,
            absent(given),
        )

    def first_steps(self) -> Iterator[Entry]:
        """Mark the steps at which the walk starts, where their number does not tell."""
        if self.next_name:
            yield rule(self.at(f"{self.owner}__inner"), self._follows(Z, T), self.has(Z))
            yield rule(self.at(f"{self.owner}__first"), self.has(), absent(self._mark("inner")))
        elif self.backward:
            last = R.special.shift(T, 1, N), absent(self.has(N)), R.special.gt(T, 0)
            yield rule(self.at(f"{self.owner}__first"), self.has(), *last)

    def final(self, name: str, state: str, initial: str | None) -> Iterator[Entry]:
        """Define `name` as the state where the walk ends, which without steps is `initial`."""
        head = atom(name, *self.leading)
        if self._from_0:
            yield rule(head, self.at(state), R.special.shift(T, 1, N), absent(self.has(N)))
            return
        if self.next_name:
            yield rule(self.at(f"{self.owner}__continued"), self._follows(T, Z), self.has(Z))
            yield rule(head, self.at(state), absent(self._mark("continued")))
        else:
            yield rule(head, self.at(state, 1))
        if initial is not None:
            started = atom(f"{self.owner}__started", *self.leading)
            yield rule(started, self._mark("first"))
            yield rule(head, atom(initial, *self.leading), absent(started))

    def checks(self, state: str, initial: str | None) -> Iterator[Entry]:
        """Refuse sequences in which some step's input would not reach the last state."""
        step = spell(self.has())
        gap = f"{spell(self.has(Z))} is missing: {self.owner} needs step {{Z}} before {step}"
        if self.next_name:
            yield check(gap, self._follows(Z, T), self.has(), absent(self.has(Z)))
            cycle = f"{self.owner} never reaches {step}: {self.next_name} has a cycle before it"
            yield check(cycle, self.has(), absent(self.at(state)))
            return
        yield check(
            f"{self.owner} needs steps 1, 2, ..., but reads {step}; number them with "
            "add_sequence, or name their successor relation with next_name",
            self.has(),
            ~R.special.mod(T, 1, 0),
        )
        respelled = R.special.shift(T, 0, N), R.special.alldiff(T, N)  # such as 1.0 or 01
        yield check(f"{self.owner} needs step {{N}}, but reads {step}", self.has(), *respelled)
        yield check(
            gap,
            self.has(),
            R.special.gt(T, 1),
            R.special.shift(T, -1, Z),
            absent(self.has(Z)),
        )
        yield from self._warn_of_early_steps(initial)

    def _warn_of_early_steps(self, initial: str | None) -> Iterator[Entry]:
        """An input at step 0 is a mistake, unless it stems from another module's initial state.

        Any rules may lie between the two modules, so the input itself cannot tell. What tells
        is that some module added a step 0, and that it was not this one.
        """
        adds, stacked = atom(f"{self.owner}__adds_step_0"), atom(f"{self.owner}__stacked")
        started = self.has(1) if initial is None else hidden(initial, *self.leading)
        yield rule(adds, started, absent(self.has(0)))
        yield rule(atom(STEP_0_ADDED), hidden(adds.name))
        yield rule(stacked, hidden(STEP_0_ADDED), absent(adds))
        yield self.unused_steps(excuse=stacked)

    def unused_steps(self, excuse: Literal) -> Entry:
        """The warning of an input before step 1, unless `excuse` is true."""
        unused = f"{self.owner} does not use {spell(self.has())}: steps start at 1"
        return check(unused, self.has(), R.special.lt(T, 1), absent(excuse), warn=True)

    @property
    def _from_0(self) -> bool:
        return not (self.next_name or self.backward)

    def _follows(self, earlier: Term, later: Term) -> Literal:
        steps = (later, earlier) if self.backward else (earlier, later)
        return hidden(str(self.next_name), *self.leading, *steps)

    def _mark(self, role: str) -> Literal:
        return hidden(f"{self.owner}__{role}", *self.leading, T)
