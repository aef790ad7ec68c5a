"""The rows and links of one batch, and a place for what others derive from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from nsc.arrays import Ints
from nsc.indices.link import Link

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Frame:
    """What a plan's numbers stand for in one batch.

    The rows of a recursion are sorted by level. `levels` has, for each of its spaces, the first
    row of each level and the end of the last.
    """

    __slots__ = ("__weakref__", "_routes", "levels", "links", "sizes")

    def __init__(
        self, sizes: Sequence[int], links: Sequence[Link], levels: Mapping[int, Ints]
    ) -> None:
        self.sizes, self.links, self.levels = sizes, links, levels
        self._routes: dict[tuple[int, ...], Link] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.sizes, self.links, self.levels)

    def rows(self, space: int | None) -> int:
        return 1 if space is None else self.sizes[space]

    def levels_of(self, space: int | None) -> Ints:
        assert space is not None
        return self.levels[space]

    def twin(self) -> Frame:
        """The same rows and links, for deriving what need not be kept."""
        return Frame(self.sizes, self.links, self.levels)

    def link(self, route: tuple[int, ...], rows: int = 0) -> Link:
        """The links of a route as one. The empty route has to be told its `rows`."""
        if len(route) < 2:
            return self.links[route[0]] if route else Link.identity(rows)
        if route not in self._routes:
            self._routes[route] = reduce(Link.follow, (self.links[number] for number in route))
        return self._routes[route]


class PerFrame(Generic[K, V]):
    """Values that are derived once from each frame, so that later epochs reuse them.

    A value is freed with its frame or with this object, whichever goes first. So it must not
    refer to the frame.
    """

    def __init__(self) -> None:
        self._values: WeakKeyDictionary[Frame, dict[K, V]] = WeakKeyDictionary()

    def get(self, frame: Frame, key: K, make: Callable[[], V]) -> V:
        if (own := self._values.get(frame)) is None:
            own = self._values[frame] = {}
        if key not in own:
            own[key] = make()
        return own[key]
