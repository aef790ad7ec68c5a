"""What all modules share: they are called for their rules, and print as them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, cast, get_type_hints

from nsc.errors import ArgumentError
from nsc.language import Template
from nsc.language.syntax import Entry, written_out
from nsc.modules.extent import Extent


class Module(ABC):
    """A recipe for template entries. It holds sizes and names, and no tensors.

    A subclass yields its entries from `entries`. If it is a dataclass, each field annotated
    with a kind from `nsc.modules.arguments` is checked, and put in normal form, when it is built.
    """

    @abstractmethod
    def entries(self) -> Iterable[Entry]:
        """The module's rules, facts, settings and checks, in the order of their weights."""

    def __call__(self) -> list[Entry]:
        """Its entries as a list to change, with a fact for each row of a table."""
        return list(written_out(self.entries()))

    def _for_template(self) -> Iterable[Entry]:
        """A template keeps tables whole, unless a subclass has its own way to be called."""
        return self.entries() if type(self).__call__ is Module.__call__ else self()

    def __str__(self) -> str:
        return str(Template(self))

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for field in fields(cast(Any, self)):
            for normalise in getattr(hints[field.name], "__metadata__", ()):
                value = getattr(self, field.name)
                try:
                    setattr(self, field.name, normalise(value))
                except ArgumentError as error:
                    raise self.refusal(field.name, error.message) from None
        self._check_size()

    def _check_size(self) -> None:
        self._extent().check(type(self).__name__)

    def _extent(self) -> Extent:
        """How large the arguments make the module. It must cost nothing to work out."""
        return Extent()

    def refusal(self, argument: str, expected: str) -> ArgumentError:
        """The error for an argument whose value is not what was `expected`."""
        value = repr(getattr(self, argument))
        shown = value if len(value) <= 200 else f"{value[:200]}..."
        return ArgumentError(f"{type(self).__name__}: {argument} must be {expected}, not {shown}")
