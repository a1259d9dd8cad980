"""What made each result. A job records that for its outputs, together with its inputs' records.

A record has the `commits` of the code, the fingerprint of each of its `steps`, the `weights`, the
`precisions` of the networks, and a hash of the list of input files in each raw folder of `data`.
"""

import shutil
import subprocess
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from samscope.core.code_hash import code_hash
from samscope.core.file_io import read_json, write_json
from samscope.core.paths import PROJECT

Provenance: TypeAlias = dict[str, Any]


@cache
def commit() -> str | None:
    """Return the checkout's commit, with `-dirty` if its code or config has been edited."""
    if not ((PROJECT / ".git").exists() and shutil.which("git")):
        return None

    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(PROJECT), *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    edits = git("status", "--porcelain", "workflow", "config", "resources")
    return git("rev-parse", "HEAD") + "-dirty" * bool(edits) or None


def record_provenance(
    results: Path, step: str, facts: Provenance, inputs: Iterable[Path], outputs: Iterable[Path]
) -> None:
    """Record that a step made these outputs from these inputs. It may add `facts` of its own."""
    own = {"commits": [commit()] if commit() else [], "steps": {step: code_hash(step)}}
    merged = merge_provenance([*(read_provenance(results, path) for path in inputs), own, facts])
    for path in outputs:
        write_provenance(results, path, merged)


def merge_provenance(records: Iterable[Provenance]) -> Provenance:
    """Join the records' lists, and their mappings."""
    merged: Provenance = {}
    for record in records:
        for key, values in record.items():
            if isinstance(values, Mapping):
                merged[key] = dict(sorted({**merged.get(key, {}), **values}.items()))
            else:
                merged[key] = sorted({*merged.get(key, ()), *values})
    return merged


def read_provenance(results: Path, file: Path) -> Provenance:
    """Read what made a result. The record is empty for a file that no job made."""
    is_recorded = file.is_relative_to(results) and _record_of(results, file).exists()
    return read_json(_record_of(results, file)) if is_recorded else {}


def write_provenance(results: Path, file: Path, record: Provenance) -> None:
    write_json(_record_of(results, file), record)


def _record_of(results: Path, file: Path) -> Path:
    return results / "provenance" / f"{file.relative_to(results)}.json"
