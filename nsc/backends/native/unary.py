"""The element-wise functions and their derivatives. At a kink, the derivative is torch's."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from nsc.backends.native.code import Value
from nsc.backends.native.elementary import exp, expm1, log, log1p, normal_cdf, sigmoid, tanh
from nsc.compiler.ir import Node, Unary


class Rule(NamedTuple):
    """`backward` takes the number that `keeps` names, and the result's gradient."""

    forward: Callable[[Value], Value]
    keeps: Literal["argument", "result"]
    backward: Callable[[Value, Value], Value]


def has_rule(op: Unary) -> bool:
    return op.name == "leaky_relu" or op.name in _RULES


def rule_of(node: Node) -> Rule:
    op = node.op
    assert isinstance(op, Unary)
    if op.name != "leaky_relu":
        return _RULES[op.name]
    return Rule(
        lambda x: (x > 0).select(x, x * op.slope),
        "argument",
        lambda x, g: (x > 0).select(g, g * op.slope),
    )


def _softplus(x: Value) -> Value:
    return x.at_least(0) + log1p(exp(-abs(x)))


def _elu(alpha: float, scale: float) -> Rule:
    return Rule(
        lambda x: (x > 0).select(x, expm1(x) * alpha) * scale,
        "argument",
        lambda x, g: (x > 0).select(g, g * exp(x) * alpha) * scale,
    )


def _clamp(low: float, high: float) -> Rule:
    return Rule(
        lambda x: x.at_least(low).at_most(high),
        "result",
        lambda y, g: ((y <= low) | (y >= high)).select(0, g),
    )


def _shrink(outside: Callable[[Value], Value]) -> Rule:
    return Rule(
        lambda x: (abs(x) <= 0.5).select(0, outside(x)),
        "argument",
        lambda x, g: (abs(x) <= 0.5).select(0, g),
    )


def _hardsigmoid(x: Value) -> Value:
    return (x + 3).at_least(0).at_most(6) / 6


def _square(x: Value) -> Value:
    return x * x


def _gelu_backward(x: Value, g: Value) -> Value:
    return g * (normal_cdf(x) + x * exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi)))


def _silu_backward(x: Value, g: Value) -> Value:
    gate = sigmoid(x)
    return g * gate * (1 + x * (1 - gate))


def _mish_backward(x: Value, g: Value) -> Value:
    gate = tanh(_softplus(x))
    return g * (gate + x * sigmoid(x) * (1 - gate * gate))


_RULES = {
    "tanh": Rule(tanh, "result", lambda y, g: g * (-y).fma(y, 1)),
    "sigmoid": Rule(sigmoid, "result", lambda y, g: g * (1 - y) * y),
    "relu": Rule(lambda x: x.at_least(0), "result", lambda y, g: (y <= 0).select(0, g)),
    "exp": Rule(exp, "result", lambda y, g: g * y),
    "log": Rule(log, "argument", lambda x, g: g / x),
    "sqrt": Rule(lambda x: x.intrinsic("sqrt"), "result", lambda y, g: g / (y + y)),
    "reciprocal": Rule(lambda x: 1 / x, "result", lambda y, g: -g * (y * y)),
    "step": Rule(
        lambda x: (x > 0).select(1, (x <= 0).select(0, x)),
        "result",
        lambda y, g: g.code.constant(g.type, 0),
    ),
    "gelu": Rule(lambda x: x * normal_cdf(x), "argument", _gelu_backward),
    "silu": Rule(lambda x: x * sigmoid(x), "argument", _silu_backward),
    "mish": Rule(lambda x: x * tanh(_softplus(x)), "argument", _mish_backward),
    "softplus": Rule(
        lambda x: (x > 20).select(x, _softplus(x)),  # torch's threshold
        "argument",
        lambda x, g: (x > 20).select(g, g * sigmoid(x)),
    ),
    "logsigmoid": Rule(lambda x: -_softplus(-x), "argument", lambda x, g: g * sigmoid(-x)),
    "softsign": Rule(lambda x: x / (abs(x) + 1), "argument", lambda x, g: g / _square(abs(x) + 1)),
    "tanhshrink": Rule(lambda x: x - tanh(x), "argument", lambda x, g: g * _square(tanh(x))),
    "elu": _elu(1, 1),
    "celu": _elu(1, 1),
    "selu": _elu(1.6732632423543772, 1.0507009873554805),
    "hardtanh": _clamp(-1, 1),
    "relu6": _clamp(0, 6),
    "hardshrink": _shrink(lambda x: x),
    "softshrink": _shrink(lambda x: (x > 0).select(x - 0.5, x + 0.5)),
    "hardsigmoid": Rule(_hardsigmoid, "argument", lambda x, g: (abs(x) < 3).select(g / 6, 0)),
    "hardswish": Rule(
        lambda x: x * _hardsigmoid(x),
        "argument",
        lambda x, g: (x <= -3).select(0, (x < 3).select(g * (x / 3 + 0.5), g)),
    ),
}
