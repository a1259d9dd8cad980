"""Where the papers' own numbers are."""

from pathlib import Path

from samscope.core.project import PROJECT

PUBLISHED = PROJECT / "resources/published"


def published_file(target: str) -> Path | None:
    """Only a numbered table has one."""
    files = {path.stem.replace("table0", "table"): path for path in PUBLISHED.glob("*_table*.csv")}
    return files.get(target)
