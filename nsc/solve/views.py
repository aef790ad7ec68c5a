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

    def __init__(self, bundle: Facts, value: Expression, ticks: Ints, limits: Limits) -> None:
        assert bundle.window is not None
        self.value = value
        self._bundle, self._window, self._ticks, self._limits = bundle, bundle.window, ticks, limits
        columns = dict(enumerate([*bundle.terms, np.arange(len(bundle))]))
        self._rows = SortedRelation.of(columns, len(bundle))  # a row's number keeps repeats apart

    def seen(self, demand: Demand) -> tuple[Ints, Ints, Ints]:
        """The facts with these keys: their samples, their terms and their rows in the bundle."""
        bundle, matches = self._bundle, self._rows.match(*demand)
        copies = 1 if SAMPLE in demand.key else len(self._ticks)
        self._limits.check(
            "groundings_per_rule",
            matches.total * copies,
            f"as_of gives {len(self._ticks):,} different views of the events (use fewer distinct "
            f"dates), in which the rules read up to {{}} facts of {bundle.predicate}",
            size=48 * matches.total * copies,
        )
        keys, rows = matches.pairs()
        rows = self._rows.column(bundle.predicate.arity)[rows]
        if SAMPLE in demand.key:
            samples = demand.key[SAMPLE][keys]
        else:
            samples, rows = np.arange(copies).repeat(len(rows)), np.tile(rows, copies)
        visible = self._window.holds(rows, self._ticks[samples])
        return samples[visible], bundle.terms[:, rows[visible]], rows[visible]
