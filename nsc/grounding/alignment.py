"""Which stages can share one space of rows.

A stage in its reader's space needs no index arrays, and a kernel computes both in one loop.
"""

from __future__ import annotations

from nsc.analysis.expressions import Apply, walk
from nsc.grounding.stages import Fold, Graph, components


def align(graph: Graph, boldly: bool) -> list[int]:
    """For each stage, the stage whose space it has.

    A stage that only one space reads, row for row, has that space's rows. `boldly`, one such
    reader in its own recursion is enough, as for the cell and the state of an LSTM; rows that
    are joined so may come to need each other, which the caller has to check.
    """
    stages = graph.stages
    recursion = {
        member: members[0]
        for members, cyclic in (components(len(stages), graph.edges()) if boldly else ())
        for member in members
        if cyclic
    }
    readers: list[set[int | None]] = [set() for _ in stages]  # spaces, if they read row for row
    for reader, source in graph.edges():
        if source >= reader:
            readers[source].add(None)
    leaders = list(range(len(stages)))
    for number in reversed(range(len(stages))):
        spaces = [
            r for r in readers[number] if r is not None and stages[r].size == stages[number].size
        ]
        if len(readers[number]) > 1:
            spaces = [
                r for r in spaces if number in recursion and recursion.get(r) == recursion[number]
            ]
        leaders[number] = max(spaces, default=number)
        for source, link in stages[number].inputs:
            readers[source].add(leaders[number] if link.is_identity else None)
    return leaders


def uniform_stages(graph: Graph) -> set[int]:
    """The stages that are sums and products of weights alone, so that any row will do."""
    uniform: set[int] = set()
    for number, stage in enumerate(graph.stages):
        if isinstance(stage.op, Fold) or stage.picks is not None:
            continue
        functions = {part.function.name for part in walk(stage.op) if isinstance(part, Apply)}
        if functions <= {"SUM", "AVG"} and uniform.issuperset(s for s, _ in stage.inputs):
            uniform.add(number)
    return uniform
