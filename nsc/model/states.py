"""Between torch's state, with an entry per tensor, and a model's, with an entry per weight."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor

from nsc.model.views import Place


def by_weight(state: Mapping[str, Any], places: Mapping[str, Place]) -> dict[str, Any]:
    """The weights under their names, and then the entries that are no weight."""
    named = {
        name: state[key] if row is None else state[key][row]
        for name, (key, row) in places.items()
        if key in state
    }
    keys = {key for key, _ in places.values()}
    return named | {key: value for key, value in state.items() if key not in keys}


def by_tensor(
    state: MutableMapping[str, Any],
    prefix: str,
    places: Mapping[str, Place],
    held: Mapping[str, Tensor],
    missing: list[str],
    errors: list[str],
) -> None:
    """Replace the weights in `state` by entries for the `held` tensors, and report the others.

    The rows of a table that `state` lacks keep their values.
    """
    given: dict[str, dict[int | None, Tensor]] = defaultdict(dict)
    absent = []
    for name, (key, row) in places.items():
        if key not in held:
            continue
        if prefix + name not in state:
            absent.append((name, key))
            continue
        value, shape = state.pop(prefix + name), held[key].shape[row is not None :]
        if not torch.overrides.is_tensor_like(value):
            errors.append(f"the weight {name} is a {type(value).__name__}, not a tensor")
        elif value.shape != shape:
            shapes = f"{list(value.shape)} in the checkpoint, but {list(shape)} here"
            errors.append(f"size mismatch for the weight {name}: it is {shapes}")
        else:
            given[key][row] = value
    # An entry under a tensor's own name, as `named_parameters` gives it, serves as well.
    missing += [prefix + name for name, key in absent if prefix + key not in state]
    for key, rows in given.items():
        state[prefix + key] = rows[None] if None in rows else with_rows(held[key], rows).detach()


def with_rows(table: Tensor, rows: Mapping[Any, Tensor]) -> Tensor:
    """A copy of the table, with these rows in place of its own."""
    if len(rows) == len(table):
        return torch.stack([rows[row] for row in range(len(table))])
    positions = torch.tensor(list(rows), device=table.device)
    return table.index_put((positions,), torch.stack(list(rows.values())).to(table))
