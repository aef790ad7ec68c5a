"""The memory of one thread's share of a call, as Python fills it and generated code finds it.

The code gets one *table* of integers: the addresses of all arrays whose size the batch decides.
Everything of fixed size lies at a fixed offset in the thread's *scratch*.
"""

from __future__ import annotations

from collections.abc import Hashable

from nsc.backends.native.machine import Machine
from nsc.backends.native.plan import Plan
from nsc.compiler.ir import Linear, Node
from nsc.jit.code import Code, Pointer, Value, Whole


class Layout:
    """Of one direction, forward or backward.

    With `long`, the code is for batches whose links make long sums, and adds those in doubles:
    forward the entries of a row, backward the gradients of the rows that links lead to.
    """

    def __init__(self, plan: Plan, machine: Machine, backward: bool, long: bool = False) -> None:
        self.plan, self.machine, self.backward, self.long = plan, machine, backward, long
        self.doubled = plan.linked if backward and long else set()  # their gradients are doubles
        entries: list[Hashable] = ["part", "scratch", "depth"]
        entries += [(kind, space) for space in plan.spaces for kind in ("levels", "parts")]
        entries += [(kind, route) for route in plan.routes for kind in ("offsets", "index")]
        entries += [("values", node) for node in (*plan.loop.inputs, *plan.outputs, *plan.saved)]
        if backward:
            entries += [("gradient", node) for node in (*plan.carried, *plan.wanted)]
        self.slots = {entry: slot for slot, entry in enumerate(entries)}
        self.scratch_size = 0  # in numbers; it grows while the code is written
        self._offsets: dict[Hashable, int] = {}

        # A block's scratch should stay in the first cache, unless the weights do not fit there
        # anyway. Then more rows a block mean fewer passes over them.
        weights = sum(n.inputs[0].width for n in plan.loop.body if isinstance(n.op, Linear))
        self.block_rows = 64 if weights * machine.itemsize > 32768 else 32

    def offset(self, key: Hashable, size: int) -> int:
        if key not in self._offsets:
            self._offsets[key] = self.scratch_size
            self.scratch_size += size
        return self._offsets[key]


class Memory:
    """Inside a function whose first argument is the table."""

    def __init__(self, layout: Layout, code: Code) -> None:
        self.layout, self.code = layout, code
        self.plan, self.machine = layout.plan, layout.machine
        self.table = Pointer(code, "i64", code.pointers[0].name, fixed=True)

    def integer(self, key: Hashable) -> Value:
        return self.table[self.layout.slots[key]]

    def integers(self, *key: Hashable) -> Pointer:
        return (self.table + self.layout.slots[key]).follow("i64", fixed=True)

    def reals(self, kind: str, node: Node) -> Pointer:
        is_double = kind == "gradient" and node in self.layout.doubled
        slot = self.table + self.layout.slots[kind, node]
        return slot.follow("double" if is_double else self.machine.real)

    def doubles(self, key: Hashable, count: int) -> Pointer:
        """So many doubles in scratch."""
        return self.matrix(key, 1, count * 8 // self.machine.itemsize).of("double")

    def matrix(self, key: Hashable, rows: int, width: int, row: Whole = 0) -> Pointer:
        """A row of a matrix in scratch. Its rows are `machine.pitch(width)` apart."""
        pitch = self.machine.pitch(width)
        scratch = (self.table + self.layout.slots["scratch"]).follow(self.machine.real)
        return scratch + self.layout.offset(key, rows * pitch) + row * pitch
