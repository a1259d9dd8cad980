"""An audit's three tables and its report."""

from pathlib import Path
from typing import Any

from samscope.audit.answer import answer, left_out
from samscope.audit.columns import AUDITED_COLUMNS, OBJECT_COLUMNS, join_measures
from samscope.audit.findings import Findings
from samscope.audit.page import render_page
from samscope.core.atomic import write_text
from samscope.core.files import AUDIT_OUTPUTS, digest_file
from samscope.core.json_files import read_json, write_json
from samscope.core.parquet import read_shards, read_table
from samscope.core.spreadsheet import write_csv
from samscope.datasets.object_set import OBJECT_KEY, read_object_set, read_skipped
from samscope.stats.estimates import Bootstrap


def report_audit(
    object_set: Path,
    shapes: Path,
    textures: Path,
    scores: list[Path],
    embedded: list[Path],
    template: Path,
    out: Path,
    *,
    audit: dict[str, Any],
    resamples: int,
    seed: int,
) -> None:
    objects = join_measures(read_table(shapes), read_table(textures))
    table = read_shards(scores, OBJECT_KEY)
    table["model"] = table["model"].map(audit["models"])
    skipped = read_skipped(object_set)[["image", "reason", "object"]]
    write_csv(out.with_name("objects.csv"), objects[OBJECT_COLUMNS])
    write_csv(out.with_name("scores.csv"), table[AUDITED_COLUMNS])
    write_csv(out.with_name("skipped.csv"), skipped)

    bootstrap = Bootstrap(resamples, seed, student=True)
    found = Findings(objects, table, list(audit["models"].values()), audit["prompts"], bootstrap)
    paragraphs = answer(found)
    about = {"title": audit["title"], "points": audit["points"], "run": read_json(embedded[0])}
    pictures = read_object_set(object_set)
    write_text(out, render_page(template, found, paragraphs, pictures, skipped, about))
    digests = {name: digest_file(out.with_name(name)) for name in AUDIT_OUTPUTS}
    summary = {"answer": paragraphs + left_out(skipped), "objects": len(objects), "files": digests}
    write_json(out.with_name("answer.json"), summary)
