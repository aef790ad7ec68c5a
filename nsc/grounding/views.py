"""Timed facts as each sample sees them, made only where a rule asks.

`as_of` makes a sample for each date. All see the one table of events, each up to its own date, so
a copy for each would be quadratic. A query needs only the events that its rules reach.
"""

from __future__ import annotations

import numpy as np

from nsc.arrays import Ints
from nsc.data.columns import Facts
from nsc.grounding.relation import Relation
from nsc.limits import Limits


class View:
    """`ticks` has the time of each sample."""

    def __init__(self, block: Facts, ticks: Ints, limits: Limits) -> None:
        assert block.window is not None
        self._block, self._window, self._ticks, self._limits = block, block.window, ticks, limits
        self._rows = Relation(block.predicate.arity + 1)  # the row's number keeps repeats apart
        self._rows.add([*block.terms, np.arange(len(block))], len(block))

    def seen(self, known: dict[int, Ints], count: int) -> tuple[Ints, Ints]:
        """Samples, and rows that they see, for `count` keys. Position 0 is the sample."""
        positions = tuple(position - 1 for position in known if position)
        matches = self._rows.match(positions, [known[p + 1] for p in positions], count)
        copies = 1 if 0 in known else len(self._ticks)
        self._limits.check(
            "groundings_per_rule",
            matches.total * copies,
            f"as_of gives {len(self._ticks):,} different views of the events (use fewer distinct "
            f"dates), in which the rules read up to {{}} facts of {self._block.predicate}",
        )
        keys, rows = matches.pairs()
        if 0 in known:
            samples = known[0][keys]
        else:
            samples, rows = np.arange(copies).repeat(len(rows)), np.tile(rows, copies)
        visible = self._window.holds(rows, self._ticks[samples])
        return samples[visible], rows[visible]
