"""Hand-built loops, and an oracle that evaluates them one row at a time."""

from functools import cache

import numpy as np
import torch
from torch.testing import assert_close

from nsc.arrays import Frozen, offsets_of
from nsc.backends.native import Kernel
from nsc.batching.frame import Frame
from nsc.compiler import ir
from nsc.compiler.ir import Node, Read
from nsc.compiler.regions import Region
from nsc.compiler.schedule import Loop
from nsc.indices.index import Listed
from nsc.indices.link import Link

STEPS, ATOMS, STARTS = 0, 1, 2  # spaces
PREVIOUS, RESULT, START, EARLIER, PAIR, PEER = range(6)  # links
ORIGIN = "a test"


def given(width, space=STEPS):
    return Node(ir.Parameter(0) if space is None else ir.Data(0, 0), (), space, width, ORIGIN)


def apply(op, *inputs, width=None, space=STEPS):
    return Node(op, inputs, space, width or max(node.width for node in inputs), ORIGIN)


def unary(name, x):
    return apply(ir.Unary(name), x)


def binary(name, left, right):
    return apply(ir.Binary(name), left, right)


def linear(x, width):
    return apply(ir.Linear(), given(width * x.width, None), x, width=width)


def take(x, indices):
    return apply(ir.Take(Frozen(np.array(indices, np.int64))), x, width=len(indices))


def previous(state):
    return apply(ir.Gather((PREVIOUS,)), state)


def reduce(how, *entries, space=STEPS):
    return ir.reduction(how, [Read(*entry) for entry in entries], space, ORIGIN)


def recursion(cell, *widths, also=()):
    """The loop in which each atom is a given start, or what `cell` makes of earlier atoms."""
    states = [Node(ir.State(n), (), ATOMS, width, ORIGIN) for n, width in enumerate(widths)]
    results = cell(*states)
    results = results if isinstance(results, tuple) else (results,)
    feedback = {
        state: reduce(
            "sum", (result, (RESULT,)), (given(state.width, STARTS), (START,)), space=ATOMS
        )
        for state, result in zip(states, results, strict=False)
    }
    outputs = (*feedback.values(), *results[len(states) :], *(states[n] for n in also))
    nodes = ir.postorder(outputs)
    body = tuple(node for node in nodes if node.inputs)
    inputs = tuple(node for node in nodes if not node.inputs and node not in feedback)
    return Region((Loop(body, feedback, inputs, outputs),), inputs, outputs, feedback)


def gru(inputs, hidden):
    def cell(state):
        h = previous(state)
        gates = [linear(given(inputs), 3 * hidden), linear(h, 3 * hidden)]
        (xr, xz, xn), (hr, hz, hn) = (
            [take(gate, range(n * hidden, (n + 1) * hidden)) for n in range(3)] for gate in gates
        )
        r, z = (unary("sigmoid", binary("add", *pair)) for pair in ((xr, hr), (xz, hz)))
        hn = binary("add", hn, given(hidden, None))
        n = unary("tanh", binary("add", xn, binary("mul", r, hn)))
        kept = binary("mul", binary("sub", given(1, None), z), n)
        return binary("add", kept, binary("mul", z, h))

    return recursion(cell, hidden)


def lstm(inputs, hidden):
    def cell(h, c):
        gates = binary("add", linear(given(inputs), 4 * hidden), linear(previous(h), 4 * hidden))
        i, f, g, o = (
            unary(name, take(gates, range(n * hidden, (n + 1) * hidden)))
            for n, name in enumerate(["sigmoid", "sigmoid", "tanh", "sigmoid"])
        )
        memory = binary("add", binary("mul", f, previous(c)), binary("mul", i, g))
        return binary("mul", o, unary("tanh", memory)), memory

    return recursion(cell, hidden, hidden)


def frame_of(widths, starts=3, seed=0, chains=False):
    """`starts` atoms in level 0, then levels of `widths` steps, each of which makes an atom.

    A step has a `PREVIOUS` atom (with `chains`, the one in its position), one to three `EARLIER`
    ones, a `PAIR` of them, and a `PEER` step in its own level or below.
    """
    random = np.random.default_rng(seed)
    step_levels = offsets_of(np.array([0, *widths]))
    atom_levels = offsets_of(np.array([starts, *widths]))
    steps = int(step_levels[-1])
    level = np.repeat(np.arange(1, len(widths) + 1), widths).astype(np.int64)
    below = atom_levels[level]
    counts = random.integers(1, 4, steps)
    in_line = atom_levels[level - 1] + np.arange(steps) - step_levels[level]
    is_step = (np.arange(starts + steps) >= starts).astype(np.int64)
    links = [
        Link.pointer(Listed(in_line if chains else random.integers(below))),
        Link.of(is_step),
        Link.of(1 - is_step),
        Link.of(counts, Listed(random.integers(np.repeat(below, counts)))),
        Link.of(np.full(steps, 2), Listed(random.integers(np.repeat(below, 2)))),
        Link.pointer(Listed(random.integers(step_levels[level + 1]))),
    ]
    sizes = [steps, starts + steps, starts]
    return Frame(sizes, links, {STEPS: step_levels, ATOMS: atom_levels})


def inputs_of(loop, frame, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)

    def draw(node):
        values = torch.randn(frame.rows(node.space), node.width, generator=generator, dtype=dtype)
        return values * (0.7 if node.space is not None else node.width**-0.25 / 2)

    return [draw(node).requires_grad_() for node in loop.inputs]


FUNCTIONS = {
    "step": lambda x: torch.where(x.isnan(), x, x > 0).detach(),
    "hardsigmoid": lambda x: torch.nn.functional.relu6(x + 3) / 6,  # torch's slope is a float32
}


def function_of(name):
    return FUNCTIONS.get(name) or vars(torch.nn.functional).get(name) or getattr(torch, name)


def sparsemax(x):
    ordered = x.sort(descending=True).values
    bounds = (ordered.cumsum(0) - 1) / torch.arange(1, len(x) + 1)
    return (x - bounds[(ordered > bounds).sum() - 1]).relu()


def evaluate(loop, frame, *inputs):
    tensors = dict(zip(loop.inputs, inputs, strict=True))
    dtype = inputs[0].dtype

    def entries(route, row):
        if not route:
            return [row]
        link = frame.link(route)
        return link.targets.array()[link.owners() == row].tolist()

    def folded(node, row):
        found = []
        for read in ir.reads(node):
            values = [value(read.source, entry) for entry in entries(read.route, row)]
            if read.scale is not None:
                scales = [value(read.scale, entry) for entry in entries(read.scale_route, row)]
                values = [a * b for a, b in zip(values, scales, strict=True)]
            found += values
        rows = torch.stack(found) if found else torch.zeros(1, node.width, dtype=dtype)
        match node.op:
            case ir.Reduce("largest"):
                return rows[rows.sum(1).argmax()]
            case ir.Reduce("smallest"):
                return rows[rows.sum(1).argmin()]
            case ir.Reduce(how):
                return getattr(rows, {"max": "amax", "min": "amin"}.get(how, how))(0)
        return rows.flatten()

    @cache
    def value(node, row):
        node = loop.states.get(node, node)
        if node in tensors:
            return tensors[node][0 if node.space is None else row]
        if ir.reads(node):
            return folded(node, row)
        x, *rest = operands = [value(source, row) for source in node.inputs]
        match node.op:
            case ir.Repeat():
                return x
            case ir.Unary(name, given):
                return function_of(name)(x, *given)
            case ir.Binary(name):
                return getattr(torch, name)(x, *rest)
            case ir.Linear():
                return x.view(node.width, -1) @ rest[0]
            case ir.MatMul(m, k, n):
                return (x.view(m, k) @ rest[0].view(k, n)).flatten()
            case ir.Take(indices):
                return x[indices.array.tolist()]
            case ir.Concat():
                return torch.cat(operands)
            case ir.Total():
                return x.sum(0, keepdim=True)
            case ir.Simplex(name):
                return x.softmax(0) if name == "softmax" else sparsemax(x)

    def table(node):
        rows = [value(node, row) for row in range(frame.rows(node.space))]
        return torch.stack(rows) if rows else torch.zeros(0, node.width, dtype=dtype)

    return tuple(table(node) for node in loop.outputs)


def run(loop, frame, inputs):
    def refuse(*_):
        raise AssertionError("the kernel fell back")

    return Kernel(loop, inputs[0].dtype)(frame, inputs, refuse)


def gradients(outputs, inputs, **options):
    """Of a sum with unequal weights, so that errors cannot cancel."""
    generator = torch.Generator().manual_seed(1)
    loss = sum((out * torch.randn(out.shape, generator=generator)).sum() for out in outputs)
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    if not loss.requires_grad:
        return [torch.zeros_like(tensor) for tensor in wanted]
    return list(torch.autograd.grad(loss, wanted, materialize_grads=True, **options))


def check(loop, frame=None, inputs=None, dtype=torch.float64):
    frame = frame or frame_of([2, 0, 13, 1, 5])
    inputs = inputs or inputs_of(loop, frame, dtype)
    tolerance = 1e-11 if inputs[0].dtype == torch.float64 else 2e-4
    actual, expected = run(loop, frame, inputs), evaluate(loop, frame, *inputs)
    assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    if any(tensor.requires_grad for tensor in inputs):
        actual, expected = gradients(actual, inputs), gradients(expected, inputs)
        assert_close(actual, expected, rtol=tolerance, atol=tolerance)
