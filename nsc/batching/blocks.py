"""Find the *blocks* of a wiring: runs of rows that a batch needs all of, or none.

Such are the steps of a sequence whose last state is read, or the nodes of a graph that is pooled.
A row belongs to the same *owner* as its readers if they all have one, and else owns itself. Every
path from a query to a row passes through its owner, and the owner leads to it. So a batch needs
the row just if it needs the owner, and neighbouring rows with one owner are a block.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from nsc.arrays import Ints, offsets_of, owners_of
from nsc.indices.index import Index, Listed, identity, item
from nsc.indices.link import Link
from nsc.indices.sorting import run_starts
from nsc.indices.wiring import OFFSETS, TABLE, TARGET, TARGETS, LinkRecords, Wiring
from nsc.jit.loops import native
from nsc.tuning import TUNING


def single_rows(wiring: Wiring) -> list[Index]:
    """The bounds of blocks of one row each."""
    return [identity(size + 1) for size in wiring.sizes]


def owners_in(wiring: Wiring, groups: Mapping[int, Ints] | None = None) -> list[Ints]:
    """For each space, a number for the owner of each row.

    For spaces that no link leads to, `groups` may tell which rows are always needed together.
    """
    records, firsts = LinkRecords(wiring), offsets_of(np.array(wiring.sizes, np.int64))
    readers, owners = np.zeros((2, firsts[-1]), np.int64)
    for space, numbers in (groups or {}).items():
        owners[firsts[space] : firsts[space + 1]] = -1 - numbers
    stack = np.empty(2 * firsts[-1], np.int64)
    _find_owners(records.links, records.starts, firsts, len(wiring.sizes), readers, owners, stack)
    return np.split(owners, firsts[1:-1])


def blocks_of(owners: Ints) -> Index:
    """Where the blocks of a space start, and where the last one ends."""
    starts = run_starts([owners], len(owners))
    if np.count_nonzero(starts) * TUNING.smallest_block > len(owners):
        return identity(len(owners) + 1)
    return Listed(np.append(np.flatnonzero(starts), len(owners))).compact()


def between_blocks(wiring: Wiring, bounds: Sequence[Index]) -> Wiring:
    """A wiring with a row for each block, which reads the blocks that the block's rows read."""
    links, ends = [], [ends for ends in wiring.ends if ends[1] != TABLE]
    for link, (reader, source) in zip(wiring.links, wiring.ends, strict=True):
        if source == TABLE:
            continue
        link = Link(link.offsets.take(bounds[reader]), link.targets)
        if not bounds[source].is_identity:
            link = link.then(Listed(owners_of(bounds[source].array())))
        if not link.is_pointer:
            is_new = np.append(run_starts([link.targets.array()], link.entries), True)
            is_new[link.offsets.array()] = True
            link = link.where(is_new[:-1])
        links.append(link)
    return Wiring([own.size - 1 for own in bounds], links, ends)


@native
def _find_owners(
    links: Ints, starts: Ints, firsts: Ints, spaces: int, readers: Ints, owners: Ints, stack: Ints
) -> None:
    """Rows are counted through all spaces, and each is visited after all its readers.

    An owner is such a number plus one, or a group's, below 0. `readers` has how many of a row's
    are still to come, and -1 once it was visited.
    """
    for space in range(spaces):
        size = firsts[space + 1] - firsts[space]
        for k in range(starts[space], starts[space + 1]):
            if links[k][TARGET] != TABLE:
                for entry in range(item(links[k], OFFSETS, size)):
                    readers[firsts[links[k][TARGET]] + item(links[k], TARGETS, entry)] += 1
    for root in range(spaces - 1, -1, -1):
        for start in range(firsts[root], firsts[root + 1]):
            if readers[start]:
                continue
            if not owners[start]:
                owners[start] = start + 1
            stack[0] = root
            stack[1] = start
            top = 2
            while top:
                top -= 2
                space = stack[top]
                owner = owners[stack[top + 1]]
                readers[stack[top + 1]] = -1
                row = stack[top + 1] - firsts[space]
                for k in range(starts[space], starts[space + 1]):
                    link = links[k]
                    if link[TARGET] == TABLE:
                        continue
                    for entry in range(item(link, OFFSETS, row), item(link, OFFSETS, row + 1)):
                        source = firsts[link[TARGET]] + item(link, TARGETS, entry)
                        if not owners[source]:
                            owners[source] = owner
                        elif owners[source] != owner:
                            owners[source] = source + 1
                        readers[source] -= 1
                        if not readers[source]:
                            stack[top] = link[TARGET]
                            stack[top + 1] = source
                            top += 2
