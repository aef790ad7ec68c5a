"""Each operation inside a recursion, against the row-at-a-time oracle."""

import math

import pytest
import torch
from torch.testing import assert_close

from nsc.compiler import ir
from tests.native.loops import (
    ATOMS,
    EARLIER,
    PAIR,
    PEER,
    PREVIOUS,
    apply,
    binary,
    check,
    evaluate,
    frame_of,
    given,
    gru,
    inputs_of,
    linear,
    lstm,
    previous,
    recursion,
    reduce,
    run,
    take,
    unary,
)

EXTREMES = ["max", "min", "largest", "smallest"]


@pytest.mark.parametrize(
    ("cell", "inputs", "hidden", "dtype"),
    [
        (gru, 1, 1, torch.float64),
        (gru, 3, 37, torch.float32),
        (lstm, 19, 16, torch.float64),
    ],
)
def test_gated_cells(cell, inputs, hidden, dtype):
    check(cell(inputs, hidden), frame_of([3, 70, 0, 1, 13]), dtype=dtype)


def test_a_wide_cell():
    check(recursion(lambda h: unary("tanh", linear(linear(previous(h), 1031), 150)), 150))


def test_binary_operands_broadcast():
    def cell(state):
        h = previous(state)
        scalar = binary("mul", apply(ir.Total(), h, width=1), given(1, None))
        x = binary("sub", given(19, None), binary("mul", scalar, h))
        x = binary("div", x, unary("exp", given(1)))
        x = binary("div", binary("add", given(1, None), x), unary("exp", unary("tanh", h)))
        return unary("tanh", binary("mul", x, apply(ir.Repeat(), given(19, None))))

    check(recursion(cell, 19))


@pytest.mark.parametrize("how", ["sum", "prod", *EXTREMES])
def test_reductions(how):
    def cell(state):
        own = binary("mul", previous(state), given(19))
        entries = (state, (EARLIER,)), (own, ()), (given(19, ATOMS), (PAIR,))
        return unary("tanh", reduce(how, *entries))

    check(recursion(cell, 19))


@pytest.mark.parametrize("how", ["prod", *EXTREMES])
def test_reductions_with_ties_zeros_and_nan(how):
    loop = recursion(lambda h: reduce(how, (h, (PAIR,)), (given(3), ())), 3)
    frame = frame_of([9, 9], starts=6)
    inputs = [tensor.detach().mul(2).round().requires_grad_() for tensor in inputs_of(loop, frame)]
    check(loop, frame, inputs)

    with torch.no_grad():
        for tensor in inputs:
            tensor[1, 1] = math.nan
    actual = run(loop, frame, inputs)
    assert actual[0][6:].isnan().any()
    assert_close(actual, evaluate(loop, frame, *inputs), equal_nan=True)


def test_scaled_sums():
    def cell(state, weight):
        gate = unary("sigmoid", previous(weight))
        mixed = reduce(
            "sum",
            (state, (EARLIER,), weight, (EARLIER,)),
            (state, (PAIR,), given(1, ATOMS), (PAIR,)),
            (previous(state), (), gate, ()),
        )
        return unary("tanh", linear(mixed, 21)), unary("tanh", linear(mixed, 1))

    check(recursion(cell, 21, 1))


def test_rows_read_other_rows_of_their_own_level():
    def cell(state):
        own = linear(previous(state), 5)
        peer = apply(ir.Gather((PEER,)), own)
        far = apply(ir.Gather((PEER, PREVIOUS)), state)
        return unary("tanh", binary("add", binary("mul", own, peer), far)), own

    check(recursion(cell, 5, also=[0]))


def test_elements_are_rearranged():
    def cell(state):
        pair = apply(ir.Stack((PAIR,)), state, width=34)
        wide = apply(ir.Concat(), given(2), pair, unary("tanh", previous(state)), width=53)
        middle = take(take(binary("mul", wide, wide), range(3, 40)), range(5, 22))
        return unary("tanh", binary("add", middle, take(wide, [52, 0, 0, 7, *range(30, 43)])))

    check(recursion(cell, 17))


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (2, 19, 1), (3, 2, 18)])
def test_products_of_matrices(m, k, n):
    def cell(state):
        left, right = previous(state), given(k * n)
        product = ir.MatMul(m, k, n)
        x = binary(
            "add",
            apply(product, left, binary("mul", right, right), width=m * n),
            apply(product, given(m * k, None), right, width=m * n),
        )
        return unary("tanh", apply(ir.MatMul(m, n, k), x, given(n * k, None), width=m * k))

    check(recursion(cell, m * k))


@pytest.mark.parametrize("name", ["softmax", "sparsemax"])
@pytest.mark.parametrize("width", [1, 37])
def test_simplex(name, width):
    def cell(state):
        return apply(ir.Simplex(name), binary("add", previous(state), given(width)))

    check(recursion(cell, width))


def test_a_long_chain_of_reused_values():
    def cell(state):
        x = unary("tanh", previous(state))
        for _ in range(6):
            x = binary("mul", x, x)
        for _ in range(30):
            x = binary("sub", given(2, None), x)
        return x

    check(recursion(cell, 2))
