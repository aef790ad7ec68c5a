"""Choose, for each batch, what of a program runs as native kernels besides its recursions.

Generating a kernel takes a fraction of a second, which only training on a large dataset repays.
The choice depends on the batch alone, never on earlier calls, so equal calls give equal bits.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from nsc.backends.context import Setting
from nsc.backends.executable import Executable, fixed_nodes
from nsc.backends.sums import work_by_order
from nsc.batching.batch import Batch
from nsc.batching.frame import Frame, PerFrame
from nsc.compiler import ir
from nsc.compiler.ir import Node, Program
from nsc.compiler.regions import fuse_regions, settle_sides
from nsc.compiler.schedule import Loop, schedule
from nsc.tuning import TUNING

FUSE = "fuse_regions"
NARROWEST = 32  # torch is no faster for a product with fewer outputs than this


class Load(NamedTuple):
    """What a batch asks of one product or sum, so coarsely that most batches agree."""

    weight_first: bool = False
    heavy_product: bool = False
    heavy_sum: bool = False


class Dispatcher:
    def __init__(
        self, program: Program, setting: Setting, live: Collection[int], fuse: bool
    ) -> None:
        self.program, self.setting, self.live = program, setting, live
        self._fuse = fuse and setting.native
        self._loads = PerFrame[None, tuple[Load, ...]]()
        self._variants: dict[tuple[bool, tuple[Load, ...]], Executable] = {}

    @cached_property
    def plain(self) -> Executable:
        """With kernels for the recursions alone."""
        steps = schedule(self.program, fuse=self.setting.native)
        return Executable(self.program, steps, self.setting, self.live)

    def for_batch(self, batch: Batch) -> Executable:
        if not (self._fuse and batch.plan.is_large and torch.is_grad_enabled()):
            return self.plain
        frame = batch.frame
        loads = self._loads.get(
            frame, None, lambda: tuple(_load(frame, *each) for each in self._sized.items())
        )
        if (key := (batch.is_whole, loads)) not in self._variants:
            self._variants[key] = self._fused(
                batch.is_whole, dict(zip(self._sized, loads, strict=True))
            )
        return self._variants[key]

    @cached_property
    def _sized(self) -> dict[Node, list[int]]:
        """The products and sums outside recursion, each with its links that fan out."""
        return {
            step: [n for read in ir.reads(step) for n in read.route if n not in self.program.narrow]
            for step in self.plain.steps
            if isinstance(step, Node) and isinstance(step.op, ir.Linear | ir.LinearSum | ir.Reduce)
        }

    def _fused(self, is_reused: bool, loads: dict[Node, Load]) -> Executable:
        from nsc.backends.native import supports

        weight_first = {node: load.weight_first for node, load in loads.items()}
        program, former = settle_sides(self.program, weight_first)
        load_of = {node: loads.get(old, Load()) for node, old in former.items()}
        steps = schedule(program)
        kept = fixed_nodes(program, steps, self.live) if is_reused else set()

        def can_join(node: Node) -> bool:
            match node.op:
                case ir.Linear() if node.inputs[0].width > TUNING.largest_weight:
                    return False
                case ir.Reduce("sum") if load_of[node].heavy_sum:
                    return False  # torch's sparse product uses all threads, in both directions
                case ir.Repeat():
                    return True
            return node.space is not None and supports(node) and node not in kept

        def is_worth_it(body: Sequence[Node]) -> bool:
            heavy = any(isinstance(n.op, ir.Linear) and load_of[n].heavy_product for n in body)
            return (heavy or len(body) >= TUNING.shortest_region) and len(
                body
            ) <= TUNING.longest_region

        fused = fuse_regions(program, steps, can_join, is_worth_it)
        if not any(isinstance(step, Loop) and not step.states for step in fused):
            return self.plain
        return Executable(program, fused, self.setting, self.live)


def _load(frame: Frame, node: Node, links: Sequence[int]) -> Load:
    rows = frame.rows(node.space)
    entries = max(rows, sum(frame.links[link].entries for link in links))
    heavy_sum = bool(links) and entries * node.width >= TUNING.heavy_sum
    if isinstance(node.op, ir.Reduce):
        return Load(heavy_sum=heavy_sum)
    source = node.inputs[1 if isinstance(node.op, ir.Linear) else 0]
    heavy_product = rows * source.width * max(node.width, NARROWEST) >= TUNING.heavy_product
    if isinstance(node.op, ir.Linear):
        return Load(heavy_product=heavy_product)
    sizes = (frame.rows(source.space), entries, rows), (source.width, node.width)
    weight_first, sum_first = work_by_order(*sizes, backward=True)
    return Load(weight_first + TUNING.heavy_product / 2 < sum_first, heavy_product, heavy_sum)
