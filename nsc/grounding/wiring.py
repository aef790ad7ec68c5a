"""Spaces of rows and the links between them: the index arrays of a dataset or a batch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nsc.arrays import Ints, Mask, offsets_of, owners_of, ranges


@dataclass(frozen=True, slots=True, eq=False)
class Link:
    """For each row of one space, its *entries*: rows of another, in order.

    Row `i` has `index[offsets[i]:offsets[i + 1]]`. A *pointer* has no offsets and gives row `i`
    the one entry `index[i]`. No index stands for 0, 1, 2, ... up to `entries`. The arrays are
    contiguous.
    """

    offsets: Ints | None
    index: Ints | None
    entries: int

    @staticmethod
    def pointer(index: Ints) -> Link:
        return Link(None, index, len(index))

    @staticmethod
    def of(counts: Ints, index: Ints | None = None) -> Link:
        """From the number of entries of each row. A pointer if that is always 1."""
        if (counts == 1).all():
            return Link(None, index, len(counts))
        offsets = offsets_of(counts)
        return Link(offsets, index, int(offsets[-1]))

    @property
    def rows(self) -> int:
        return self.entries if self.offsets is None else len(self.offsets) - 1

    @property
    def is_identity(self) -> bool:
        return self.offsets is None and self.index is None

    def simplified(self) -> Link:
        """Without the arrays that only count up."""

        def needed(array: Ints | None) -> Ints | None:
            if array is None or not len(array) or array[-1] != len(array) - 1:
                return array
            return None if (array == np.arange(len(array))).all() else array

        return Link(needed(self.offsets), needed(self.index), self.entries)

    def targets(self) -> Ints:
        return np.arange(self.entries) if self.index is None else self.index

    def counts(self) -> Ints:
        return np.ones(self.entries, np.int64) if self.offsets is None else np.diff(self.offsets)

    def owners(self) -> Ints:
        """The row that each entry belongs to."""
        return np.arange(self.entries) if self.offsets is None else owners_of(self.offsets)

    def then(self, targets: Ints | None) -> Link:
        """This link, followed by a pointer with these targets."""
        if targets is None:
            return self
        index = targets[: self.entries] if self.index is None else targets[self.index]
        return Link(self.offsets, index, self.entries)

    def follow(self, other: Link) -> Link:
        """For each row, the entries that `other` gives its entries."""
        if other.offsets is None:
            return self.then(other.index)
        if self.index is not None or self.entries != other.rows:
            other = other.take(self.targets())
        if self.offsets is None or other.offsets is None:
            offsets = other.offsets if self.offsets is None else self.offsets
            return Link(offsets, other.index, other.entries)
        return Link(other.offsets[self.offsets], other.index, other.entries)

    def take(self, rows: Ints) -> Link:
        """The link of just these rows."""
        if self.offsets is None:
            return Link.pointer(rows if self.index is None else self.index[rows])
        counts = self.offsets[rows + 1] - self.offsets[rows]
        return Link.of(counts, ranges(self.offsets[rows], counts)).then(self.index)

    def where(self, keep: Mask) -> Link:
        """The link with just the entries that the mask keeps."""
        return Link.of(np.bincount(self.owners()[keep], minlength=self.rows), self.targets()[keep])


@dataclass(frozen=True, slots=True, eq=False)
class Wiring:
    sizes: list[int]  # rows per space
    links: list[Link]
    # Per space of a recursion, the first row of each level and the end of the last.
    levels: dict[int, Ints]
    derived: dict[Any, Any] = field(default_factory=dict)  # what the backends make of all this

    def __reduce__(self) -> tuple[Any, ...]:
        return Wiring, (self.sizes, self.links, self.levels)
