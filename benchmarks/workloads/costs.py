"""Costs that are no epoch. Each function needs a fresh process, and gives seconds by name."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

import nsc
from benchmarks.contest import Disagreement, timed
from benchmarks.workloads.synthetic import Sequences, recurrent_template
from nsc import R
from nsc.modules import GRU, LSTM, RNN, Embedding, Linear

_IMPORT = """
from time import perf_counter
start = perf_counter()
import torch
middle = perf_counter()
import nsc
print(middle - start, perf_counter() - middle)
"""


def kernels(hidden: int) -> dict[str, float]:
    """By how much the first grounding, and each first training step, exceed the second."""
    data = Sequences.random(4, 5, 8).dataset()
    found: dict[str, float] = {}
    for layer in (GRU, LSTM, RNN):
        model = nsc.compile(recurrent_template(layer, 8, hidden), backend="native")

        def first_batch(model: nsc.Model = model) -> object:
            return model.ground(data).batches(2)[0]

        def step(model: nsc.Model = model) -> None:
            model(first_batch()).sum().backward()

        if not found:
            found["the grounder's own loops"] = timed(first_batch) - timed(first_batch)
        found[f"{layer.__name__}, forward and backward"] = timed(step) - timed(step)
    return found


def steps(hidden: int) -> dict[str, float]:
    """By how much each first `fit` exceeds the second."""
    data = Sequences.random(4, 5, 8).dataset()
    found: dict[str, float] = {}
    for layer in (GRU, LSTM, RNN):
        model = nsc.compile(recurrent_template(layer, 8, hidden), backend="native")
        given = {"loss": "mse", "epochs": 1, "batch_size": 2, "progress": False}
        fit = partial(nsc.fit, model, model.ground(data), **given)
        found[layer.__name__] = timed(fit) - timed(fit)
    found["a later `fit` of two steps, with its set-up"] = timed(fit)
    return found


def embedding(few: int, many: int, width: int) -> dict[str, float]:
    """From the module to a served row, for a small and a large vocabulary."""
    found: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (few, many):
            phases = _serving(count, width, Path(folder, "model.safetensors"))
            found |= {f"{count:,} ids, {phase}": seconds for phase, seconds in phases.items()}
    return found


def _serving(count: int, width: int, path: Path) -> dict[str, float]:
    def compiled() -> nsc.Model:
        layers = Embedding(count, width, "e", "word"), Linear(width, 1, "y", "e")
        return nsc.compile(nsc.Template(layers), seed=0)

    model, row = compiled(), nsc.Sample([R.y(0)], [R.word(0, count - 1)])
    phases = {
        "compile": compiled,
        "save": lambda: model.save(path),
        "load": lambda: nsc.load(path),
        "predict one row": lambda: model.predict(nsc.Dataset([row])),
    }
    return {name: statistics.median(timed(work) for _ in range(5)) for name, work in phases.items()}


def many_events(count: int, steps: int, batch: int) -> dict[str, float]:
    """The process also holds the arrays that the events come from."""
    model, grounds = nsc.compile(recurrent_template(GRU, 8, 32)), []
    events = Sequences.random(count, steps, 8)
    given = {"loss": "mse", "epochs": 1, "batch_size": batch, "progress": False}
    return {
        "grounding": timed(lambda: grounds.append(model.ground(events.dataset()))),
        "an epoch of `fit`": timed(lambda: nsc.fit(model, *grounds, **given)),
    }


def closure(nodes: int) -> dict[str, float]:
    rules = "reach(X, Y) :- *edge(X, Y). reach(X, Z) :- *reach(X, Y), *edge(Y, Z)."

    def chain(length: int) -> nsc.Dataset:
        edges = np.arange(length - 1)[:, None] + [0, 1]
        data = nsc.Dataset().add_facts("edge", edges, terms=[0, 1])
        return data.add_queries("reach", np.array([[0, length - 1]]), terms=[0, 1])

    return {"one query, from end to end": _answering(rules, chain(10), chain(nodes), [1])}


def ring(atoms: int) -> dict[str, float]:
    """Each of two molecules is a ring with one more atom on each of its own."""
    names = [f"A{number}" for number in range(atoms)]
    bonds = ", ".join(f"*bond({a}, {b})" for a, b in pairwise([*names, names[0]]))
    tests = {
        "`alldiff`": f"@alldiff({', '.join(names)})",
        "a `neq` per pair": ", ".join(f"@neq({a}, {b})" for a, b in combinations(names, 2)),
    }

    def molecules(extras: int) -> nsc.Dataset:
        pairs = [(n, (n + 1) % atoms) for n in range(atoms)] + [
            (n, n + atoms) for n in range(extras)
        ]
        facts = [R.bond(*ends) for pair in pairs for ends in (pair, pair[::-1])]
        facts += [R.atom(n)[1.0] for n in range(atoms + extras)]
        return nsc.Dataset([nsc.Sample([R.rings], facts) for _ in range(2)])

    return {
        name: _answering(
            f"rings :- atom(A0), {bonds}, {test}. [aggregation=sum]",
            molecules(0),
            molecules(atoms),
            [atoms, atoms],
        )
        for name, test in tests.items()
    }


def _answering(rules: str, warm_up: nsc.Dataset, data: nsc.Dataset, right: list[int]) -> float:
    model, answers = nsc.compile(nsc.Template.parse(rules)), []
    model.predict(warm_up)
    seconds = timed(lambda: answers.extend(model.predict(data).tolist()))
    if answers != right:
        raise Disagreement(f"the answers are {answers}, not {right}")
    return seconds


def importing(repeats: int) -> dict[str, float]:
    command = [sys.executable, "-c", _IMPORT]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(repeats)]
    first, second = map(statistics.median, zip(*runs, strict=True))
    return {"`import torch`": first, "`import nsc` after it": second}
