"""Rewrites the table of targets in reproduce.md from the registry. Run it after adding one."""

import re
from pathlib import Path

from samscope.papers.limits.inputs import Roles
from samscope.papers.registry import ARTIFACTS

_HEADING = "| target | shows | roles |\n|---|---|---|\n"


def listed(page: str) -> str:
    rows = []
    for target, artifact in ARTIFACTS.items():
        roles = artifact.needs.names if isinstance(artifact.needs, Roles) else ""
        named = roles.replace("sources", "synthetic").replace(" ", ", ")
        rows.append(f"| `{target}` | {artifact.about} | {named} |\n")
    return re.sub(rf"{re.escape(_HEADING)}(\|.*\n)*", _HEADING + "".join(rows), page)


if __name__ == "__main__":
    path = Path(__file__).with_name("reproduce.md")
    path.write_text(listed(path.read_text(encoding="utf-8")), encoding="utf-8")
