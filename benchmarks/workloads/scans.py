"""Recurrent networks in JAX, with a whole epoch in one jitted call. `benchmarks.xla` runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import sigmoid

from benchmarks.contest import LEARNING_RATE, OUTCLASSED, Side, timed

jax.config.update("jax_cpu_enable_async_dispatch", False)

State = tuple[Array, ...]  # the output comes first
Step = Callable[[State, Array], State]  # of the state and the projected input
Weights = list[Array]  # from the input, from the state, the biases, and the read-out's two
Data = tuple[Array, Array, Array]  # time-major inputs, lengths, targets


def gru(from_h: Array, bias_h: Array) -> Step:
    bias = bias_h[-len(from_h) :]

    def step(state: State, x: Array) -> State:
        (h,) = state
        (x_r, x_z, x_n), (h_r, h_z, h_n) = jnp.split(x, 3, 1), jnp.split(h @ from_h, 3, 1)
        n = jnp.tanh(x_n + sigmoid(x_r + h_r) * (h_n + bias))
        return (n + sigmoid(x_z + h_z) * (h - n),)

    return step


def lstm(from_h: Array) -> Step:
    def step(state: State, x: Array) -> State:
        h, c = state
        i, f, n, o = jnp.split(x + h @ from_h, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(n)
        return sigmoid(o) * jnp.tanh(c), c

    return step


def gated(from_h: Array) -> Step:
    to_gate, to_new = jnp.split(from_h, 2, 1)

    def step(state: State, x: Array) -> State:
        (h,), (x_f, x_n) = state, jnp.split(x, 2, 1)
        f = sigmoid(x_f + h @ to_gate)
        return (h + f * (jnp.tanh(x_n + (f * h) @ to_new) - h),)

    return step


CELLS = {"gru": (gru, 1), "lstm": (lstm, 2), "gated": (gated, 1)}  # with the number of states


class Style(NamedTuple):
    """The choices that change only the speed."""

    hoisted: bool = False  # whether all inputs are projected before the scan
    checkpointed: bool = False  # whether the backward pass computes each step again
    unrolled: bool = False
    wide_vectors: bool = True
    library_kernels: bool = True

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512 if self.wide_vectors else 256}
        if not self.library_kernels:
            options["xla_cpu_experimental_ynn_fusion_type"] = ""
        return options

    def __str__(self) -> str:
        chosen = (name.replace("_", " ") for name, is_on in self._asdict().items() if is_on)
        return ", ".join(chosen) or "plain"


class Scan(Side):
    """`weights` and `places` are those of a torch baseline, with a number for each parameter."""

    def __init__(
        self,
        cell: str,
        weights: Sequence[np.ndarray],
        places: Sequence[tuple[int, Any]],
        data: tuple[np.ndarray, np.ndarray, np.ndarray],
        batch: int,
    ) -> None:
        (self.cell, self.states), self.weights, self.places = CELLS[cell], weights, places
        x, lengths, y = data
        self.data = jnp.asarray(x.swapaxes(0, 1)), jnp.asarray(lengths), jnp.asarray(y)
        self.is_ragged = lengths.min() < x.shape[1]
        self.in_order = np.arange(len(y), dtype=np.int32).reshape(-1, batch)
        self.rng, self.state = np.random.default_rng(0), self._first_state()

    def choose(self, search: bool) -> float:
        """Take the fastest form of the step, then each change that helps. Gives its seconds."""
        epochs: dict[Style, Any] = {}

        def fastest(styles: Iterable[Style]) -> tuple[Style, float]:
            times: dict[Style, list[float]] = {style: [] for style in styles}
            for turn in range(7 if search else 1):
                for style, own in times.items():
                    if not turn or min(own) < OUTCLASSED * min(map(min, times.values())):
                        self.epoch = epochs[style] = epochs.get(style) or self._compiled(style)
                        own.append(timed(self.run))
            return min(((style, min(own)) for style, own in times.items()), key=lambda t: t[1])

        forms = Style(checkpointed=True), Style(hoisted=True), Style()
        best, seconds = fastest(forms if search else forms[:1])
        for name in Style._fields[2:] if search else ():
            best, seconds = fastest([best, best._replace(**{name: not getattr(best, name)})])
        self.style, self.epoch, self.note = best, epochs[best], str(best)
        return seconds

    def run(self) -> None:
        order = self.rng.permutation(self.in_order.ravel()).reshape(self.in_order.shape)
        self.state = jax.block_until_ready(self.epoch(self.state, self.data, order))

    def values(self) -> dict[str, np.ndarray]:
        def over(weights: Weights, data: Data, order: Array) -> Any:
            return lax.map(partial(self._gradients, self.style, weights, data), order)

        compiled = jax.jit(over, compiler_options=self.style.options())
        gradients, outputs = compiled(self._first_state()[0], self.data, self.in_order)
        parts = enumerate(self._parts([np.asarray(each).sum(0) for each in gradients]))
        return {"the outputs": np.asarray(outputs), "the targets": np.asarray(self.data[2])} | {
            f"the gradient of weight {number}": part for number, part in parts
        }

    def move(self) -> np.ndarray:
        after = self.epoch(self._first_state(), self.data, self.in_order)[0]
        changes = [np.asarray(new) - old.T for new, old in zip(after, self.weights, strict=True)]
        return np.concatenate(self._parts(changes), axis=None)

    def _parts(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [arrays[number].T[index] for number, index in self.places]

    def _first_state(self) -> Any:
        """The weights, and Adam's two moments and count."""
        weights = [jnp.array(weight.T) for weight in self.weights]
        means, squares = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
        return weights, means, squares, jnp.zeros(())

    def _compiled(self, style: Style) -> Any:
        epoch = jax.jit(partial(self._epoch, style), donate_argnums=0)
        return epoch.lower(self.state, self.data, self.in_order).compile(style.options())

    def _epoch(self, style: Style, state: Any, data: Data, order: Array) -> Any:
        def update(state: Any, rows: Array) -> Any:
            weights, means, squares, count = state
            gradients, _ = self._gradients(style, weights, data, rows)
            count += 1
            means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
            squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
            rate, scale = LEARNING_RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
            weights = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v * scale) + 1e-8), weights, means, squares
            )
            return (weights, means, squares, count), None

        return lax.scan(update, state, order)[0]

    def _gradients(self, style: Style, weights: Weights, data: Data, rows: Array) -> Any:
        """With the outputs."""
        inputs, lengths, targets = data[0][:, rows], data[1][rows], data[2][rows]
        live = (jnp.arange(len(inputs))[:, None] < lengths)[..., None] if self.is_ragged else None

        def loss(weights: Weights) -> tuple[Array, Array]:
            from_x, from_h, bias, *others, head, offset = weights
            cell = self.cell(from_h, *others)

            def step(state: State, given: tuple[Array, Array | None]) -> tuple[State, None]:
                x, is_live = given
                new = cell(state, x if style.hoisted else x @ from_x + bias)
                if is_live is not None:
                    new = jax.tree.map(partial(jnp.where, is_live), new, state)
                return new, None

            (last, *_), _ = lax.scan(
                jax.checkpoint(step, prevent_cse=False) if style.checkpointed else step,
                (jnp.zeros((len(rows), len(head))),) * self.states,
                (inputs @ from_x + bias if style.hoisted else inputs, live),
                unroll=3 if style.unrolled else 1,
            )
            outputs = (last @ head + offset)[:, 0]
            return jnp.mean((outputs - targets) ** 2), outputs

        return jax.grad(loss, has_aux=True)(weights)
