"""Which layers can share one space of rows.

A layer in its reader's space needs no index arrays, and a kernel computes both in one loop.
"""

from __future__ import annotations

from collections.abc import Sequence

from nsc.graph.layers import GroundGraph
from nsc.indices.components import strong_components


def assign_spaces(graph: GroundGraph, *, merge_inside_recursion: bool = False) -> list[int]:
    """For each layer of a graph in postorder, its space. Spaces follow those that they read.

    A layer that only one space reads, row for row, has that space's rows, and needs just the same.
    With `merge_inside_recursion`, one such reader in its own recursion is enough, as for the cell
    and the state of an LSTM. Rows that are merged so may come to need each other, which the caller
    has to check.
    """
    layers = graph.layers
    parts = strong_components(len(layers), graph.edges()) if merge_inside_recursion else ()
    recursion = {member: members[0] for members, cyclic in parts if cyclic for member in members}
    readers: list[set[int | None]] = [set() for _ in layers]  # spaces, if they read row for row
    for reader, source in graph.edges():
        if source >= reader:
            readers[source].add(None)
    leaders = list(range(len(layers)))
    for number in reversed(range(len(layers))):
        spaces = [r for r in readers[number] if r is not None]
        if len(readers[number]) > 1:
            spaces = [r for r in spaces if recursion.get(r) == recursion.get(number, -1)]
        leaders[number] = max(spaces, default=number)
        for source, link in layers[number].inputs:
            same_rows = link.is_identity and link.entries == layers[source].size
            readers[source].add(leaders[number] if same_rows else None)
    numbers = {leader: number for number, leader in enumerate(sorted(set(leaders)))}
    return [numbers[leader] for leader in leaders]


def space_sizes(graph: GroundGraph, spaces: Sequence[int]) -> list[int]:
    sizes = {space: layer.size for space, layer in zip(spaces, graph.layers, strict=True)}
    return [sizes[space] for space in range(len(sizes))]
