"""A side in a process of its own, for what cannot share one: XLA's threads, or another nsc."""

from __future__ import annotations

import multiprocessing
import pkgutil
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.contest import Side

SPINNING = 0.02  # seconds for which idle threads may keep a core busy


class Remote(Side):
    """The side that `maker`, a "module:name", gives once `prepare` has run in the new process.

    The process ends when this object is dropped.
    """

    def __init__(self, prepare: Callable[[], object], maker: str, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._line, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, prepare, maker), daemon=True).start()
        theirs.close()
        self._ask(arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._ask((method, *arguments))

    def use(self, threads: int) -> None:
        self.call("use", threads)

    def seconds(self, repeats: int) -> float:
        """By its own clock. Neither process starts while the other's threads still spin."""
        time.sleep(SPINNING)
        seconds: float = self.call("seconds", repeats)
        time.sleep(SPINNING)
        return seconds

    def values(self) -> Mapping[str, Any]:
        return self.call("values")

    def move(self) -> Any:
        return self.call("move")

    def _ask(self, request: tuple[Any, ...]) -> Any:
        self._line.send(request)
        failure, answer, self.note = self._line.recv()
        if failure:
            raise RuntimeError(f"in another process: {failure}")
        return answer


def _serve(line: Connection, prepare: Callable[[], object], maker: str) -> None:
    try:
        arguments = line.recv()
        prepare()
        side, answer = pkgutil.resolve_name(maker)(*arguments), None
        while True:
            line.send((None, answer, side.note))
            method, *arguments = line.recv()
            answer = getattr(side, method)(*arguments)
    except EOFError:
        return
    except Exception:
        line.send((traceback.format_exc(), None, ""))
