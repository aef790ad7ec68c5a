"""Compute equal rows once.

Two rows of a stage are equal if they read equal rows and pick equal values, compared exactly. A
reader keeps all its entries, so no count of groundings changes.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np

from nsc.analysis.expressions import is_pure
from nsc.analysis.shapes import ELEMENTWISE_FOLDS
from nsc.arrays import Floats, Ints
from nsc.grounding.numbering import firsts, number_rows, number_runs, sort_runs
from nsc.grounding.stages import Edge, Fold, Graph, Stage, components, given_table

# Sharing puts a gather between a stage and its readers, so it must save more than that costs.
LARGEST_SHARE_KEPT = 0.7
# Combinations of rows that all differ seldom repeat, unless each of them has this many readers.
MANY_READERS = 32


def share_equal_rows(graph: Graph, values: Mapping[int, Floats]) -> tuple[Graph, set[int]]:
    """`values` has the tables whose contents may be relied on. Also gives those that were."""
    stages, relied_on = list(graph.stages), set()
    merged: dict[int, Ints] = {}
    for members, cyclic in components(len(stages), graph.edges()):
        for number in members:
            edges = stages[number].inputs
            if not merged.keys().isdisjoint(source for source, _ in edges):
                inputs = tuple(
                    Edge(source, link.then(merged.get(source))) for source, link in edges
                )
                stages[number] = replace(stages[number], inputs=inputs)
        stage = stages[members[0]]
        if cyclic or members[0] in graph.roots or stage.size == 1:
            continue
        most = int(LARGEST_SHARE_KEPT * stage.size)
        table = given_table(stage.op)
        if table is not None:
            found = _equal_values(stage, values.get(table), most)
        elif isinstance(stage.op, Fold):
            found = (
                _equal_folds(stage, stages) if any(s in merged for s, _ in stage.inputs) else None
            )
        else:
            found = _equal_inputs(stage, stages, merged, most)
        if found is not None and found[1] <= most:
            merged[members[0]] = found[0]
            stages[members[0]] = stage.take(firsts(*found))
            relied_on |= {table} if table is not None else set()
    return (Graph(stages, graph.roots) if merged else graph), relied_on


def _equal_values(stage: Stage, values: Floats | None, most: int) -> tuple[Ints, int] | None:
    if values is None:
        return None
    bits = values.view(f"i{values.itemsize}")
    if number_runs(np.arange(stage.size + 1), bits[stage.picks, 0].astype(np.int64))[1] > most:
        return None
    rows = bits[stage.picks].astype(np.int64, order="C")
    return number_runs(np.arange(stage.size + 1) * rows.shape[1], rows)


def _equal_inputs(
    stage: Stage, stages: list[Stage], merged: Container[int], most: int
) -> tuple[Ints, int] | None:
    assert not isinstance(stage.op, Fold)
    columns = [link.index for _, link in stage.inputs]
    if not is_pure(stage.op) or any(column is None for column in columns):
        return None
    if any(stages[source].size > most for source, _ in stage.inputs):
        return None
    varied = (stages[source].size for source, _ in stage.inputs if source not in merged)
    if len(columns) > 1 and any(size * MANY_READERS > stage.size for size in varied):
        return None
    columns.append(stage.picks)
    return number_rows([column for column in columns if column is not None], stage.size)


def _equal_folds(stage: Stage, stages: list[Stage]) -> tuple[Ints, int]:
    assert isinstance(stage.op, Fold)
    columns = []
    for source, link in stage.inputs:
        targets = link.targets()
        if link.offsets is not None:
            if stage.op.function.name in ELEMENTWISE_FOLDS:  # these do not mind the order
                targets = sort_runs(link.offsets, targets, stages[source].size)
            targets = number_runs(link.offsets, targets)[0]
        columns.append(targets)
    return number_rows(columns, stage.size)
