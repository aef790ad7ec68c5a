"""The file of `Model.save`: a pickle of plain numbers, which PyNeuraLogic reads and writes too."""

from __future__ import annotations

import os
import pickle
from pathlib import Path
from typing import Any

from nsc.errors import ModelFileError


def write(state: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """A failure leaves an older file whole."""
    partial = Path(f"{os.fspath(path)}.{os.getpid()}.part")
    try:
        partial.write_bytes(pickle.dumps({"state_dict": state}))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            return _PlainData(file).load()["state_dict"]
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ModelFileError(f"{path} was not written by Model.save: {error}") from None


class _PlainData(pickle.Unpickler):
    """Imports nothing, so a file cannot run code."""

    def find_class(self, module: str, name: str) -> type:
        if module == "jpype.types" and name in ("JInt", "JDouble"):
            return int if name == "JInt" else float
        raise pickle.UnpicklingError(f"it holds an object of {module}.{name}")
