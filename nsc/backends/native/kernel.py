"""A loop as one differentiable torch operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from nsc.backends.modes import is_transformed
from nsc.backends.native.machine import Machine
from nsc.backends.native.operations import STAGES
from nsc.backends.native.plan import Plan
from nsc.backends.native.routine import Routine
from nsc.batching.frame import Frame
from nsc.compiler.ir import Call, Node
from nsc.compiler.schedule import Loop
from nsc.errors import BackendError

Fallback: TypeAlias = Callable[..., Sequence[Tensor]]

_REALS = {torch.float32: "float", torch.float64: "double"}


def supports(node: Node) -> bool:
    return type(node.op) in STAGES


def obstacle(loop: Loop) -> str | None:
    """Why the kernels cannot run this loop, if they cannot."""
    for node in loop.body:
        if isinstance(node.op, Call):
            return "it applies a torch module (F.module) inside the recursion"
        if not supports(node):
            return f"{type(node.op).__name__} has no native code"
    return None


class Kernel:
    """Code is generated at first use, for each set of inputs that want a gradient."""

    def __init__(self, loop: Loop, dtype: torch.dtype) -> None:
        reason = obstacle(loop) if dtype in _REALS else f"it computes in {dtype}"
        if reason:
            raise BackendError(f"a recursion cannot run natively: {reason}")
        self.loop, self.dtype = loop, dtype
        self._routines: dict[tuple[bool, ...], Routine] = {}
        # A state and the node that it stands for are one tensor.
        results = [loop.states.get(node, node) for node in loop.outputs]
        distinct = list(dict.fromkeys(results))
        self._positions = [distinct.index(node) for node in results]
        self._firsts = [results.index(node) for node in distinct]

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.loop, self.dtype)

    def __call__(
        self, frame: Frame, inputs: Sequence[Tensor], fallback: Fallback
    ) -> tuple[Tensor, ...]:
        """`fallback(*inputs)` gives the same by torch operations, for what only those can do."""
        if is_transformed():
            return tuple(fallback(*inputs))
        pairs = zip(self.loop.inputs, inputs, strict=True)
        tensors = [_checked(frame, node, tensor, self.dtype) for node, tensor in pairs]
        recording = torch.is_grad_enabled()
        wanted = tuple(recording and tensor.requires_grad for tensor in tensors)
        if wanted not in self._routines:
            machine = Machine.host(_REALS[self.dtype])
            self._routines[wanted] = Routine(Plan(self.loop, wanted), machine, self.dtype)
        routine = self._routines[wanted]

        def again(*tensors: Tensor) -> list[Tensor]:
            results = fallback(*tensors)
            return [results[position] for position in self._firsts]

        if any(wanted):
            outputs = _Recursion.apply((routine, frame, again, wanted), *tensors)
        else:
            outputs, _ = routine.forward(frame, tensors)
        return tuple(outputs[position] for position in self._positions)


def _checked(frame: Frame, node: Node, tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A uniform value may have any shape."""
    shape = (frame.rows(node.space), node.width)
    fits = tensor.numel() == node.width if node.space is None else tensor.shape == shape
    if not fits or not tensor.is_cpu:
        raise BackendError(
            f"a native kernel expects a tensor of shape {shape} on the CPU for {node.origin},"
            f" not {tuple(tensor.shape)} on {tensor.device}"
        )
    if tensor.dtype == dtype and tensor.is_contiguous() and not tensor.is_neg():
        return tensor
    return tensor.to(dtype).resolve_neg().contiguous()


def _needs_torch(seeds: Sequence[Tensor | None]) -> bool:
    """Whether this backward pass is itself differentiated, or runs on a batch of gradients."""
    return torch.is_grad_enabled() or not all(s is None or torch._C._has_storage(s) for s in seeds)


def _gradients_by_torch(
    function: Fallback,
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
    seeds: Sequence[Tensor | None],
) -> Sequence[Tensor | None]:
    """The gradients of the wanted inputs, through torch's record of `function`."""
    with torch.enable_grad():
        # One input may be computed from another. Aliases keep their gradients apart.
        aliases = [tensor.view_as(tensor) for tensor in inputs]
        pairs = zip(function(*aliases), seeds, strict=True)
        used = [(out, seed) for out, seed in pairs if seed is not None and out.requires_grad]
    sources = [alias for alias, flag in zip(aliases, wanted, strict=True) if flag]
    if not used:
        return [None] * len(sources)
    outputs, given = zip(*used, strict=True)
    return torch.autograd.grad(
        outputs, sources, given, create_graph=torch.is_grad_enabled(), allow_unused=True
    )


class _Recursion(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, setting: tuple[Any, ...], *inputs: Tensor) -> tuple[Tensor, ...]:
        routine, frame, _, _ = ctx.setting = setting
        outputs, saved = routine.forward(frame, inputs)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *outputs, saved)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        routine, frame, fallback, wanted = ctx.setting
        *values, saved = ctx.saved_tensors
        if _needs_torch(seeds):
            found = _gradients_by_torch(fallback, values[: len(wanted)], wanted, seeds)
        else:
            # Hooks on saved tensors, or a write to `.data`, may have changed what comes back.
            plan, dtype = routine.plan, routine.dtype
            pairs = zip((*plan.loop.inputs, *plan.outputs), values, strict=True)
            values = [_checked(frame, node, tensor, dtype) for node, tensor in pairs]
            given = {
                node: _checked(frame, node, seed, dtype)
                for node, seed in zip(plan.outputs, seeds, strict=True)
                if seed is not None and not seed._is_zerotensor()
            }
            found = routine.backward(frame, values, saved, given)
        gradients = iter(found)
        return None, *(next(gradients) if flag else None for flag in wanted)
