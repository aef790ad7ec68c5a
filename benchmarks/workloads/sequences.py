"""Recurrent layers with a loss on the last state, beside torch.nn's and JAX."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

import nsc
from benchmarks.contest import Contest
from benchmarks.training import Place, Problem, Trainer, draws, ours, whole
from benchmarks.workloads.synthetic import Sequences, recurrent_template
from benchmarks.xla import in_jax
from nsc import R, Transformation, V
from nsc.modules import GRU, LSTM, Linear

LastState = Callable[[nn.RNNBase, Tensor, Tensor], Tensor]  # of a layer, steps and lengths


def gru(count: int, steps: int, inputs: int, hidden: int, batch: int, search: bool) -> Contest:
    given = Sequences.random(count, steps, inputs), hidden, batch
    theirs = partial(_theirs, nn.GRU, _even, *given)
    return {**ours(_ours, GRU, *given), "torch.nn.GRU": theirs, **_jax("gru", theirs, search)}


def lstm(
    count: int, steps: int, inputs: int, hidden: int, batch: int, search: bool | None = None
) -> Contest:
    """JAX takes part if it is told whether to search."""
    given = Sequences.random(count, steps, inputs), hidden, batch
    theirs = partial(_theirs, nn.LSTM, _even, *given)
    jax = {} if search is None else _jax("lstm", theirs, search)
    return {**ours(_ours, LSTM, *given), "torch.nn.LSTM": theirs, **jax}


def ragged_gru(
    count: int, shortest: int, steps: int, inputs: int, hidden: int, batch: int, search: bool
) -> Contest:
    given = Sequences.random(count, steps, inputs, shortest), hidden, batch
    padded = partial(_theirs, nn.GRU, _padded, *given)
    return {
        **ours(_ours, GRU, *given),
        "torch.nn.GRU, padded": padded,
        "torch.nn.GRU, packed": partial(_theirs, nn.GRU, _packed, *given),
        **_jax("gru", padded, search),
    }


def own_cell(count: int, steps: int, inputs: int, hidden: int, batch: int, search: bool) -> Contest:
    given = Sequences.random(count, steps, inputs), hidden, batch
    theirs = partial(_theirs, _GatedCell, _even, *given)
    return {
        **ours(_own_rules, *given),
        "torch, a loop over steps": theirs,
        **_jax("gated", theirs, search),
    }


def _ours(layer: Any, data: Sequences, hidden: int, batch: int) -> Problem:
    model = nsc.compile(recurrent_template(layer, data.values.shape[2], hidden))
    return Problem(model, model.ground(data.dataset()), batch)


def _own_rules(data: Sequences, hidden: int, batch: int) -> Problem:
    """A minimal gated unit: one gate both resets the state and says how much of it is new."""
    _, steps, inputs = data.values.shape
    x, h, follows = R.x(V.T)[hidden, inputs], R.h(V.Z), R.special.next(V.Z, V.T)
    f, kept, n, square = R.f(V.T), R.kept(V.T), R.n(V.T), (hidden, hidden)
    template = nsc.Template(R.h(0)[[0.0] * hidden].fixed())
    template += (f <= (x, h[square], R.bias_f, follows)) | [Transformation.SIGMOID]
    template += kept <= (f * h, follows)
    template += (n <= (R.x(V.T)[hidden, inputs], kept[square], R.bias_n)) | [Transformation.TANH]
    template += R.h(V.T) <= (-f * h, f * n, follows)  # in a rule, -f is 1 - f
    template += R.bias_f[hidden,], R.bias_n[hidden,]
    template += R.last <= R.h(steps)
    template += Linear(hidden, 1, "y", "last", arity=0, bias=True)
    model = nsc.compile(template)
    return Problem(model, model.ground(data.dataset()), batch)


class _GatedCell(nn.Module):
    """The same unit, called like torch's recurrent layers."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.from_x, self.from_h = (
            nn.Linear(inputs, 2 * hidden),
            nn.Linear(hidden, 2 * hidden, False),
        )

    def forward(self, x: Tensor) -> tuple[None, Tensor]:
        to_gate, to_new = self.from_h.weight.T.chunk(2, 1)
        h = x.new_zeros(x.shape[1], len(to_gate))
        for x_f, x_n in zip(*self.from_x(x).chunk(2, 2), strict=True):
            f = torch.addmm(x_f, h, to_gate).sigmoid_()
            h = torch.lerp(h, torch.addmm(x_n, f * h, to_new).tanh_(), f)
        return None, h[None]


def _jax(cell: str, theirs: partial[Trainer], search: bool) -> Contest:
    """With the data and the first weights of a torch baseline."""

    def arguments() -> tuple[Any, ...]:
        trainer, (*_, data, _, batch) = theirs(), theirs.args
        numbers = {parameter: number for number, parameter in enumerate(trainer.parameters)}
        places = [(numbers[parameter], index) for parameter, index in trainer.places]
        return cell, [weight.detach().numpy() for weight in numbers], places, tuple(data), batch

    return in_jax(arguments, search)


def _theirs(layer: Any, last: LastState, data: Sequences, hidden: int, batch: int) -> Trainer:
    x = torch.from_numpy(data.values).transpose(0, 1).contiguous()  # as torch's layers work
    lengths, y = torch.from_numpy(data.lengths), torch.from_numpy(data.targets)
    rnn, head = layer(x.shape[2], hidden), nn.Linear(hidden, 1)

    def steps(shuffle: bool) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in draws(len(y), batch, shuffle):
            own = lengths[rows]
            state = last(rnn, x[: int(own.max())].index_select(1, rows), own)
            yield head(state).squeeze(1), y[rows]

    places = {nn.GRU: gru_places, nn.LSTM: _lstm_places, _GatedCell: _gated_places}[layer]
    trainer = Trainer(places(*rnn.parameters()) + whole(*head.parameters()), steps)
    if layer is nn.GRU:  # both matrices forward and for their gradients, and one for the state's
        trainer.flops = 6 * hidden * (2 * x.shape[2] + 3 * hidden) * int(lengths.sum())
    return trainer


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


def _gated_places(from_x: Tensor, bias: Tensor, from_h: Tensor) -> list[Place]:
    gates = _gates(from_h)
    matrices = [(matrix, gate) for gate in gates for matrix in (from_x, from_h)]
    return matrices + [(bias, gate) for gate in gates]


def _gates(from_h: Tensor) -> list[slice]:
    rows, hidden = from_h.shape
    return [slice(start, start + hidden) for start in range(0, rows, hidden)]
