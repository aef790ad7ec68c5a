"""A function marked `@native` does what its Python does, or is refused."""

import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from nsc.jit.loops import native

HALF, HUGE = 0.5, 1 << 63


def collatz(start, b, seen):
    steps = 0
    while not (start == 1 or steps >= 50):
        seen[steps & 3] = max(seen[steps & 3], start)
        steps += 1
        if start & 1 and start > 0:
            start = 3 * start + 1
            continue
        start = start >> 1
    for i in range(1, 4):
        if min(seen[i], 9) != 9:
            break
        steps -= -seen[i]
    return steps


def strides(a, b, out):
    total = 0
    for i in range(a, b, 2):
        total = 3 * total + i
    for i in range(a, b, -3):
        total = 3 * total - i
    return total


def signed(a, b, out):
    out[0] = a >> 1
    out[1] = a << 3
    if b:
        out[2] = a // b
        out[3] = a % b
    return 0


def counters(a, b, out):
    i = a
    for i in range(i, b):  # noqa: B020
        out[0] += i
        i += 5
        b -= 1
    return i


def read_above_its_assignment(a, b, out):
    for i in range(3):
        if i:
            out[i] = HALF  # noqa: F823
        HALF = a + i  # noqa: F841
    return 0


@native
def bump(out):
    out[0] += 1
    return out[0]


def calls(a, b, out):
    out[bump(out)] += a
    bump(out)
    return b


@pytest.mark.parametrize(
    "function", [collatz, strides, signed, counters, read_above_its_assignment, calls]
)
def test_a_native_loop_does_what_its_python_does(function):
    compiled = native(function)
    for a, b in product(range(-7, 12), repeat=2):
        ours, theirs = np.zeros((2, 4), np.int64)
        assert compiled(a, b, ours) == function(a, b, theirs)
        assert ours.tolist() == theirs.tolist()
    with pytest.raises(TypeError, match="contiguous int64"):
        compiled(1, 1, np.zeros(4, np.int32))


def variable_step(a):
    for i in range(0, 9, a):
        a += i


def variable_shift(a):
    return 1 << a


def from_the_end(a):
    return a[-1]


def fraction(a):
    return a * HALF


def too_large(a):
    return a + HUGE


def true_division(a):
    return a / 2


def chained(a):
    if 0 < a < 3:
        return 1
    return 0


def three(a):
    return min(a, 1, 2)


def default(a=1):
    return a


@pytest.mark.parametrize(
    "function",
    [
        *(variable_step, variable_shift, from_the_end, fraction, too_large),
        *(true_division, chained, three, default),
    ],
)
def test_other_python_is_refused(function):
    with pytest.raises(SyntaxError, match="not in the native subset"):
        native(function)(1)


OVERRUN = """
import numpy as np
from nsc.jit.loops import native

@native
def fill(out, count):
    for i in range(count):
        out[i] = i

fill(np.empty(3, np.int64), 3)
print("fits")
fill(np.empty(3, np.int64), 4)
"""


def test_the_checked_mode_finds_an_overrun(tmp_path):
    (script := tmp_path / "overrun.py").write_text(OVERRUN)
    checked = os.environ | {"NSC_CHECK_BOUNDS": "1"}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=checked)
    assert done.stdout == "fits\n"
    assert "fill reached for element 3 of an array of 3" in done.stderr
