"""Self-attention with mean pooling, beside torch's fused kernel and its plain matrix products."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Problem, Trainer, draws, ours, whole
from benchmarks.workloads.synthetic import Sequences
from nsc.modules import AvgPooling, Linear, MultiheadAttention


def self_attention(
    count: int, steps: int, width: int, heads: int, batch: int, shortest: int | None = None
) -> Contest:
    """With `shortest`, the lengths differ and attention is causal."""
    given = Sequences.random(count, steps, width, shortest), heads, batch, shortest is not None
    return {
        **ours(_ours, *given),
        "torch, fused attention": partial(_theirs, scaled_dot_product_attention, *given),
        "torch, matrix products": partial(_theirs, _by_products, *given),
    }


def _ours(data: Sequences, heads: int, batch: int, causal: bool) -> Problem:
    width = data.values.shape[2]
    template = nsc.Template(MultiheadAttention(width, heads, "mixed", "x", "x", "x", causal=causal))
    template += AvgPooling("mean", "mixed")
    template += Linear(width, 1, "y", "mean", arity=0, bias=True)
    model = nsc.compile(template)
    return Problem(model, model.ground(data.dataset()), batch)


def _theirs(
    attend: Callable[..., Tensor], data: Sequences, heads: int, batch: int, causal: bool
) -> Trainer:
    """A batch is padded to its longest sequence. No causal step sees the padding after it."""
    x, lengths, y = map(torch.from_numpy, data)
    shares = (torch.arange(x.shape[1]) < lengths[:, None]) / lengths[:, None]
    width = x.shape[2]
    before, after = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
    head = nn.Linear(width, 1)

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in draws(len(y), batch, shuffle):
            longest = int(lengths[rows].max()) if causal else None
            projected = before(x[:, :longest].index_select(0, rows)).unflatten(2, (3, heads, -1))
            query, value, key = projected.permute(2, 0, 3, 1, 4)
            mixed = attend(query, key, value, is_causal=causal)
            # The mean commutes with the next product.
            mean = shares[rows, None, None, :longest] @ mixed if causal else mixed.mean(2)
            yield head(after(mean.flatten(1))).squeeze(1), y[rows]

    thirds = [(before.weight, slice(n * width, (n + 1) * width)) for n in range(3)]
    return Trainer(thirds + whole(after.weight, *head.parameters()), steps)


def _by_products(query: Tensor, key: Tensor, value: Tensor, is_causal: bool) -> Tensor:
    scores = query * query.shape[-1] ** -0.5 @ key.mT
    if is_causal:
        scores += torch.full(scores.shape[-2:], -torch.inf).triu_(1)
    return scores.softmax(-1) @ value
