"""The rows of the suite. No heavy library is imported until a row is loaded."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

FILES = {
    "mutagenesis": ("mutagenesis/examples.txt", "mutagenesis/queries.txt"),
    "sst": ("sst/train.txt",),
}


@dataclass(frozen=True)
class Row:
    """A contest times nsc beside baselines, a growth times it at two sizes, a cost times it once.

    `target` is a contest's least speed-up, a growth's largest factor, or a cost's most seconds.
    """

    name: str
    kind: Literal["contest", "growth", "cost"]
    title: str  # may name its sizes in braces
    workload: str  # module:function, in `workloads`
    target: float | None
    sizes: Mapping[str, Any] = field(default_factory=dict)
    quick: Mapping[str, Any] = field(default_factory=dict)  # the sizes that differ with --quick
    _: KW_ONLY
    data: str | None = None  # a key of FILES
    needs: str | None = None  # a package
    memory_target: float | None = None  # the most training memory, over the baseline's
    grows: tuple[str, ...] = ()  # the sizes that a growth's smaller run divides by ten
    time_targets: Mapping[str, float] = field(default_factory=dict)  # by phase, if not `target`

    def sized(self, quick: bool) -> dict[str, Any]:
        return {**self.sizes, **(self.quick if quick else {})}

    def shrunk(self, quick: bool, divisor: int) -> dict[str, Any]:
        sizes = self.sized(quick)
        return sizes | {name: max(sizes[name] // divisor, 2) for name in self.grows}

    def obstacle(self, folder: Path | None) -> str | None:
        """Why the row cannot run, if it cannot."""
        if self.needs and find_spec(self.needs) is None:
            return f"needs the package {self.needs}"
        for file in FILES[self.data] if self.data else ():
            if folder is None or not (folder / file).is_file():
                return f"needs --data FOLDER with {file}"
        return None

    def imported(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(f"benchmarks.workloads.{self.workload}")

    def load(self, sizes: Mapping[str, Any], folder: Path | None = None) -> Any:
        files = [folder / file for file in FILES[self.data]] if self.data and folder else []
        return self.imported()(*files, **sizes)


_STEPS = "{count:,} × {steps:,} steps, {inputs} → {hidden}, batch {batch}"  # noqa: RUF001
_S1 = {"count": 1024, "steps": 50, "inputs": 8, "hidden": 32, "batch": 32}
_FEW = {"count": 6, "steps": 7, "batch": 4}
_B2 = {"count": 256, "steps": 50, "inputs": 8, "hidden": 32}
_FEW_SAMPLES = {"count": 3, "steps": 4}
_MOLECULES = "three message-passing layers on mutagenesis, width {width}"
_PYG, _PEER = "torch_geometric", "neuralogic"

# fmt: off
ROWS = {row.name: row for row in [
    Row("S1", "contest", f"GRU, {_STEPS}", "sequences:gru", 3, _S1, _FEW),
    Row("S2", "contest", f"GRU, {_STEPS}", "sequences:gru", 25,
        _S1 | {"count": 8, "steps": 1000, "batch": 1}, {"count": 2, "steps": 20}),
    Row("S3", "contest", f"GRU, {_STEPS}", "sequences:gru", 1.4,
        {"count": 512, "steps": 100, "inputs": 32, "hidden": 128, "batch": 64}, _FEW,
        memory_target=2),
    Row("S4", "contest", f"LSTM as rules, {_STEPS}", "sequences:lstm", 1, _S1, _FEW),
    Row("S5", "contest", "GRU, {count} sequences of {shortest} to {steps} steps, batch {batch}",
        "sequences:ragged_gru", 3, _S1 | {"count": 512, "shortest": 5, "steps": 200},
        _FEW | {"shortest": 1}),
    Row("S6", "contest", "tree network on SST, width {width}, batch {batch}", "trees:sentiment", 2,
        {"count": None, "width": 32, "batch": 128}, {"count": 12, "batch": 5}, data="sst"),
    Row("P1", "contest", "HONU, {inputs} inputs, order {order}, {count:,} rows, batch {batch:,}",
        "polynomials:honu", 10, {"count": 8192, "inputs": 32, "order": 3, "batch": 1024},
        {"count": 40, "inputs": 12, "batch": 16}),
    Row("G1", "contest", "two GCN layers, {nodes:,} nodes, {edges:,} edges, width {width}",
        "graphs:gcn", 2.5, {"nodes": 100_000, "edges": 1_000_000, "width": 64},
        {"nodes": 200, "edges": 600}, needs=_PYG, memory_target=2),
    Row("G2a", "contest", f"{_MOLECULES}, full batch", "molecules:message_passing", 4,
        {"width": 32, "batch": None}, data="mutagenesis", needs=_PYG),
    Row("G2b", "contest", f"{_MOLECULES}, batch {{batch}}", "molecules:message_passing", 1.5,
        {"width": 32, "batch": 32}, data="mutagenesis", needs=_PYG),
    Row("T1", "contest", f"GConvGRU, {{nodes}} nodes, {{edges:,}} edges, {_STEPS}",
        "graph_sequences:graph_gru", None,
        {"nodes": 200, "edges": 1000, "count": 32, "steps": 24, "inputs": 4, "hidden": 32,
         "batch": 8}, _FEW | {"nodes": 9, "edges": 14}),
    Row("A1", "contest", "self-attention, {count} sequences of {steps}, width {width}, "
        "{heads} heads, batch {batch}", "attention:self_attention", None,
        {"count": 256, "steps": 32, "width": 32, "heads": 4, "batch": 32}, _FEW),
    Row("B1", "contest", "files to first batch, mutagenesis", "peer:read_molecules", 20,
        {"width": 3}, data="mutagenesis", needs=_PEER),
    Row("B2", "contest", "Python samples to first batch, GRU, {count} sequences of {steps}",
        "peer:read_sequences", 30, _B2, _FEW_SAMPLES, needs=_PEER),
    Row("B3a", "contest", "an epoch of B2's model, an update per sequence",
        "peer:train_sequences", None, _B2, _FEW_SAMPLES, needs=_PEER),
    Row("B3b", "contest", "an epoch of mutagenesis, width {width}, an update per molecule",
        "peer:train_molecules", None, {"width": 3}, data="mutagenesis", needs=_PEER),
    Row("B3c", "contest", "ground and predict one sequence of {steps} steps",
        "peer:predict_sequence", None, {"steps": 5, "inputs": 8, "hidden": 32}, needs=_PEER),
    Row("L1", "growth", "GRU, {count:,} samples of {steps} steps", "scale:sequences", 12,
        {"count": 20_000, "steps": 50, "batch": 32}, {"count": 40, "steps": 5}, grows=("count",)),
    Row("L2", "growth", "GRU, one sequence of {steps:,} steps", "scale:sequences", 12,
        {"count": 1, "steps": 100_000, "batch": 1}, {"steps": 100}, grows=("steps",)),
    Row("L3", "growth", "two GCN layers, {nodes:,} nodes, {edges:,} edges, width {width}",
        "scale:graph", 12, {"nodes": 500_000, "edges": 5_000_000, "width": 16},
        {"nodes": 200, "edges": 600}, grows=("nodes", "edges")),
    Row("L4", "growth", "link prediction, {entities:,} entities, {relations} relations, "
        "{queries:,} queries", "scale:links", 12,
        {"entities": 10_000, "relations": 100, "queries": 200_000},
        {"entities": 50, "relations": 5, "queries": 400}, grows=("queries",)),
    Row("L5", "growth", "{count:,} embedding facts", "scale:embedding_facts", 12,
        {"count": 10_000}, {"count": 100}, grows=("count",)),
    Row("L6", "growth", "{count:,} embedding rules", "scale:embedding_rules", 12,
        {"count": 10_000}, {"count": 100}, grows=("count",)),
    Row("L7", "growth", "{batches} batches of {batch} from {count:,} linked customers",
        "scale:customers", 12, {"count": 100_000, "steps": 10, "batch": 64, "batches": 100},
        {"count": 200, "batch": 4, "batches": 3}, grows=("count",), time_targets={"epoch": 2}),
    Row("C1", "cost", "generating code", "costs:kernels", 1,
        {"hidden": 32}, {"hidden": 4}),
    Row("C2", "cost", "start-up", "costs:importing", None,
        {"repeats": 3}, {"repeats": 1}),
    Row("C3", "cost", "an `Embedding` of width {width}", "costs:embedding", 1,
        {"few": 100, "many": 100_000, "width": 32}, {"many": 1000}),
]}
# fmt: on


def select(names: Iterable[str]) -> list[Row]:
    """The rows whose names start with any of these, in the order of the table."""
    starts = tuple(name.strip().upper() for name in names)
    for start in starts:
        if not start or not any(name.upper().startswith(start) for name in ROWS):
            raise ValueError(f"there is no row {start!r}; there are {', '.join(ROWS)}")
    return [row for row in ROWS.values() if row.name.upper().startswith(starts)]
