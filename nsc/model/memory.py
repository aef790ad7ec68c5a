"""What a model has learned from data besides its weights, as lists, dicts, strings and numbers.

The model file and the metadata of a `state_dict` both hold this. To add to it, add a key: a reader
takes a key that is absent as "not known", and passes over one that it does not know.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nsc.batching.queries import Classes
from nsc.data.columns import Inputs, Layout
from nsc.language.terms import Predicate


def written(classes: Classes, inputs: Inputs) -> dict[str, Any]:
    return {
        "classes": [[p.name, p.arity, list(labels)] for p, labels in classes.items()],
        "inputs": sorted([p.name, p.arity] for p in inputs),
        "columns": [
            [p.name, p.arity, {"terms": list(layout.terms), "values": list(layout.values)}]
            for p, layouts in inputs.items()
            for layout in layouts
        ],
    }


def read(contents: Mapping[str, Any]) -> tuple[Classes, Inputs]:
    classes = {
        Predicate(name, arity): tuple(map(str, labels))
        for name, arity, labels in contents.get("classes", ())
    }
    inputs: dict[Predicate, tuple[Layout, ...]] = {
        Predicate(name, arity): () for name, arity in contents.get("inputs", ())
    }
    for name, arity, table in contents.get("columns", ()):
        terms = tuple(None if column is None else str(column) for column in table["terms"])
        inputs[Predicate(name, arity)] += (Layout(terms, tuple(map(str, table["values"]))),)
    return classes, inputs
