"""Labels as of many dates, measured at two sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

import nsc
from benchmarks.workloads.scale import WIDTH, Study
from benchmarks.workloads.synthetic import normal
from nsc import R, V
from nsc.modules import GRU, Linear

_YEARS = 10**8  # seconds


def _events(keys: int, steps: int) -> dict[str, Any]:
    gaps = np.random.default_rng(0).integers(1, 2 * _YEARS // steps, size=(keys, steps))
    times = gaps.cumsum(axis=1) - gaps[:, :1]
    return {"id": np.arange(keys).repeat(steps), "at": times.ravel(), "v": normal(times.size, 8)}


def _sequence(data: nsc.Dataset, name: str, events: dict[str, Any], **more: Any) -> nsc.Dataset:
    return data.add_sequence(name, events, key="id", time="at", values="v", **more)


def customers(count: int, steps: int, labels: int, batch: int, friends: int, as_of: bool) -> Study:
    """Each label is at one of its customer's events, so `step_of` can ask for the same state.

    It cannot ask for a friend's state at that time, so there it reads the friend's at that step.
    """
    events, ids = _events(count, steps), np.arange(count)
    rows = (ids[:, None] * steps + np.linspace(1, steps - 1, labels).astype(int)).ravel()
    table = {"id": events["id"][rows], "at": events["at"][rows], "y": normal(len(rows))}
    others = np.random.default_rng(1).integers(count, size=count * friends)
    links, step = {"id": ids.repeat(friends), "other": others}, () if as_of else (V.T,)
    template = nsc.Template(GRU(8, WIDTH, "h", "x", final="last" if as_of else None))
    state = R.last if as_of else R.h
    template += R.y(V.X, *step) <= state(V.X, *step)[1, WIDTH]
    if friends:
        template += R.y(V.X, *step) <= (state(V.Y, *step)[1, WIDTH], R._link(V.X, V.Y))

    def dataset() -> nsc.Dataset:
        data = nsc.Dataset().add_facts("link", links, terms=["id", "other"])
        if as_of:
            data = _sequence(data, "x", events)
            return data.add_queries("y", table, terms="id", target="y", as_of="at")
        if not friends:
            data = _sequence(data, "x", events)
            return data.add_queries("y", table, terms="id", target="y", step_of="x")
        data.add_sequence("x", events, key="id", values="v")  # sorted, and steps are mere positions
        return data.add_queries("y", table | {"t": rows % steps + 1}, terms=["id", "t"], target="y")

    return Study(template, dataset, batch)


def one_series(steps: int) -> Study:
    template = nsc.Template([GRU(8, WIDTH, "h", "x", final="last"), Linear(WIDTH, 1, "y", "last")])
    events = _events(1, steps) | {"y": normal(steps)}

    def dataset() -> nsc.Dataset:
        data = _sequence(nsc.Dataset(), "x", events)
        return data.add_queries("y", events, terms="id", target="y", as_of="at")

    return Study(template, dataset)


def two_tables(keys: int, steps: int, dates: int) -> Study:
    """Each has half of the sequences of one predicate. Every date asks for every key."""
    template = nsc.Template([GRU(8, WIDTH, "h", "x", final="last"), Linear(WIDTH, 1, "y", "last")])
    events, days = _events(keys, steps), np.linspace(0, _YEARS, dates).astype(int)
    table = {
        "id": np.arange(keys).repeat(dates),
        "at": np.tile(days, keys),
        "y": normal(keys * dates),
    }

    def dataset() -> nsc.Dataset:
        data = nsc.Dataset()
        for half in (events["id"] % 2 == 0, events["id"] % 2 == 1):
            _sequence(data, "x", {name: column[half] for name, column in events.items()})
        return data.add_queries("y", table, terms="id", target="y", as_of="at")

    return Study(template, dataset)


def one_shop(count: int, steps: int) -> Study:
    """Each customer has a date of its own, and reads the shop's last event."""
    last = R.x(V.S, V.T)[1, 8], R._last(V.S, V.T), R._shop(V.X, V.S)
    events, ids = _events(1, steps), np.arange(count)
    days = np.random.default_rng(1).integers(_YEARS, size=count)
    table = {"id": ids, "shop": 0 * ids, "at": days, "y": normal(count)}

    def dataset() -> nsc.Dataset:
        data = _sequence(nsc.Dataset(), "x", events, last="last")
        data.add_facts("shop", table, terms=["id", "shop"])
        return data.add_queries("y", table, terms="id", target="y", as_of="at")

    return Study(nsc.Template(R.y(V.X) <= last), dataset)
