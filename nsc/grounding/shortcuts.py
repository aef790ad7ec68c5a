"""Rewrites of the ground graph that leave fewer spaces and links for each batch to cut."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from nsc.analysis.expressions import Input, is_pure
from nsc.arrays import Ints
from nsc.grounding.stages import UNION, Edge, Fold, Graph, Stage
from nsc.grounding.wiring import Link

FEW = 256  # rows or entries; so few cost less to compute again than to index


def bypass_unions(graph: Graph) -> Graph:
    """Where all the atoms that an edge reads have their value from one stage, read that stage."""
    stages = list(graph.stages)

    def direct(edge: Edge) -> Edge:
        union = graph.stages[edge.source]
        if union.op == Fold(UNION):
            targets = edge.link.targets()
            for source, link in union.inputs:
                has = link.counts() > 0
                if has[targets[0]] and has[targets].all():
                    return Edge(source, edge.link.then(np.cumsum(has) - 1).then(link.index))
        return edge

    for number, stage in enumerate(stages):
        inputs = tuple(map(direct, stage.inputs))
        if any(new is not old for new, old in zip(inputs, stage.inputs, strict=True)):
            stages[number] = replace(stage, inputs=inputs)
    return graph if stages == graph.stages else Graph(stages, graph.roots)


def spell_out(graph: Graph) -> Graph:
    """Give a stage with one reader a row for each entry of that reader, if that is little more.

    The index between the two then goes. Equal rows are pure, so computing them twice is safe.
    """
    stages = list(graph.stages)
    readers = Counter(source for stage in stages for source, _ in stage.inputs)
    for number in reversed(range(len(stages))):
        inputs = list(stages[number].inputs)
        for position, (source, link) in enumerate(inputs):
            alone = readers[source] == 1 and source < number
            if alone and link.index is not None and _is_cheap(stages[source], link.index):
                stages[source] = stages[source].take(link.index)
                inputs[position] = Edge(source, Link(link.offsets, None, link.entries))
                stages[number] = replace(stages[number], inputs=tuple(inputs))
    return graph if stages == graph.stages else Graph(stages, graph.roots)


def _is_cheap(stage: Stage, rows: Ints) -> bool:
    if not isinstance(stage.op, Fold):
        little = stage.op == Input(0) or len(rows) <= max(2 * stage.size, FEW)
        return little and is_pure(stage.op) and bool(stage.inputs or stage.picks is not None)
    counts = np.sum([link.counts() for _, link in stage.inputs], axis=0)
    return bool(counts[rows].sum() <= max(2 * counts.sum(), FEW))
