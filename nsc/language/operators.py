"""What Python's operators and `repr` mean in the language, as generic functions.

A small node makes a larger one: `head <= body` asks a literal for a rule. So that the small nodes
need not import the large ones, they call the functions declared here. `expressions`, `rules` and
`printer` register the implementations, and the package imports all three.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import singledispatch
from typing import Any

from nsc.errors import Span, TemplateError


class _Dispatched:
    """As `singledispatch`, whose own frame `Span.of_caller` would take for the user's line."""

    def __init__(self, default: Callable[..., Any]) -> None:
        generic = singledispatch(default)
        self.register, self._dispatch = generic.register, generic.dispatch

    def __call__(self, node: object, *arguments: Any, **options: Any) -> Any:
        return self._dispatch(type(node))(node, *arguments, **options)


@_Dispatched
def show(node: object, *, short: bool = False) -> str:
    """The text of a node. If `short`, it is for a message, and long values show as their shapes."""
    raise NotImplementedError


@_Dispatched
def call(function: object, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """`function(...)`: the function with its parameters, or applied to operands."""
    raise NotImplementedError


@_Dispatched
def combine(function: object, left: Any, right: Any) -> Any:
    """`left + right`, and likewise `*` and `@`: an expression."""
    raise NotImplementedError


@_Dispatched
def conjoin(left: object, right: Any) -> Any:
    """`left & right`: a body, or if `left` is a rule, a longer rule."""
    raise NotImplementedError


@_Dispatched
def imply(head: object, body: Any) -> Any:
    """`head <= body`: a rule."""
    raise NotImplementedError


@_Dispatched
def checked_body(check: object, body: Any, span: Span) -> Any:
    """`Check(body, ...)`: the literals of the check."""
    raise NotImplementedError


@_Dispatched
def configure(target: object, settings: Any) -> Any:
    """`target | settings`, which only a rule or a predicate takes."""
    raise misplaced_settings(target)


def misplaced_settings(body: object) -> TemplateError:
    return TemplateError(
        f"settings belong to a rule or a predicate, but | binds tighter than <= "
        f"and gave them to {body!r:.80}",
        Span.of_caller(),
        hint="put the whole rule in parentheses: (head <= body) | [Transformation.SIGMOID]; "
        "for a predicate write R.h / 1 | [Transformation.SIGMOID]",
    )
