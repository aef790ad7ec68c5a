"""Attention over positions. `arity` counts the position, which is the last term."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from nsc.language import Aggregation, Combination, F, R, V
from nsc.language.syntax import Entry, Literal, Weights
from nsc.language.terms import Term
from nsc.limits import Limits
from nsc.modules.arguments import (
    Flag,
    Fraction,
    Integer,
    Name,
    OptionalLimits,
    OptionalRelation,
    OptionalSize,
    Positive,
    PositiveArity,
    Size,
)
from nsc.modules.base import Module
from nsc.modules.extent import Extent
from nsc.modules.rules import (
    activated,
    atom,
    bias,
    check,
    fixed,
    hidden,
    hide,
    leading_terms,
    linear,
    rule,
    spell,
)

PRODUCT = Combination.PRODUCT


@dataclass
class Attends(Module):
    """Position Q sees position K if `mask(..., Q, K)` holds and, if `causal`, K is not later."""

    _: KW_ONLY
    causal: Flag = False
    dropout: Fraction = 0.0

    def at(self: Any, name: str, position: Term = V.Q) -> Literal:
        return atom(name, *leading_terms(self.arity - 1), position)

    def dropped(self, literal: Literal) -> Literal:
        return F.dropout(self.dropout, literal) if self.dropout else literal

    def attend(
        self, head: Literal, query: Literal, key: Literal, value: Literal, width: int, mask: Any
    ) -> Iterator[Entry]:
        """`head` and `query` are at position Q, `key` and `value` at position K."""
        scale = width**-0.5
        if width == 1:  # only a row times a column is a scalar, and a row has two elements
            query, key, scale = F.take(query, (0, 0)), F.take(key, (0, 0)), 0.5
        visible = [hidden(mask, *head.terms, V.K)] if mask else []
        visible += [R.special.leq(V.K, V.Q)] if self.causal else []
        share = atom(f"{head.name}__share", *head.terms, V.K)
        softmax = Aggregation.SOFTMAX(agg_terms=["K"])
        dot = key.T, fixed(query, scale)
        yield rule(share, *dot, *visible, combination=PRODUCT, aggregation=softmax)
        weighted = self.dropped(share), value
        yield rule(head, *weighted, combination=PRODUCT, aggregation=Aggregation.SUM)


@dataclass
class Attention(Attends):
    """Scaled dot-product attention among the positions that share their leading terms.

    Args:
        embed_dim: the width of a query and of a key.
        output_name: the predicate that it derives.
        query_name: the predicate of the queries.
        key_name: the predicate of the keys.
        value_name: the predicate of the values.
        mask_name: a predicate: position Q sees position K only if `mask(..., Q, K)` is true.
        arity: how many terms the input has; the last is the position.
        causal: whether later positions are hidden.
        dropout: the probability of dropout in training, as in torch.
    """

    embed_dim: Size
    output_name: Name
    query_name: Name
    key_name: Name
    value_name: Name
    mask_name: OptionalRelation = None
    arity: PositiveArity = 1

    def entries(self) -> Iterator[Entry]:
        query = F.reshape(self.at(self.query_name), self.embed_dim)
        key = F.reshape(self.at(self.key_name, V.K), self.embed_dim)
        head, value = self.at(self.output_name), self.at(self.value_name, V.K)
        return self.attend(head, query, key, value, self.embed_dim, self.mask_name)


@dataclass
class MultiheadAttention(Attends):
    """torch.nn.MultiheadAttention.

    Weights: the matrices of the queries, the values, the keys and the output, in that order,
    each followed by its bias.

    Args:
        embed_dim: the width of the input and of the output.
        num_heads: the number of attention heads.
        output_name: the predicate that it derives.
        query_name: the predicate of the queries.
        key_name: the predicate of the keys.
        value_name: the predicate of the values.
        vdim: the width of a value, if it is not `embed_dim`.
        kdim: the width of a key, if it is not `embed_dim`.
        mask_name: a predicate: position Q sees position K only if `mask(..., Q, K)` is true.
        arity: how many terms the input has; the last is the position.
        causal: whether later positions are hidden.
        dropout: the probability of dropout in training, as in torch.
        bias: whether to add biases.
    """

    embed_dim: Size
    num_heads: Size
    output_name: Name
    query_name: Name
    key_name: Name
    value_name: Name
    vdim: OptionalSize = None
    kdim: OptionalSize = None
    mask_name: OptionalRelation = None
    arity: PositiveArity = 1
    _: KW_ONLY
    bias: Flag = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embed_dim % self.num_heads:
            raise self.refusal("num_heads", f"a divisor of embed_dim, {self.embed_dim}")

    def _extent(self) -> Extent:
        inputs = 2 * self.embed_dim + (self.vdim or self.embed_dim) + (self.kdim or self.embed_dim)
        return Extent(parts=self.num_heads, weights=self.embed_dim * inputs)

    def entries(self) -> Iterator[Entry]:
        name, size, width = self.output_name, self.embed_dim, self.embed_dim // self.num_heads
        for role, source, source_size in [
            ("query", self.query_name, size),
            ("value", self.value_name, self.vdim or size),
            ("key", self.key_name, self.kdim or size),
        ]:
            projected = self.at(f"{name}__{role}")
            yield from linear(projected, self.at(source), size, source_size, self.bias)
        wholes = (
            self.at(f"{name}__query"),
            self.at(f"{name}__key", V.K),
            self.at(f"{name}__value", V.K),
        )
        heads = [self.at(f"{name}__head{number}") for number in range(self.num_heads)]
        for number, head in enumerate(heads):
            part = F.slice(rows=(number * width, (number + 1) * width))
            query, key, value = map(part, wholes) if self.num_heads > 1 else wholes
            yield from self.attend(head, query, key, value, width, self.mask_name)
        yield rule(self.at(name)[size, size], *heads, combination=Combination.CONCAT)
        yield activated(self.at(name), offset=bias(size) if self.bias else None)


@dataclass
class PositionalEncoding(Module):
    """Add sines and cosines of the position, one of the `max_len` integers from `start`.

    With `learnable`, each position's column is a weight that starts at those values.
    The table may hold `weight_size` numbers, by `limits` or by default.

    Args:
        embed_dim: the width of the input and of the output.
        max_len: the number of positions.
        output_name: the predicate that it derives.
        input_name: the predicate that it reads.
        arity: how many terms the input has; the last is the position.
        learnable: whether the encodings are learned.
        start: the first position: 1 for the steps of `add_sequence`.
        base: the wavelengths grow from 2π towards 2π times this.
        limits: bounds the size of the table.
    """

    embed_dim: Size
    max_len: Size
    output_name: Name
    input_name: Name
    arity: PositiveArity = 1
    learnable: Flag = False
    _: KW_ONLY
    start: Integer = 0
    base: Positive = 10000.0
    limits: OptionalLimits = None

    def _check_size(self) -> None:
        subject = f"PositionalEncoding of {self.max_len:,} positions has a table of {{}} numbers"
        (self.limits or Limits()).check("weight_size", self.max_len * self.embed_dim, subject)
        Extent(rows=self.max_len).check(type(self).__name__)

    def entries(self) -> Iterator[Entry]:
        table, element = f"{self.output_name}__table", np.arange(self.embed_dim)
        rates = np.exp(-(element - element % 2) * math.log(self.base) / self.embed_dim)
        angles = np.arange(self.max_len)[:, None] * rates
        values = np.where(element % 2, np.cos(angles), np.sin(angles))
        positions = range(self.start, self.start + self.max_len)
        yield Weights(table, [positions], self.embed_dim, values=values, fixed=not self.learnable)
        terms = *leading_terms(self.arity - 1), V.Q
        x, encoding = atom(self.input_name, *terms), atom(table, V.Q)
        yield rule(atom(self.output_name, *terms), F.reshape(x, self.embed_dim), encoding)
        yield check(
            f"{self.output_name} encodes positions {self.start} to {self.start + self.max_len - 1}"
            f", but reads {spell(x)}; change max_len or start",
            hide(x),
            ~encoding,
        )
