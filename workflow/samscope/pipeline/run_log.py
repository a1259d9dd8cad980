"""What a run says about itself: its record on disk, and what to open at its end."""

import json
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from samscope.core.code_hash import code_hash
from samscope.core.file_io import write_text
from samscope.core.paths import without_home
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.commands import STEPS
from samscope.pipeline.plan import Plan
from samscope.pipeline.provenance import commit

_SUMMARIES = {
    "report": "This run's tables, figures and verdicts, on one page.",
    "scorecard": "Each headline claim of the papers, beside this run's result.",
}
# The best first look at each paper comes after the summaries.
_OPEN_FIRST = (*_SUMMARIES, "limits_figure1", "prompting_table1")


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
                "commit": commit(),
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


def _records(folder: Path, pattern: str) -> dict[str, Any]:
    records = {}
    for path in sorted(folder.glob(pattern)):
        with suppress(ValueError):  # The job that reads a damaged one reports it.
            records[path.relative_to(folder).with_suffix("").as_posix()] = json.loads(
                path.read_bytes()
            )
    return records


def closing_message(results: Path, outputs: Iterable[str]) -> str:
    """Say where a run's results are, and which of its output files to open first."""
    about = _SUMMARIES | {name: each.about for name, each in ARTIFACTS.items()}
    files = {
        path.stem: path
        for path in map(Path, outputs)
        if path.suffix in (".md", ".png") or path.name == "report.html"
    }
    shown = [name for name in dict.fromkeys([*_OPEN_FIRST, *about]) if name in files]
    lines = [f"\nsamscope: Done. The results are in {results}."]
    if shown := shown[: len(_OPEN_FIRST)]:
        lines[0] += " Open these first:"
        width = max(len(str(files[name])) for name in shown)
        lines += [f"  {files[name]!s:{width}}  {about[name]}" for name in shown]
        if "report" not in shown:
            lines.append(
                "To see this run's tables and figures on one page, run the target `report`."
            )
    return "\n".join(lines)
