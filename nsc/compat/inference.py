"""The engines that answered queries before release 0.9, where `Model.query` does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import nsc
from nsc.compat.core import Model, Settings
from nsc.compat.dataset.logic import atoms_of
from nsc.compat.engine.truth import Truth
from nsc.language.syntax import Literal

__all__ = ["EvaluationInferenceEngine", "InferenceEngine"]


class _Engine:
    examples: Any = ()

    def set_knowledge(self, examples: Any) -> None:
        """The facts for the queries that bring none."""
        self.examples = examples

    def _facts(self, examples: Any) -> list[Literal]:
        return atoms_of(self.examples if examples is None else examples)


class InferenceEngine(_Engine):
    """Tells which atoms are true."""

    def __init__(self, template: Model, settings: Settings | None = None) -> None:
        self._compiled = template._for_reasoning()

    def query(self, query: Literal, examples: Any = None) -> Any:
        """A substitution per answer. Without one it is `{}`; a true ground query is truthy."""
        found = Truth.of(self._compiled, self._facts(examples)).matches(query)
        if found and not query.variables:
            return iter(())
        return [substitution for _, substitution in found] or {}

    q = query

    def get_queries(self, examples: Any = None) -> Iterator[Literal]:
        """The atoms that the rules derive."""
        derived = nsc.ask(self._compiled, nsc.Dataset(nsc.Sample((), self._facts(examples))))
        return (Literal(atom.predicate, tuple(map(nsc.C, atom.terms))) for atom in derived)


class EvaluationInferenceEngine(_Engine):
    """Tells which atoms are true, and their values."""

    def __init__(self, template: Model, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.model = template._built_apart(self.settings)

    def query(self, query: Literal, examples: Any = None) -> Any:
        """An iterator of (value, substitution), or `{}` if there is no answer."""
        found = self.model._built.neurons(query, self._facts(examples))
        return iter([(n.value, n.substitutions) for n in found]) if found else {}

    q = query
