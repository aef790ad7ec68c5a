"""Transformers, as in torch.nn. `arity` counts the position, which is the last term."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from nsc.language import Combination, F, Transformation
from nsc.language.initializers import Constant
from nsc.language.syntax import Entry, Literal
from nsc.modules.arguments import (
    Activation,
    Flag,
    Name,
    OptionalRelation,
    Positive,
    PositiveArity,
    Size,
)
from nsc.modules.attention import Attends, MultiheadAttention
from nsc.modules.extent import Extent
from nsc.modules.rules import (
    activated,
    atom,
    bias,
    linear,
    rule,
)


@dataclass
class _LayerStack(Attends):
    """Sublayers, each added to its input and then normalised."""

    input_dim: Size
    num_heads: Size
    dim_feedforward: Size
    output_name: Name
    _: KW_ONLY
    num_layers: Size = 1
    bias: Flag = False
    activation: Activation = Transformation.RELU
    layer_norm_eps: Positive = 1e-5
    elementwise_affine: Flag = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input_dim % self.num_heads:
            raise self.refusal("num_heads", f"a divisor of input_dim, {self.input_dim}")

    def _extent(self) -> Extent:
        layer = self.input_dim * (4 * self.input_dim + 2 * self.dim_feedforward)
        return Extent(parts=self.num_layers * self.num_heads, weights=self.num_layers * layer)

    def layers(self, source: str) -> list[tuple[str, str]]:
        """The output and the input of each layer."""
        inner = [f"{self.output_name}__layer{layer}" for layer in range(self.num_layers - 1)]
        return list(zip([*inner, self.output_name], [source, *inner], strict=True))

    def attention(
        self: Any, name: str, source: str, memory: str, mask: str | None, causal: bool
    ) -> Iterator[Entry]:
        options = {"bias": self.bias, "dropout": self.dropout, "causal": causal}
        sizes, names = (self.input_dim, self.num_heads), (f"{name}__heads", source, memory, memory)
        module = MultiheadAttention(*sizes, *names, mask_name=mask, arity=self.arity, **options)
        yield from module.entries()
        yield from self.normalise(name, self.at(source), self.dropped(self.at(module.output_name)))

    def feedforward(self, name: str, source: str) -> Iterator[Entry]:
        x, inner, outer = self.at(source), self.at(f"{name}__inner"), self.at(f"{name}__outer")
        size, wide = self.input_dim, self.dim_feedforward
        yield from linear(inner, x, wide, size, self.bias, self.activation)
        yield from linear(outer, self.dropped(inner), size, wide, self.bias)
        yield from self.normalise(name, x, self.dropped(outer))

    def normalise(self, name: str, *summands: Literal) -> Iterator[Entry]:
        head, norm = self.at(name), Transformation.NORM(eps=self.layer_norm_eps)
        if not self.elementwise_affine:
            yield rule(head, *summands, transformation=norm)
            return
        gain = atom(f"{name}__gain")
        yield gain[self.input_dim,].initialized(Constant(1.0))
        yield rule(head, norm(F.sum(*summands)), gain, combination=Combination.ELPRODUCT)
        yield activated(head, offset=bias(self.input_dim) if self.bias else None)


@dataclass
class TransformerEncoder(_LayerStack):
    """A stack of torch.nn.TransformerEncoderLayer.

    Weights, per layer: the attention's, a norm's gain, the two feed-forward matrices, a norm's
    gain. With `bias`, one follows each.

    Args:
        input_dim: the width of the input and of the output.
        num_heads: the number of attention heads.
        dim_feedforward: the inner width of the feed-forward network.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        mask_name: a predicate: position Q sees position K only if `mask(..., Q, K)` is true.
        arity: how many terms the input has; the last is the position.
        causal: whether later positions are hidden.
        dropout: the probability of dropout in training, as in torch.
        num_layers: how many layers are stacked.
        bias: whether to add biases.
        activation: the function inside the feed-forward network.
        layer_norm_eps: is added to the variance in each norm.
        elementwise_affine: whether the norms have weights.
    """

    input_name: Name
    mask_name: OptionalRelation = None
    arity: PositiveArity = 1

    def entries(self) -> Iterator[Entry]:
        for name, x in self.layers(self.input_name):
            yield from self.attention(f"{name}__self", x, x, self.mask_name, self.causal)
            yield from self.feedforward(name, f"{name}__self")


@dataclass
class TransformerDecoder(_LayerStack):
    """A stack of torch.nn.TransformerDecoderLayer. `causal` applies to its self-attention.

    Weights: as in `TransformerEncoder`, with the attention to the encoder and its norm after
    the first norm.

    Args:
        input_dim: the width of the input and of the output.
        num_heads: the number of attention heads.
        dim_feedforward: the inner width of the feed-forward network.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        encoder_name: the predicate of the encoder's output.
        mask_name: a predicate: position Q sees position K only if `mask(..., Q, K)` is true.
        memory_mask_name: the same for the attention to the encoder.
        arity, causal, dropout, num_layers, bias, activation, layer_norm_eps, elementwise_affine: as
            in `TransformerEncoder`.
    """

    input_name: Name
    encoder_name: Name
    mask_name: OptionalRelation = None
    memory_mask_name: OptionalRelation = None
    arity: PositiveArity = 1

    def entries(self) -> Iterator[Entry]:
        for name, x in self.layers(self.input_name):
            own, cross = f"{name}__self", f"{name}__cross"
            yield from self.attention(own, x, x, self.mask_name, self.causal)
            yield from self.attention(cross, own, self.encoder_name, self.memory_mask_name, False)
            yield from self.feedforward(name, cross)


@dataclass
class Transformer(_LayerStack):
    """torch.nn.Transformer, with `num_layers` on each side. `causal` applies to the target.

    Weights: the encoder's, its closing norm's, the decoder's, its closing norm's.

    Args:
        input_dim: the width of the input and of the output.
        num_heads: the number of attention heads.
        dim_feedforward: the inner width of the feed-forward network.
        output_name: the predicate that it derives.
        src_name: the predicate of the source sequence.
        tgt_name: the predicate of the target sequence.
        src_mask_name: a predicate: in the source, Q sees K only if `mask(..., Q, K)` is true.
        tgt_mask_name: the same for the target.
        memory_mask_name: the same for the attention to the encoder.
        arity, causal, dropout, num_layers, bias, activation, layer_norm_eps, elementwise_affine: as
            in `TransformerEncoder`.
    """

    src_name: Name
    tgt_name: Name
    src_mask_name: OptionalRelation = None
    tgt_mask_name: OptionalRelation = None
    memory_mask_name: OptionalRelation = None
    arity: PositiveArity = 1

    def entries(self) -> Iterator[Entry]:
        encoder, memory, decoder = (
            f"{self.output_name}__{part}" for part in ("encoder", "memory", "decoder")
        )
        shared = {field.name: getattr(self, field.name) for field in fields(_LayerStack)}
        shared.update(output_name=encoder, causal=False)
        yield from TransformerEncoder(
            **shared,
            input_name=self.src_name,
            mask_name=self.src_mask_name,
            arity=self.arity,
        ).entries()
        yield from self.normalise(memory, self.at(encoder))
        shared.update(output_name=decoder, causal=self.causal)
        yield from TransformerDecoder(
            **shared,
            input_name=self.tgt_name,
            encoder_name=memory,
            mask_name=self.tgt_mask_name,
            memory_mask_name=self.memory_mask_name,
            arity=self.arity,
        ).entries()
        yield from self.normalise(self.output_name, self.at(decoder))
