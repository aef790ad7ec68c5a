"""The special predicates, and how many terms each takes."""

from nsc.errors import Span, TemplateError
from nsc.language.spelling import suggestion

_EVALS = [f"{operation}_eval" for operation in ("add", "sub", "mul", "div", "mod", "max", "min")]

_EXACTLY = {
    **dict.fromkeys(["eq", "neq", "lt", "leq", "gt", "geq", "next", *_EVALS], 2),
    **dict.fromkeys(["add", "sub", "mod", "shift"], 3),
}
_AT_LEAST = {"in": 2, "maxcard": 1, "alldiff": 0, "true": 0, "anypred": 0, "false": 0}
_ALIASES = {"_in": "in", "truepred": "true"}

SPECIALS = (*_EXACTLY, *_AT_LEAST)
EXACT_SHIFT = "exact_shift"  # a `shift` that binds its result, to the plain spelling of a number

# The positions whose argument can be computed from the other arguments.
SOLVABLE = {
    **dict.fromkeys(["eq", "next"], (0, 1)),
    **dict.fromkeys(["add", "sub", "shift", EXACT_SHIFT], (0, 1, 2)),
    "mod": (2,),
    "in": (0,),
}


def special_name(spelling: str, at: Span | None = None) -> str:
    name = _ALIASES.get(spelling, spelling)
    if name not in SPECIALS:
        raise TemplateError(
            f"unknown special predicate @{spelling:.80}",
            at or Span.of_caller(),
            hint=suggestion(spelling, SPECIALS),
        )
    return name


def check_arity(name: str, arity: int, at: Span | None = None) -> None:
    if name in _EXACTLY and arity != _EXACTLY[name]:
        expected = str(_EXACTLY[name])
    elif arity < _AT_LEAST.get(name, 0):
        expected = f"{_AT_LEAST[name]} or more"
    else:
        return
    raise TemplateError(f"@{name} takes {expected} terms, not {arity}", at or Span.of_caller())
