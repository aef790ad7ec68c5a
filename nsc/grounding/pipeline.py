"""Grounding from end to end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from nsc.analysis.shapes import Shapes
from nsc.arrays import Ints
from nsc.data.columns import Queries
from nsc.grounding import diagnosis
from nsc.grounding.answers import answer
from nsc.grounding.assembly import Assembly
from nsc.grounding.blocks import split_by_shape
from nsc.grounding.circuit import Table
from nsc.grounding.dataset import Grounding
from nsc.grounding.pruning import prune
from nsc.grounding.queries import QueryTable
from nsc.grounding.solver import Solver
from nsc.grounding.stages import Graph
from nsc.language.shapes import SCALAR
from nsc.language.terms import Predicate


def ground(solver: Solver, shapes: Shapes, passes: Collection[str], *, masked: bool) -> Grounding:
    """With `masked`, queries that cannot be derived stay, without a value."""
    answers = answer(solver)
    queries = QueryTable([block for block, _ in answers], solver.constants.names, solver.data)
    atoms = np.empty(len(queries), np.int64)
    for block, own in answers:
        atoms[block.positions] = own
    true = atoms >= 0
    if not masked and not true.all():
        first = int(np.argmin(true))
        block, row = queries.blocks[queries.block[first]], int(queries.row[first])
        raise diagnosis.underivable(solver, block, row, int((~true).sum()))

    graph, tables = Graph([], []), _fact_tables(solver)
    if true.any():
        assembly = Assembly(solver, _by_predicate(answers, atoms), int(true.sum()))
        tables += [Table(None, 0, len(values), SCALAR, values) for values in assembly.evaluations]
        graph, needed = prune(assembly.graph)
        assembly.remark_on(needed)
        del assembly, needed
        diagnosis.warn_of_added_ones(solver, graph.stages)
        depth, count = diagnosis.depth_of(graph, solver), len(graph.stages)
        graph, root = split_by_shape(graph, shapes, depth, partial(diagnosis.describe_row, solver))
        if len(graph.stages) > count:
            graph = prune(graph)[0]
        queries.shapes = [graph.stages[stage].shape for stage in graph.roots]
        queries.output[true] = np.searchsorted(list(root.blocks), root.labels)
        queries.place[true] = np.arange(true.sum()) if root.places is None else root.places
    grounding = Grounding(graph, queries, solver.logic.fingerprint, passes, tables)
    grounding.circuit(frozenset())
    return grounding


def _by_predicate(answers: Sequence[tuple[Queries, Ints]], atoms: Ints) -> dict[Predicate, Ints]:
    """For each predicate, the atom of each true query, or -1 where it asks for another."""
    found = {block.predicate: np.full(len(atoms), -1) for block, _ in answers}
    for block, own in answers:
        found[block.predicate][block.positions] = own
    return {predicate: own[atoms >= 0] for predicate, own in found.items()}


def _fact_tables(solver: Solver) -> list[Table]:
    """`as_of` copies facts, so there their rows are no longer the user's, and have no name."""
    tables, starts = [], Counter[Predicate]()
    for block in solver.data.facts:
        copied = solver.data.parents is not None and block.samples is not None
        name = None if copied else block.predicate
        tables.append(Table(name, starts[block.predicate], len(block), block.shape, block.values))
        starts[block.predicate] += len(block)
    return tables
