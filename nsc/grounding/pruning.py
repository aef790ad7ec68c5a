"""Drop from a graph of stages all that no query needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nsc.grounding.cutting import ALL, Cutter, Network
from nsc.grounding.stages import Edge, Graph, Stage

MOST_LINKS_FOR_ONE_BY_ONE = 256  # each step of each seed looks at all links


def network_of(stages: Sequence[Stage]) -> Network:
    """A space for each stage, and a link for each input."""
    edges = [(number, edge) for number, stage in enumerate(stages) for edge in stage.inputs]
    ends = [(number, edge.source) for number, edge in edges]
    return Network([stage.size for stage in stages], [edge.link for _, edge in edges], ends)


def prune(graph: Graph) -> tuple[Graph, dict[int, Stage]]:
    """Just the rows that the roots need, in postorder; and each stage by its old number."""
    stages = _renumbered(graph, order := graph.postorder())
    roots = [order.index(root) for root in graph.roots]
    cutter = Cutter(network_of(stages))
    # A batch reads few sequences in full, so the steps of each had best lie together.
    ends = cutter.network.ends
    one_by_one = len(ends) <= MOST_LINKS_FOR_ONE_BY_ONE and any(b >= a for a, b in ends)
    seeds = {root: np.arange(stages[root].size) for root in roots}
    chosen, found = cutter.reach(seeds, 1 if one_by_one else ALL)
    links = iter(found)
    for number, (stage, rows) in enumerate(zip(stages, chosen, strict=True)):
        stages[number] = replace(
            stage,
            size=len(rows),
            inputs=tuple(Edge(source, next(links)) for source, _ in stage.inputs),
            picks=None if stage.picks is None else stage.picks[rows],
            atoms=None if stage.atoms is None else stage.atoms[rows],
        )
    kept = Graph(stages, roots).postorder()
    pruned = Graph(_renumbered(Graph(stages, roots), kept), [kept.index(root) for root in roots])
    return pruned, {order[number]: stages[number] for number in kept}


def _renumbered(graph: Graph, order: list[int]) -> list[Stage]:
    position = {old: new for new, old in enumerate(order)}
    return [
        replace(
            stage, inputs=tuple(Edge(position[s], link) for s, link in stage.inputs if link.entries)
        )
        for stage in (graph.stages[old] for old in order)
    ]
