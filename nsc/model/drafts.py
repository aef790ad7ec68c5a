"""Replace a file all at once, by way of a draft beside it.

A process that is killed leaves its draft behind, and the next save into that folder removes it.
A draft that is still being written is told apart by its lock, which dies with its process.
"""

from __future__ import annotations

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TypeAlias

from nsc.errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]

_DRAFT = re.compile(r"\.nsc-[0-9a-f]{16}\.tmp")


def file_name(path: Path) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise ArgumentError(f"expected the path of a file, not {path!r:.80}")
    return os.fsdecode(path)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only once it is whole and on the disk."""
    target = os.path.realpath(file_name(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError("it is not a file")
    _remove_abandoned(folder := os.path.dirname(target))
    with ExitStack() as locks:
        file = _new_draft(folder, locks)
        try:
            with file:
                with suppress(OSError):
                    shutil.copymode(target, file.name)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, target)
        finally:
            with suppress(OSError):
                os.remove(file.name)


def _new_draft(folder: str, locks: ExitStack) -> BinaryIO:
    while True:
        file = open(os.path.join(folder, f".nsc-{secrets.token_hex(8)}.tmp"), "xb")  # noqa: SIM115
        with suppress(OSError):  # where files cannot be locked, no save removes another's draft
            locks.enter_context(_locked(file.name, waits=True))
        if os.path.exists(file.name):  # else another save came before the lock
            return file
        file.close()


def _remove_abandoned(folder: str) -> None:
    with suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            with suppress(OSError), _locked(draft := os.path.join(folder, name), waits=False):
                os.remove(draft)


@contextmanager
def _locked(path: str, *, waits: bool) -> Iterator[None]:
    if sys.platform == "win32":  # which itself refuses to remove a file that is open
        yield
    else:
        import fcntl

        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
            yield
