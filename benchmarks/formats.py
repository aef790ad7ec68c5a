"""Figures and tables in Markdown."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no lines."""
    body = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    rows = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def threads(count: str) -> str:
    return f"{count} thread{'s' * (count != '1')}"


def spread(ratio: Sequence[float]) -> str:
    median, low, high = ratio
    return f"{times(median)} ({number(low)} to {number(high)})"


def times(factor: float) -> str:
    return f"{number(factor)}x"


def time(seconds: float) -> str:
    return f"{number(seconds * 1000)} ms" if seconds < 1 else f"{number(seconds)} s"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.{int(count < 1e7)}f} MB"


def number(value: float) -> str:
    """To three significant digits, without an exponent."""
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0) if value > 0 else 0}f}"
