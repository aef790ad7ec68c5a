"""Each node outside a loop as a function of one call and its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nsc.backends.folds import fold
from nsc.backends.frame import Frame
from nsc.backends.rowwise import rowwise
from nsc.backends.sparse import Sparse
from nsc.compiler import ir
from nsc.compiler.ir import Node, Route
from nsc.grounding.circuit import Table

# A matrix product does this many multiplications in the time that adding one element takes.
MULTIPLICATIONS_PER_ADDITION = 8


@dataclass(frozen=True, slots=True)
class Setting:
    """What all calls of an executable have in common."""

    dtype: torch.dtype
    device: torch.device
    modules: Sequence[torch.nn.Module]
    native: bool


@dataclass(frozen=True, slots=True)
class Context:
    """One call."""

    frame: Frame
    tables: Sequence[Table]
    parameters: Sequence[Tensor]
    device: torch.device

    def sparse(self, route: Route, sources: int) -> Sparse:
        frame, device = self.frame, self.device
        return frame.derive(
            (route, sources, device), lambda: Sparse(frame.link(route), sources, device)
        )

    def entries(self, source: Tensor, route: Route) -> Tensor:
        return self.sparse(route, len(source)).entries(source) if route else source

    def sum(
        self,
        source: Tensor,
        route: Route,
        scale: Tensor | None = None,
        scale_route: Route | None = None,
    ) -> Tensor:
        if scale is not None:
            scale = self.entries(scale, scale_route or ())
        if route:
            return self.sparse(route, len(source)).times(source, scale)
        return source if scale is None else source * scale


Operation: TypeAlias = Callable[..., Tensor]


def operation(node: Node, setting: Setting) -> Operation:
    dtype, device, space, width = setting.dtype, setting.device, node.space, node.width
    match node.op:
        case ir.Parameter(number):
            return lambda call: call.parameters[number].reshape(1, width)
        case ir.Constant(values):
            constant = torch.tensor(values.array, dtype=dtype, device=device)[None]
            return lambda call: constant
        case ir.Data(table, link):
            return lambda call: call.tables[table].select(call.sparse((link,), 0).index, dtype)
        case ir.Lookup(link):
            return lambda call, table: call.sum(table.reshape(-1, width), (link,))
        case ir.Count(links):
            return lambda call: _count(call.frame, links, space).to(device, dtype)
        case ir.Mask(p):
            return lambda call: _mask((call.frame.rows(space), width), p, dtype, device)
        case ir.State():
            return lambda call, value: value
        case ir.Repeat():
            return lambda call, row: row.expand(call.frame.rows(space), width)
        case ir.Gather(route):
            return lambda call, source: call.sum(source, route)
        case ir.Stack(route):
            return lambda call, source: call.entries(source, route).reshape(-1, width)
        case ir.Reduce(how, routes):
            if how == "sum":
                return lambda call, *inputs: _sum(call, routes, inputs)
            return lambda call, *inputs: _fold(call, how, routes, inputs, call.frame.rows(space))
        case ir.LinearSum():
            op = node.op
            return lambda call, weight, *inputs: _linear_sum(
                call, op, weight.reshape(width, -1), *inputs
            )
    function = rowwise(node, device, setting.modules)
    return lambda call, *inputs: function(*inputs)


def _count(frame: Frame, links: Sequence[int], space: int | None) -> Tensor:
    counts = sum((frame.link((link,)).counts() for link in links), np.zeros(frame.rows(space)))
    return torch.from_numpy(counts)[:, None]


def _mask(shape: tuple[int, int], p: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    kept = torch.rand(shape, device=device, dtype=torch.float32).ge_(p).to(dtype)
    return kept.div_(1 - p) if p < 1 else kept


def _sum(
    call: Context, routes: Sequence[tuple[Route, Route | None]], inputs: Sequence[Tensor]
) -> Tensor:
    given, total = iter(inputs), None
    for route, scale_route in routes:
        term = call.sum(
            next(given), route, None if scale_route is None else next(given), scale_route
        )
        total = term if total is None else total + term
    assert total is not None
    return total


def _fold(
    call: Context,
    how: ir.Reduction,
    routes: Sequence[tuple[Route, Route | None]],
    inputs: Sequence[Tensor],
    rows: int,
) -> Tensor:
    entries, owners = [], []
    for (route, _), source in zip(routes, inputs, strict=True):
        entries.append(call.entries(source, route))
        owners.append(
            call.sparse(route, len(source)).owners
            if route
            else torch.arange(rows, device=call.device)
        )
    if len(entries) == 1:
        return fold(how, entries[0], owners[0], rows)
    return fold(how, torch.cat(entries), torch.cat(owners), rows)


def _linear_sum(
    call: Context, op: ir.LinearSum, weight: Tensor, source: Tensor, scale: Tensor | None = None
) -> Tensor:
    link, (outputs, inputs) = call.frame.link(op.route), weight.shape
    additions = MULTIPLICATIONS_PER_ADDITION * link.entries
    # A sum of values that want no gradient has no backward pass.
    first = len(source) * inputs * outputs + additions * outputs
    last = link.rows * inputs * outputs + additions * inputs * (1 if source.requires_grad else 0.5)
    if first < last:
        return call.sum(functional.linear(source, weight), op.route, scale, op.scale_route)
    return functional.linear(call.sum(source, op.route, scale, op.scale_route), weight)
