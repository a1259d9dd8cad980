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
    """Hold a lock, and wait for it first if another process has it."""
    descriptor = open_lock_file(lock)
    try:
        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def exclusive_lock(lock: Path, refusal: str) -> Iterator[None]:
    """Hold a lock, or raise an `InputError` with `refusal` if another process has it."""
    with open(open_lock_file(lock), encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        except OSError:
            pass  # Some file systems have no locks.
        yield


def open_lock_file(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
