"""The tensors that hold a template's weights, and the weights by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nsc.analysis.logic import Logic
from nsc.analysis.weights import Slot, surroundings
from nsc.arrays import Floats
from nsc.errors import ArgumentError
from nsc.language.initializers import Initializer, gain_of
from nsc.language.shapes import tensor_shape


class WeightHolder(torch.nn.Module):
    """A module whose `state_dict` has an entry for each weight, even for the rows of a table."""

    def __init__(
        self, logic: Logic, dtype: torch.dtype, initializer: Initializer, rng: np.random.Generator
    ) -> None:
        super().__init__()
        transformations = {p: settings.transformation for p, settings in logic.settings.items()}

        def first_values(slot: Slot) -> Floats:
            if slot.weight.values is not None:
                return slot.weight.values
            after, head = surroundings(slot, transformations)
            return (slot.weight.initializer or initializer).draw(
                *slot.shape or (1, 1),
                gain=gain_of(after),
                orthogonal=head in logic.graph.recursive,
                rng=rng,
            )

        values = {slot: first_values(slot) for slot in logic.weights.slots}
        self._keys: list[str] = []
        places: dict[Slot, tuple[str, int | None]] = {}
        for parameter in logic.weights.parameters:
            first, shape = parameter.slots[0], tensor_shape(parameter.slots[0].shape)
            self._keys.append(key := self._key(first.name + " and its family" * parameter.is_table))
            for row, slot in enumerate(parameter.slots):
                places[slot] = key, row if parameter.is_table else None
            stacked = torch.tensor(
                np.array([values[slot] for slot in parameter.slots]), dtype=dtype
            )
            tensor = stacked.reshape((-1, *shape) if parameter.is_table else shape).clone()
            if first.learnable:
                self._parameters[key] = torch.nn.Parameter(tensor)
            else:
                self._buffers[key] = tensor
        held = [slot for slot in logic.weights.slots if slot in places]
        self._places = {slot.name: places[slot] for slot in held}
        self._learnable = {slot.name: places[slot] for slot in held if slot.learnable}
        self._order_parameters()

    def _key(self, name: str) -> str:
        """The name itself, unless torch would take it for a path or it hides an attribute."""
        key = name.replace("%", "%25").replace(".", "%2E")
        taken = key.startswith("_") or key == "training" or hasattr(type(self), key)
        return f"%{key}" if taken and key.isidentifier() else key

    def _order_parameters(self) -> None:
        for key in dict.fromkeys(key for key, _ in self._learnable.values()):
            self._parameters[key] = self._parameters.pop(key)

    @property
    def weights(self) -> Mapping[str, Tensor]:
        """The learnable weights by name, in the order of the template."""
        return _Views(self, self._learnable)

    def _tensors(self) -> list[Tensor]:
        found = self._parameters.get
        return [
            tensor if (tensor := found(key)) is not None else getattr(self, key)
            for key in self._keys
        ]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _Views(self, self._places).items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        with torch.no_grad():
            for name, tensor in _Views(self, self._places).items():
                given = state_dict.get(prefix + name)
                if given is None:
                    missing_keys.append(prefix + name)
                elif given.shape != tensor.shape:
                    shapes = f"{list(given.shape)} in the checkpoint, but {list(tensor.shape)} here"
                    error_msgs.append(f"size mismatch for the weight {name}: it is {shapes}")
                else:
                    tensor.copy_(given)
        names = (key.removeprefix(prefix) for key in state_dict if key.startswith(prefix))
        unexpected_keys += [
            prefix + name
            for name in names
            if name not in self._places and name.partition(".")[0] not in self._modules
        ]


class _Views(Mapping[str, Tensor]):
    def __init__(self, holder: WeightHolder, places: Mapping[str, tuple[str, int | None]]) -> None:
        self._holder, self._places = holder, places

    def __getitem__(self, name: str) -> Tensor:
        key, row = self._places[name]
        tensor: Tensor = getattr(self._holder, key)
        return tensor if row is None else tensor[row]

    def __setitem__(self, name: str, values: Any) -> None:
        """Writes into the weight, which optimisers hold; `weights[name] *= 2` ends here too."""
        if name not in self._places:
            raise ArgumentError(f"the model has no learnable weight {name!r}")
        weight = self[name]
        try:
            given = torch.as_tensor(values, dtype=weight.dtype)
        except (TypeError, ValueError):
            raise ArgumentError(f"the weight {name} holds numbers, not {values!r:.80}") from None
        if given.shape != weight.shape:
            shapes = f"{list(weight.shape)}, not {list(given.shape)}"
            raise ArgumentError(f"the weight {name} takes a tensor of shape {shapes}")
        with torch.no_grad():
            weight.copy_(given)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr(dict(self))
