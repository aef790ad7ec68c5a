"""exp, log and their kin on whole vectors, to a few units in the last place.

LLVM would call the C library once per lane. All of these pass NaN on and are right at infinity.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from nsc.jit.code import Value


class _Format(NamedTuple):
    integer: str
    mantissa: int  # bits
    bias: int
    exp_terms: int
    log_terms: int
    erfc_terms: int


_FORMATS = {
    "float": _Format("i32", 23, 127, 7, 5, 10),
    "double": _Format("i64", 52, 1023, 13, 11, 24),
}
_LN2 = math.log(2)
# ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.121944400546905827679e-4
_ERFC_END = 26.0  # erfc is below 1e-295 from here on


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Lowest power first."""
    result = x.fma(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = result.fma(x, coefficient)
    return result


def _split(x: Value) -> tuple[Value, Value]:
    """Integers `n` and small `p` with `exp(x) = 2**n * (1 + p)`, for `x` of moderate size."""
    form = _FORMATS[x.type.element]
    rounder = x.code.constant(x.type, 1.5 * 2**form.mantissa)  # a sum with it has no fraction
    shifted = x.fma(1 / _LN2, rounder)
    whole = shifted - rounder
    rest = whole.fma(-_LN2_LOW, whole.fma(-_LN2_HIGH, x))
    series = _polynomial(rest, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)])
    exponent = shifted.cast("bitcast", form.integer) - rounder.cast("bitcast", form.integer)
    return exponent, (rest * rest).fma(series, rest)


def _two_to(exponent: Value, real: str) -> Value:
    """One step past the normal exponents, this is 0 or infinity."""
    form = _FORMATS[real]
    return (exponent + form.bias << form.mantissa).cast("bitcast", real)


def exp(x: Value) -> Value:
    real = x.type.element
    end = 1.5 * _FORMATS[real].bias * _LN2
    exponent, part = _split(x.at_least(-end).at_most(end))
    half = exponent >> 1  # in two steps, so that overflow starts where it should
    return (part + 1) * _two_to(half, real) * _two_to(exponent - half, real)


def expm1(x: Value) -> Value:
    """`exp(x) - 1`, accurate near 0. It stops growing at 40, where no caller cares."""
    exponent, part = _split(x.at_least(-40).at_most(40))
    scale = _two_to(exponent, x.type.element)
    return scale.fma(part, scale - 1)


def sigmoid(x: Value) -> Value:
    real = x.type.element
    exponent, part = _split((-x).at_least(-40).at_most((_FORMATS[real].bias + 1) * _LN2))
    return 1 / (part + 1).fma(_two_to(exponent, real), 1)


def tanh(x: Value) -> Value:
    grown = expm1(x + x)
    return grown / (grown + 2)


def log(x: Value) -> Value:
    real = x.type.element
    form = _FORMATS[real]
    bits = x.cast("bitcast", form.integer)
    low = x.code.constant(x.type, math.sqrt(0.5)).cast("bitcast", form.integer)
    exponent = bits - low >> form.mantissa
    near_one = (bits - (exponent << form.mantissa)).cast("bitcast", real)
    ratio = (near_one - 1) / (near_one + 1)  # the logarithm is twice its inverse tanh
    series = _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(form.log_terms)])
    result = exponent.cast("sitofp", real).fma(_LN2, ratio * series)
    result = (x < math.inf).select(result, x)
    return (x < 0).select(math.nan, x.equals(0).select(-math.inf, result))


def log1p(x: Value) -> Value:
    """For finite `x`. The quotient undoes the rounding of `1 + x`."""
    rounded = x + 1
    return rounded.equals(1).select(x, log(rounded) * (x / (rounded - 1)))


def normal_cdf(x: Value) -> Value:
    distance = abs(x) * math.sqrt(0.5)
    shift, scale, coefficients = _erfc_fit(_FORMATS[x.type.element].erfc_terms)
    t = 3 / (distance + 3)
    tail = exp(x * x * -0.5) * t * _polynomial(t.fma(scale, shift), coefficients) * 0.5
    return (x < 0).select(tail, 1 - tail)


@cache
def _erfc_fit(terms: int) -> tuple[float, float, list[float]]:
    """`erfc(x) * exp(x**2) / t` as a polynomial in `shift + scale * t`, where `t = 3 / (x + 3)`."""

    def smooth(points: np.ndarray) -> np.ndarray:
        return np.array([math.erfc(x) * math.exp(x * x) for x in 3 / points - 3]) / points

    fit = np.polynomial.Chebyshev.interpolate(smooth, terms - 1, [3 / (_ERFC_END + 3), 1])
    shift, scale = fit.mapparms()
    return float(shift), float(scale), np.polynomial.chebyshev.cheb2poly(fit.coef).tolist()
