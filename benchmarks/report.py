"""Records as Markdown tables, and their place in the manual."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.contest import OURS
from benchmarks.rows import ROWS, Row

Record = Mapping[str, Any]
Measured = Sequence[tuple[Row, Record]]

START, END = "<!-- results: written by python -m benchmarks --write -->", "<!-- end of results -->"
RESULTS, PAGE, CHART = "benchmarks/results.json", "docs/performance.md", "images/performance.svg"
LEAST_BYTES = 2**20  # below this, resident memory says more about the allocator than the work


def publish(records: Mapping[str, Record], root: Path) -> None:
    """Merge with the earlier records. A row that was skipped this time keeps its figures."""
    from benchmarks.chart import draw

    store, page = root / RESULTS, root / PAGE
    before, start, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not start or not end:
        raise ValueError(f"{page} must have the lines {START} and {END}")
    known = json.loads(store.read_text()) if store.exists() else {}
    known |= {name: r for name, r in records.items() if "skipped" not in r or name not in known}
    known = {name: known[name] for name in ROWS if name in known}
    store.write_text(json.dumps(known, indent=1) + "\n")
    text = tables(known)
    if contests := _having(known, "threads"):
        draw(contests, page.parent / CHART)
        text = f"![The speed of nsc over each baseline]({CHART})\n\n{text}"
    page.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}", encoding="utf-8")


def headline(row: Row, record: Record) -> str:
    """One line, to follow a run by."""
    if problem := _problem(record):
        figures = [problem]
    elif row.kind == "contest":
        figures = [f"{_ratio(r)} at {_threads(n)}" for n, r in record["threads"].items()]
    elif row.kind == "growth":
        small, large = record["small"]["phases"], record["large"]["phases"]
        figures = [f"{p} {_times(large[p]['seconds'] / small[p]['seconds'])}" for p in large]
    else:
        figures = [f"{name} {_time(value)}" for name, value in record["seconds"].items()]
    return f"{row.name:4}{record['title']}: {', '.join(figures)}"


def tables(records: Mapping[str, Record]) -> str:
    sections = {
        "Speed": _speed(_having(records, "threads")),
        "Times of all sides": _sides(_having(records, "threads")),
        "Memory and cold start": _memory(_having(records, "alone")),
        "Growth": _growth(_having(records, "large")),
        "One-off costs": _costs(_having(records, "seconds")),
        "Not measured": _table(
            ["Row", "Work", "Reason"],
            ([name, r["title"], why] for name, r in records.items() if (why := _problem(r))),
        ),
        "Hardware and versions": _provenance(records),
    }
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text)


def thread_counts(measured: Measured) -> list[str]:
    return sorted({count for _, record in measured for count in record["threads"]}, key=int)


def _speed(measured: Measured) -> str:
    counts = thread_counts(measured)

    def cells(row: Row, record: Record) -> list[str]:
        results = record["threads"]
        baselines = dict.fromkeys(result["baseline"] for result in results.values())
        least = min(result["ratio"] for result in results.values())
        ratios = [_ratio(results[count]) if count in results else "" for count in counts]
        target = "" if row.target is None else _verdict(f"{row.target:g}x", least >= row.target)
        return [row.name, record["title"], "; ".join(baselines), *ratios, target]

    header = ["Row", "Work", "Fastest baseline", *map(_threads, counts), "Target"]
    return _table(header, (cells(*each) for each in measured))


def _sides(measured: Measured) -> str:
    counts, lines = thread_counts(measured), []
    for row, record in measured:
        seconds = {count: result["seconds"] for count, result in record["threads"].items()}
        for side in next(iter(seconds.values())):
            times = [_time(seconds[count][side]) if count in seconds else "" for count in counts]
            error = f"{record['error']:.0e}" if side == OURS else ""
            lines.append([row.name if side == OURS else "", side, *times, error])
    return _table(["Row", "Side", *map(_threads, counts), "Largest difference"], lines)


def _memory(measured: Measured) -> str:
    def cells(row: Row, record: Record) -> list[str]:
        ours, theirs = record["alone"].values()
        peak, training = (
            f"{_bytes(ours[key])} / {_bytes(theirs[key])}" if ours.get(key) is not None else ""
            for key in ("peak", "training")
        )
        target = ""
        if row.memory_target and ours["training"] and theirs["training"]:
            share = ours["training"] / theirs["training"]
            wanted = f"{_times(share)}, at most {row.memory_target:g}x"
            target = _verdict(wanted, share <= row.memory_target)
        cold = f"{_time(ours['cold'])} / {_time(theirs['cold'])}"
        return [row.name, peak, training, target, cold]

    header = ["Row", "Peak, nsc / baseline", "In training", "Training memory", "Cold"]
    return _table(header, (cells(*each) for each in measured))


def _growth(measured: Measured) -> str:
    lines = []
    for row, record in measured:
        small, large = record["small"], record["large"]
        operations = f"{small['operations']} → {large['operations']}"
        first = [row.name, record["title"], operations]
        for phase, after in large["phases"].items():
            before, most = small["phases"][phase], row.target or math.inf
            factor, limit = after["seconds"] / before["seconds"], row.time_targets.get(phase, most)
            time = f"{_time(before['seconds'])} → {_time(after['seconds'])} ({_times(factor)})"
            space, met = "", factor <= limit
            if after["bytes"] is not None:
                factor = max(after["bytes"], LEAST_BYTES) / max(before["bytes"], LEAST_BYTES)
                space = f"{_bytes(before['bytes'])} → {_bytes(after['bytes'])} ({_times(factor)})"
                met = met and factor <= most
            verdict = _verdict(f"{limit:g}x" + " in time" * (limit != most), met)
            lines.append([*first, phase, time, space, verdict])
            first = ["", "", ""]
    header = ["Row", "Larger size", "Operations", "Phase", "Time", "Memory", "At most"]
    return _table(header, lines)


def _costs(measured: Measured) -> str:
    lines = [
        [
            row.name,
            f"{record['title']}: {name}",
            _time(value),
            _verdict(f"{row.target:g} s", value <= row.target) if row.target else "",
        ]
        for row, record in measured
        for name, value in record["seconds"].items()
    ]
    return _table(["Row", "Work", "Time", "At most"], lines)


def _provenance(records: Mapping[str, Record]) -> str:
    groups = defaultdict(list)
    for name, record in records.items():
        if "skipped" not in record:
            groups[record["hardware"], record["versions"], f"`{record['command']}`"].append(name)
    lines = ([", ".join(names), *context] for context, names in groups.items())
    return _table(["Rows", "Hardware", "Versions", "Command"], lines)


def _having(records: Mapping[str, Record], key: str) -> Measured:
    return [(ROWS[name], record) for name, record in records.items() if key in record]


def _problem(record: Record) -> str | None:
    return next((f"{key}: {record[key]}" for key in ("skipped", "failed") if key in record), None)


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    body = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    rows = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def _threads(count: str) -> str:
    return f"{count} thread{'s' * (count != '1')}"


def _ratio(result: Record) -> str:
    low, high = map(_number, result["spread"])
    return f"{_times(result['ratio'])} ({low} to {high})"


def _times(factor: float) -> str:
    return f"{_number(factor)}x"


def _time(seconds: float) -> str:
    return f"{_number(seconds * 1000)} ms" if seconds < 1 else f"{_number(seconds)} s"


def _bytes(count: int) -> str:
    return f"{count / 1e6:,.{int(count < 1e7)}f} MB"


def _number(value: float) -> str:
    """To three significant digits, without an exponent."""
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0) if value > 0 else 0}f}"
