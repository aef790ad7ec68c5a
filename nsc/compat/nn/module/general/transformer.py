"""Transformers whose norms have no weights, and with no norm after the last layer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted
from nsc.compat.nn.module.general.attention import MultiheadAttention
from nsc.compat.nn.module.general.layers import MLP
from nsc.language import Transformation
from nsc.language.syntax import Entry
from nsc.modules.rules import rule


class TransformerEncoder(Adapted, modules.TransformerEncoder):
    def entries(self) -> Iterator[Entry]:
        return _layer(self, self.output_name, self.input_name, self.input_name, self.mask_name)


class TransformerDecoder(Adapted, modules.TransformerDecoder):
    def entries(self) -> Iterator[Entry]:
        x, inner = self.input_name, f"{self.output_name}__decoder"
        yield from _attention(self, inner, inner, x, x, self.mask_name)
        yield from _layer(self, self.output_name, inner, self.encoder_name, self.memory_mask_name)


class Transformer(Adapted, modules.Transformer):
    def entries(self) -> Iterator[Entry]:
        sizes = self.input_dim, self.num_heads, self.dim_feedforward
        memory, masks = f"{self.output_name}__encoder", (self.tgt_mask_name, self.memory_mask_name)
        yield from _layer(self, memory, self.src_name, self.src_name, self.src_mask_name)
        names = self.output_name, self.tgt_name, memory
        yield from TransformerDecoder(*sizes, *names, *masks, self.arity).entries()


def _attention(
    layer: Any, owner: str, output: str, x: str, memory: str, mask: str | None
) -> Iterator[Entry]:
    heads, sizes = f"{owner}__mhattn", (layer.input_dim, layer.num_heads)
    module = MultiheadAttention(*sizes, heads, x, memory, memory, mask_name=mask, arity=layer.arity)
    yield from module.entries()
    yield _add_and_norm(layer, output, heads, x)


def _layer(layer: Any, output: str, x: str, memory: str, mask: str | None) -> Iterator[Entry]:
    middle, fed = f"{output}__norm", f"{output}__mlp"
    yield from _attention(layer, output, middle, x, memory, mask)
    units = [layer.input_dim, layer.dim_feedforward, layer.input_dim]
    yield from MLP(units, fed, middle, [Transformation.RELU], layer.arity).entries()
    yield _add_and_norm(layer, output, middle, fed)


def _add_and_norm(layer: Any, output: str, *summands: str) -> Entry:
    return rule(layer.at(output), *map(layer.at, summands), transformation=Transformation.NORM)
