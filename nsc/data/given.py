"""The user's tensors, and the parameters behind them.

A view of a parameter, such as one of its rows, follows it. A tensor that was computed from a
parameter cannot, but it can tell that it has fallen behind.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class _ParameterView(NamedTuple):
    position: int  # among the given tensors
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int  # from the start of its parameter


class GivenTensors:
    """A series of tensors, in which the views of parameters are made again when they break.

    Torch breaks the views of `unbind` and `split` when their parameter is updated, and all views
    when it gets other memory, as from `module.to`.
    """

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = list(tensors)
        views: dict[Tensor, list[_ParameterView]] = {}
        computed = []
        for position, tensor in enumerate(tensors):
            base = tensor._base
            if base is not None and _is_parameter(base) and base.is_contiguous():
                offset = int(tensor.storage_offset() - base.storage_offset())
                views.setdefault(base, []).append(
                    _ParameterView(position, tensor.shape, tensor.stride(), offset)
                )
            elif tensor.requires_grad and not tensor.is_leaf:
                computed.append(tensor)
        self._views = list(views.items())
        self._stamps: list[tuple[int, int] | None] = [_stamp(base) for base in views]
        self._inputs = [(leaf, _stamp(leaf)) for leaf in _leaves(computed)]

    def __getstate__(self) -> dict[str, Any]:
        """A copy has views of the copies of the parameters."""
        tensors: list[Tensor | None] = list(self._tensors)
        for view in (view for _, views in self._views for view in views):
            tensors[view.position] = None
        stamps = [None] * len(self._views)
        return {**vars(self), "_tensors": tensors, "_stamps": stamps, "_inputs": []}

    @property
    def can_fall_behind(self) -> bool:
        return bool(self._inputs)

    def has_fallen_behind(self) -> bool:
        """Whether a parameter has changed since one of the tensors was computed from it."""
        return any(_stamp(leaf) != stamp for leaf, stamp in self._inputs)

    def now(self) -> list[Tensor]:
        for number, (base, views) in enumerate(self._views):
            if (stamp := _stamp(base)) != (old := self._stamps[number]):
                has_moved = old is None or old[0] != stamp[0]
                for view in views:
                    if has_moved or _is_broken(self._tensors[view.position]):
                        self._tensors[view.position] = _made(base, view)
                self._stamps[number] = stamp
        return self._tensors


def _is_parameter(tensor: Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)


def _stamp(tensor: Tensor) -> tuple[int, int]:
    """Where its memory is, and how often torch has written there."""
    try:
        return tensor.data_ptr(), tensor._version
    except RuntimeError:  # it has no memory of its own, as under `torch.func`
        return 0, 0


def _is_broken(view: Tensor) -> bool:
    try:
        _ = view.grad_fn
    except RuntimeError:
        return True
    return False


def _made(base: Tensor, view: _ParameterView) -> Tensor:
    with torch.inference_mode(False), torch.enable_grad():
        whole = base.contiguous()
        return whole.as_strided(view.shape, view.strides, whole.storage_offset() + view.offset)


def _leaves(tensors: Iterable[Tensor]) -> list[Tensor]:
    """The tensors that the gradients of these would reach."""
    pending: list[Any] = [tensor.grad_fn for tensor in tensors]
    seen, found = set(), []
    while pending:
        if (step := pending.pop()) is not None and step not in seen:
            seen.add(step)
            pending += [following for following, _ in step.next_functions]
            if hasattr(step, "variable"):
                found.append(step.variable)
    return found
