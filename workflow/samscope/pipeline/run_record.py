"""The record of a run: what was asked for, and what ran it."""

import json
import platform
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from samscope.core.file_io import write_text
from samscope.core.paths import PROJECT, without_home
from samscope.pipeline.calls import STEPS, code_hash
from samscope.pipeline.plan import Plan


class RunRecord:
    """Written at the start too, so that a killed run and a run's own bundle have one."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._started = plan, datetime.now(UTC)

    def write(self, succeeded: bool | None) -> None:
        results, now = self._plan.results, datetime.now(UTC)
        packages = {package.name: package.version for package in metadata.distributions()}
        record = {
            "format": 1,
            "finished": None if succeeded is None else now.isoformat(timespec="seconds"),
            "succeeded": succeeded,
            "command": sys.argv,
            "config": self._plan.config,
            "code": {
                "version": packages.get("samscope"),
                "commit": _commit(),
                "steps": {step.partition(":")[2]: code_hash(step) for step in sorted(STEPS)},
            },
            "python": platform.python_version(),
            "packages": dict(sorted(packages.items())),
            "weights": _records(results / "weights", "[!.]*.json"),
            "encodings": _records(results / "features", "*/*/[!.]*.json"),
        }
        path = results / f"runs/{self._started:%Y%m%dT%H%M%S.%f}.json"
        write_text(path, without_home(json.dumps(record, indent=2, ensure_ascii=False)) + "\n")


def _commit() -> str | None:
    """None for an installed copy, which the version and the steps' hashes identify."""
    if not (PROJECT / ".git").exists():
        return None
    command = ["git", "-C", str(PROJECT), "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _records(folder: Path, pattern: str) -> dict[str, Any]:
    records = {}
    for path in sorted(folder.glob(pattern)):
        with suppress(ValueError):  # The job that reads a damaged one reports it.
            records[path.relative_to(folder).with_suffix("").as_posix()] = json.loads(
                path.read_bytes()
            )
    return records
