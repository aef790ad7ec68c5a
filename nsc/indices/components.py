"""The strongly connected components of a small graph."""

from collections.abc import Iterable
from functools import lru_cache


def strong_components(count: int, edges: Iterable[tuple[int, int]]) -> list[tuple[list[int], bool]]:
    """The components, each after those that it leads to, and whether it has a cycle."""
    return _strong_components(count, tuple(edges))


@lru_cache(maxsize=64)  # every grounding for one template asks about the same few graphs
def _strong_components(
    count: int, edges: tuple[tuple[int, int], ...]
) -> list[tuple[list[int], bool]]:
    if all(target < source for source, target in edges):
        return [([node], False) for node in range(count)]
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(range(count))
    graph.add_edges_from(edges)
    condensed = nx.condensation(graph)
    order = reversed(list(nx.topological_sort(condensed)))
    components = [sorted(condensed.nodes[own]["members"]) for own in order]
    return [(own, len(own) > 1 or graph.has_edge(own[0], own[0])) for own in components]
