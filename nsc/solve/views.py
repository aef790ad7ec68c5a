"""Timed facts as each sample sees them, made only where a rule asks.

`as_of` makes a sample for each date. All see the one table of events, each up to its own date, so
a copy for each would be quadratic. A query needs only the events that its rules reach.
"""

from __future__ import annotations

import numpy as np

from nsc.analysis.expressions import Expression
from nsc.arrays import Ints
from nsc.data.columns import Facts
from nsc.limits import Limits
from nsc.solve.goals import Demand
from nsc.solve.relations import SAMPLE, SortedRelation


class View:
    """`ticks` has the time of each sample."""

    def __init__(self, block: Facts, value: Expression, ticks: Ints, limits: Limits) -> None:
        assert block.window is not None
        self.value = value
        self._block, self._window, self._ticks, self._limits = block, block.window, ticks, limits
        columns = dict(enumerate([*block.terms, np.arange(len(block))]))
        self._rows = SortedRelation.of(columns, len(block))  # a row's number keeps repeats apart

    def seen(self, demand: Demand) -> tuple[Ints, Ints, Ints]:
        """The facts with these keys: their samples, their terms and their rows in the block."""
        block, matches = self._block, self._rows.match(*demand)
        copies = 1 if SAMPLE in demand.key else len(self._ticks)
        self._limits.check(
            "groundings_per_rule",
            matches.total * copies,
            f"as_of gives {len(self._ticks):,} different views of the events (use fewer distinct "
            f"dates), in which the rules read up to {{}} facts of {block.predicate}",
            size=48 * matches.total * copies,
        )
        keys, rows = matches.pairs()
        rows = self._rows.column(block.predicate.arity)[rows]
        if SAMPLE in demand.key:
            samples = demand.key[SAMPLE][keys]
        else:
            samples, rows = np.arange(copies).repeat(len(rows)), np.tile(rows, copies)
        visible = self._window.holds(rows, self._ticks[samples])
        return samples[visible], block.terms[:, rows[visible]], rows[visible]
