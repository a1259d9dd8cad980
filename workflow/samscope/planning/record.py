"""The record of a run: what was asked for, and what ran it."""

import json
import platform
import subprocess
import sys
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from samscope.planning.code import code_hash
from samscope.planning.plan import Plan
from samscope.planning.project import PACKAGE, PROJECT


class RunRecord:
    """Written at the start too, so that a killed run and a run's own bundle have one."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._started = plan, datetime.now(UTC)

    def write(self, succeeded: bool | None) -> None:
        results, now = self._plan.results, datetime.now(UTC)
        packages = {package.name: package.version for package in metadata.distributions()}
        steps = sorted(path.stem for path in (PACKAGE / "steps").glob("[!_]*.py"))
        record = {
            "format": 1,
            "finished": None if succeeded is None else now.isoformat(timespec="seconds"),
            "succeeded": succeeded,
            "command": sys.argv,
            "config": self._plan.config,
            "code": {
                "version": packages.get("samscope"),
                "commit": _commit(),
                "steps": {step: code_hash(step) for step in steps},
            },
            "python": platform.python_version(),
            "packages": dict(sorted(packages.items())),
            "weights": _records(results / "weights", "[!.]*.json"),
            "encodings": _records(results / "features", "*/*/[!.]*.json"),
        }
        path = results / f"runs/{self._started:%Y%m%dT%H%M%S.%f}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not `storage.atomic`, which would bring pandas into every start of Snakemake.
        draft = path.with_name(f".{path.name}")
        draft.write_text(json.dumps(record, indent=2) + "\n")
        draft.replace(path)


def _commit() -> str | None:
    """None for an installed copy, which the version and the steps' hashes identify."""
    if not (PROJECT / ".git").exists():
        return None
    command = ["git", "-C", str(PROJECT), "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _records(folder: Path, pattern: str) -> dict[str, Any]:
    return {
        path.relative_to(folder).with_suffix("").as_posix(): json.loads(path.read_bytes())
        for path in sorted(folder.glob(pattern))
    }
