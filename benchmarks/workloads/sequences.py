"""Recurrent layers with a loss on the last state, beside torch.nn's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

import nsc
from benchmarks.contest import OURS, Contest
from benchmarks.training import Place, Trainer, draws, nsc_trainer, whole
from benchmarks.workloads.synthetic import Sequences, recurrent_template
from nsc.modules import GRU, LSTM

LastState = Callable[[nn.RNNBase, Tensor, Tensor], Tensor]  # of a layer, steps and lengths


def gru(count: int, steps: int, inputs: int, hidden: int, batch: int) -> Contest:
    given = Sequences.random(count, steps, inputs), hidden, batch
    return {
        OURS: partial(_ours, GRU, *given),
        "torch.nn.GRU": partial(_theirs, nn.GRU, _even, *given),
    }


def lstm(count: int, steps: int, inputs: int, hidden: int, batch: int) -> Contest:
    given = Sequences.random(count, steps, inputs), hidden, batch
    return {
        OURS: partial(_ours, LSTM, *given),
        "torch.nn.LSTM": partial(_theirs, nn.LSTM, _even, *given),
    }


def ragged_gru(
    count: int, shortest: int, steps: int, inputs: int, hidden: int, batch: int
) -> Contest:
    given = Sequences.random(count, steps, inputs, shortest), hidden, batch
    return {
        OURS: partial(_ours, GRU, *given),
        "torch.nn.GRU, padded": partial(_theirs, nn.GRU, _padded, *given),
        "torch.nn.GRU, packed": partial(_theirs, nn.GRU, _packed, *given),
    }


def _ours(layer: Any, data: Sequences, hidden: int, batch: int) -> Trainer:
    model = nsc.compile(recurrent_template(layer, data.values.shape[2], hidden))
    return nsc_trainer(model, model.ground(data.dataset()), batch)


def _theirs(layer: Any, last: LastState, data: Sequences, hidden: int, batch: int) -> Trainer:
    x = torch.from_numpy(data.values).transpose(0, 1).contiguous()  # as torch's layers work
    lengths, y = torch.from_numpy(data.lengths), torch.from_numpy(data.targets)
    rnn, head = layer(x.shape[2], hidden), nn.Linear(hidden, 1)

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in draws(len(y), batch, shuffle):
            own = lengths[rows]
            state = last(rnn, x[: int(own.max())].index_select(1, rows), own)
            yield head(state).squeeze(1), y[rows]

    places = gru_places if layer is nn.GRU else _lstm_places
    return Trainer(places(*rnn.parameters()) + whole(*head.parameters()), steps)


def _even(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    last = rnn(x)[1]
    return (last[0] if isinstance(last, tuple) else last)[0]


def _padded(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    return rnn(x)[0][lengths - 1, torch.arange(len(lengths))]


def _packed(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    return rnn(pack_padded_sequence(x, lengths, enforce_sorted=False))[1][0]


def gru_places(from_x: Tensor, from_h: Tensor, bias_x: Tensor, bias_h: Tensor) -> list[Place]:
    """Where the weights of nsc's GRU are, among gates that are stacked as in torch."""
    r, z, n = _gates(from_h)
    matrices = [(from_x, r), (from_h, r), (from_x, z), (from_h, z), (from_h, n), (from_x, n)]
    return [*matrices, (bias_x, r), (bias_x, z), (bias_h, n), (bias_x, n)]


def _lstm_places(from_x: Tensor, from_h: Tensor, bias_x: Tensor, bias_h: Tensor) -> list[Place]:
    i, f, n, o = _gates(from_h)
    matrices = [(matrix, gate) for gate in (i, f, o, n) for matrix in (from_x, from_h)]
    with torch.no_grad():  # one bias stands for both, so the other need not be learnt
        bias_h.zero_().requires_grad_(False)
    return matrices + [(bias_x, gate) for gate in (i, f, o, n)]


def _gates(from_h: Tensor) -> list[slice]:
    rows, hidden = from_h.shape
    return [slice(start, start + hidden) for start in range(0, rows, hidden)]
