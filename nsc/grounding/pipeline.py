"""Grounding from end to end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from nsc.analysis.shapes import Shapes
from nsc.arrays import Ints, Mask
from nsc.data.columns import Queries
from nsc.grounding import diagnosis
from nsc.grounding.answers import answer
from nsc.grounding.assembly import Assembly
from nsc.grounding.blocks import split_by_shape
from nsc.grounding.circuit import Table
from nsc.grounding.dataset import Grounding
from nsc.grounding.levels import Cycle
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

    tables, needed = _fact_tables(solver), Graph([], [])
    if true.any():
        needed = _needed_stages(solver, _by_predicate(answers, atoms), int(true.sum()), tables)
    graph = _shaped(needed, solver, shapes, queries, true) if needed.roots else needed
    grounding = Grounding(graph, queries, solver.logic.fingerprint, passes, tables)
    try:
        grounding.circuit(frozenset())
    except Cycle:
        diagnosis.depth_of(needed, solver)  # which tells the cycle in the user's atoms
        raise
    return grounding


def _needed_stages(
    solver: Solver, atoms: dict[Predicate, Ints], count: int, tables: list[Table]
) -> Graph:
    """Adds to `tables` those of the `_eval` specials."""
    assembly = Assembly(solver, atoms, count)
    tables += [Table(None, 0, len(values), SCALAR, values) for values in assembly.evaluations]
    graph, by_number = prune(assembly.graph)
    assembly.remark_on(by_number)
    solver.forget_groundings()
    diagnosis.warn_of_added_ones(solver, graph.stages)
    return graph


def _shaped(
    needed: Graph, solver: Solver, shapes: Shapes, queries: QueryTable, true: Mask
) -> Graph:
    """Tells the queries that are true where their values will be."""
    depth, describe = (
        partial(diagnosis.depth_of, needed, solver),
        partial(diagnosis.describe_row, solver),
    )
    graph, root = split_by_shape(needed, shapes, depth, describe)
    if len(graph.stages) > len(needed.stages):
        graph = prune(graph)[0]
    queries.shapes = [graph.stages[stage].shape for stage in graph.roots]
    queries.output[true] = np.searchsorted(list(root.blocks), root.labels)
    queries.place[true] = np.arange(true.sum()) if root.places is None else root.places
    return graph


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
