"""One pass over a graph, each node after those that it waits for."""

import numpy as np

from nsc.arrays import Ints, offsets_of
from nsc.grounding.numbering import group
from nsc.jit.loops import native


def propagate(needed: Ints, sources: Ints, targets: Ints, lengths: Ints | None = None) -> Ints:
    """Reach each node once `needed` of its incoming edges come from reached nodes.

    Gives -1 for a node that is never reached, and for the others the longest path to them.
    """
    counts, order = group(sources, len(needed))
    lengths = np.zeros(len(targets), np.int64) if lengths is None else lengths
    if order is not None:
        targets, lengths = targets[order], lengths[order]
    missing, (depths, queue) = needed.copy(), np.zeros((2, len(needed)), np.int64)
    _propagate(len(needed), missing, offsets_of(counts), targets, lengths, depths, queue)
    depths[missing > 0] = -1
    return depths


@native
def _propagate(
    count: int,
    missing: Ints,
    offsets: Ints,
    targets: Ints,
    lengths: Ints,
    depths: Ints,
    queue: Ints,
) -> int:
    reached = 0
    for node in range(count):
        if missing[node] == 0:
            queue[reached] = node
            reached += 1
    done = 0
    while done < reached:
        node = queue[done]
        done += 1
        for edge in range(offsets[node], offsets[node + 1]):
            target = targets[edge]
            depths[target] = max(depths[target], depths[node] + lengths[edge])
            missing[target] -= 1
            if missing[target] == 0:
                queue[reached] = target
                reached += 1
    return reached
