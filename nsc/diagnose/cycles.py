"""Atoms whose values depend on themselves."""

from __future__ import annotations

from nsc.errors import GroundingError
from nsc.graph.layers import GroundGraph, Layer
from nsc.graph.levels import Cycle, levels
from nsc.language.printer import brief
from nsc.language.syntax import Rule
from nsc.solve.solution import Solution

_LISTED = 8  # atoms of a long cycle


def depth_of(graph: GroundGraph, solution: Solution) -> int:
    """A bound on how often a path goes round a recursion. Raises if it can go round for ever."""
    wiring = graph.wiring()
    back = {number for number, (reader, source) in enumerate(wiring.ends) if source >= reader}
    try:
        found = [own for recursion in levels(wiring, back) for own in recursion.values()]
    except Cycle as cycle:
        raise _refusal([(graph.layers[n], row) for n, row in cycle.rows], solution) from None
    return max((int(own.array().max()) + 1 for own in found), default=0)


def locate_row(solution: Solution, layer: Layer, row: int) -> str:
    """The atom that a row is for, and its sample."""
    assert layer.atoms is not None
    return solution.locate(layer.predicate, layer.atoms[row])


def _refusal(rows: list[tuple[Layer, int]], solution: Solution) -> GroundingError:
    atoms = [(layer.predicate, layer.atoms[row]) for layer, row in rows if layer.atoms]
    atoms = list(dict.fromkeys(atoms))
    is_long = len(atoms) > 3 * _LISTED
    shown = [solution.describe(*atom) for atom in (atoms[:_LISTED] if is_long else atoms)]
    shown += [f"... ({len(atoms):,} atoms)"] * is_long
    rule = next(layer.origin for layer, _ in rows if isinstance(layer.origin, Rule))
    return GroundingError(
        f"the value of {solution.locate(*atoms[0])} depends on itself, through the cycle "
        f"{', '.join([*shown, shown[0]])}, in {brief(rule)}",
        rule.span,
        hint="add a step argument, so that each step reads the one before it",
    )
