"""A batch's index arrays, in the forms that the backends ask for."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import reduce
from typing import TypeVar

from nsc.arrays import Ints
from nsc.compiler.ir import Route
from nsc.grounding.wiring import Link, Wiring

T = TypeVar("T")


class Frame:
    """What is derived here stays with the batch, so it is derived once for all epochs."""

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self._derived = wiring.derived

    def rows(self, space: int | None) -> int:
        return 1 if space is None else self.wiring.sizes[space]

    def levels(self, space: int | None) -> Ints:
        assert space is not None
        return self.wiring.levels[space]

    def link(self, route: Route, rows: int = 0) -> Link:
        """The links of a route as one. The empty route has to be told its `rows`."""
        if len(route) < 2:
            return self.wiring.links[route[0]] if route else Link(None, None, rows)
        links = (self.wiring.links[number] for number in route)
        return self.derive(route, lambda: reduce(Link.follow, links))

    def derive(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]
