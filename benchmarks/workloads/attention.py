"""Self-attention with mean pooling, beside torch's fused kernel and its plain matrix products."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

import nsc
from benchmarks.contest import OURS, Contest
from benchmarks.training import Trainer, draws, nsc_trainer, whole
from benchmarks.workloads.synthetic import Sequences
from nsc.modules import AvgPooling, Linear, MultiheadAttention


def self_attention(count: int, steps: int, width: int, heads: int, batch: int) -> Contest:
    given = Sequences.random(count, steps, width), heads, batch
    return {
        OURS: partial(_ours, *given),
        "torch, fused attention": partial(_theirs, scaled_dot_product_attention, *given),
        "torch, matrix products": partial(_theirs, _by_products, *given),
    }


def _ours(data: Sequences, heads: int, batch: int) -> Trainer:
    width = data.values.shape[2]
    template = nsc.Template(MultiheadAttention(width, heads, "mixed", "x", "x", "x"))
    template += AvgPooling("mean", "mixed")
    template += Linear(width, 1, "y", "mean", arity=0, bias=True)
    model = nsc.compile(template)
    return nsc_trainer(model, model.ground(data.dataset()), batch)


def _theirs(attend: Callable[..., Tensor], data: Sequences, heads: int, batch: int) -> Trainer:
    x, y = torch.from_numpy(data.values), torch.from_numpy(data.targets)
    width = x.shape[2]
    before, after = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
    head = nn.Linear(width, 1)

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in draws(len(y), batch, shuffle):
            projected = before(x.index_select(0, rows)).unflatten(2, (3, heads, -1))
            query, value, key = projected.permute(2, 0, 3, 1, 4)
            mean = attend(query, key, value).mean(2).flatten(1)  # commutes with the next product
            yield head(after(mean)).squeeze(1), y[rows]

    thirds = [(before.weight, slice(n * width, (n + 1) * width)) for n in range(3)]
    return Trainer(thirds + whole(after.weight, *head.parameters()), steps)


def _by_products(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
