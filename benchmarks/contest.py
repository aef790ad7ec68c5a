"""Sides that do the same work: the check that they agree, and their timing in turn."""

from __future__ import annotations

import math
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

OURS, FIT = "nsc", "nsc.fit"  # in training, the first is a loop of the user's own
BESIDE = "another checkout"
LEARNING_RATE = 1e-3  # the default of `fit`
TOLERANCE = 1e-3  # of an array's largest element; float32 sums of a million terms differ by less
DRIFT = 1e-2  # of the length of an epoch's move; Adam magnifies the rounding of tiny gradients
SHORTEST_TURN = 0.05  # seconds; quicker work is repeated
OUTCLASSED = 2  # a baseline this many times slower than another of its library has only its trial


class Side:
    threaded = True  # whether it follows the number of threads
    note = ""  # how it ran, where it has a choice
    flops = 0  # in the matrix products of a run, if they are counted

    def use(self, threads: int) -> None:
        set_threads(threads)

    def run(self) -> object:
        """The work that is timed."""
        raise NotImplementedError

    def seconds(self, repeats: int) -> float:
        return timed(self.run, repeats)

    def values(self) -> Mapping[str, Any]:
        """Arrays that must be those of nsc, before any side has run."""
        raise NotImplementedError

    def move(self) -> Any:
        """How an epoch in order would change the weights, if it has the same ones as nsc."""


Contest = Mapping[str, Callable[[], Side]]  # nsc's sides and the baselines; each is built alone


class Disagreement(Exception):
    """Two sides compute different things, so their times cannot be compared."""


def library(side: str) -> str:
    """A side's name is that of its library, then perhaps a comma and how it uses that."""
    return side.partition(",")[0]


def baselines(sides: Iterable[str]) -> list[str]:
    return [name for name in sides if name not in (OURS, FIT)]


def check(sides: Mapping[str, Side], threads: Sequence[int] = (1,)) -> float:
    """The largest relative difference between the values of nsc and those of another side."""
    errors = []
    for count in threads:
        for side in sides.values():
            side.use(count)
        values, move = sides[OURS].values(), sides[OURS].move()
        for name in filter(OURS.__ne__, sides):
            errors.append(_difference(name, values, sides[name].values()))
            if (theirs := sides[name].move()) is not None:
                drift = np.linalg.norm(theirs - move) / np.linalg.norm(move)
                if not drift <= DRIFT:
                    raise Disagreement(f"nsc and {name} differ by {drift:.1e} in their updates")
    return max(errors)


def _difference(name: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> float:
    pairs = {
        key: [np.asarray(values[key], np.float64).ravel() for values in (ours, theirs)]
        for key in theirs
    }
    if not any(array.any() for _, array in pairs.values()):
        raise Disagreement(f"{name} gives only zeros, which prove nothing")
    worst = 0.0
    for key, (own, array) in pairs.items():
        if own.size != array.size:
            raise Disagreement(f"nsc and {name} differ in the size of {key}")
        error = float(np.abs(own - array).max() / (np.abs(array).max() or 1))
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
    notes: dict[Turn, str] = {}

    def turn(name: str, count: int) -> Turn:
        return name, count if sides[name].threaded else threads[0]

    def play(name: str, count: int, repeats: int = 1) -> float:
        sides[name].use(count)
        time = sides[name].seconds(repeats)
        notes[name, count] = sides[name].note
        return time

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
        for each in turns:
            best = min(trial[other] for other in turns if library(other[0]) == library(each[0]))
            if trial[each] <= OUTCLASSED * best:
                kept[each] = math.ceil(min(SHORTEST_TURN, seconds) / trial[each])

    times: dict[Turn, list[float]] = {each: [] for each in kept}
    end, rounds = perf_counter() + seconds, 0
    while rounds < 3 or perf_counter() < end:
        for each in reversed(kept) if rounds % 2 else kept:
            times[each].append(play(*each, kept[each]))
        rounds += 1

    def summary(count: int) -> dict[str, Any]:
        turns = {name: turn(name, count) for name in sides}
        own = {name: times.get(each, [trial[each]]) for name, each in turns.items()}
        medians = {name: statistics.median(values) for name, values in own.items()}
        best: dict[str, str] = {}
        for name in sorted(baselines(sides), key=medians.__getitem__):
            if turns[name] in kept:
                best.setdefault(library(name), name)
        return {
            "seconds": medians,
            "ratios": {
                ours: {key: _spread(np.divide(own[name], own[ours])) for key, name in best.items()}
                for ours in (FIT, OURS)
                if ours in sides
            },
            "notes": {name: notes[each] for name, each in turns.items() if notes[each]},
            "rounds": rounds,
        }

    return {count: summary(count) for count in threads}


def _spread(ratios: np.ndarray) -> list[float]:
    """The median, the lowest and the highest."""
    return np.quantile(ratios, [0.5, 0, 1]).tolist()
