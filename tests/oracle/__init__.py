"""A slow interpreter of the language, one ground atom at a time: the oracle for every fast path.

It shares only the syntax records with nsc. Values are float64 tensors with autograd: a scalar is
0-d, a column `[n]`, anything else `[m, n]`.

    values = interpret(template, [(queries, facts)], list(model.weights.values()))
"""

from tests.oracle.errors import (
    CheckError,
    ConflictError,
    CycleError,
    InvalidError,
    OracleError,
    ShapeError,
    UnderivableError,
    UnspecifiedError,
    UnstratifiedError,
)
from tests.oracle.interpreter import Answer, Interpreter, interpret
from tests.oracle.logic import Atom

__all__ = [
    "Answer",
    "Atom",
    "CheckError",
    "ConflictError",
    "CycleError",
    "Interpreter",
    "InvalidError",
    "OracleError",
    "ShapeError",
    "UnderivableError",
    "UnspecifiedError",
    "UnstratifiedError",
    "interpret",
]
