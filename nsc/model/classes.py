"""Which output stands for which class label. The model remembers, so all its datasets agree."""

from __future__ import annotations

from collections.abc import Mapping

from nsc.errors import DataError, warn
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
    queries.number_classes(classes)
    return classes


def restore_classes(
    saved: Mapping[Predicate, tuple[str, ...]], known: Mapping[Predicate, tuple[str, ...]]
) -> dict[Predicate, tuple[str, ...]]:
    """The labels that some weights were saved with decide, and the model's others follow them."""
    classes = dict(known)
    for predicate, labels in saved.items():
        earlier = known.get(predicate, ())
        classes[predicate] = tuple(dict.fromkeys((*labels, *earlier)))
        if classes[predicate][: len(earlier)] != earlier:
            warn(
                f"the loaded weights put the class labels of {predicate} in another order, so "
                "the .targets of datasets that were grounded before do not fit them",
                hint="load the weights first, or ground those datasets again",
            )
    return classes
