"""A model's weights by name, whether each is a tensor of its own or a row of a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import torch
from torch import Tensor

from nsc.errors import ArgumentError

if TYPE_CHECKING:
    from nsc.model.parameters import WeightHolder

Place: TypeAlias = tuple[str, int | None]  # the attribute that holds a weight, and its row there


class Views(Mapping[str, Tensor]):
    def __init__(self, holder: WeightHolder, places: Mapping[str, Place]) -> None:
        self._holder, self._places = holder, places

    def __getitem__(self, name: str) -> Tensor:
        key, row = self._places[name]
        if name in self._holder._replaced:
            key, row = name, None
        tensor = self._holder._held(key)
        return tensor if row is None else Row.of(tensor, row, name)

    def __setitem__(self, name: str, values: Any) -> None:
        """Writes into the weight, which optimisers hold; `weights[name] *= 2` ends here too."""
        self._holder.parameter_of(name)  # which refuses a weight that is computed from others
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

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr(dict(self))


class Row(Tensor):
    """A view of one row of a table. Whatever is computed or copied from it is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _table: Tensor
    _row: int
    _name: str

    @classmethod
    def of(cls, table: Tensor, row: int, name: str) -> Row:
        view = table[row].as_subclass(cls)
        view._table, view._row, view._name = table, row, name
        return view

    @property
    def grad(self) -> Tensor | None:
        return None if self._table.grad is None else self._table.grad[self._row]

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if self._table.grad is None and gradient is not None:
            self._table.grad = torch.zeros_like(self._table)
        if self._table.grad is not None:
            self._table.grad[self._row] = 0 if gradient is None else gradient

    @property
    def requires_grad(self) -> bool:
        return self._table.requires_grad

    @requires_grad.setter
    def requires_grad(self, mode: bool) -> None:
        self.requires_grad_(mode)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        if requires_grad != self._table.requires_grad:
            raise ArgumentError(
                f"the weight {self._name} is one of the {len(self._table):,} rows of a parameter, "
                "which torch freezes or trains only as a whole",
                hint=f"model.parameter_of({self._name!r}).requires_grad_({requires_grad}) sets all "
                "the rows; to keep just this one as it is, make it fixed in the template",
            )
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.detach().clone()

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.as_subclass(Tensor))
