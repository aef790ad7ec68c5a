"""Reading a model file, and checking that its tensors fit its template."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.weights import Weights
from nsc.errors import ModelFileError, ParseError, TemplateError, require_one_of
from nsc.language import Template
from nsc.language.initializers import Constant
from nsc.language.shapes import tensor_shape
from nsc.limits import Limits, checked_limits
from nsc.model.container import checksum, decoded, understanding
from nsc.model.core import Core
from nsc.model.drafts import Path
from nsc.model.file import MODEL, module_state, weight_key
from nsc.model.memory import Memory
from nsc.model.module import PASSES, Model
from nsc.model.runtime import BACKENDS, DTYPES


def load(
    path: Path,
    *,
    backend: str = "auto",
    modules: Sequence[torch.nn.Module] | Mapping[int, torch.nn.Module] | None = None,
    limits: Limits | None = None,
) -> Model:
    """Read a model that `Model.save` wrote. It runs no code from the file, and reads no other.

    Args:
        path: the model file.
        backend: what runs recursion, as in `compile`.
        modules: for a template with `F.module`, those torch modules again, in the order of
            `Template.modules`. They get their saved state.
        limits: bounds on the size of the template, and by default of each grounding.
    """
    require_one_of("backend", backend, BACKENDS)
    limits = checked_limits(limits)
    contents, tensors = MODEL.read(path)
    with understanding(path):
        text, dtype = decoded(tensors.pop("template")), DTYPES[contents["dtype"]]
        memory = Memory.read(contents)
        training = bool(contents["training"])
        for number, names in enumerate(contents["tables"]):
            rows = tensors.pop(f"table/{number}").unbind()
            tensors.update(zip(map(weight_key, names), rows, strict=True))
    try:
        given = [modules] if _is_one_module(modules) else modules
        given = list(given) if isinstance(given, torch.nn.ModuleList) else given
        template = Template.parse(text, modules=given, limits=limits, imports=False)
        layers = template.modules
        _check_fit(path, tensors, Weights(list(template), limits), layers)
        model = Model(
            template, dtype, backend, PASSES, limits, Constant(), np.random.default_rng(0)
        )
    except (ParseError, TemplateError) as error:
        message = f"the template in {path} cannot be read: {error.message}"
        raise ModelFileError(message, hint=error.hint) from error
    core = Core(model)
    with torch.no_grad():
        for parameter, tensor in zip(core.logic.weights.parameters, core.tensors(), strict=True):
            values = [tensors[weight_key(slot.name)] for slot in parameter.slots]
            tensor.copy_(torch.stack(values) if parameter.is_table else values[0])
    for number, layer in enumerate(layers):
        layer.load_state_dict(
            {key: tensors[f"module/{number}/{key}"] for key in layer.state_dict()}
        )
    core.memory.restore(memory)
    return model if training else model.eval()


def _check_fit(
    path: Path, tensors: Mapping[str, Tensor], weights: Weights, modules: Sequence[torch.nn.Module]
) -> None:
    """Refuse tensors that do not fit, before a weight is made or a given module is changed."""
    shapes: dict[str, tuple[int, ...] | None] = {
        weight_key(slot.name): tensor_shape(slot.shape)
        for slot in weights.slots
        if slot.learnable or slot.weight.values is None
    }
    state = module_state(modules)
    shapes |= {k: None if torch.nn.parameter.is_lazy(t) else t.shape for k, t in state.items()}

    def misfit(key: str, fault: str) -> ModelFileError:
        hint = "pass modules like the saved ones" if key.startswith("module/") else None
        return ModelFileError(f"{path} does not fit its template: {key!r} {fault}", hint=hint)

    for key, shape in shapes.items():
        if key not in tensors:
            raise misfit(key, "is not in the file")
        if shape is not None and tensors[key].shape != shape:
            raise misfit(key, f"is {list(tensors[key].shape)} in the file, not {list(shape)}")
    if extra := tensors.keys() - shapes.keys():
        raise misfit(min(extra), "is in the file, but has no place in the model")
    first_keys: dict[int, str] = {}
    for key, tensor in state.items():
        first = first_keys.setdefault(id(tensor), key)
        if first != key and checksum(tensors[first]) != checksum(tensors[key]):
            raise misfit(key, f"is tied to {first!r}, but was saved with other values")


def _is_one_module(modules: object) -> bool:
    return isinstance(modules, torch.nn.Module) and not isinstance(modules, torch.nn.ModuleList)
