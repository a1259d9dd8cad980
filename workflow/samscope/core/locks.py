"""File locks, which the system frees when their process ends, however it ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samscope.core.errors import InputError

if sys.platform == "win32":
    raise SystemExit("samscope: The workflow and the commands need Linux. On Windows, use WSL 2.")

import fcntl


@contextmanager
def waiting_lock(lock: Path) -> Iterator[None]:
    """Hold the lock, and first wait for any other process that has it."""
    with open(open_lock_file(lock), "rb") as file:
        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def exclusive_lock(lock: Path, refusal: str) -> Iterator[None]:
    """Hold the lock, or raise an InputError that says `refusal` if another process has it."""
    with open(open_lock_file(lock), "rb") as file:
        with suppress(OSError):  # Some file systems have no locks.
            if not try_lock(file.fileno()):
                raise InputError(refusal)
        yield


def hold_shared_lock(lock: Path) -> None:
    """Hold the lock until this process ends, together with any others that do the same."""
    with suppress(OSError):  # Some file systems have no locks.
        fcntl.flock(open_lock_file(lock), fcntl.LOCK_SH)


def try_lock(descriptor: int) -> bool:
    """Lock an open file if it is free. Raise OSError if its file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def open_lock_file(path: Path) -> int:
    """Open a lock file, which is created if need be, and return its descriptor."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
