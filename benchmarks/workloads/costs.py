"""Costs that a process pays once. Each function needs a fresh one, and gives seconds by name."""

from __future__ import annotations

import statistics
import subprocess
import sys

import nsc
from benchmarks.contest import timed
from benchmarks.workloads.synthetic import Sequences, recurrent_template
from nsc.modules import GRU, LSTM, RNN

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


def importing(repeats: int) -> dict[str, float]:
    command = [sys.executable, "-c", _IMPORT]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(repeats)]
    first, second = map(statistics.median, zip(*runs, strict=True))
    return {"`import torch`": first, "`import nsc` after it": second}
