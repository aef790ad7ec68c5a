"""The race, the command and the report, on a clock and on figures that the tests make up."""

import json
import sys
from dataclasses import dataclass

import pytest

from benchmarks import __main__ as command
from benchmarks import contest, jobs, memory, report
from benchmarks.rows import ROWS, select

CONTEXT = {"hardware": "a chip", "versions": "torch 2", "command": "run", "quick": False}


@dataclass
class Clock:
    now: float = 0
    threads: int = 1


@dataclass
class Costly:
    clock: Clock
    seconds: float
    threaded: bool = True
    runs: int = 0

    def run(self):
        self.runs += 1
        self.clock.now += self.seconds / (self.clock.threads if self.threaded else 1)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(contest, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(contest, "set_threads", lambda count: setattr(clock, "threads", count))
    return clock


@pytest.fixture
def project(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "docs").mkdir()
    (tmp_path / report.PAGE).write_text(f"before\n{report.START}\nold\n{report.END}\nafter\n")
    return tmp_path


def comparison(ratio):
    seconds = {"nsc": 0.01, "torch": 0.01 * ratio}
    result = {"baseline": "torch", "seconds": seconds, "ratio": ratio, "spread": [0.5, 9]}
    return {"title": "work", "error": 1e-7, "threads": {"1": result}, **CONTEXT}


def growth(seconds, megabytes):
    small, large = (
        {"operations": 5, "phases": {"epoch": {"seconds": time, "bytes": size * 10**6}}}
        for time, size in zip(seconds, megabytes, strict=True)
    )
    return {"title": "work", "small": small, "large": large, **CONTEXT}


def test_the_fastest_baseline_counts(clock):
    costs = {"nsc": 1, "slow": 50, "close": 4, "fast": 3}
    sides = {name: Costly(clock, seconds) for name, seconds in costs.items()}
    result = contest.race(sides, [1], 1)[1]
    assert (result["baseline"], result["ratio"], result["seconds"]) == ("fast", 3, costs)
    assert (sides["slow"].runs, sides["close"].runs) == (1, 4)


def test_a_side_that_ignores_threads_is_timed_once_a_round(clock):
    sides = {"nsc": Costly(clock, 2), "peer": Costly(clock, 8, threaded=False)}
    results = contest.race(sides, [1, 2], 1)
    assert [results[count]["ratio"] for count in (1, 2)] == [4, 8]
    assert sides["peer"].runs == 1 + results[1]["rounds"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can restart the peak")
def test_the_peak_covers_freed_memory_and_restarts():
    base = memory.settle()
    assert len(b"x" * 10**8) == 10**8
    assert memory.peak_over(base) > 9e7
    assert memory.peak_over(memory.settle()) < 5e7


def test_rows_are_chosen_by_the_start_of_their_names():
    assert [row.name for row in select(["g2", "S1"])] == ["S1", "G2a", "G2b"]


def test_a_failed_row_loses_no_other(tmp_path, capsys):
    (tmp_path / "sst").mkdir()
    (tmp_path / "sst/train.txt").write_text("no trees")
    output = tmp_path / "records.json"
    arguments = ["--quick", "--threads", "1", "--data", str(tmp_path), "--output", str(output)]
    assert command.main([*arguments, "--rows", "S6,P1,B1", "--no-memory"]) == 1
    records = json.loads(output.read_text())
    assert "failed" in records["S6"]
    assert records["P1"]["error"] < 1e-4
    assert "needs" in records["B1"]["skipped"]
    assert str(tmp_path) not in output.read_text()
    assert "| P1 | HONU" in capsys.readouterr().out


def test_the_other_jobs_give_what_the_report_reads(monkeypatch):
    monkeypatch.setattr(jobs, "_prepare_torch", lambda options: None)
    monkeypatch.setattr(jobs, "set_threads", lambda count: None)
    monkeypatch.setattr(memory.gc, "collect", lambda: 0)
    options, side = jobs.Options(None, True, [1], 0), jobs.alone
    small, large = (jobs.grow(ROWS["L5"], options, divisor) for divisor in (10, 1))
    records = {
        "S3": {
            "alone": {name: side(ROWS["S3"], options, name) for name in ("nsc", "torch.nn.GRU")}
        },
        "L5": {"small": small, "large": large},
        "C1": jobs.cost(ROWS["C1"], options),
    }
    text = report.tables({name: r | CONTEXT | {"title": "work"} for name, r in records.items()})
    for part in ("| S3 |", "| compiling |", "| grounding |", "| epoch |", "work: LSTM"):
        assert part in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rows", "Z9"], "no row 'Z9'"),
        (["--rows", "S1,"], "no row ''"),
        (["--threads", "0"], "--threads"),
        (["--data", "no such folder"], "is not a folder"),
        (["--load", "no such file"], "no such file"),
        (["--quick", "--write"], "cannot be written"),
    ],
)
def test_bad_options_are_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        command.main(arguments)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "record", "verdict"),
    [
        ("S1", comparison(3.5), "3.50x (0.500 to 9.00) | 3x: met"),
        ("S1", comparison(0.8), "3x: **missed**"),
        ("L1", growth((1, 11), (10, 100)), "12x: met"),
        ("L1", growth((1, 13), (10, 100)), "12x: **missed**"),
        ("L1", growth((1, 10), (10, 130)), "12x: **missed**"),
        ("L1", growth((1, 10), (0, 5)), "12x: met"),
        ("L7", growth((1, 3), (10, 10)), "2x in time: **missed**"),
    ],
)
def test_verdicts(name, record, verdict):
    assert verdict in report.tables({name: record})


def test_writing_merges_with_earlier_rows(project):
    report.publish({"S2": comparison(7), "S6": comparison(5)}, project)
    skipped = {"title": "trees", "skipped": "needs data", **CONTEXT}
    report.publish({"S1": comparison(4), "S2": comparison(8), "S6": skipped}, project)

    stored = json.loads((project / report.RESULTS).read_text())
    ratios = [(name, record["threads"]["1"]["ratio"]) for name, record in stored.items()]
    assert ratios == [("S1", 4), ("S2", 8), ("S6", 5)]
    page = (project / report.PAGE).read_text(encoding="utf-8")
    assert page.startswith("before\n")
    assert page.endswith("\nafter\n")
    assert "\nold\n" not in page
    assert "| S1, S2, S6 | a chip | torch 2 | `run` |" in page
    assert (project / "docs" / report.CHART).stat().st_size


def test_the_page_has_its_markers():
    page = (command.ROOT / report.PAGE).read_text(encoding="utf-8")
    assert page.index(report.START) < page.index(report.END)
