"""File locks, which the system frees when their process ends, however it ends."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samscope.core.cards import visible_cards
from samscope.core.errors import InputError
from samscope.core.progress import warn
from samscope.core.words import counted

if sys.platform == "win32":
    raise SystemExit("samscope: The workflow and the commands need Linux. On Windows, use WSL 2.")

import fcntl

_ALIVE = ".snakemake/samscope.lock"


def mark_alive() -> None:
    """Show, until this process ends, that a run or one of its jobs works in this folder."""
    # Where the file system has no locks, `unlock_if_dead` never unlocks.
    with suppress(OSError):
        fcntl.flock(_open(Path(_ALIVE)), fcntl.LOCK_SH)


def sign_lock() -> None:
    """Write this machine's name in the lock, since some file systems hide it from the others."""
    Path(_ALIVE).write_text(socket.gethostname())


def unlock_if_dead(folder: Path) -> None:
    """Lift Snakemake's lock, or refuse if its run may be alive."""
    folder = folder.absolute()
    locks = folder / ".snakemake/locks"
    if not any(locks.glob("*")):
        return
    by_hand = "If that run is dead, add --unlock once."
    with open(_open(folder / _ALIVE), encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"A run, or one of its jobs, is still working in {folder}. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise InputError(
                f"A run locked {folder}, which has no file locks. {by_hand}"
            ) from error
        if (host := file.read()) not in ("", socket.gethostname()):
            raise InputError(f"A run on {host} locked {folder}. {by_hand}")
        if jobs := _slurm_jobs(folder):
            raise InputError(f"Slurm still has jobs for {folder}. Run: scancel {' '.join(jobs)}")
        shutil.rmtree(locks)


def _slurm_jobs(folder: Path) -> list[str]:
    """The jobs that Snakemake sent from this folder. Queued jobs hold no file lock yet."""
    if not ((folder / ".snakemake/slurm_logs").exists() and shutil.which("squeue")):
        return []
    command = ["squeue", "--me", "--noheader", "--format=%i\t%k\t%Z"]
    queue = subprocess.run(command, capture_output=True, text=True)
    if queue.returncode:
        raise InputError(f"squeue can't tell whether the last run has jobs left: {queue.stderr}")
    mine = rf"^(\S+)\trule_.*\t{re.escape(str(folder.resolve()))}$"
    return re.findall(mine, queue.stdout, re.MULTILINE)


@contextmanager
def one_at_a_time(lock: Path) -> Iterator[None]:
    descriptor = _open(lock)
    try:
        with suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def alone(lock: Path, refusal: str) -> Iterator[None]:
    """Like `one_at_a_time`, but a second process is refused rather than kept waiting."""
    with open(_open(lock), encoding="utf-8") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        except OSError:
            pass  # Some file systems have no locks.
        yield


def _open(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def claim_card(count: int | None) -> str | None:
    """Wait for one of the first `count` visible GPUs, and keep it until this process ends.

    Without a count, any of them will do. None if there is none.
    """
    cards = visible_cards()
    if count and len(cards) < count:
        warn(f"The run was given gpu={count}, but finds {counted(len(cards), 'card')}.")
    folder = Path(tempfile.gettempdir(), f"samscope-{os.getuid()}")
    descriptors = {card: _open(folder / f"gpu{card}.lock") for card in cards[:count]}
    while descriptors:
        for card, descriptor in descriptors.items():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return card
        time.sleep(1)
    return None
