"""The model file: safetensors, with a format, a version and a checksum for every tensor."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.weights import Weights
from nsc.errors import ArgumentError, ModelFileError, ParseError, TemplateError
from nsc.language import Template
from nsc.language.initializers import Constant
from nsc.language.shapes import tensor_shape
from nsc.language.terms import Predicate
from nsc.limits import Limits
from nsc.model.module import PASSES, Model, _limits, _require_one_of
from nsc.model.runtime import BACKENDS, DTYPES, require_dtype

Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Format:
    """A kind of file that holds named tensors and one JSON value, its contents."""

    name: str
    version: int

    def write(self, path: Path, contents: Any, tensors: Mapping[str, Tensor]) -> None:
        from safetensors.torch import save

        # safetensors takes neither views nor two tensors in the same memory.
        stored = {
            name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in {**tensors, "contents": _encoded(json.dumps(contents))}.items()
        }
        checksums = json.dumps({name: _checksum(tensor) for name, tensor in stored.items()})
        metadata = {"format": self.name, "version": str(self.version), "checksums": checksums}
        try:
            with replacing(path) as file:
                file.write(save(stored, metadata))
        except OSError as error:
            raise ModelFileError(f"cannot write {path}: {error.strerror or error}") from error

    def read(self, path: Path) -> tuple[Any, dict[str, Tensor]]:
        from safetensors import SafetensorError, safe_open

        if not os.path.isfile(name := file_name(path)):
            fault = "it is not a file" if os.path.exists(name) else "there is no such file"
            raise ModelFileError(f"cannot read {name}: {fault}")
        try:
            with safe_open(name, "pt") as file:
                metadata = file.metadata() or {}
                self._recognise(name, metadata)
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            fault = f"it is truncated, damaged or of another kind ({error})"
            raise ModelFileError(f"{name} is not a whole {self.name} file: {fault}") from None
        except OSError as error:
            raise ModelFileError(f"cannot read {name}: {error.strerror or error}") from error
        with understanding(name):
            checksums = json.loads(metadata["checksums"])
            for key in sorted(checksums.keys() | tensors.keys()):
                if key not in tensors or _checksum(tensors[key]) != checksums.get(key):
                    fault = "has changed since it was saved" if key in tensors else "is missing"
                    raise ModelFileError(f"{name} is damaged: the tensor {key!r} {fault}")
            return json.loads(_decoded(tensors.pop("contents"))), tensors

    def _recognise(self, path: str, metadata: Mapping[str, str]) -> None:
        found, version = metadata.get("format"), metadata.get("version", "")
        if found != self.name:
            kind = f"its format is {found!r:.40}" if found else "nsc did not write it"
            raise ModelFileError(f"{path} is a safetensors file, but no {self.name}: {kind}")
        if version not in map(str, range(1, self.version + 1)):
            newer = version.isdecimal() and version.strip("0")
            raise ModelFileError(
                f"{path} has format version {version!r:.40}, "
                + (f"newer than the {self.version} that this nsc reads" if newer else "unknown"),
                hint="upgrade nsc" if newer else None,
            )


MODEL = Format("nsc model", 1)


def save(model: Model, path: Path) -> None:
    """Write the model. Until that has succeeded, an earlier file of that name stays whole."""
    require_dtype(model._like.dtype)
    tensors = {"template": _encoded(str(model._template))}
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
        tensors[key] = value
    contents = {
        "dtype": str(model._like.dtype).removeprefix("torch."),
        "training": model.training,
        "tables": tables,
        "classes": [[p.name, p.arity, labels] for p, labels in model._classes.items()],
        "inputs": sorted([p.name, p.arity] for p in model._seen),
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
        text, dtype = _decoded(tensors.pop("template")), DTYPES[contents["dtype"]]
        classes = {Predicate(n, a): tuple(map(str, labels)) for n, a, labels in contents["classes"]}
        inputs = {Predicate(name, arity) for name, arity in contents["inputs"]}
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
    model._classes, model._seen = classes, inputs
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
        if first != key and _checksum(tensors[first]) != _checksum(tensors[key]):
            raise misfit(key, f"is tied to {first!r}, but was saved with other values")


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


def _encoded(text: str) -> Tensor:
    return torch.tensor(np.frombuffer(text.encode(errors="surrogatepass"), np.uint8))


def _decoded(tensor: Tensor) -> str:
    return tensor.numpy().tobytes().decode(errors="surrogatepass")


def _checksum(tensor: Tensor) -> str:
    data = tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b""
    dtype = str(tensor.dtype).removeprefix("torch.")
    return f"{dtype} {list(tensor.shape)} {zlib.crc32(data):08x}"


def file_name(path: Path) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise ArgumentError(f"expected the path of a file, not {path!r:.80}")
    return os.fsdecode(path)


@contextmanager
def understanding(path: Path) -> Iterator[None]:
    """Report contents that are not laid out as their format says."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        fault = f"{type(error).__name__}: {error}"
        raise ModelFileError(f"{path} is damaged: its contents make no sense ({fault})") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only once it is whole and on the disk."""
    target = os.path.realpath(file_name(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError("it is not a file")
    draft = os.path.join(os.path.dirname(target), f".nsc-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.remove(draft)
