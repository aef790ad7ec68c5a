"""The GRU and its cell."""

from dataclasses import replace

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted
from nsc.modules.steps import Steps


class GRUCell(Adapted, modules.GRUCell):
    pass


class GRU(Adapted, modules.GRU):
    """Its steps are always 1, 2, ...: `next_name` is accepted and has no effect."""

    def walk(self) -> Steps:
        return replace(super().walk(), next_name=None)
