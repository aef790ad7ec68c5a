"""How large a module is, so that an absurd one is refused before any of its entries is made."""

from __future__ import annotations

from typing import NamedTuple

from nsc.errors import LimitError


class Extent(NamedTuple):
    """The sizes that a module's arguments multiply. Each is a lower bound."""

    parts: int = 0  # layers, heads, hops or units, each with rules of its own
    literals: int = 0  # lags, factors, children or edges, each a literal in some rule
    rows: int = 0  # of a table
    width: int = 0  # of a column of zeros that it writes out
    weights: int = 0  # numbers in all its weights

    def check(self, module: str) -> None:
        """Refuse the module of this name if any size is above that of `MOST`."""
        for count, most, what in zip(self, MOST, _DESCRIPTIONS, strict=True):
            if count > most:
                raise LimitError(
                    f"{module} would have {count:,} {what}, above the limit of {most:,}",
                    hint="check its sizes, and the order of its arguments",
                )


# Far above what compiles and trains in practice, which is why `Limits` has no fields for them.
MOST = Extent(parts=10**4, literals=10**5, rows=2 * 10**7, width=25 * 10**7, weights=4 * 10**9)

_DESCRIPTIONS = (
    "layers, heads, hops or units",
    "lags, factors, children or edges in its rules",
    "rows in its table",
    "elements in one value",
    "or more numbers in its weights",
)
