"""The engines that answered queries before release 0.9, where `Model.query` does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import nsc
from nsc.compat.core import Model, Settings
from nsc.compat.core.constructs.relation import BaseRelation, editable_atom
from nsc.compat.dataset.logic import Dataset, Sample, atoms_of
from nsc.compat.engine.truth import Truth
from nsc.language.syntax import Literal

__all__ = ["EvaluationInferenceEngine", "InferenceEngine"]


class _KnowledgeHolder:
    """The one sample of its `dataset` holds the facts that `set_knowledge` gave."""

    def __init__(self, settings: Settings | None) -> None:
        self.settings, self.dataset = settings or Settings(), Dataset(Sample(None))

    @property
    def examples(self) -> Any:
        return self.dataset[0].example

    @examples.setter
    def examples(self, examples: Any) -> None:
        self.dataset[0].example = examples

    def set_knowledge(self, examples: Any) -> None:
        """The facts for the queries that bring none."""
        self.examples = examples

    def _facts(self, examples: Any) -> list[Literal]:
        return atoms_of(self.examples if examples is None else examples)


class InferenceEngine(_KnowledgeHolder):
    """Tells which atoms are true."""

    def __init__(self, template: Model, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._compiled = template._for_reasoning()

    def query(self, query: Any, examples: Any = None) -> Any:
        """A substitution per answer. Without one it is `{}`; a true ground query is truthy."""
        found = Truth.of(self._compiled, self._facts(examples)).matches(query)
        if found and not found[0][1]:
            return iter(())
        return [substitution for _, substitution in found] or {}

    q = query

    def get_queries(self, examples: Any = None) -> Iterator[BaseRelation]:
        """The atoms that the rules derive."""
        derived = nsc.ask(self._compiled, nsc.Dataset(nsc.Sample((), self._facts(examples))))
        return (editable_atom(Literal(a.predicate, tuple(map(nsc.C, a.terms)))) for a in derived)


class EvaluationInferenceEngine(_KnowledgeHolder):
    """Tells which atoms are true, and their values."""

    def __init__(self, template: Model, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.model = template._built_apart(self.settings)

    def query(self, query: Any, examples: Any = None) -> Any:
        """An iterator of (value, substitution), or `{}` if there is no answer."""
        self.dataset[0].query = query
        answers = [
            (neuron.value, {_VariableName(key): name for key, name in neuron.substitutions.items()})
            for neuron in self.model._built.neurons(query, self._facts(examples))
        ]
        return iter(answers) if answers else {}

    q = query


class _VariableName(str):
    """A key of a substitution. PyNeuraLogic has the variable itself there."""

    @property
    def name(self) -> str:
        return self.rpartition(":")[2]
