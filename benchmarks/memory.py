"""The resident memory of this process, in bytes. Only Linux can restart the count of its peak."""

from __future__ import annotations

import ctypes
import gc
import re
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")


def settle() -> int | None:
    """Hand free memory back and restart the peak. Gives what is still held, if that is known."""
    gc.collect()
    try:
        with suppress(AttributeError):  # not glibc
            ctypes.CDLL(None).malloc_trim(0)
        (_PROCESS / "clear_refs").write_text("5")
    except (OSError, TypeError):
        return None
    return _status("VmRSS")


def peak_over(base: int | None) -> int | None:
    """By how much the peak since the last `settle` exceeds `base`."""
    return None if base is None else max(_status("VmHWM") - base, 0)


def peak() -> int | None:
    """That of the whole process, since it started or last settled."""
    return _status("VmHWM") if _PROCESS.exists() else None


def of_llvm() -> int:
    """The pages of LLVM's library that are resident. What LLVM allocates is not among them."""
    text = (_PROCESS / "smaps").read_text()
    return 1024 * sum(map(int, re.findall(r"libllvmlite.*\n(?:.*\n)*?Rss: +(\d+)", text)))


def _status(key: str) -> int:
    fields = dict(line.split(":", 1) for line in (_PROCESS / "status").read_text().splitlines())
    return int(fields[key].split()[0]) * 1024
