"""Losses in the IR, so that a kernel can compute and differentiate them with the rest.

Each takes a row of values and a row of targets, and gives that query's loss.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nsc.arrays import Frozen
from nsc.compiler.build import Builder
from nsc.compiler.ir import Constant, Node, Simplex

RowLoss: TypeAlias = Callable[[Builder, Node, Node], Node]


def squared_error(make: Builder, values: Node, targets: Node) -> Node:
    difference = make.binary("sub", values, targets)
    return make.total(make.binary("mul", difference, difference))


def binary_entropy(make: Builder, logits: Node, targets: Node) -> Node:
    if_false = make.binary("mul", make.binary("sub", make.number(1), targets), logits)
    return make.total(make.binary("sub", if_false, make.unary("logsigmoid", logits)))


def cross_entropy(make: Builder, logits: Node, targets: Node) -> Node:
    """The targets are a share for each class, or the number of one."""
    if targets.width == 1:
        classes = Constant(Frozen(np.arange(logits.width, dtype=np.float64)))
        distance = make.binary("sub", Node(classes, (), None, logits.width, make.origin), targets)
        is_other = make.unary("step", make.binary("mul", distance, distance))
        targets = make.binary("sub", make.number(1), is_other)
    logarithms = make.rowwise(Simplex("log_softmax"), [logits], logits.width)
    return make.binary("sub", make.number(0), make.total(make.binary("mul", targets, logarithms)))
