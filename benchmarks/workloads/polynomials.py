"""A higher-order neural unit, beside its monomials and one matrix product.

Monomials depend on no weight, so on fixed data either side could keep them. This row is about
input that is new at each step: every batch is drawn afresh, and neither side keeps anything.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor, nn

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Problem, Trainer, draws, ours, whole
from benchmarks.workloads.synthetic import columns, normal
from nsc.modules import HONU


def honu(count: int, inputs: int, order: int, batch: int) -> Contest:
    given = normal(count, inputs), normal(count, seed=1), order, batch
    return {
        **ours(_ours, *given),
        "torch, a monomial per column": partial(_theirs, 1, *given),
        "torch, a monomial per row": partial(_theirs, 0, *given),
    }


def _ours(x: np.ndarray, y: np.ndarray, order: int, batch: int) -> Problem:
    values = columns(x)
    table = {"id": np.arange(len(x)), "y": y, **values}
    data = nsc.Dataset().add_facts("x", table, terms="id", values=list(values))
    data.add_queries("y", table, terms="id", target="y")
    model = nsc.compile(nsc.Template(HONU(x.shape[1], order, "y", "x")))
    return Problem(model, model.ground(data), batch)


def _theirs(axis: int, x: np.ndarray, y: np.ndarray, order: int, batch: int) -> Trainer:
    """Inputs and monomials lie along `axis`."""
    inputs, targets = nn.functional.pad(torch.from_numpy(x), (1, 0), value=1), torch.from_numpy(y)
    terms = list(combinations_with_replacement(range(inputs.shape[1]), order))
    first, *others = torch.tensor(terms).T.contiguous()
    weight = nn.Parameter(torch.empty(len(terms)))

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in draws(len(targets), batch, shuffle):
            part = inputs[rows] if axis else inputs[rows].T.contiguous()
            monomials = part.index_select(axis, first)
            for factor in others:
                monomials *= part.index_select(axis, factor)
            yield monomials @ weight if axis else weight @ monomials, targets[rows]

    return Trainer(whole(weight), steps)
