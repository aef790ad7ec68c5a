"""Attention and transformers equal torch.nn's."""

import math

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

import nsc
from nsc import NscError, R
from nsc import modules as m
from tests.modules.harness import F64, agree, ask, bound, build, evaluate, ground, randn, rows

MASK = torch.tensor([[1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 1, 1]]).bool()


def pairs(name, mask, *leading):
    return [R.get(name)(*leading, *pair) for pair in mask.nonzero().tolist()]


def future(length):
    return torch.ones(length, length).triu(1).bool()


def attention_parameters(w, layer, prefix=""):
    bias, size, drawn = layer.in_proj_bias is not None, layer.embed_dim, {}
    for role, width in [("q", size), ("v", layer.vdim), ("k", layer.kdim)]:
        drawn[role] = w.take(size, width), w.take(size) if bias else None
    if layer.in_proj_weight is None:
        parameters = {f"{role}_proj_weight": drawn[role][0] for role in "qkv"}
    else:
        parameters = {"in_proj_weight": torch.cat([drawn[role][0] for role in "qkv"])}
    if bias:
        parameters["in_proj_bias"] = torch.cat([drawn[role][1] for role in "qkv"])
    parameters |= w.named(layer, ["out_proj.weight", "out_proj.bias"])
    return {prefix + name: value for name, value in parameters.items()}


def stack_parameters(w, stack, prefix=""):
    parameters = {}
    for number, layer in enumerate(stack.layers):
        parts = ["self_attn", "norm1", "linear1", "linear2", "norm2"]
        if isinstance(layer, nn.TransformerDecoderLayer):
            parts = ["self_attn", "norm1", "multihead_attn", "norm2", "linear1", "linear2", "norm3"]
        for part in parts:
            path = f"layers.{number}.{part}."
            if part.endswith("attn"):
                parameters |= attention_parameters(w, getattr(layer, part), path)
            else:
                parameters |= w.named(stack, [f"{path}weight", f"{path}bias"])
    parameters |= w.named(stack, ["norm.weight", "norm.bias"])
    return {prefix + name: value for name, value in parameters.items()}


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("mask", [None, "mask"])
def test_attention_keeps_sequences_apart(width, mask):
    q, k, v = randn(2, 3, width), randn(2, 4, width), randn(2, 4, 2)
    facts = [
        f
        for i in range(2)
        for name, x in zip("qkv", (q, k, v), strict=True)
        for f in rows(name, x[i], i)
    ]
    facts += pairs("mask", MASK, 0) + pairs("mask", MASK, 1)

    def oracle(_):
        return scaled_dot_product_attention(q, k, v, MASK if mask else None).flatten(0, 1)

    module = m.Attention(width, "h", "q", "k", "v", mask, 2)
    agree(module, facts, ask("h", 3, 0) + ask("h", 3, 1), oracle, [q, k, v])


def test_causal_attention_orders_positions_as_numbers():
    x = randn(4, 3)
    module, facts = m.Attention(3, "h", "x", "x", "x", causal=True), rows("x", x, first=8)
    agree(
        module,
        facts,
        ask("h", 4, first=8),
        lambda _: scaled_dot_product_attention(x, x, x, is_causal=True),
        [x],
    )


@pytest.mark.parametrize(
    ("heads", "vdim", "kdim", "bias"),
    [(1, None, None, False), (2, 3, 5, True), (4, None, None, True)],
)
def test_multihead_attention(heads, vdim, kdim, bias):
    q, k, v = randn(3, 4), randn(4, kdim or 4), randn(4, vdim or 4)
    layer = nn.MultiheadAttention(4, heads, bias=bias, kdim=kdim, vdim=vdim)

    def oracle(w):
        return bound(layer, attention_parameters(w, layer))(q, k, v, attn_mask=~MASK)[0]

    facts = rows("q", q) + rows("k", k) + rows("v", v) + pairs("mask", MASK)
    module = m.MultiheadAttention(4, heads, "h", "q", "k", "v", vdim, kdim, "mask", bias=bias)
    agree(module, facts, ask("h", 3), oracle, [q, k, v])


@pytest.mark.parametrize("learnable", [False, True])
def test_positional_encoding(learnable):
    x = randn(4, 5)
    table = [
        [(math.cos if i % 2 else math.sin)(t / 10000 ** (i // 2 * 2 / 5)) for i in range(5)]
        for t in range(4)
    ]
    module = m.PositionalEncoding(5, 4, "h", "x", 2, learnable, start=1)
    model = nsc.compile(nsc.Template(module), dtype=F64)
    actual = model(ground(model, rows("x", x, "a", first=1), ask("h", 4, "a", first=1)))
    torch.testing.assert_close(actual, x + torch.tensor(table, dtype=F64))
    assert len(model.weights) == 4 * learnable


def test_a_position_past_the_table_is_an_error():
    with pytest.raises(NscError, match=r"positions 0 to 2, but reads x\(3\)"):
        evaluate(m.PositionalEncoding(2, 3, "h", "x"), rows("x", randn(3, 2), first=1), [R.h(1)])


def test_encoder_on_ragged_sequences():
    xs = {"a": randn(3, 4), "b": randn(1, 4)}
    layer = nn.TransformerEncoderLayer(4, 2, 5, 0.0, "gelu", bias=False)
    stack = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def oracle(w):
        encode = bound(stack, stack_parameters(w, stack))
        return torch.cat([encode(x, future(len(x))) for x in xs.values()])

    module = m.TransformerEncoder(
        4, 2, 5, "h", "x", arity=2, num_layers=2, activation="gelu", causal=True
    )
    facts = [fact for key, x in xs.items() for fact in rows("x", x, key)]
    agree(module, facts, ask("h", 3, "a") + ask("h", 1, "b"), oracle, xs.values())


def test_decoder():
    x, memory = randn(3, 4), randn(4, 4)
    stack = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 1, 5, 0.0), 1)

    def oracle(w):
        return bound(stack, stack_parameters(w, stack))(x, memory, future(3), ~MASK)

    facts = rows("x", x) + rows("e", memory) + pairs("own", ~future(3)) + pairs("cross", MASK)
    module = m.TransformerDecoder(4, 1, 5, "h", "x", "e", "own", "cross", bias=True)
    agree(module, facts, ask("h", 3), oracle, [x, memory])


def test_transformer():
    source, target = randn(4, 4), randn(3, 4)
    net = nn.Transformer(4, 2, 1, 1, 5, 0.0, batch_first=True)

    def oracle(w):
        parameters = stack_parameters(w, net.encoder, "encoder.")
        parameters |= stack_parameters(w, net.decoder, "decoder.")
        return bound(net, parameters)(source, target, tgt_mask=future(3))

    module = m.Transformer(4, 2, 5, "h", "s", "t", bias=True, causal=True)
    agree(module, rows("s", source) + rows("t", target), ask("h", 3), oracle, [source, target])


def test_dropout_acts_in_training_only():
    facts, queries = rows("x", randn(3, 4)), ask("h", 3)
    plain, dropping = (build(m.TransformerEncoder(4, 2, 5, "h", "x", dropout=p)) for p in (0, 0.5))
    with torch.no_grad():
        for own, other in zip(dropping.weights.values(), plain.weights.values(), strict=True):
            own.copy_(other)
    expected, data = plain(ground(plain, facts, queries)), ground(dropping, facts, queries)
    assert not torch.allclose(dropping(data), expected)
    torch.testing.assert_close(dropping.eval()(data), expected)
