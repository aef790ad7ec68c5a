"""Takes apart the tokens that hold a weight: a number, an array or a shape."""

from __future__ import annotations

import math
import re
from dataclasses import fields
from functools import lru_cache

import numpy as np

from nsc.arrays import Floats
from nsc.errors import ArgumentError, LimitError, Span
from nsc.language.initializers import INITIALIZERS, Initializer
from nsc.language.shapes import SCALAR, Shape, size
from nsc.language.spelling import suggestion
from nsc.language.weights import Weight, read_only
from nsc.limits import Limits

# Within brackets a full stop ends nothing, so `1.` is a number there.
_is_number = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?").fullmatch
_is_integer = re.compile(r"[0-9]{1,18}").fullmatch
_has_numeric_characters = re.compile(r"[-+.0-9eE,\s]*+").fullmatch
_ROW = re.compile(r"\[([^\[\]]*+)\]")
_SPARSE_ENTRY = re.compile(r"\s*+(\()?([^:()]*+):\s*+([^\s,()]*+)\s*+(?(1)\))\s*+,?")
_CALL = re.compile(r"\s*+(\w++)\s*+(?:\(([^()]*+)\))?\s*+")


def read_scalar(token: str, span: Span) -> Weight:
    return Weight(SCALAR, read_only(np.array((_number(token),))), span=span)


def read_array(token: str, span: Span, limits: Limits) -> Weight:
    """`[1,2]`, `[[1,2],[3,4]]`, or sparse: `[4|0:1, 3:2]`, `[2,3|0,0:1]`."""
    inside = token[1:-1]
    if "[" in inside:
        rows = [_numbers(row) for row in _ROW.findall(inside)]
        if len({len(row) for row in rows}) > 1:
            raise ArgumentError("the rows of this weight differ in length")
        shape, values = (len(rows), len(rows[0])), np.concatenate(rows)
    elif "|" in inside:
        shape, values = _sparse(inside, span, limits)
    else:
        values = _numbers(inside)
        shape = len(values), 1
    return Weight(shape, read_only(values), span=span)


def read_shape(token: str, span: Span) -> Weight:
    """`{3}`, `{2,3}`, or with an initialiser, `{2,3|normal(std=0.1)}`."""
    shape, initializer = _shape_and_initializer(token[1:-1])
    return Weight(shape, initializer=initializer, span=span)


@lru_cache(maxsize=64)  # a family of embeddings repeats one shape
def _shape_and_initializer(inside: str) -> tuple[Shape, Initializer | None]:
    sizes, bar, drawn = inside.partition("|")
    return Weight.of(_sizes(sizes)).shape, _initializer(drawn) if bar else None


def _initializer(text: str) -> Initializer:
    call = _CALL.fullmatch(text)
    kind = INITIALIZERS.get(call[1].lower()) if call else None
    if call is None or kind is None:
        hint = suggestion(text.strip(), INITIALIZERS)
        raise ArgumentError(f"unknown initialiser {text.strip():.80}", hint=hint)
    keys = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    keys += ["scale"] if "low" in keys else []
    parameters: dict[str, float] = {}
    for parameter in call[2].split(",") if call[2] else ():
        key, _, value = (part.strip() for part in parameter.partition("="))
        if key not in keys or key in parameters:
            hint = f"it takes {', '.join(f'{key}=' for key in keys) or 'no parameters'}"
            raise ArgumentError(f"{call[1]} cannot take {parameter.strip():.80}", hint=hint)
        parameters[key] = _number(value)
    return kind(**parameters)


def _sparse(inside: str, span: Span, limits: Limits) -> tuple[tuple[int, int], Floats]:
    header, _, entries = inside.rstrip().partition("|")
    sizes = _sizes(header)
    limits.check("weight_size", size(sizes), "this weight has {} elements", span)
    try:
        values = np.zeros(sizes)
    except (MemoryError, ValueError):
        raise LimitError(f"no memory for a weight of {size(sizes):,} elements", span) from None
    seen, position = set(), 0
    while position < len(entries):
        entry = _SPARSE_ENTRY.match(entries, position)
        if entry is None:
            raise ArgumentError(
                f"{entries[position:].strip():.40} is not an entry of a sparse weight",
                hint="write [4|0:1, 3:2] or [2,3|0,0:1, 1,2:5]",
            )
        index, position = _integers(entry[2]), entry.end()
        if len(index) != len(sizes) or any(i >= n for i, n in zip(index, sizes, strict=True)):
            raise ArgumentError(
                f"index {entry[2].strip():.40} is outside a weight of size {header.strip()}",
                hint="sparse indices start at 0",
            )
        if index in seen:
            raise ArgumentError(f"index {entry[2].strip()} is given twice")
        seen.add(index)
        values[index] = _number(entry[3])
    return (sizes[0], size(sizes[1:])), values.reshape(-1)


def _sizes(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > 2 or not all(_is_integer(part) and int(part) for part in parts):
        raise ArgumentError(
            f"a shape is one or two positive integers, not {text.strip()!r:.40}",
            hint="{2,3} is a random 2x3 matrix; values stand in square brackets",
        )
    return tuple(map(int, parts))


def _integers(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(map(_is_integer, parts)):
        raise ArgumentError(f"an index is made of integers from 0, not {text.strip()!r:.40}")
    return tuple(map(int, parts))


def _numbers(text: str) -> Floats:
    parts = text.split(",")
    if _has_numeric_characters(text):  # then `float` takes what `_number` does, far faster
        try:
            numbers = list(map(float, parts))
            if math.isfinite(sum(numbers)):
                return np.array(numbers)
        except ValueError:
            pass
    return np.array([_number(part.strip()) for part in parts])


def _number(text: str) -> float:
    if not _is_number(text):
        word = text[:1].isalpha() and text.lower() not in ("nan", "inf", "infinity")
        raise ArgumentError(
            f"expected a finite number in this weight, but found {text!r:.40}"
            if text
            else "a number is missing in this weight",
            hint="settings are written [key=value, ...]" if word else None,
        )
    if math.isinf(number := float(text)):
        raise ArgumentError(f"{text:.40} is too large for float64")
    return number
