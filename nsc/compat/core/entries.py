"""The list of rules that both `Model` and `Template` are, and what it says without weights."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import nsc
from nsc.compat.core.constructs.rule import Rule, editable, frozen
from nsc.compat.dataset.logic import atoms_of
from nsc.compat.engine.numbering import as_written, in_text_order
from nsc.compat.engine.truth import Truth
from nsc.compat.exceptions import WithoutJava, refusal
from nsc.errors import ArgumentError
from nsc.explain.drawing import Drawing
from nsc.language.syntax import Entry, Literal, Weights, written_out


class Entries(WithoutJava):
    def __init__(self, file: str | os.PathLike[str] | None) -> None:
        self.template: list[Any] = []
        self.template_file = file
        self._reasoner: tuple[list[Entry], nsc.Model] | None = None

    def add_rule(self, rule: Any) -> None:
        self.add_rules([rule])

    def add_rules(self, rules: Any) -> None:
        self._extend(list(rules) if isinstance(rules, tuple) else rules)

    def add_module(self, module: Any) -> None:
        self.add_rules(module())

    def remove_duplicates(self) -> None:
        self._before_change()
        self.template = list(dict.fromkeys(self.template))

    def query(self, query: Literal, examples: Any = None) -> Any:
        """A substitution for each true atom that matches, or `{}` if none does."""
        found = Truth.of(self._for_reasoning(), atoms_of(examples)).matches(query)
        return [substitution for _, substitution in found] or {}

    def q(self, query: Literal, examples: Any = None) -> Any:
        return self.query(query, examples)

    def derivable_queries(self, example: Any = None) -> Any:
        """All true atoms, or `{}` if there is none."""
        return Truth.of(self._for_reasoning(), atoms_of(example)).atoms() or {}

    def add_hook(self, relation: Any, callback: Any) -> NoReturn:
        raise refusal("hooks", "read an atom's value with built_sample.get_neurons(atom)")

    remove_hook = add_hook

    def clone(self) -> Self:
        return copy.copy(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), template=list(self.template))
        return twin

    def __iadd__(self, entries: Any) -> Self:
        self._extend(entries)
        return self

    def __getitem__(self, index: Any) -> Any:
        return self.template[index]

    def __setitem__(self, index: int, entry: Entry | Rule) -> None:
        self._before_change()
        if not isinstance(entry, Entry | Rule) or isinstance(entry, Weights):
            raise ArgumentError(f"{entry!r:.80} is not one rule or fact", hint="use add_rules")
        (self.template[index],) = _gathered(entry)

    def __delitem__(self, index: Any) -> None:
        self._before_change()
        del self.template[index]

    def __len__(self) -> int:
        return len(self.template)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.template)

    def __repr__(self) -> str:
        return "\n".join(map(str, self._entries()))

    def _before_change(self) -> None:
        """Raises if the entries may no longer change."""

    def _extend(self, entries: Any) -> None:
        self._before_change()
        self.template += _gathered(entries)

    def _entries(self) -> list[Entry]:
        """In the order that numbers their weights."""
        file = self.template_file
        read = nsc.Template() if file is None else nsc.Template.from_file(file)
        return [*in_text_order(written_out(read)), *written_out(nsc.Template(self.template))]

    def _drawing(self) -> Drawing:
        return nsc.draw(as_written(self._entries()))

    def _for_reasoning(self) -> nsc.Model:
        entries = self._entries()
        if self._reasoner is None or self._reasoner[0] != entries:
            self._reasoner = entries, nsc.compile(as_written(entries), seed=0)
        return self._reasoner[1]


def _gathered(source: Any) -> list[Any]:
    """As `nsc.Template` gathers and checks entries, but a later edit of a rule still counts."""
    if isinstance(source, Entries):
        source = source._entries()
    if isinstance(source, tuple):  # it may be a rule whose body lacks its parentheses
        nsc.Template(tuple(frozen(item) for item in source if isinstance(item, Entry | Rule)))
    if isinstance(source, list | tuple | Iterator):
        return [entry for item in source for entry in _gathered(item)]
    checked = nsc.Template(source)
    return [source] if isinstance(source, Rule) else list(map(editable, written_out(checked)))
