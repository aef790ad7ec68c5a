"""The ground program: a graph of stages, each a set of rows that are all computed alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nsc.analysis.expressions import Expression, Given, Pick
from nsc.arrays import Ints
from nsc.grounding.wiring import Link
from nsc.language.functions import Function
from nsc.language.shapes import SCALAR, Shape
from nsc.language.syntax import Rule
from nsc.language.terms import Predicate

UNION = Function("UNION")  # of exactly one entry, from whichever input has it


@dataclass(frozen=True, slots=True)
class Fold:
    """A combination or aggregation of all the entries of a row, input by input."""

    function: Function


def given_table(op: Expression | Fold) -> int | None:
    """The table of the data whose rows this gives, if it does."""
    return op.table.table if isinstance(op, Pick) and isinstance(op.table, Given) else None


class Edge(NamedTuple):
    source: int  # a stage
    link: Link


@dataclass(frozen=True, slots=True, eq=False)
class Stage:
    """Rows such as a rule's groundings or a predicate's atoms.

    If `op` is an expression, its inputs are pointers.
    """

    op: Expression | Fold
    size: int
    inputs: tuple[Edge, ...]
    origin: Rule | Predicate
    picks: Ints | None = None  # per row, its row in the tables that the expression picks from
    atoms: Ints | None = None  # per row, the atom that it is for, while errors may need it
    shape: Shape = SCALAR  # of every row, once the stages are split by shape

    @property
    def predicate(self) -> Predicate:
        return self.origin.head.predicate if isinstance(self.origin, Rule) else self.origin

    def take(self, rows: Ints) -> Stage:
        return replace(
            self,
            size=len(rows),
            inputs=tuple(Edge(source, link.take(rows)) for source, link in self.inputs),
            picks=None if self.picks is None else self.picks[rows],
            atoms=None if self.atoms is None else self.atoms[rows],
        )


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """The roots hold the queries, and nothing reads them."""

    stages: Sequence[Stage]
    roots: Sequence[int]

    def postorder(self) -> list[int]:
        """The stages that the roots read, each after its inputs, except round a cycle."""
        order, seen = [], set(self.roots)
        stack = [(root, iter(self.stages[root].inputs)) for root in reversed(self.roots)]
        while stack:
            for source, link in stack[-1][1]:
                if link.entries and source not in seen:
                    seen.add(source)
                    stack.append((source, iter(self.stages[source].inputs)))
                    break
            else:
                order.append(stack.pop()[0])
        return order

    def edges(self) -> Iterable[tuple[int, int]]:
        return ((n, edge.source) for n, stage in enumerate(self.stages) for edge in stage.inputs)


def components(count: int, edges: Iterable[tuple[int, int]]) -> list[tuple[list[int], bool]]:
    """The strongly connected parts, each after those that it leads to, and if it has a cycle."""
    edges = list(edges)
    if all(target < source for source, target in edges):
        return [([node], False) for node in range(count)]
    import networkx as nx

    graph = nx.DiGraph(edges)
    graph.add_nodes_from(range(count))
    condensed = nx.condensation(graph)
    order = reversed(list(nx.topological_sort(condensed)))
    parts = [sorted(condensed.nodes[part]["members"]) for part in order]
    return [(part, len(part) > 1 or graph.has_edge(part[0], part[0])) for part in parts]
