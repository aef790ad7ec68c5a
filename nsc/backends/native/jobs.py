"""Run a generated function once for each of some tables of integers, on torch's threads."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import torch

from nsc.backends.native.machine import Machine
from nsc.forks import torch_is_inherited
from nsc.jit.code import INDEX, Cell, Code, Value
from nsc.jit.engine import Library


def job_source(work: Code, table_size: int, machine: Machine) -> str:
    """The module of `work`, with a function `run` of the integers `[0, count, *tables]`.

    Any number of threads may enter `run`. They claim tables by counting up the first integer.
    """
    code = Code(work.unit, "run", ["i64"], public=True)
    (job,) = code.pointers
    claimed = Cell(code.index(0))

    def claim() -> Value:
        claimed.set(code.emit(INDEX, f"atomicrmw add {job}, i64 1 monotonic"))
        return claimed.get() < job[1]

    with machine.flushing_denormals(code), code.repeat(claim):
        code.call(work, job + 2 + claimed.get() * table_size)
    return work.unit.source()


@lru_cache(maxsize=256)
def compiled(source: str) -> Callable[..., int]:
    return Library(source, 1).function("run", 1)


def run(function: Callable[..., int], tables: Sequence[list[int]]) -> None:
    job = array("q", [0, len(tables)])
    for table in tables:
        job.extend(table)
    start, _ = job.buffer_info()
    if len(tables) == 1:
        function(start)
    else:  # the whole team, as in torch: OpenMP ends the threads that a smaller one leaves out
        _openmp()(function, start, torch.get_num_threads(), 0)


def thread_count() -> int:
    """A forked child gets one thread: it inherits OpenMP's pool without the threads in it."""
    return torch.get_num_threads() if _openmp() and not torch_is_inherited() else 1


@cache
def _openmp() -> Any:
    """Torch's own pool. Its threads spin between operations, so others would compete with them."""
    if not torch.backends.openmp.is_available():
        return None
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel
