"""The command that runs the packaged workflow, in a way that also recovers a killed run."""

import argparse
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from samscope.locks import unlock_if_dead
from samscope.planning.project import PROJECT


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Unlocks the working folder if its last run is dead, and refuses if that run is alive."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--dry-run", "--dryrun", "-n", "--nolock", action="store_true")
    parser.add_argument("--unlock", action="store_true")
    known, _ = parser.parse_known_args(arguments)
    if not (known.dry_run or known.unlock):
        unlock_if_dead(known.directory)
    own = ["--snakefile", str(PROJECT / "Snakefile"), "--rerun-incomplete"]
    resolved = [
        _profile(argument) if before == "--profile" else argument
        for before, argument in pairwise(["", *arguments])
    ]
    return [sys.executable, "-P", "-m", "snakemake", *own, *resolved]


def _profile(name: str) -> str:
    """`profiles/slurm` is the packaged profile, unless this folder has its own."""
    packaged = PROJECT / name
    return str(packaged) if not Path(name).exists() and packaged.is_dir() else name
