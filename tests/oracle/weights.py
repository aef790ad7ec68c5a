"""Which tensor each written weight stands for."""

from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import torch

from nsc.language.syntax import Literal, Rule
from nsc.language.syntax import Weights as Table
from tests.oracle.functions import to_user


@dataclass(eq=False)
class Slot:
    """One weight, however often its name occurs."""

    written: torch.Tensor | None  # None for a random one
    value: torch.Tensor

    def agrees_with(self, other):
        if self.written is None or other.written is None:
            return self is other
        return torch.equal(self.written, other.written)


def constant_slot(value):
    return Slot(value, value)


def written_value(weight):
    if weight.values is None:
        return None
    if isinstance(weight.values, torch.Tensor):
        return weight.values.to(torch.float64).reshape(weight.shape)
    return torch.tensor(weight.values, dtype=torch.float64).reshape(weight.shape)


def map_weights(entry, change):
    """The entry with `change(weight)` for each weight, called in the order of their numbers."""

    def on(record, field):
        if (weight := getattr(record, field)) is not None:
            record = copy(record)  # `replace` would refuse what is not a Weight
            object.__setattr__(record, field, change(weight))
        return record

    if isinstance(entry, Literal):
        return on(entry, "weight")
    if isinstance(entry, Rule):
        head, *body = [on(literal, "weight") for literal in (entry.head, *entry.body)]
        return replace(entry, head=head, body=tuple(body), settings=on(entry.settings, "offset"))
    if hasattr(entry, "settings"):
        return replace(entry, settings=on(entry.settings, "offset"))
    return entry


def as_facts(entries):
    """The entries, with a fact for each tuple of each table."""
    for entry in entries:
        if not isinstance(entry, Table):
            yield entry
            continue
        weight, width = entry.weight, prod(entry.weight.shape)
        for row, terms in enumerate(product(*entry.vocabularies)):
            values = None if weight.values is None else weight.values[row * width :][:width]
            yield Literal(entry.name, terms, replace(weight, values=values))


def without_repeats(entries):
    """Drop each rule that repeats an earlier one. An unnamed weight equals no other."""
    kept = {}
    for entry in entries:
        is_rule = isinstance(entry, Rule)
        key = map_weights(entry, lambda weight: weight.name or object()) if is_rule else object()
        kept.setdefault(key, entry)
    return list(kept.values())


class Weights:
    """Turns weights into slots, and lists the learnable ones in order."""

    def __init__(self, given, seed):
        self.given = None if given is None else list(given)
        self.generator = torch.Generator().manual_seed(seed)
        self.named = {}
        self.learnable = []  # as the user sees them
        self.is_random = []

    def resolve(self, entries):
        """The entries with a `Slot` in the place of each weight."""
        resolved = [self._resolve(entry) for entry in without_repeats(as_facts(entries))]
        if self.given is not None and len(self.given) != len(self.learnable):
            raise ValueError(f"{len(self.given)} weights given, {len(self.learnable)} needed")
        return resolved

    def _resolve(self, entry):
        frozen = isinstance(entry, Rule) and entry.settings.learnable is False
        return map_weights(entry, lambda weight: self._slot(weight, frozen or weight.fixed))

    def _slot(self, weight, fixed):
        if weight.name in self.named:
            return self.named[weight.name]
        written = written_value(weight)
        value = self._draw(weight.shape) if written is None else written
        if not fixed:
            self.is_random.append(written is None)
            value = self._learn(to_user(value)).to(torch.float64).reshape(weight.shape)
        slot = Slot(written, value)
        if weight.name is not None:
            self.named[weight.name] = slot
        return slot

    def _learn(self, initial):
        position = len(self.learnable)
        if self.given is None or position >= len(self.given):
            tensor = initial.detach().clone().requires_grad_()
        else:
            tensor = self.given[position]
        if tensor.shape != initial.shape:
            raise ValueError(f"weight {position} has shape {tensor.shape}, not {initial.shape}")
        self.learnable.append(tensor)
        return tensor

    def _draw(self, shape):
        uniform = torch.rand(shape, generator=self.generator, dtype=torch.float64) * 2 - 1
        return uniform * (3 / shape[1]) ** 0.5 / 1.5 if shape else uniform
