"""Choose, for each batch, what of a program runs as native kernels besides its recursions.

Generating a kernel takes a fraction of a second, which only training on a large dataset repays.
The choice depends on the batch alone, never on earlier calls, so equal calls give equal bits.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

import torch

from nsc.backends.context import Setting
from nsc.backends.executable import Executable, fixed_nodes
from nsc.backends.frame import Frame
from nsc.backends.sums import work_by_order
from nsc.compiler import ir
from nsc.compiler.ir import Node, Program
from nsc.compiler.regions import fuse_regions, settle_sides
from nsc.compiler.schedule import schedule
from nsc.grounding.batch import Batch

FUSE = "fuse_regions"
HEAVY = 1 << 21  # multiply-adds of a product; a sum is heavy with 8 times as many additions
NARROWEST = 32  # torch is no faster for a product with fewer outputs than this
LARGEST_WEIGHT = 1 << 16  # elements; a larger one does not stay in the cache
NODES = range(8, 128)  # fewer save less than a kernel's call costs; more take too long to compile

Choices = tuple[tuple[bool, bool, bool], ...]  # per product or sum: see `_choose`


class Dispatcher:
    def __init__(
        self, program: Program, setting: Setting, live: Collection[int], fuse: bool
    ) -> None:
        self.program, self.setting, self.live = program, setting, live
        self._fuse = fuse and setting.native
        self._variants: dict[tuple[bool, Choices], Executable] = {}

    @cached_property
    def plain(self) -> Executable:
        """With kernels for the recursions alone."""
        steps = schedule(self.program, fuse=self.setting.native)
        return Executable(self.program, steps, self.setting, self.live)

    def for_batch(self, batch: Batch) -> Executable:
        if not (self._fuse and batch.plan.is_large and torch.is_grad_enabled()):
            return self.plain
        frame = Frame(batch.wiring)
        key = frame.derive(self, lambda: (batch.is_whole, self._choose(frame)))
        if key not in self._variants:
            self._variants[key] = self._fused(*key)
        return self._variants[key]

    @cached_property
    def _deciding(self) -> list[tuple[Node, list[int]]]:
        """The products and sums outside recursion, each with the links that its size follows."""
        return [
            (
                step,
                [n for read in ir.reads(step) for n in read.route if n not in self.program.narrow],
            )
            for step in self.plain.steps
            if isinstance(step, Node) and isinstance(step.op, ir.Linear | ir.LinearSum | ir.Reduce)
        ]

    def _choose(self, frame: Frame) -> Choices:
        """For each: whether its weight goes first, its product is heavy, and its sum is."""
        choices = []
        for node, links in self._deciding:
            rows, source = frame.rows(node.space), node.inputs[0]
            entries = max(rows, sum(frame.wiring.links[link].entries for link in links))
            weight = {ir.Linear: source.width, ir.LinearSum: node.inputs[-1].width}.get(
                type(node.op), 0
            )
            weight = weight and max(weight, NARROWEST * weight // node.width)
            first = False
            if isinstance(node.op, ir.LinearSum):
                sizes = (frame.rows(source.space), entries, rows), (source.width, node.width)
                before, after = work_by_order(*sizes, backward=True)
                first = before + HEAVY // 2 < after  # with a margin, so that batches agree
            choices.append(
                (first, rows * weight >= HEAVY, bool(links) and entries * node.width >= 8 * HEAVY)
            )
        return tuple(choices)

    def _fused(self, is_reused: bool, choices: Choices) -> Executable:
        from nsc.backends.native import supports

        chosen = {node: choice for (node, _), choice in zip(self._deciding, choices, strict=True)}
        program, former = settle_sides(self.program, {n: choice[0] for n, choice in chosen.items()})
        steps = schedule(program)
        kept = fixed_nodes(program, steps, self.live) if is_reused else set()

        def choice(node: Node) -> tuple[bool, bool, bool]:
            return chosen.get(former[node], (False, False, False))

        def can_join(node: Node) -> bool:
            if isinstance(node.op, ir.Linear) and node.inputs[0].width > LARGEST_WEIGHT:
                return False
            if isinstance(node.op, ir.Reduce) and node.op.how == "sum" and choice(node)[2]:
                return False  # torch's sparse product uses all threads, in both directions
            is_kept = node in kept and not isinstance(node.op, ir.Repeat)
            return node.space is not None and supports(node) and not is_kept

        def is_worth_it(body: Sequence[Node]) -> bool:
            heavy = any(isinstance(node.op, ir.Linear) and choice(node)[1] for node in body)
            return len(body) in NODES or (heavy and len(body) < NODES.stop)

        fused = fuse_regions(program, steps, can_join, is_worth_it)
        if not any(not isinstance(step, Node) and not step.states for step in fused):
            return self.plain
        return Executable(program, fused, self.setting, self.live)
