"""The cells of one column, before it is known what they are for."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nsc.arrays import Ints, Mask
from nsc.data.constants import factorize
from nsc.language.terms import Constant

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class BadCells(Exception):
    """A fault in a column, or in one `row` of it. The table adds the place."""

    def __init__(self, problem: str, row: int | None = None, hint: str | None = None) -> None:
        super().__init__(problem)
        self.problem, self.row, self.hint = problem, row, hint


def missing(row: int, found: str = "") -> BadCells:
    problem = "the value is missing" + (f" ({found})" if found else "")
    return BadCells(problem, row, "fill it in, or drop the row")


def refuse_missing(absent: Mask) -> None:
    if absent.any():
        raise missing(int(np.argwhere(absent)[0, 0]))


@dataclass(frozen=True, slots=True, eq=False)
class Coded:
    """Text as positions in a list of spellings."""

    codes: Ints
    spellings: list[str]
    numeric: bool = False  # numbers that no array holds exactly, such as decimals

    @staticmethod
    def of(codes: Ints, objects: Iterable[Any], numeric: bool = False) -> Coded:
        spellings = [spell(item) for item in objects]
        refuse_missing(np.array([not text for text in spellings], np.bool_)[codes])
        return Coded(codes, spellings, numeric)


@dataclass(frozen=True, slots=True, eq=False)
class RowTensors:
    """A tensor for each row, all of one shape."""

    tensors: tuple[Tensor, ...]


def spell(item: Any) -> str:
    """The constant that a cell stands for; empty if the cell is."""
    if type(item) is str:
        return item
    if isinstance(item, Enum):
        return spell(item.value)
    if isinstance(item, Constant):
        return item.name
    if item is None or type(item).__name__ == "NAType" or item != item:
        return ""
    if isinstance(item, float | np.floating | Decimal) and np.isfinite(float(item)):
        return str(int(item)) if item == int(item) else str(item)
    if isinstance(item, np.datetime64):
        item = item.astype("datetime64[us]").item()
    if isinstance(item, datetime.datetime):
        return str(item).removesuffix(" 00:00:00")
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)


def from_array(array: NDArray[Any]) -> NDArray[Any] | Coded | RowTensors:
    if isinstance(array, np.ma.MaskedArray):
        refuse_missing(np.ma.getmaskarray(array))
    array = np.asarray(array)
    if array.dtype.kind in "biufmM":
        return array
    if array.dtype.kind in "cV":
        raise BadCells(f"values of type {array.dtype} are not supported")
    return from_objects(array.tolist())


def from_objects(items: Sequence[Any]) -> NDArray[Any] | Coded | RowTensors:
    kinds = set(map(type, items))
    if not kinds:
        return np.empty(0)
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        array = np.array(items)
        mixed = array.dtype.kind == "f" and any(issubclass(kind, Integral) for kind in kinds)
        rounded = mixed and (np.isfinite(array) & (np.abs(array) > 2**53)).any()
        if array.dtype.kind != "O" and not rounded:
            return array
    if any(issubclass(kind, list | tuple | np.ndarray | Tensor | dict | set) for kind in kinds):
        return _from_vectors(items)
    if kinds <= {datetime.date, np.datetime64}:
        return np.array(items, "datetime64")
    if kinds == {datetime.timedelta}:
        return np.array(items, "timedelta64[us]")
    if len(kinds) > 1:  # True, 1 and 1.0 hash alike
        items = [spell(item) for item in items]
    distinct, codes = factorize(items)
    return Coded.of(codes, distinct, all(issubclass(kind, (*_NUMBERS, Decimal)) for kind in kinds))


def from_ragged(flat: NDArray[Any], lengths: Ints) -> NDArray[Any]:
    """Rows of a list column, given end to end."""
    if not len(lengths):
        return np.empty((0, 1))
    uneven = np.flatnonzero(lengths != lengths[0])
    if len(uneven):
        row = int(uneven[0])
        raise BadCells(f"the list has {lengths[row]} items, but the first has {lengths[0]}", row)
    return flat.reshape(len(lengths), lengths[0], *flat.shape[1:])


def _from_vectors(items: Sequence[Any]) -> NDArray[Any] | RowTensors:
    rows: list[Any] = []
    for row, item in enumerate(items):
        if item is None:
            raise missing(row)
        try:
            value = item if isinstance(item, Tensor) else np.asarray(item)
            if not isinstance(value, Tensor) and value.dtype.kind not in "biuf":
                value = np.asarray(np.asarray(item).tolist(), np.float64)
        except (TypeError, ValueError):
            raise BadCells(f"{str(item)[:40]} is not an array of numbers", row) from None
        if rows and tuple(value.shape) != tuple(rows[0].shape):
            shapes = f"{list(value.shape)}, but the first has {list(rows[0].shape)}"
            raise BadCells(f"the value has shape {shapes}", row)
        rows.append(value)
    if any(isinstance(value, Tensor) for value in rows):
        return RowTensors(tuple(map(torch.as_tensor, rows)))
    return np.stack(rows)
