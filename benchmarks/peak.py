"""The most arithmetic that this processor does in a second, in float32."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import torch

from benchmarks.contest import timed
from nsc.jit.code import Cell, Code, Type, Unit
from nsc.jit.engine import Library, host_features

CHAINS = 12  # independent ones: enough to hide the latency, and few enough for 16 registers


def flops(threads: int, rounds: int = 10_000_000, size: int = 1024) -> float:
    """By a loop of nothing but multiply-adds, or by torch's matrix product if that is faster."""
    features = host_features()
    lanes = 16 if "avx512f" in features else 8 if "avx" in features else 4
    loop = Library(_multiply_adds(lanes)).function("loop", 2)
    numbers, matrix = torch.full((threads, CHAINS, lanes), 0.25), torch.rand(size, size)
    torch.set_num_threads(threads)
    product = min(timed(lambda: matrix @ matrix) for _ in range(5))
    with ThreadPoolExecutor(threads) as pool:

        def spin() -> object:
            return list(pool.map(lambda own: loop(own.data_ptr(), rounds), numbers))

        spinning = min(timed(spin) for _ in range(10))
    return 2 * max(size**3 / product, numbers.numel() * rounds / spinning)


def _multiply_adds(lanes: int) -> str:
    code = Code(Unit(), "loop", ["float"], integers=1, public=True)
    places = [code.pointers[0] + chain * lanes for chain in range(CHAINS)]
    cells = [Cell(place.load(lanes)) for place in places]
    half = code.constant(Type("float", lanes), 0.5)
    for _ in code.range(0, code.integers[0]):
        for cell in cells:
            cell.set(cell.get().fma(half, half))
    for place, cell in zip(places, cells, strict=True):
        place.store(cell.get())
    return code.unit.source()
