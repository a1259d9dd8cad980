"""The command that runs the packaged workflow, in a way that also recovers a killed run."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.paths import PROJECT
from samscope.pipeline.config import check_text
from samscope.pipeline.run_lock import unlock_if_dead


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Unlocks the working folder if its last run is dead, and refuses if that run is alive."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--dry-run", "--dryrun", "-n", "--nolock", action="store_true")
    parser.add_argument("--unlock", action="store_true")
    parser.add_argument("--configfile", "--configfiles", nargs="+", default=[])
    parser.add_argument("--profile", action="append", default=[])
    known, _ = parser.parse_known_args(arguments)
    located = {name: _locate(name) for name in (*known.configfile, *known.profile)}
    for name in known.configfile:
        if not Path(located[name]).exists():
            raise InputError(f"The config file {name} doesn't exist.")
        check_text(Path(located[name]))
    if not (known.dry_run or known.unlock):
        unlock_if_dead(known.directory)
    own = ["--snakefile", str(PROJECT / "Snakefile"), "--rerun-incomplete"]
    parts = (argument.rpartition("=") for argument in arguments)
    resolved = [flag + equals + located.get(value, value) for flag, equals, value in parts]
    return [sys.executable, "-P", "-m", "snakemake", *own, *resolved]


def _locate(name: str) -> str:
    """`config/paper.yaml` or `profiles/slurm` is the packaged one, unless this folder has it."""
    packaged = PROJECT / name
    return str(packaged) if not Path(name).exists() and packaged.exists() else name
