"""Queries that have a time, and yet see the events after it."""

import numpy as np

from nsc.data.bundles import FactBundle, QueryBundle
from nsc.data.store import Store
from nsc.data.tables.names import spell
from nsc.errors import warn


def warn_of_later_events(store: Store) -> None:
    """`time=` hides nothing, which is easy to miss: the scores only get better."""
    told = set()
    for bundle in store.queries:
        queries = bundle.queries
        for facts in store.facts if bundle.open_times is not None else ():
            if queries.predicate not in told and (found := _sees_later(bundle, facts)):
                told.add(queries.predicate)
                warn(
                    f"later events are visible to the queries of {queries.predicate}: {found}",
                    hint="time= only orders queries; pass that column as as_of= to hide what came "
                    "after it, or as_of=False if they are meant to see everything",
                )


def _sees_later(bundle: QueryBundle, facts: FactBundle) -> str | None:
    """Words for the earliest query of a sample and a later fact there, if there is such a pair."""
    if facts.timing is None or bundle.open_times is None:
        return None
    times, since, samples = bundle.open_times, facts.timing.since, bundle.queries.samples
    if not len(since) or (times.dtype.kind == "M") != (since.dtype.kind == "M"):
        return None
    if times.dtype != since.dtype and times.dtype.kind == "M":  # nanoseconds cannot hold all years
        times, since = times.astype("datetime64[us]"), since.astype("datetime64[us]")
    if facts.samples is None:
        earliest = np.full(len(facts), times.argmin())
    else:
        order = np.argsort(times, kind="stable")
        distinct, first = np.unique(samples[order], return_index=True)
        by_sample = np.full(max(samples.max(), facts.samples.max()) + 1, -1)
        by_sample[distinct] = order[first]
        earliest = by_sample[facts.samples]
    if not (later := (earliest >= 0) & (since > times[earliest])).any():
        return None
    row = int(later.argmax())
    query = int(earliest[row])
    return (
        f"{bundle.queries.origin.describe(query)} has the time {spell(times[query])}, and sees "
        f"{facts.predicate} of {spell(since[row])}, from {facts.origin.describe(row)}"
    )
