"""Measure a row in processes of its own, so that a crash loses nothing else."""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
import tempfile
import tomllib
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.contest import baselines, library
from benchmarks.jobs import Options
from benchmarks.rows import Row

ROOT = Path(__file__).parent.parent
PATIENCE = 900  # seconds for one process
PACKAGES = ("nsc", "torch", "numpy", "llvmlite", "jax", "torch_geometric", "neuralogic")


class Failure(Exception):
    """A process gave no answer."""


def measure(
    row: Row, options: Options, *, memory: bool = True, checkout: Path | None = None
) -> dict[str, Any]:
    """The row's record. It has `skipped` or `failed` in place of figures that it lacks."""
    record: dict[str, Any] = {"title": row.title.format(**row.sized(options.quick))}
    if reason := row.obstacle(options.folder):
        return record | {"skipped": reason}
    try:
        if row.kind == "cost":
            record |= _ask("cost", row, options)
        elif row.kind == "growth":
            record["small"], record["large"] = (_ask("grow", row, options, n) for n in (10, 1))
        else:
            record |= _ask("compare", row, options)
            if memory:
                record["alone"] = {s: _ask("alone", row, options, s) for s in _weighed(record)}
        if checkout and row.beside_targets is not None:
            job = "cost" if row.kind == "cost" else "beside"
            record["beside"] = _ask(job, row, options, str(checkout))
            record["checkout"] = _version(checkout)
    except Failure as failure:
        record["failed"] = str(failure).replace(options.data or "\0", "FOLDER")
    return record


def _weighed(record: dict[str, Any]) -> list[str]:
    """nsc's sides and the fastest baseline but JAX, whose process holds its whole search."""
    first = next(iter(record["threads"].values()))
    others = (name for name in baselines(first["seconds"]) if library(name) != "JAX")
    return [*first["ratios"], min(others, key=first["seconds"].get)]


def _version(checkout: Path) -> str:
    project = tomllib.loads((checkout / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return f"nsc {project['version']}"


def _ask(job: str, row: Row, options: Options, *arguments: Any) -> Any:
    request = json.dumps([job, row.name, asdict(options), *arguments])
    paths = [str(ROOT), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))}
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        command = [sys.executable, "-m", "benchmarks.jobs", request, str(answer)]
        try:  # away from the project, since PyNeuraLogic leaves files where it runs
            done = subprocess.run(
                command, cwd=folder, env=variables, capture_output=True, text=True, timeout=PATIENCE
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"no answer in {PATIENCE} s") from None
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            last = done.stderr.strip().rpartition("\n")[2]
            raise Failure(last if done.returncode == 1 else f"exit status {done.returncode}")
        return json.loads(answer.read_text())


def environment() -> dict[str, str]:
    """The hardware and the versions that figures depend on."""
    processor, versions = platform.processor(), [f"Python {platform.python_version()}"]
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        fields = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
        processor = fields.get("model name", processor)
        processor += " with AVX-512" * ("avx512f" in fields.get("flags", ""))
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    system = f"{platform.system()} {platform.machine()}"
    return {"hardware": f"{processor}, {cores} cores, {system}", "versions": ", ".join(versions)}
