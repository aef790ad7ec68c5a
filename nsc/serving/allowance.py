"""When to give up working an atom at a time."""

from nsc.tuning import TUNING


class Unserved(Exception):
    """Work that is left to the grounder: it is too large or too odd, or it is an error to name."""


class Allowance:
    """The steps that one request may take before the grounder would be faster."""

    def __init__(self, facts: int) -> None:
        self._each, self._left = TUNING.served_steps + facts // TUNING.facts_per_step, 0

    def renew(self, more: int = 0) -> None:
        self._left = self._each + more

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise Unserved
