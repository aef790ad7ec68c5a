"""The optimiser: pure functions from a program to one with the same values, in order."""

from collections.abc import Callable, Collection

from nsc.compiler.checker import checked
from nsc.compiler.ir import Program
from nsc.compiler.passes.common import drop_unit_factors, merge_equal_nodes
from nsc.compiler.passes.polynomials import factor_polynomials
from nsc.compiler.passes.products import place_weights, stack_weights
from nsc.compiler.passes.sums import fuse_gathers, fuse_sums

PIPELINE: tuple[Callable[[Program], Program], ...] = (
    drop_unit_factors,
    merge_equal_nodes,
    factor_polynomials,
    fuse_sums,
    fuse_gathers,
    drop_unit_factors,
    merge_equal_nodes,
    stack_weights,
    place_weights,
)
PROGRAM_PASSES = tuple(dict.fromkeys(step.__name__ for step in PIPELINE))


def optimise(program: Program, passes: Collection[str]) -> Program:
    for step in PIPELINE:
        if step.__name__ in passes:
            program = checked(step(program))
    return program
