"""PyNeuraLogic's example datasets. nsc ships none: they are read from an installed `neuralogic`."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from nsc.compat.core import Model
from nsc.compat.dataset import FileDataset
from nsc.compat.exceptions import refusal

__all__ = ["XOR", "Family", "Mutagenesis", "Nations", "Trains", "XOR_Vectorized"]

Example = tuple[Model, FileDataset]


def XOR() -> Example:
    return _example("simple/xor/naive", "trainExamples.txt", None)


def XOR_Vectorized() -> Example:
    return _example("simple/xor/vectorized", "trainExamples.txt", None)


def Family() -> Example:
    return _example("simple/family")


def Trains() -> Example:
    return _example("simple/trains")


def Nations() -> Example:
    return _example("nations")


def Mutagenesis() -> Example:
    return _example("molecules/mutagenesis", template="templates/template.txt")


def _example(
    name: str,
    examples: str = "examples.txt",
    queries: str | None = "queries.txt",
    template: str = "template.txt",
) -> Example:
    package = find_spec("neuralogic")  # which does not import it, so no Java is needed
    homes = package.submodule_search_locations if package else None
    folder = Path(homes[0], "utils/data/datasets", name) if homes else None
    if folder is None or not folder.is_dir():
        raise refusal(
            f"the example {name} without the files of the package neuralogic",
            "install that, or pass your copies to Model(model_file=...) and FileDataset",
        )
    return Model(model_file=folder / template), FileDataset(
        folder / examples, folder / queries if queries else None
    )
