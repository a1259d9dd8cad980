"""Rebuilds all that rests on the two committed bundles. Run it after `keep` has added a part.

`python docs/publish.py FOLDER` builds in that folder, so that a second run makes only what changed.
"""

import io
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from samscope.render.labels import label, number
from samscope.stats.estimates import read_cells

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED, BENCHMARK = Path("results/replication"), Path("results/benchmark")
_COMMITTED = ("report.html", "tables/*.csv", "tables/*.md", "figures/*.png")
# A part of the README that the template of the same name fills.
_BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def rebuild(folder: Path) -> Path:
    """Build all that the bundles can make below `folder`, and return the results' own folder."""
    # Through these links, the commands in the report are those that work in a clone.
    for place in (PUBLISHED, BENCHMARK):
        if not (link := folder / place).is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(ROOT / place)
    command = [sys.executable, "-m", "snakemake", "--cores", "all", "--quiet"]
    command += ["--snakefile", str(ROOT / "Snakefile")]
    command += ["--config", f"bundle=[{PUBLISHED}/bundle.zip,{BENCHMARK}/bundle.zip]"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "results/from_bundle"


def files_from(folder: Path) -> dict[Path, bytes]:
    """Return what each committed file should hold, by its path in the project."""
    made = [path for pattern in _COMMITTED for path in sorted(folder.glob(pattern))]
    kinds = read_cells(folder / "tables/limits_kinds.csv")
    reference = kinds.query("dataset == 'all_real' and model == 'vit_b' and statistic == 'miou'")
    columns = reference[["objects", "value", "ci_low", "ci_high", "n"]]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    texts = {
        "README.md": _BLOCK.sub(
            lambda x: x[1] + _filled(f"{x[2]}.md.jinja", folder) + x[3], readme
        ),
        "docs/findings.md": _filled("findings.md.jinja", folder),
        "docs/appendix.md": _filled("appendix.md.jinja", folder),
        "workflow/samscope/auditing/reference.csv": columns.round(3).to_csv(index=False),
    }
    with zipfile.ZipFile(ROOT / PUBLISHED / "bundle.zip") as bundle:
        lists = [bundle.read(name) for name in bundle.namelist() if name.startswith("inputs/")]
    lines = set(b"".join(lists).decode().splitlines(keepends=True))
    texts[f"{PUBLISHED}/inputs.sha256"] = "".join(sorted(lines, key=lambda line: line[64:]))
    homes = {path: BENCHMARK if path.stem.startswith("leaderboard") else PUBLISHED for path in made}
    copies = {home / path.relative_to(folder): _compact(path) for path, home in homes.items()}
    return copies | {Path(name): text.encode() for name, text in texts.items()}


def _compact(path: Path) -> bytes:
    """Return a file's content. A figure is given a palette, which makes it a third of the size."""
    if path.suffix != ".png":
        return path.read_bytes()
    figure = Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE)
    figure.save(content := io.BytesIO(), "png", optimize=True)
    return content.getvalue()


def _filled(template: str, folder: Path) -> str:
    def table(target: str) -> pd.DataFrame:
        return pd.read_csv(folder / f"tables/{target}.csv", dtype=str, keep_default_na=False)

    def cell(target: str, **keys: Any) -> dict[Any, str]:
        """Return the one row with these keys."""
        rows = table(target)
        [row] = rows[(rows[list(keys)] == list(map(str, keys.values()))).all(axis=1)].to_dict(
            "records"
        )
        return row

    def figure(text: str, style: str = "z.2f") -> str:
        return number(float(text or "nan"), style)

    def interval(row: dict[Any, str], style: str = "z.2f", unit: str = "", column: str = "") -> str:
        """Write a row's value, or another of the scorecard's columns, with its interval."""
        names = column or "value", f"{column or 'ci'}_low", f"{column or 'ci'}_high"
        value, low, high = (figure(row[name], style) for name in names)
        return f"{value}{unit} [{low}, {high}]"

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "docs/templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"figure": figure, "interval": interval, "label": label}
    environment.globals |= {"cell": cell, "table": table}
    return environment.get_template(template).render()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        for name, content in files_from(rebuild(build)).items():
            (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / name).write_bytes(content)
