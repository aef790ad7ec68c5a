"""The model file: a template, its weights, and what else the model has learned from data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from nsc.analysis.weights import Slot
from nsc.errors import ModelFileError, warn
from nsc.model.container import FileFormat, encoded
from nsc.model.core import Core
from nsc.model.drafts import Path
from nsc.model.runtime import require_dtype
from nsc.model.tables import without_values

MODEL = FileFormat("nsc model", 2)


def save(core: Core, path: Path) -> None:
    """Write the model. Until that has succeeded, an earlier file of that name stays whole."""
    require_dtype(core.like.dtype)
    template, tensors = without_values(core.template)
    tensors["template"] = encoded(str(template))
    tables: list[list[str]] = []
    for parameter, tensor in zip(core.logic.weights.parameters, core.tensors(), strict=True):
        slots = parameter.slots
        if not parameter.is_table:
            tensors[slot_key(slots[0])] = tensor
        elif parameter.rows == len(slots):
            tensors[f"table/{len(tables)}"] = tensor
            tables.append([slot.name for slot in slots])
        else:
            for slot, rows in zip(slots, tensor.split([s.rows for s in slots]), strict=True):
                tensors[slot_key(slot)] = rows if slot.rows > 1 else rows[0]
    for key, value in module_state(core.runtime.modules).items():
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            raise ModelFileError(f"{key} cannot be saved, as it is not a dense tensor")
        if torch.nn.parameter.is_lazy(value):
            raise ModelFileError(f"{key} is lazy, and has no size yet", hint="ground data first")
        tensors[key] = value
    if empty := [key for key, tensor in tensors.items() if tensor.is_meta]:
        raise ModelFileError(f"{empty[0]} cannot be saved, as it is on the meta device")
    if added := core.added_state():
        warn(
            f"the model file holds the template's weights and modules, so not {added[0]!r}",
            hint="to keep what was added to the model, save model.state_dict() with torch.save",
        )
    contents = {
        "dtype": str(core.like.dtype).removeprefix("torch."),
        "training": core.module.training,
        "tables": tables,
        **core.memory.written(),
    }
    MODEL.write(path, contents, tensors)


def module_state(modules: Sequence[torch.nn.Module]) -> dict[str, Any]:
    return {
        f"module/{number}/{key}": value
        for number, module in enumerate(modules)
        for key, value in module.state_dict(keep_vars=True).items()
    }


def slot_key(slot: Slot) -> str:
    return weight_key(slot.name, "rows/" if slot.rows > 1 else "weight/")


def weight_key(name: str, folder: str = "weight/") -> str:
    return folder + name.encode(errors="backslashreplace").decode()
