"""`samscope run`, which starts the packaged workflow and lifts the lock of a killed run."""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.locks import open_lock_file, try_lock
from samscope.core.paths import PROJECT
from samscope.pipeline.config import check_yaml
from samscope.pipeline.job import RUN_LOCK

# With any of these, Snakemake starts no job, or takes no lock.
_NEEDS_NO_LOCK = "--dry-run --dryrun -n --nolock --unlock --help -h --version"


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Return the command that runs the packaged workflow with Snakemake's arguments.

    This also unlocks the working folder if its last run is dead, and refuses if that run is alive.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument(*_NEEDS_NO_LOCK.split(), dest="needs_lock", action="store_false")
    parser.add_argument("--configfile", "--configfiles", nargs="+", default=[])
    parser.add_argument("--profile", action="append", default=[])
    known, _ = parser.parse_known_args(arguments)
    located = {name: _locate(name) for name in (*known.configfile, *known.profile)}
    for name in known.configfile:
        if not Path(located[name]).exists():
            raise InputError(f"The config file {name} doesn't exist.")
        check_yaml(Path(located[name]))
    if known.needs_lock:
        unlock_if_dead(known.directory)
    own = ["--snakefile", str(PROJECT / "Snakefile"), "--rerun-incomplete"]
    parts = (argument.rpartition("=") for argument in arguments)
    resolved = [flag + equals + located.get(value, value) for flag, equals, value in parts]
    return [sys.executable, "-P", "-m", "snakemake", *own, *resolved]


def _locate(name: str) -> str:
    """Find a config or a profile in this folder, or else among the packaged ones."""
    packaged = PROJECT / name
    return str(packaged) if not Path(name).exists() and packaged.exists() else name


def sign_run_lock() -> None:
    """Write this machine's name in the lock file, since some file systems hide its lock."""
    RUN_LOCK.write_text(socket.gethostname())


def unlock_if_dead(folder: Path) -> None:
    """Lift Snakemake's lock, or refuse if its run may be alive."""
    folder = folder.absolute()
    locks = folder / ".snakemake/locks"
    if not any(locks.glob("*")):
        return
    by_hand = "If that run is dead, add --unlock once."
    with os.fdopen(open_lock_file(folder / RUN_LOCK), encoding="utf-8") as file:
        try:
            is_dead = try_lock(file.fileno())
        except OSError as error:
            raise InputError(
                f"A run locked {folder}, which has no file locks. {by_hand}"
            ) from error
        if not is_dead:
            raise InputError(
                f"A run, or one of its jobs, is still working in {folder}. Wait for it, or stop it."
            )
        if (host := file.read()) not in ("", socket.gethostname()):
            raise InputError(f"A run on {host} locked {folder}. {by_hand}")
        if jobs := _slurm_jobs(folder):
            raise InputError(f"Slurm still has jobs for {folder}. Run: scancel {' '.join(jobs)}")
        shutil.rmtree(locks)


def _slurm_jobs(folder: Path) -> list[str]:
    """List the jobs that Snakemake sent from this folder. Queued jobs hold no file lock yet."""
    if not ((folder / ".snakemake/slurm_logs").exists() and shutil.which("squeue")):
        return []
    command = ["squeue", "--me", "--noheader", "--format=%i\t%k\t%Z"]
    queue = subprocess.run(command, capture_output=True, text=True)
    if queue.returncode:
        raise InputError(f"squeue can't tell whether the last run has jobs left: {queue.stderr}")
    mine = rf"^(\S+)\trule_.*\t{re.escape(str(folder.resolve()))}$"
    return re.findall(mine, queue.stdout, re.MULTILINE)
