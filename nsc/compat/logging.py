"""Handlers of the Java log. They are accepted and get nothing: nsc issues Python warnings."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

__all__ = ["Formatter", "Level", "LogHandler", "add_handler", "add_log_handler", "clear_handlers"]

Level = Enum("Level", "OFF SEVERE WARNING INFO CONFIG FINE FINER FINEST ALL")
Formatter = Enum("Formatter", "COLOR NORMAL")


@dataclass
class LogHandler:
    output: Any
    level: Level = Level.FINER
    formatter: Formatter = Formatter.COLOR


def add_handler(
    output: Any, level: Level = Level.FINER, formatter: Formatter = Formatter.COLOR
) -> None:
    """Does nothing."""


def add_log_handler(handler: LogHandler) -> None:
    """Does nothing."""


def clear_handlers() -> None:
    """Does nothing."""
