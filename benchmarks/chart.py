"""The chart of speed-ups."""

from __future__ import annotations

from pathlib import Path
from textwrap import shorten

import matplotlib
from matplotlib.figure import Figure

from benchmarks.formats import threads
from benchmarks.speeds import TITLES, Measured, named, ratios, targets, thread_counts


def draw(measured: Measured, path: Path) -> None:
    """A bar from 1 to each median ratio, with its spread and its target."""
    counts = thread_counts(measured)
    lines = [(row, record, side) for row, record in measured for side in targets(row)]
    figure = Figure(figsize=(9, 1.3 + 0.26 * len(lines)), layout="constrained")
    axes, height = figure.subplots(), 0.7 / len(counts)
    found = [ratios(record, side, named(row, record)) for row, record, side in lines]
    for number, count in enumerate(counts):
        shift = (number + 0.5) * height - 0.35
        bars = {line + shift: own[count] for line, own in enumerate(found) if count in own}
        medians, lows, highs = zip(*bars.values(), strict=True)
        axes.barh(list(bars), [m - 1 for m in medians], height, left=1, label=threads(count))
        axes.hlines(list(bars), lows, highs, color="0.25", linewidth=0.8)
    marks = {
        line: target
        for line, (row, record, side) in enumerate(lines)
        if (target := targets(row)[side]) and named(row, record) == row.baseline
    }
    axes.plot(list(marks.values()), list(marks), "k|", ms=13, mew=2, label="target")
    axes.axvline(1, color="0.4", linewidth=0.8)
    labels = [
        f"{row.name}: {shorten(record['title'], 56, placeholder=' …')}"
        + f": {TITLES[side].strip('`')}" * row.trains
        for row, record, side in lines
    ]
    axes.set_yticks(range(len(lines)), labels, fontsize=8)
    axes.set(xscale="log", ylim=(len(lines) - 0.5, -0.5))
    axes.set_xlabel("the baseline's time over nsc's; nsc is faster to the right of 1")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.use_sticky_edges = False
    axes.grid(axis="x", which="both", color="0.92")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper right", ncols=len(counts) + 1, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "nsc"}):  # equal figures give an equal file
        figure.savefig(path, metadata={"Date": None})
