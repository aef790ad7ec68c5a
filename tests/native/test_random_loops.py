"""Random cells, for the planner's choices of what to inline, share, save and compute again."""

import random

import pytest

from nsc.compiler import ir
from tests.native.loops import (
    ATOMS,
    EARLIER,
    PEER,
    apply,
    binary,
    check,
    frame_of,
    given,
    inputs_of,
    linear,
    previous,
    recursion,
    reduce,
    take,
    unary,
)


def random_loop(draw):
    widths = [1, *draw.sample([2, 3, 8, 16, 21], 2)]

    def cell(*states):
        pool = [previous(state) for state in states]

        def pick(width):
            fitting = [node for node in pool if node.width == width]
            return draw.choice(fitting) if fitting and draw.random() < 0.8 else given(width)

        def operand(width):
            width = draw.choice([width, width, 1])
            return given(width, None) if draw.random() < 0.2 else pick(width)

        def piece(x):
            start = draw.randrange(x.width)
            return take(x, range(start, draw.randint(start + 1, x.width)))

        def arithmetic(x):
            pair = draw.sample([x, operand(x.width)], 2)
            return binary(draw.choice(["add", "sub", "mul"]), *pair)

        def fold(x):
            how = draw.choice(["sum", "prod", "max", "largest"])
            return reduce(how, (x, ()), (pick(x.width), (PEER,)))

        def scaled(x):
            state = draw.choice(states)
            own = pick(state.width), (), apply(ir.Total(), x, width=1), ()
            return reduce("sum", own, (state, (EARLIER,), given(1, ATOMS), (EARLIER,)))

        moves = [
            *[arithmetic] * 4,
            piece,
            fold,
            scaled,
            lambda x: binary("div", operand(x.width), unary("exp", unary("tanh", x))),
            lambda x: unary(draw.choice(["tanh", "sigmoid", "softsign", "leaky_relu"]), x),
            lambda x: linear(x, draw.choice(widths)),
            lambda x: take(x, draw.choices(range(x.width), k=draw.choice(widths))),
            lambda x: apply(ir.Gather(draw.choice([(), (PEER,)])), x),
            lambda x: apply(ir.Concat(), x, pick(1), width=x.width + 1),
            lambda x: apply(ir.Simplex(draw.choice(["softmax", "sparsemax"])), x),
            lambda x: apply(ir.MatMul(1, x.width, 1), x, pick(x.width), width=1),
        ]
        for _ in range(draw.randint(3, 12)):
            x = draw.choice([*pool[-2:], *pool[-1:], given(draw.choice(widths))])
            pool.append(draw.choice(moves)(x))
        results = [unary("tanh", linear(pool[-1 - n], s.width)) for n, s in enumerate(states)]
        return *results, *draw.sample(pool, 2)

    return recursion(cell, *draw.sample(widths, draw.randint(1, 2)))


@pytest.mark.parametrize("seed", range(20))
def test_random_loops(seed):
    draw = random.Random(seed)
    loop, frame = random_loop(draw), frame_of([3, 0, 9, 2], seed=seed)
    check(loop, frame, [x.requires_grad_(draw.random() < 0.7) for x in inputs_of(loop, frame)])
