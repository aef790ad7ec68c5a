"""Release 0.7's `F`: there `avg`, `sum`, ... aggregate, and combinations end in `_comb`."""

from nsc.language import Aggregation, Combination, Transformation
from nsc.language.functions import Function

_FUNCTIONS: dict[str, Function] = {
    **{name.lower(): function for name, function in Aggregation.members().items()},
    **{name.lower(): function for name, function in Transformation.members().items()},
    **{f"{name.lower()}_comb": function for name, function in Combination.members().items()},
    "softmax_agg": Aggregation.SOFTMAX,
}
__all__ = list(_FUNCTIONS)


def __getattr__(name: str) -> Function:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no function {name!r}")
    return _FUNCTIONS[name]
