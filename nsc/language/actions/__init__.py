"""One function for each rule of the grammar, called with the rule's parts as it is reduced.

Nodes are built by the same functions as for Python's operators, so both syntaxes check alike.
"""

from collections.abc import Callable
from typing import Any

from nsc.language.actions import bodies, entries, settings


class Actions:
    """Where lark looks the functions up, by the names of the rules."""

    statements = items = parameter = series = list

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        for module in (entries, bodies, settings):
            if not rule.startswith("_") and hasattr(module, rule):
                return getattr(module, rule)
        raise AttributeError(rule)
