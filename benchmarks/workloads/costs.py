"""Costs that are no epoch. Each function needs a fresh one, and gives seconds by name."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import nsc
from benchmarks.contest import timed
from benchmarks.workloads.synthetic import Sequences, recurrent_template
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

    model, row = compiled(), nsc.Sample([nsc.R.y(0)], [nsc.R.word(0, count - 1)])
    phases = {
        "compile": compiled,
        "save": lambda: model.save(path),
        "load": lambda: nsc.load(path),
        "predict one row": lambda: model.predict(nsc.Dataset([row])),
    }
    return {name: statistics.median(timed(work) for _ in range(5)) for name, work in phases.items()}


def importing(repeats: int) -> dict[str, float]:
    command = [sys.executable, "-c", _IMPORT]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(repeats)]
    first, second = map(statistics.median, zip(*runs, strict=True))
    return {"`import torch`": first, "`import nsc` after it": second}
