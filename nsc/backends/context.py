"""What an operation can know: of all the calls of a program, and of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nsc.backends.frame import Frame
from nsc.backends.sparse import Pattern
from nsc.compiler.ir import Route
from nsc.grounding.circuit import Table


@dataclass(frozen=True, slots=True)
class Setting:
    dtype: torch.dtype
    device: torch.device
    modules: Sequence[torch.nn.Module]
    native: bool

    @property
    def working(self) -> torch.dtype:
        """What values are computed in. Half precision can hold neither long sums nor counts."""
        return torch.float32 if self.dtype.itemsize < 4 else self.dtype


@dataclass(frozen=True, slots=True)
class Context:
    frame: Frame
    tables: Sequence[Table]
    parameters: Sequence[Tensor]
    device: torch.device

    def pattern(self, routes: tuple[Route, ...], sources: int) -> Pattern:
        """The entries of routes that all lead to one space of `sources` rows."""
        frame, device = self.frame, self.device

        def make() -> Pattern:
            return Pattern.joined([frame.link(r, sources) for r in routes], sources, device)

        return frame.derive((routes, sources, device), make)

    def entries(self, source: Tensor, route: Route) -> Tensor:
        return self.pattern((route,), len(source)).entries(source) if route else source
