"""Special predicates on columns of constants: test them, solve for an argument, evaluate them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from decimal import Context, localcontext
from itertools import combinations
from typing import Any

import numpy as np

from nsc.arrays import Floats, Ints, Mask
from nsc.grounding.constants import Constants
from nsc.grounding.numbering import firsts, group, number_rows
from nsc.grounding.wiring import Link
from nsc.language.specials import EXACT_SHIFT

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "leq": operator.le,
    "gt": operator.gt,
    "geq": operator.ge,
}
_EQUATIONS: dict[str, Callable[..., Any]] = {
    "next": lambda a, b: a + 1 == b,
    "add": lambda a, b, c: a + b == c,
    "shift": lambda a, b, c: a + b == c,
    EXACT_SHIFT: lambda a, b, c: a + b == c,
    "sub": lambda a, b, c: a - b == c,
    "mod": lambda a, b, c: (np.fmod(a, b) if isinstance(a, np.ndarray) else a % b) == c,
}
_SUM_SOLVED = (np.subtract, np.subtract, np.add)
# For each argument that the others determine: its value, from the others, last one first.
_SOLUTIONS: dict[str, Sequence[Callable[..., Any] | None]] = {
    "eq": (np.positive, np.positive),
    "next": (lambda b: b - 1, lambda a: a + 1),
    "add": _SUM_SOLVED,
    "shift": _SUM_SOLVED,
    EXACT_SHIFT: _SUM_SOLVED,
    "sub": (np.add, lambda c, a: a - c, lambda b, a: a - b),
    "mod": (None, None, lambda b, a: np.fmod(a, b)),
}
_EVALUATIONS = {
    "add_eval": np.add,
    "sub_eval": np.subtract,
    "mul_eval": np.multiply,
    "div_eval": np.divide,
    "mod_eval": np.fmod,
    "max_eval": np.maximum,
    "min_eval": np.minimum,
}
_EXACT_FLOATS = 2.0**53  # from here on, floats confuse neighbouring integers, such as long ids


def evaluate(name: str, left: Ints, right: Ints, constants: Constants) -> Floats:
    """The value of an `_eval` special, where both are numbers."""
    with np.errstate(all="ignore"):
        return _EVALUATIONS[name](constants.numbers[left], constants.numbers[right])


def holds(name: str, arguments: Sequence[Ints], count: int, constants: Constants) -> Mask:
    if name in _COMPARISONS:
        return _compare(name, arguments[0], arguments[1], constants)
    if name in _EVALUATIONS:
        return ~(
            np.isnan(constants.numbers[arguments[0]]) | np.isnan(constants.numbers[arguments[1]])
        )
    if name in _EQUATIONS:
        result = _on_numbers(_EQUATIONS[name], arguments, constants)
        if name == EXACT_SHIFT:
            bound = arguments[2][result]
            result[result] = constants.intern_numbers(constants.numbers[bound]) == bound
        return result
    result = np.full(count, name not in ("false", "in"))
    match name:
        case "in":
            for listed in arguments[1:]:
                result |= arguments[0] == listed
        case "alldiff":
            for left, right in combinations(arguments, 2):
                result &= left != right
        case "maxcard":
            ordered = np.sort(np.array(arguments[1:]).reshape(-1, count), axis=0)
            distinct = min(len(ordered), 1) + (ordered[1:] != ordered[:-1]).sum(axis=0)
            result = distinct <= constants.numbers[arguments[0]]
    return result


def can_solve(name: str, position: int) -> bool:
    if name in _SOLUTIONS:
        return _SOLUTIONS[name][position] is not None
    return name == "in" and position == 0


def solve(
    name: str, position: int, others: Sequence[Ints], count: int, constants: Constants, invent: bool
) -> tuple[Ints | None, Ints]:
    """Every constant that makes the special hold at `position`, with the row that it is for.

    The rows are None where each has exactly one. With `invent`, a number that no constant spells
    yet gets one, since a `shift` elsewhere may still make an atom of it.
    """
    keys, distinct = number_rows(others, count)
    representatives = firsts(keys, distinct)
    known = [column[representatives] for column in others]
    if name == "in":
        owners, found = np.tile(np.arange(distinct), len(known)), np.array(known, np.int64).ravel()
        unique = firsts(*number_rows([owners, found], len(found)))
        owners, found = owners[unique], found[unique]
    else:
        owners, found = _solve_numbers(name, position, known, constants, invent)
    counts, order = group(owners, distinct)
    link = Link.of(counts, found if order is None else found[order]).take(keys)
    return None if link.offsets is None else link.owners(), link.targets()


def _solve_numbers(
    name: str, position: int, known: list[Ints], constants: Constants, invent: bool
) -> tuple[Ints, Ints]:
    solution = _SOLUTIONS[name][position]
    assert solution is not None
    numbers = [constants.numbers[column] for column in reversed(known)]
    with np.errstate(all="ignore"):
        values = solution(*numbers)
    rows = np.flatnonzero(np.isfinite(values))
    if invent:
        constants.intern_numbers(values[rows])
    # Solving backwards may round, so take all that is close, and let the test decide.
    slack = 2.0**-50 * (1 + np.abs(numbers).sum(axis=0)[rows])
    near, found = constants.near(values[rows], slack)
    owners = rows[near]
    arguments = [column[owners] for column in known]
    arguments.insert(position, found)
    true = holds(name, arguments, len(found), constants)
    names = np.flatnonzero(np.isnan(values)) if name == "eq" else rows[:0]
    return np.concatenate([owners[true], names]), np.concatenate([found[true], known[0][names]])


def _compare(name: str, left: Ints, right: Ints, constants: Constants) -> Mask:
    compare = _COMPARISONS[name]
    result = _on_numbers(compare, [left, right], constants)
    names = np.isnan(constants.numbers[left] + constants.numbers[right])
    if names.any():
        pairs = np.array([left[names], right[names]])
        ordered = pairs if name in ("eq", "neq") else constants.ranks(pairs, by_spelling=True)
        result[names] = compare(*ordered)
    return result


def _on_numbers(test: Callable[..., Any], arguments: Sequence[Ints], constants: Constants) -> Mask:
    numbers = np.array([constants.numbers[column] for column in arguments])
    with np.errstate(all="ignore"):
        result: Mask = test(*numbers)
    with localcontext(Context(prec=400, traps=[])):
        for row in np.flatnonzero(np.abs(numbers).max(axis=0) >= _EXACT_FLOATS).tolist():
            result[row] = test(*(constants.exact(column[row]) for column in arguments))
    return result
