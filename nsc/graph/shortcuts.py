"""Rewrites of the ground graph that leave fewer spaces and links for each batch to cut."""

from __future__ import annotations

from collections import Counter
from functools import cache

import numpy as np

from nsc.analysis.expressions import Input, is_pure
from nsc.graph.layers import UNION, Edge, Fold, GroundGraph, Layer
from nsc.indices.index import Index, Listed, identity
from nsc.indices.link import Link
from nsc.tuning import TUNING


def bypass_unions(graph: GroundGraph) -> GroundGraph:
    """Where all the atoms that an edge reads have their value from one layer, read that layer."""

    @cache
    def direct(edge: Edge) -> Edge:
        targets = edge.link.targets
        first = targets.take(identity(1))
        for source, link in graph.layers[edge.source].inputs:
            if link.take(first).entries:
                has = link.counts() > 0
                if has[targets.array()].all():
                    entries = Listed(has.cumsum() - 1)
                    return Edge(source, edge.link.then(entries).then(link.targets))
        return edge

    unions = {number for number, layer in enumerate(graph.layers) if layer.op == UNION}
    if not unions:
        return graph
    layers = [
        layer._replace(inputs=tuple(direct(e) if e.source in unions else e for e in layer.inputs))
        for layer in graph.layers
    ]
    return GroundGraph(layers, graph.roots)


def copy_into_reader(graph: GroundGraph) -> GroundGraph:
    """Give a layer with one reader a row for each entry of that reader, if that is little more.

    The index between the two then goes. Equal rows are pure, so computing them twice is safe.
    """
    layers = list(graph.layers)
    readers = Counter(source for _, source in graph.edges())
    for number in reversed(range(len(layers))):
        inputs = list(layers[number].inputs)
        for position, (source, link) in enumerate(inputs):
            alone = readers[source] == 1 and source < number
            if alone and not link.targets.is_identity and _is_cheap(layers[source], link.targets):
                layers[source] = layers[source].take(link.targets)
                inputs[position] = Edge(source, Link(link.offsets, identity(link.entries)))
                layers[number] = layers[number]._replace(inputs=tuple(inputs))
    return GroundGraph(layers, graph.roots)


def _is_cheap(layer: Layer, rows: Index) -> bool:
    if not isinstance(layer.op, Fold):
        little = layer.op == Input(0) or rows.size <= max(2 * layer.size, TUNING.few_rows)
        return little and is_pure(layer.op) and bool(layer.inputs or layer.picks)
    counts = np.sum([link.counts() for _, link in layer.inputs], axis=0)
    return bool(counts[rows.array()].sum() <= max(2 * counts.sum(), TUNING.few_rows))
