"""The passes on a ground graph, in order."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from nsc.arrays import Floats
from nsc.graph.checker import checked
from nsc.graph.layers import GroundGraph
from nsc.graph.pruning import prune
from nsc.graph.sharing import share_equal_rows
from nsc.graph.shortcuts import bypass_unions, copy_into_reader

SHARE, ALIGN, MERGE = "share_equal_rows", "align_spaces", "merge_like_rules"
GROUND_PASSES = (SHARE, ALIGN, MERGE)


def optimise(
    graph: GroundGraph, tables: Mapping[int, Floats | None], passes: Collection[str]
) -> tuple[GroundGraph, frozenset[int]]:
    """A graph with the same values, and those of the `tables` whose contents it relies on."""
    relied_on: frozenset[int] = frozenset()
    if SHARE in passes:
        graph, relied_on = share_equal_rows(graph, tables)
    if ALIGN in passes:
        graph = copy_into_reader(checked(bypass_unions(checked(graph))))
    if SHARE in passes or ALIGN in passes:
        graph = checked(prune(checked(graph)), is_pruned=True)
    return graph, relied_on
