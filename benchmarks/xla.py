"""JAX as a side: a process for each number of threads, since XLA fixes that when it starts."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.contest import Contest, Side
from benchmarks.remote import Remote

CACHE = Path(__file__).parent.parent / "build" / "xla"  # compiled code, kept between searches
FLAGS = {
    "JAX": "",
    # XLA makes one function only of a tiny loop, and steps through any other with its runtime.
    "JAX, loops compiled whole": "--xla_backend_extra_options="
    "xla_cpu_small_while_loop_byte_threshold=1000000000",
}


def in_jax(arguments: Callable[[], tuple[Any, ...]], search: bool) -> Contest:
    """The sides for these arguments of `scans.Scan`, if JAX is installed."""
    sides = {name: partial(_Jax, flags, arguments, search) for name, flags in FLAGS.items()}
    return sides if find_spec("jax") else {}


class _Jax(Side):
    """Given several threads, it keeps to fewer where that is faster."""

    def __init__(self, flags: str, arguments: Callable[[], tuple[Any, ...]], search: bool) -> None:
        self.flags, self.arguments, self.search = flags, arguments(), search
        self.processes: dict[int, tuple[float, Remote]] = {}

    def use(self, threads: int) -> None:
        if threads not in self.processes:
            prepare = partial(_confine, threads, self.flags, self.search)
            process = Remote(prepare, "benchmarks.workloads.scans:Scan", *self.arguments)
            self.processes[threads] = process.call("choose", self.search), process
        allowed = (count for count in self.processes if count <= threads)
        count = min(allowed, key=lambda count: self.processes[count][0])
        self.process = self.processes[count][1]
        self.note = self.process.note + f", faster on {count}" * (count < threads)

    def seconds(self, repeats: int) -> float:
        return self.process.seconds(repeats)

    def values(self) -> Mapping[str, Any]:
        return self.process.values()

    def move(self) -> Any:
        return self.process.move()


def _confine(threads: int, flags: str, is_cached: bool) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    os.environ.update(PJRT_NPROC=str(threads), XLA_FLAGS=flags, JAX_PLATFORMS="cpu")
    if is_cached:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(CACHE / str(threads))
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
