"""Find the atom that each query asks for; a query with variables becomes one per answer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nsc.arrays import Ints, offsets_of
from nsc.data.columns import Queries
from nsc.errors import warn
from nsc.grounding.numbering import firsts, number_rows
from nsc.grounding.solver import Solver
from nsc.language.printer import brief
from nsc.language.syntax import Literal
from nsc.language.terms import Constant, Variable


def answer(solver: Solver) -> list[tuple[Queries, Ints]]:
    """Blocks of ground queries, each with its atoms; -1 for one that is not true."""
    blocks = solver.data.queries
    solver.prepare(block.predicate for block in blocks)
    if not any((block.terms < 0).any() for block in blocks):
        return [(block, _look_up(solver, block, np.arange(len(block)))) for block in blocks]
    answered = [_expand(solver, block) for block in blocks]
    counts = np.zeros(sum(map(len, blocks)), np.int64)
    for block, _ in answered:
        np.add.at(counts, block.positions, 1)
    starts, result = offsets_of(counts), []
    for block, atoms in answered:
        numbers, count = number_rows([block.positions], len(block))
        among_its_own = np.arange(len(block)) - firsts(numbers, count)[numbers]
        result.append((replace(block, positions=starts[block.positions] + among_its_own), atoms))
    return result


def _key(
    solver: Solver, block: Queries, rows: Ints, known: list[int]
) -> tuple[tuple[int, ...], list[Ints]]:
    own = block.predicate in solver.per_sample
    positions = (*[0] * own, *(position + own for position in known))
    columns = [block.samples[rows]] * own + [block.terms[position, rows] for position in known]
    solver.demand(block.predicate, positions, columns, len(rows))
    return positions, columns


def _look_up(solver: Solver, block: Queries, rows: Ints) -> Ints:
    _, columns = _key(solver, block, rows, list(range(block.predicate.arity)))
    return solver.relation(block.predicate).find(columns, len(rows))


def _expand(solver: Solver, block: Queries) -> tuple[Queries, Ints]:
    """The block with a row per answer, in order of query and then of constants."""
    rows, atoms = map(np.concatenate, zip(*_matches(solver, block), strict=True))
    terms = block.terms[:, rows]
    is_open = (terms < 0).any(axis=0)
    terms[:, is_open] = solver.terms(block.predicate, atoms[is_open])
    order = np.lexsort([*solver.constants.ranks(terms[::-1]), rows])
    if len(empty := np.setdiff1d(np.arange(len(block)), rows)):
        _warn_of_no_answer(solver, block, int(empty[0]))
    rows = rows[order]
    chosen = {
        name: None if (column := getattr(block, name)) is None else column[rows]
        for name in ("positions", "samples", "targets", "importance", "times")
    }
    origin = _Expanded(block, rows)
    return replace(block, terms=terms[:, order], origin=origin, **chosen), atoms[order]  # type: ignore[arg-type]


def _warn_of_no_answer(solver: Solver, block: Queries, row: int) -> None:
    terms = tuple(
        Constant(solver.constants.names[term]) if term >= 0 else Variable(f"X{-1 - term}")
        for term in block.terms[:, row].tolist()
    )
    warn(
        f"the query {brief(Literal(block.predicate.name, terms))} ({block.origin.describe(row)}) "
        "has no answer, so it gives no output",
        hint="its variables stand for atoms that rules compute; nsc.ask lists facts as well",
    )


def _matches(solver: Solver, block: Queries) -> Iterator[tuple[Ints, Ints]]:
    """For each pattern of variables, rows of the block and the atoms that answer them."""
    patterns = np.minimum(block.terms, 0)
    numbers, count = number_rows(list(patterns), len(block))
    for number, pattern in enumerate(patterns[:, firsts(numbers, count)].T.tolist()):
        rows = np.flatnonzero(numbers == number)
        if not any(pattern):
            yield rows, _look_up(solver, block, rows)
            continue
        key = _key(solver, block, rows, [p for p, variable in enumerate(pattern) if not variable])
        matches = solver.relation(block.predicate).match(*key, len(rows))
        subject = f"the queries on {block.predicate} have {{}} answers"
        solver.limits.check("groundings", matches.total, subject)
        asking, atoms = matches.pairs()
        terms = solver.terms(block.predicate, atoms)
        first_uses = [pattern.index(v) if v else position for position, v in enumerate(pattern)]
        fits = solver.computed(block.predicate)[atoms] & (terms == terms[first_uses]).all(axis=0)
        yield rows[asking[fits]], atoms[fits]


class _Expanded:
    def __init__(self, block: Queries, rows: Ints) -> None:
        self.origin, self.rows = block.origin, rows

    def describe(self, row: int) -> str:
        return self.origin.describe(int(self.rows[row]))
