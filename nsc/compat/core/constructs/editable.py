"""What all the parts of a template share. Unlike nsc's own, they can be changed in place."""

from __future__ import annotations

from typing import Any


class Editable:
    """Keeps what was written, and makes nsc's immutable counterpart whenever that is needed."""

    __slots__ = ()  # in every subclass too, so that a misspelt attribute is an error

    def _frozen(self) -> Any:
        raise NotImplementedError

    def _for_template(self) -> Any:
        """How `nsc.Template` takes it."""
        return self._frozen()

    def __eq__(self, other: object) -> bool:
        return bool(self._frozen() == frozen(other))

    def __hash__(self) -> int:
        return hash(self._frozen())


def frozen(given: Any) -> Any:
    """nsc's counterpart, also of each item of a list or tuple. Anything else stays as it is."""
    if isinstance(given, Editable):
        return given._frozen()
    return type(given)(map(frozen, given)) if type(given) in (list, tuple) else given
