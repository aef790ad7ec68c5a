"""The measurements that each need a fresh process: `python -m benchmarks.jobs REQUEST ANSWER`."""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks import memory
from benchmarks.contest import check, race, set_threads, timed
from benchmarks.rows import ROWS, Row


@dataclass(frozen=True)
class Options:
    data: str | None
    quick: bool
    threads: list[int]
    seconds: float  # for the rounds of one row

    @property
    def folder(self) -> Path | None:
        return None if self.data is None else Path(self.data)


def compare(row: Row, options: Options) -> dict[str, Any]:
    """Check that the sides agree, then time them."""
    _prepare_torch(options)
    contest = row.load(row.sized(options.quick), options.folder)
    sides = {name: build() for name, build in contest.items()}
    return {"error": check(sides), "threads": race(sides, options.threads, options.seconds)}


def alone(row: Row, options: Options, side: str) -> dict[str, Any]:
    """The memory of one side, and its time to the end of its first run.

    Against the peer, each side imports its own libraries, and both figures include that.
    """
    if not (is_peer := row.needs == "neuralogic"):
        _prepare_torch(options)
        row.imported()
    base, start = memory.settle(), perf_counter()
    built = row.load(row.sized(options.quick), options.folder)[side]()
    set_threads(options.threads[0])
    built.run()
    found = {"cold": perf_counter() - start, "peak": memory.peak_over(base)}
    if not is_peer:
        memory.settle()
        built.run()
        found["training"] = memory.peak_over(base)
    return found


def grow(row: Row, options: Options, divisor: int) -> dict[str, Any]:
    """Time and memory of each phase, at the row's size over `divisor`."""
    _prepare_torch(options)
    row.load(row.shrunk(True, 10)).through()  # generated code is made once, whatever the size
    study = row.load(row.shrunk(options.quick, divisor))
    found: dict[str, Any] = {}
    for phase, work in study.phases().items():
        base = memory.settle()
        first = timed(work)
        found[phase] = {"bytes": memory.peak_over(base)}
        found[phase]["seconds"] = _median_time(work, first, options.seconds / 4)
    return {"phases": found, "operations": study.operations()}


def cost(row: Row, options: Options) -> dict[str, Any]:
    _prepare_torch(options)
    return {"seconds": row.load(row.sized(options.quick))}


def _median_time(work: Callable[[], object], first: float, seconds: float) -> float:
    times = [first]
    while len(times) < 3 or sum(times) < seconds:
        times.append(timed(work))
    return statistics.median(times)


def _prepare_torch(options: Options) -> None:
    """Load what torch and nsc import at their first use, so that it counts as no side's work."""
    import llvmlite.binding  # noqa: F401
    import torch

    # Vanishing gradients slow torch's recurrent layers severalfold. Threads inherit the mode.
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads[0])
    torch.manual_seed(0)
    weight = torch.ones(2, 2, requires_grad=True)
    (weight @ weight).sum().backward()
    torch.optim.Adam([weight], fused=True).step()


JOBS: dict[str, Callable[..., Any]] = {job.__name__: job for job in (compare, alone, grow, cost)}

if __name__ == "__main__":
    job, name, settings, *arguments = json.loads(sys.argv[1])
    answer = JOBS[job](ROWS[name], Options(**settings), *arguments)
    Path(sys.argv[2]).write_text(json.dumps(answer))
