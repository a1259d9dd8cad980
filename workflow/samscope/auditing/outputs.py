"""An audit's three tables, its answer and its report."""

import math
from pathlib import Path
from typing import Any

from samscope.auditing.answer import answer, left_out, trained_on
from samscope.auditing.causes import Causes
from samscope.auditing.findings import Findings
from samscope.auditing.next_steps import next_steps
from samscope.auditing.report import render_page
from samscope.auditing.tables import AUDITED_COLUMNS, OBJECT_COLUMNS, join_measures
from samscope.core.atomic import write_text
from samscope.core.files import digest_file
from samscope.core.json_files import read_json, write_json
from samscope.core.paths import AUDIT_OUTPUTS
from samscope.core.table_files import read_shards, read_table, write_csv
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

    records = {each.image: each for each in read_object_set(object_set)}
    models, bootstrap = list(audit["models"].values()), Bootstrap(resamples, seed, student=True)
    found = Findings(objects, table, records, models, audit["prompts"], bootstrap)
    causes = Causes(found)
    headline, *rest = answer(found, causes)
    paragraphs = [headline, *trained_on(found, audit["tuned_on"]), *rest, *left_out(skipped)]
    steps = next_steps(found, audit)
    about = {"title": audit["title"], "points": audit["points"], "run": read_json(embedded[0])}
    about |= {"answer": paragraphs, "steps": steps}
    write_text(out, render_page(template, causes, skipped, about))
    summary = {
        **(_verdicts(found, causes) if len(objects) else {"recommended": None, "causes": []}),
        "answer": paragraphs,
        "next": [step._asdict() for step in steps],
        "objects": len(objects),
    }
    write_json(out.with_name("answer.json"), summary)
    digests = {name: digest_file(out.with_name(name)) for name in AUDIT_OUTPUTS}
    write_json(out.with_name("written.json"), summary | {"files": digests})


def _verdicts(found: Findings, causes: Causes) -> dict[str, Any]:
    choice = found.recommended
    figures = {
        "iou": found.outcomes["iou"].mean(),
        "ci_low": choice.iou.ci_low,
        "ci_high": choice.iou.ci_high,
        "held_out_iou": choice.held_out.value,
    }
    numbers = {name: None if math.isnan(x) else round(x, 6) for name, x in figures.items()}
    return {
        "recommended": choice.setting._asdict() | numbers | {"is_winner": choice.is_winner},
        "ties": [each._asdict() for each in choice.ties],
        "causes": causes.named,
    }
