"""Drop from a ground graph all that no query needs."""

from __future__ import annotations

from functools import cache

from nsc.graph.layers import Edge, GroundGraph
from nsc.graph.spaces import assign_spaces, space_sizes
from nsc.indices.index import Index, Pool
from nsc.indices.link import Link
from nsc.indices.wiring import Wiring


def prune(graph: GroundGraph) -> GroundGraph:
    """Just the rows that the roots need, in postorder, with compact links and equal ones shared.

    Rows keep their order, and with it their structure. But if all the readers of a layer read the
    same rows, each once, it takes their order, so that it can share their space.
    """
    graph, pool = graph.in_postorder(), Pool()
    layers, spaces = graph.layers, assign_spaces(graph)
    needed = _needed_rows(graph, spaces, pool)
    rows = [needed[space] for space in spaces]

    @cache
    def taken(link: Link, own: Index) -> Link:
        return link.take(own).pooled(pool)

    @cache
    def renumbered(link: Link, own: Index, size: int) -> Link:
        return link if own.covers(size) else link.then(own.inverse(size)).pooled(pool)

    read: list[set[Index | None]] = [set() for _ in layers]
    for reader, source in graph.edges():
        if source >= reader:
            read[source].add(None)  # that reader's order is settled later
    for number in reversed(range(len(layers))):
        if len(read[number]) == 1 and (order := read[number].pop()) is not None:
            rows[number] = order if order.size == rows[number].size else rows[number]
        for source, link in layers[number].inputs:
            if (link := taken(link, rows[number])).entries:
                read[source].add(link.targets)
    pruned = [
        layer._replace(
            size=own.size,
            inputs=tuple(
                Edge(source, renumbered(taken(link, own), rows[source], layers[source].size))
                for source, link in layer.inputs
            ),
            picks=layer.picks and pool(layer.picks.take(own)),
            atoms=layer.atoms and pool(layer.atoms.take(own)),
        )
        for layer, own in zip(layers, rows, strict=True)
    ]
    graph = GroundGraph(pruned, graph.roots)
    is_whole = all(link.entries for layer in pruned for _, link in layer.inputs)
    return graph if is_whole else graph.in_postorder()


def _needed_rows(graph: GroundGraph, spaces: list[int], pool: Pool) -> list[Index]:
    crossings = dict.fromkeys(
        ((spaces[number], spaces[source]), link)
        for number, layer in enumerate(graph.layers)
        for source, link in layer.inputs
        if not (link.is_identity and spaces[number] == spaces[source])
    )
    ends, links = [ends for ends, _ in crossings], [link for _, link in crossings]
    reached = Wiring(space_sizes(graph, spaces), links, ends).reached(
        spaces[r] for r in graph.roots
    )
    return list(map(pool, reached))
