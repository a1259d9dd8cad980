"""The locks of a workflow run: whether it is still alive, and which GPU each job holds."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.gpus import visible_gpus
from samscope.core.locks import fcntl, open_lock_file
from samscope.core.messages import counted, warn

_ALIVE = ".snakemake/samscope.lock"


def mark_alive() -> None:
    """Show, until this process ends, that a run or one of its jobs works in this folder."""
    # Where the file system has no locks, `unlock_if_dead` never unlocks.
    with suppress(OSError):
        fcntl.flock(open_lock_file(Path(_ALIVE)), fcntl.LOCK_SH)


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
    with os.fdopen(open_lock_file(folder / _ALIVE), encoding="utf-8") as file:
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


def claim_gpu(count: int | None) -> str | None:
    """Wait for one of the first `count` visible GPUs, and keep it until this process ends.

    Without a count, any of them will do. None if there is none.
    """
    cards = visible_gpus()
    if count and len(cards) < count:
        warn(f"The run was given gpu={count}, but finds {counted(len(cards), 'card')}.")
    folder = Path(tempfile.gettempdir(), f"samscope-{os.getuid()}")
    descriptors = {card: open_lock_file(folder / f"gpu{card}.lock") for card in cards[:count]}
    while descriptors:
        for card, descriptor in descriptors.items():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return card
        time.sleep(1)
    return None
