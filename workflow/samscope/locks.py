"""File locks, which the system frees when their process ends, however it ends."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ALIVE = ".snakemake/samscope.lock"


def mark_alive() -> None:
    """Show, until this process ends, that a run or one of its jobs works in this folder."""
    # Where the file system has no locks, `unlock_if_dead` never unlocks.
    with suppress(OSError):
        fcntl.flock(_open(Path(_ALIVE)), fcntl.LOCK_SH)


def unlock_if_dead(folder: Path) -> bool:
    """Lift Snakemake's lock, unless its run may be alive. Tell whether the folder is free."""
    locks = folder / ".snakemake/locks"
    if not any(locks.glob("*")):
        return True
    descriptor = _open(folder / _ALIVE)
    try:
        if is_dead := _try_lock(descriptor):
            shutil.rmtree(locks)
        return is_dead
    finally:
        os.close(descriptor)


@contextmanager
def one_at_a_time(lock: Path) -> Iterator[None]:
    descriptor = _open(lock)
    try:
        with suppress(OSError):  # Without locks, whoever comes second fails at its rename.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def claim_card(count: int) -> str:
    """Wait for one of the first `count` visible GPUs, and keep it until this process ends."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = (list(map(str, range(count))) if visible is None else visible.split(","))[:count]
    folder = Path(tempfile.gettempdir(), f"samscope-{os.getuid()}")
    descriptors = {card: _open(folder / f"gpu{card}.lock") for card in cards}
    while True:
        for card, descriptor in descriptors.items():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return card
        time.sleep(1)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _open(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
