"""Sides that do the same work: the check that they agree, and their timing in turn."""

from __future__ import annotations

import math
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any, Protocol

import numpy as np

OURS = "nsc"
TOLERANCE = 1e-3  # of an array's largest element; float32 sums of a million terms differ by less
SHORTEST_TURN = 0.05  # seconds; quicker work is repeated
OUTCLASSED = 2  # a baseline this many times slower than another has only its trial


class Side(Protocol):
    threaded: bool  # whether it follows torch's number of threads

    def run(self) -> object:
        """The work that is timed."""

    def values(self) -> Mapping[str, Any]:
        """Arrays that every side must agree on, before any has run."""


Contest = Mapping[str, Callable[[], Side]]  # OURS and the baselines; each can be built alone


class Disagreement(Exception):
    """Two sides compute different things, so their times cannot be compared."""


def check(sides: Mapping[str, Side]) -> float:
    """The largest relative difference between nsc and any baseline."""
    values = {
        name: {key: np.asarray(array, np.float64).ravel() for key, array in side.values().items()}
        for name, side in sides.items()
    }
    ours, worst = values.pop(OURS), 0.0
    for name, theirs in values.items():
        if {k: v.size for k, v in ours.items()} != {k: v.size for k, v in theirs.items()}:
            raise Disagreement(f"nsc and {name} give arrays of different sizes")
        if not any(array.any() for array in theirs.values()):
            raise Disagreement(f"{name} gives only zeros, which prove nothing")
        for key, array in theirs.items():
            error = float(np.abs(ours[key] - array).max() / (np.abs(array).max() or 1))
            if not error <= TOLERANCE:
                raise Disagreement(f"nsc and {name} differ by {error:.1e} in {key}")
            worst = max(worst, error)
    return worst


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    start = perf_counter()
    for _ in range(repeats):
        work()
    return (perf_counter() - start) / repeats


def set_threads(count: int) -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def race(sides: Mapping[str, Side], threads: Sequence[int], seconds: float) -> dict[int, Any]:
    """Time the sides in turn, for about `seconds` and at least three rounds.

    `check` has warmed each side up. A trial at each number of threads says how often to repeat it
    in a turn. A side that ignores the number has one turn a round, which serves for all.
    """
    Turn = tuple[str, int]

    def turn(name: str, count: int) -> Turn:
        return name, count if sides[name].threaded else threads[0]

    def play(name: str, count: int, repeats: int = 1) -> float:
        set_threads(count)
        return timed(sides[name].run, repeats)

    def try_out(name: str, count: int) -> float:
        times = [play(name, count)]
        while len(times) < 3 and sum(times) < seconds / 4:
            times.append(play(name, count))
        return min(times)

    trial: dict[Turn, float] = {}
    kept: dict[Turn, int] = {}
    for count in threads:
        turns = [turn(name, count) for name in sides]
        trial |= {each: try_out(*each) for each in turns if each not in trial}
        limit = OUTCLASSED * min(trial[each] for each in turns if each[0] != OURS)
        for each in turns:
            if each[0] == OURS or trial[each] <= limit:
                kept[each] = math.ceil(min(SHORTEST_TURN, seconds) / trial[each])

    times: dict[Turn, list[float]] = {each: [] for each in kept}
    end, rounds = perf_counter() + seconds, 0
    while rounds < 3 or perf_counter() < end:
        for each in reversed(kept) if rounds % 2 else kept:
            times[each].append(play(*each, kept[each]))
        rounds += 1

    def summary(count: int) -> dict[str, Any]:
        own = {name: times.get(turn(name, count), [trial[turn(name, count)]]) for name in sides}
        medians = {name: statistics.median(values) for name, values in own.items()}
        rivals = [name for name in sides if name != OURS and turn(name, count) in kept]
        best = min(rivals, key=medians.__getitem__)
        ratios = np.divide(own[best], own[OURS])
        return {
            "baseline": best,
            "seconds": medians,
            "ratio": float(np.median(ratios)),
            "spread": [float(ratios.min()), float(ratios.max())],
            "rounds": rounds,
        }

    return {count: summary(count) for count in threads}
