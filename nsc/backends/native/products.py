"""Matrix products in tiles whose sums stay in registers."""

from __future__ import annotations

from dataclasses import astuple, dataclass

from nsc.backends.native.machine import Machine
from nsc.jit.code import Cell, Code, Pointer, Type, Unit, Whole

_CHAINS = 8  # independent sums that keep two multiply-add units busy


@dataclass(frozen=True, slots=True)
class TiledProduct:
    """`c = a @ b`, or `c += a @ b`, where `a` is `rows` by `inner`. The call gives one of these.

    The rows of `b` and `c` are scratch of this `width`, so whole vectors may be read and written.
    Element `(i, k)` of `a` lies at `i * row_step + k * inner_step`.
    """

    rows: int | None
    inner: int | None
    width: int
    row_step: int
    inner_step: int
    adds: bool = False

    def function(self, unit: Unit, machine: Machine) -> Code:
        """Takes `c`, `a`, `b` and the open size."""
        name = ".".join(["product", *map(str, astuple(self))])
        if name not in unit.functions:
            _TileWriter(self, machine, Code(unit, name, [machine.real] * 3, 1)).write()
        return unit.functions[name]


class _TileWriter:
    def __init__(self, product: TiledProduct, machine: Machine, code: Code) -> None:
        self.product, self.machine, self.code = product, machine, code
        self.rows: Whole = code.integers[0] if product.rows is None else product.rows
        self.inner: Whole = code.integers[0] if product.inner is None else product.inner

    def write(self) -> None:
        """The tallest tiles first, then lower and wider ones for the rows that are left."""
        vectors = self.machine.vectors(self.product.width)
        done: Whole = 0
        for height in (8, 4, 1) if self.machine.registers > 16 else (4, 2, 1):
            stop = self.rows & -height
            widest = min(_CHAINS, self.machine.registers * 3 // 4 // height)
            panel = -(-vectors // -(-vectors // widest))  # as few as may be, and even
            whole = vectors - vectors % panel
            with self.code.when(self.code.index(done) < stop):
                for start, end, span in ((0, whole, panel), (whole, vectors, vectors - whole or 1)):
                    for vector in self.code.range(start, end, span):
                        for row in self.code.range(done, stop, height):
                            self._tile(row, height, vector * self.machine.lanes, span)
            done = stop

    def _tile(self, row: Whole, height: int, column: Whole, span: int) -> None:
        code, product, lanes = self.code, self.product, self.machine.lanes
        pitch = self.machine.pitch(product.width)
        c, a, b = code.pointers
        c, a, b = c + row * pitch + column, a + row * product.row_step, b + column
        zero = code.constant(Type(self.machine.real, lanes), 0)
        cells = [(i, j) for i in range(height) for j in range(span)]
        # A small tile takes several terms at once, each into sums of its own.
        ways = max(1, min(_CHAINS // len(cells), product.inner or 1))
        sums = [{cell: Cell(zero) for cell in cells} for _ in range(ways)]

        def add_term(way: int, left: Pointer, right: Pointer) -> None:
            factors = [(right + j * lanes).load(lanes) for j in range(span)]
            for i in range(height):
                number = (left + i * product.row_step).load(1).spread(lanes)
                for j, factor in enumerate(factors):
                    sums[way][i, j].set(number.fma(factor, sums[way][i, j].get()))

        odd = (product.inner or 0) % ways
        for k in range(odd):
            add_term(k, a + k * product.inner_step, b + k * pitch)
        for first in code.range(odd, self.inner, ways):
            left, right = a + first * product.inner_step, b + first * pitch
            for way in range(ways):
                add_term(way, left + way * product.inner_step, right + way * pitch)
        for i, j in cells:
            total = sums[0][i, j].get()
            for others in sums[1:]:
                total = total + others[i, j].get()
            place = c + (i * pitch + j * lanes)
            place.add(total) if product.adds else place.store(total)
