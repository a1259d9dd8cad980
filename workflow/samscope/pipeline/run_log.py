"""What a run says about itself: its record on disk, its progress, and what to open at its end."""

import json
import logging
import platform
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from samscope.core.file_io import write_text
from samscope.core.paths import PROJECT, without_home
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.calls import STEPS, code_hash
from samscope.pipeline.plan import Plan

_SCORECARD = "Each headline claim of the papers, beside this run's result."
# The best first look at each paper, after the scorecard.
_OPEN_FIRST = ("scorecard", "limits_figure1", "limits_figure5", "prompting_table1")
# Snakemake's messages about each job, and about the machine.
_ROUTINE_EVENTS = ("job_started", "resources_info", "run_info", "workflow_started")
_ROUTINE_TEXTS = ("Select jobs", "Using shell", "Conda environments: ignored", "Assuming unrest")


class RunRecord:
    """What was asked for, and what ran it.

    The record is also written at the start, so that a killed run and a run's own bundle have one.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._started = plan, datetime.now(UTC)

    def write(self, succeeded: bool | None) -> None:
        results, now = self._plan.results, datetime.now(UTC)
        record = {
            "format": 1,
            "finished": None if succeeded is None else now.isoformat(timespec="seconds"),
            "succeeded": succeeded,
            "command": sys.argv,
            "config": self._plan.config,
            "code": {
                "version": _packages().get("samscope"),
                "commit": _commit(),
                "steps": {step.partition(":")[2]: code_hash(step) for step in sorted(STEPS)},
            },
            "python": platform.python_version(),
            "packages": _packages(),
            "weights": _records(results / "weights", "[!.]*.json"),
            "encodings": _records(results / "features", "*/*/[!.]*.json"),
        }
        path = results / f"runs/{self._started:%Y%m%dT%H%M%S.%f}.json"
        write_text(path, without_home(json.dumps(record, indent=2, ensure_ascii=False)) + "\n")


@cache
def _packages() -> dict[str, str]:
    described = (package.metadata for package in metadata.distributions())
    return dict(sorted((each["Name"], each["Version"]) for each in described))


def _commit() -> str | None:
    """Return the checkout's commit. An installed copy has only its version and steps' hashes."""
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


class ProgressFilter(logging.Filter):
    """A filter for Snakemake's terminal that leaves one line a job, and every warning and error."""

    def __init__(self) -> None:
        super().__init__()
        self.has_ended = False
        self._names: dict[int, str] = {}
        self._last = ""

    def filter(self, record: Any) -> bool:
        if record.levelno > logging.INFO:
            return True
        match event := getattr(record, "event", None):
            case "job_info":
                self._names[record.jobid] = " ".join([record.rule_name, *record.wildcards.values()])
            case "job_finished":
                self._last = self._names.get(record.job_id, "")
            case "progress":
                print(f"{record.done} of {record.total} done: {self._last}", file=sys.stderr)
            case _:
                is_routine = event in _ROUTINE_EVENTS or str(record.msg).startswith(_ROUTINE_TEXTS)
                return not (is_routine or self.has_ended)
        return False


def closing_message(results: Path, outputs: Iterable[str]) -> str:
    """Say where a run's results are, and which of its output files to open first."""
    about = {"scorecard": _SCORECARD} | {name: each.about for name, each in ARTIFACTS.items()}
    files = {path.stem: path for path in map(Path, outputs) if path.suffix in (".md", ".png")}
    shown = [name for name in dict.fromkeys([*_OPEN_FIRST, *about]) if name in files]
    lines = [f"\nsamscope: Done. The results are in {results}."]
    if shown := shown[: len(_OPEN_FIRST)]:
        lines[0] += " Open these first:"
        width = max(len(str(files[name])) for name in shown)
        lines += [f"  {files[name]!s:{width}}  {about[name]}" for name in shown]
        lines += ["To see every table and figure on one page, add `--report report.html`."]
    return "\n".join(lines)
