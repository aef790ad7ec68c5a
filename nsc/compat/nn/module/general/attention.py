"""Attention and the encoding of positions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nsc import modules
from nsc.compat.nn.module.adapter import Adapted, adapt, counted
from nsc.language import V
from nsc.language.syntax import Entry, Literal, PredicateSettings
from nsc.modules.arguments import Positive
from nsc.modules.rules import atom, hidden, rule


class Attention(Adapted, modules.Attention):
    def entries(self) -> Iterator[Entry]:
        yield from counted(self.output_name, self.embed_dim**-0.5)
        yield from adapt(super().entries())


class MultiheadAttention(Adapted, modules.MultiheadAttention):
    """With several heads, the mask has the number of a head as its first term."""

    def entries(self) -> Iterator[Entry]:
        name = self.output_name
        yield from counted(name, (self.embed_dim // self.num_heads) ** -0.5)
        rules = (entry for entry in super().entries() if not isinstance(entry, PredicateSettings))
        yield from adapt(rules, f"{name}_qw", f"{name}_vw", f"{name}_kw")

    def attend(
        self, head: Literal, query: Literal, key: Literal, value: Literal, width: int, mask: Any
    ) -> Iterator[Entry]:
        if mask and self.num_heads > 1:
            number = int(head.name.removeprefix(f"{self.output_name}__head"))
            own = atom(f"{head.name}__mask", *head.terms, V.K)
            yield rule(own, hidden(mask, number, *own.terms))
            mask = own.name
        yield from super().attend(head, query, key, value, width, mask)


@dataclass
class PositionalEncoding(Adapted, modules.PositionalEncoding):
    """Its wavelengths grow towards 1,000, not 10,000."""

    _: KW_ONLY
    base: Positive = 1000.0
