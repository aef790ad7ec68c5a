"""Which output stands for which class label. The model remembers, so all its datasets agree."""

from __future__ import annotations

from collections.abc import Mapping

from nsc.errors import DataError
from nsc.grounding.queries import QueryTable
from nsc.language.shapes import size
from nsc.language.terms import Predicate


def adopt_classes(
    known: Mapping[Predicate, tuple[str, ...]], queries: QueryTable
) -> dict[Predicate, tuple[str, ...]]:
    """The known labels keep their places, and new ones take the outputs that are still free."""
    classes = dict(known)
    for block in queries.blocks:
        if block.classes is None:
            continue
        earlier = classes.get(block.predicate, ())
        labels = classes[block.predicate] = tuple(dict.fromkeys((*earlier, *block.classes)))
        output = queries.output[block.positions].max()
        width = size(queries.shapes[output]) if output >= 0 else len(labels)
        if len(labels) > max(width, 2):
            new = ", ".join(map(repr, labels[max(len(earlier), width, 2) :][:5]))
            raise DataError(
                f"{block.predicate} has {len(labels)} class labels ({block.origin.describe(0)} and "
                f"on), but its value has width {width}, which leaves none for {new}",
                hint=f"give it {len(labels)} outputs"
                if not earlier
                else f"the model knows {', '.join(map(repr, earlier[:20]))}",
            )
    queries.classes = classes
    return classes
