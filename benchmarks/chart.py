"""The chart of speed-ups."""

from __future__ import annotations

from pathlib import Path
from textwrap import fill

import matplotlib
from matplotlib.figure import Figure

from benchmarks.report import Measured, thread_counts


def draw(measured: Measured, path: Path) -> None:
    """A bar from 1 to each median ratio, with its spread and its target."""
    counts = thread_counts(measured)
    figure = Figure(figsize=(9, 1.3 + 0.42 * len(measured)), layout="constrained")
    axes, height = figure.subplots(), 0.7 / len(counts)
    for number, count in enumerate(counts):
        results = {
            line - 0.35 + (number + 0.5) * height: record["threads"][count]
            for line, (_, record) in enumerate(measured)
            if count in record["threads"]
        }
        places, ratios = list(results), [result["ratio"] for result in results.values()]
        label = f"{count} thread{'s' * (count != '1')}"
        axes.barh(places, [ratio - 1 for ratio in ratios], height, left=1, label=label)
        lows, highs = zip(*(result["spread"] for result in results.values()), strict=True)
        axes.hlines(places, lows, highs, color="0.25", linewidth=0.8)
    targets = {line: row.target for line, (row, _) in enumerate(measured) if row.target}
    axes.plot(list(targets.values()), list(targets), "k|", ms=18, mew=2, label="target")
    axes.axvline(1, color="0.4", linewidth=0.8)
    labels = [fill(f"{row.name}: {record['title']}", 52) for row, record in measured]
    axes.set_yticks(range(len(measured)), labels, fontsize=8)
    axes.set(xscale="log", ylim=(len(measured) - 0.5, -0.5))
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
