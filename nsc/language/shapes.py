"""The shape of a value: `()` for a scalar, else `(rows, columns)`."""

from math import prod
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]

SCALAR: Shape = ()


def size(shape: Shape) -> int:
    return prod(shape)


def is_column(shape: Shape) -> bool:
    return len(shape) == 2 and shape[1] == 1


def is_vector(shape: Shape) -> bool:
    return len(shape) == 2 and 1 in shape


def tensor_shape(shape: Shape) -> tuple[int, ...]:
    """How users see a value: a column has one dimension, a row or matrix two."""
    return shape[:1] if is_column(shape) else shape


def describe(shape: Shape) -> str:
    if not shape:
        return "a scalar"
    if is_column(shape):
        return f"a column of width {shape[0]} ({shape[0]}x1)"
    return f"a {shape[0]}x{shape[1]} {'row' if shape[0] == 1 else 'matrix'}"
