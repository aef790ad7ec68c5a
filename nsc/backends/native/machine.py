"""What the generated code must know about the processor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from nsc.jit.code import BITS, INDEX, VOID, Code, Type
from nsc.jit.engine import host_architecture, host_features

LINE = 64  # bytes in a cache line


@dataclass(frozen=True, slots=True)
class Machine:
    real: str  # "float" or "double"
    architecture: str
    vector_bytes: int
    registers: int

    @staticmethod
    def host(real: str) -> Machine:
        architecture, features = host_architecture(), host_features()
        if "avx512f" in features:
            return Machine(real, architecture, 64, 32)
        if "avx" in features:
            return Machine(real, architecture, 32, 16)
        return Machine(real, architecture, 16, 16 if architecture == "x86_64" else 32)

    @property
    def itemsize(self) -> int:
        return BITS[self.real] // 8

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.real == "float" else torch.float64

    @property
    def lanes(self) -> int:
        """Numbers in a register."""
        return self.vector_bytes // self.itemsize

    @property
    def chunk(self) -> int:
        """Numbers that a loop handles at a time: two registers, whose latencies overlap."""
        return 2 * self.lanes

    def vectors(self, width: int) -> int:
        return -(-width // self.lanes)

    def pitch(self, width: int) -> int:
        """The distance between rows of scratch: an odd count of cache lines, so that a column
        does not crowd into a few sets of the cache."""
        return (-(-width * self.itemsize // LINE) | 1) * LINE // self.itemsize

    @contextmanager
    def flushing_denormals(self, code: Code) -> Iterator[None]:
        """Vanishing gradients pass through the denormals, which are up to 100 times slower."""
        if self.architecture == "x86_64":
            before, during = code.reserve(Type("i32")), code.reserve(Type("i32"))
            code.intrinsic(VOID, "x86.sse.stmxcsr", before)
            during.store(before.load() | 0x8040)  # flush to zero, denormals are zero
            code.intrinsic(VOID, "x86.sse.ldmxcsr", during)
            yield
            code.intrinsic(VOID, "x86.sse.ldmxcsr", before)
        elif self.architecture == "aarch64":
            mode = code.intrinsic(INDEX, "aarch64.get.fpcr")
            code.intrinsic(VOID, "aarch64.set.fpcr", mode | 1 << 24)  # flush to zero
            yield
            code.intrinsic(VOID, "aarch64.set.fpcr", mode)
        else:
            yield
