"""Queries as of a date: a sample for each distinct set of events that some query may see.

Cutting the facts, rather than masking them later, means that no rule can reach a later event by
any path, negation and counting included. Events that all samples share are not copied for each:
they get a window of time, and the grounder takes what its rules ask for.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nsc.arrays import Ints, no_ints, ranges
from nsc.data.bundles import FactBundle, QueryBundle
from nsc.data.columns import Queries, Window
from nsc.data.constants import group_rows
from nsc.data.store import Store
from nsc.data.times import Times, check_zones, comparable
from nsc.errors import DataError, warn
from nsc.limits import Limits


@dataclass(frozen=True, slots=True, eq=False)
class Samples:
    """A dataset's bundles, with no times left in the facts."""

    count: int
    facts: list[FactBundle]
    queries: list[Queries]
    types: list[tuple[int, int, str]]
    parents: Ints | None = None
    ticks: Ints | None = None


def apply_cutoffs(store: Store, limits: Limits) -> Samples:
    if all(bundle.cutoffs is None for bundle in store.queries):
        facts = [_latest(bundle) for bundle in store.facts]
        queries = [bundle.queries for bundle in store.queries]
        return Samples(max(len(store.sample_names), 1), facts, queries, store.types)

    _check_times(store)
    clock = _Clock(store.facts, store.queries)
    alone = len(store.sample_names) == 1 and not store.has_named_samples  # as a single graph is
    indexes = [_Timeline(replace(b, samples=None) if alone else b, clock) for b in store.facts]
    samples = np.concatenate([bundle.queries.samples for bundle in store.queries])
    ticks = np.concatenate([clock.cutoffs(bundle) for bundle in store.queries])
    # Visible events only accumulate, so within a sample their number identifies the set.
    seen = sum(index.spans(samples, ticks)[1] for index in indexes if index.bundle.timing)
    cuts, count = group_rows([samples, np.asarray(seen)], len(samples))
    parents, cut_ticks = np.empty(count, np.int64), np.empty(count, np.int64)
    parents[cuts], cut_ticks[cuts] = samples, ticks

    bundles = Counter(bundle.predicate for bundle in store.facts)
    viewed = {
        i for i in indexes if count > 1 and bundles[i.bundle.predicate] == 1 and i.can_be_viewed()
    }
    copied = [index for index in indexes if not index.is_shared and index not in viewed]
    total = sum(int(index.spans(parents, cut_ticks)[1].sum()) for index in copied)
    limits.check(
        "groundings_per_rule",
        total,
        f"as_of gives {count:,} different views of the events (use fewer distinct dates, or "
        "sample= for entities that are not linked), which hold {} facts",
    )
    pieces = np.split(cuts, np.cumsum([len(bundle.queries) for bundle in store.queries])[:-1])
    typed = np.array([sample for sample, _, _ in store.types], np.int64)
    low, high = np.searchsorted(parents, typed), np.searchsorted(parents, typed, "right")
    return Samples(
        count,
        [i.windowed() if i in viewed else i.cut(parents, cut_ticks) for i in indexes],
        [replace(b.queries, samples=p) for b, p in zip(store.queries, pieces, strict=True)],
        [
            (cut, code, label)
            for (_, code, label), start, stop in zip(store.types, low, high, strict=True)
            for cut in range(start, stop)
        ],
        parents,
        cut_ticks,
    )


class _Clock:
    """Times as ticks: an event's tick is the number of distinct event times up to its own."""

    def __init__(self, facts: Sequence[FactBundle], queries: Sequence[QueryBundle]) -> None:
        events = [(str(b.predicate), b.timing.since) for b in facts if b.timing]
        cutoffs = [
            (f"as_of of {b.queries.predicate}", b.cutoffs) for b in queries if b.cutoffs is not None
        ]
        self._moments = np.unique(np.concatenate(comparable(events + cutoffs)[: len(events)]))
        self.last = len(self._moments)

    def ticks(self, times: Times) -> Ints:
        if not len(times) or not self.last:
            return np.zeros(len(times), np.int64)
        return np.searchsorted(self._moments, times.astype(self._moments.dtype), "right")

    def cutoffs(self, bundle: QueryBundle) -> Ints:
        if bundle.cutoffs is None:
            return np.full(len(bundle.queries), self.last)
        return self.ticks(bundle.cutoffs)


class _Timeline:
    """A bundle sorted by sample and tick, so that what one cut sees is one run of rows."""

    def __init__(self, bundle: FactBundle, clock: _Clock) -> None:
        self.bundle, self._clock = bundle, clock
        self.is_shared = bundle.samples is None and bundle.timing is None
        self._stride = 0 if bundle.samples is None else clock.last + 1
        keys = no_ints()
        if not self.is_shared:
            keys = clock.ticks(bundle.timing.since) if bundle.timing else np.zeros(len(bundle), int)
        if bundle.samples is not None:
            keys = keys + bundle.samples * self._stride
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]

    def spans(self, samples: Ints, ticks: Ints) -> tuple[Ints, Ints]:
        """Where the run of each sample and cutoff starts, and its length."""
        starts = np.searchsorted(self._keys, samples * self._stride)
        return starts, np.searchsorted(self._keys, samples * self._stride + ticks, "right") - starts

    def can_be_viewed(self) -> bool:
        """Whether all samples can see this one bundle. Facts that might disagree are copied."""
        bundle = self.bundle
        if bundle.samples is not None or bundle.timing is None:
            return False
        return bundle.values is None or group_rows(list(bundle.terms), len(bundle))[1] == len(
            bundle
        )

    def windowed(self) -> FactBundle:
        timing, clock = self.bundle.timing, self._clock
        assert timing is not None
        until = np.full(len(self.bundle), clock.last + 1)
        if timing.until is not None and timing.final is not None:
            until = np.where(timing.final, until, clock.ticks(timing.until))
        return replace(self.bundle, timing=None, window=Window(clock.ticks(timing.since), until))

    def cut(self, parents: Ints, ticks: Ints) -> FactBundle:
        if self.is_shared:
            return self.bundle
        starts, counts = self.spans(parents, ticks)
        rows = self._order[ranges(starts, counts)]
        cuts = np.repeat(np.arange(len(parents)), counts)
        timing = self.bundle.timing
        if timing and timing.until is not None and timing.final is not None:
            current = timing.final[rows] | (self._clock.ticks(timing.until)[rows] > ticks[cuts])
            rows, cuts = rows[current], cuts[current]
        return self.bundle.take(rows, cuts)


def _latest(bundle: FactBundle) -> FactBundle:
    """The facts that hold when every event is known."""
    if bundle.timing is None or bundle.timing.final is None:
        return bundle
    rows = np.flatnonzero(bundle.timing.final)
    return bundle.take(rows, None if bundle.samples is None else bundle.samples[rows])


def _check_times(store: Store) -> None:
    hint = "give time= to add_sequence or add_facts"
    untimed = [steps.name for steps in store.sequences if steps.times is None]
    if not any(bundle.timing for bundle in store.facts):
        which = f"sequence {untimed[0]} has no times" if untimed else "no fact has a time"
        raise DataError(f"queries have as_of, but {which}, so nothing could be hidden", hint=hint)
    zones = [(str(b.predicate), b.timing.zone) for b in store.facts if b.timing]
    check_zones(zones + [(f"as_of of {b.queries.predicate}", b.zone) for b in store.queries])
    for name in dict.fromkeys(untimed):
        warn(f"sequence {name} has no times, so queries with as_of see all of it", hint=hint)
