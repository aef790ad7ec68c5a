"""The model file: a template, its weights, and what else the model has learned from data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.weights import Weights
from nsc.errors import ModelFileError, ParseError, TemplateError, warn
from nsc.language import Template
from nsc.language.initializers import Constant
from nsc.language.shapes import tensor_shape
from nsc.limits import Limits
from nsc.model import memory
from nsc.model.container import Format, checksum, decoded, encoded, understanding
from nsc.model.drafts import Path
from nsc.model.module import PASSES, Model, _limits, _require_one_of
from nsc.model.runtime import BACKENDS, DTYPES, require_dtype

MODEL = Format("nsc model", 2)


def save(model: Model, path: Path) -> None:
    """Write the model. Until that has succeeded, an earlier file of that name stays whole."""
    require_dtype(model._like.dtype)
    tensors = {"template": encoded(str(model._template))}
    tables: list[list[str]] = []
    for parameter, tensor in zip(model._logic.weights.parameters, model._tensors(), strict=True):
        names = [slot.name for slot in parameter.slots]
        if parameter.is_table:
            tensors[f"table/{len(tables)}"] = tensor
            tables.append(names)
        else:
            tensors[_weight_key(names[0])] = tensor
    for key, value in _module_state(model._runtime.modules).items():
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            raise ModelFileError(f"{key} cannot be saved, as it is not a dense tensor")
        if torch.nn.parameter.is_lazy(value):
            raise ModelFileError(f"{key} is lazy, and has no size yet", hint="ground data first")
        tensors[key] = value
    if empty := [key for key, tensor in tensors.items() if tensor.is_meta]:
        raise ModelFileError(f"{empty[0]} cannot be saved, as it is on the meta device")
    if added := _added_state(model):
        warn(
            f"the model file holds the template's weights and modules, so not {added[0]!r}",
            hint="to keep what was added to the model, save model.state_dict() with torch.save",
        )
    contents = {
        "dtype": str(model._like.dtype).removeprefix("torch."),
        "training": model.training,
        "tables": tables,
        **memory.written(model._classes, model._inputs),
    }
    MODEL.write(path, contents, tensors)


def load(
    path: Path,
    *,
    backend: str = "auto",
    modules: Sequence[torch.nn.Module] | Mapping[int, torch.nn.Module] | None = None,
    limits: Limits | None = None,
) -> Model:
    """Read what `Model.save` wrote. It runs no code from the file, and reads no other file.

    A template with `F.module` needs those torch modules again, in the order of
    `Template.modules`. They get their saved state.
    """
    _require_one_of("backend", backend, BACKENDS)
    limits = _limits(limits, Limits())
    contents, tensors = MODEL.read(path)
    with understanding(path):
        text, dtype = decoded(tensors.pop("template")), DTYPES[contents["dtype"]]
        classes, inputs = memory.read(contents)
        training = bool(contents["training"])
        for number, names in enumerate(contents["tables"]):
            rows = tensors.pop(f"table/{number}").unbind()
            tensors.update(zip(map(_weight_key, names), rows, strict=True))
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
    with torch.no_grad():
        for parameter, tensor in zip(
            model._logic.weights.parameters, model._tensors(), strict=True
        ):
            values = [tensors[_weight_key(slot.name)] for slot in parameter.slots]
            tensor.copy_(torch.stack(values) if parameter.is_table else values[0])
    for number, layer in enumerate(layers):
        layer.load_state_dict(
            {key: tensors[f"module/{number}/{key}"] for key in layer.state_dict()}
        )
    model._classes, model._inputs = classes, inputs
    return model if training else model.eval()


def _check_fit(
    path: Path, tensors: Mapping[str, Tensor], weights: Weights, modules: Sequence[torch.nn.Module]
) -> None:
    """Refuse tensors that do not fit, before a weight is made or a given module is changed."""
    shapes: dict[str, tuple[int, ...] | None] = {
        _weight_key(slot.name): tensor_shape(slot.shape)
        for slot in weights.slots
        if slot.learnable or slot.weight.values is None
    }
    state = _module_state(modules)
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


def _added_state(model: Model) -> list[str]:
    """The entries of its state that are neither weights, nor what weights are computed from."""
    own = {*model._keys, *model._replaced}
    own |= {f"{key}_{end}" for key in own for end in ("orig", "mask", "g", "v", "u")}
    names = [*model._parameters, *model._buffers.keys() - model._non_persistent_buffers_set]
    names += [name for name, child in model.named_children() if child.state_dict()]
    return sorted(set(names) - own - {"_layers", "parametrizations"})


def _is_one_module(modules: object) -> bool:
    return isinstance(modules, torch.nn.Module) and not isinstance(modules, torch.nn.ModuleList)


def _module_state(modules: Sequence[torch.nn.Module]) -> dict[str, Any]:
    return {
        f"module/{number}/{key}": value
        for number, module in enumerate(modules)
        for key, value in module.state_dict(keep_vars=True).items()
    }


def _weight_key(name: str) -> str:
    return "weight/" + name.encode(errors="backslashreplace").decode()
