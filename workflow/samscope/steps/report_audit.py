"""Write an audit's three tables and its report."""

from pathlib import Path
from typing import Any

import pandas as pd

from samscope.analysis.estimates import Bootstrap
from samscope.audit.answer import answer
from samscope.audit.design import CLICK_GOALS
from samscope.audit.findings import Findings
from samscope.audit.page import render_page
from samscope.datasets.object_set import OBJECT_KEY, read_object_set, read_skipped
from samscope.metrics.settings import CPR, DOGD, SEPARABILITY
from samscope.report.spreadsheet import write_csv
from samscope.scores import SELECTIONS, select
from samscope.storage import read_json, read_shards, read_table, write_json, write_text

_METRICS = {setting.column: setting.metric for setting in (CPR, DOGD, SEPARABILITY)}
_IOUS = [f"iou_{name}" for name in SELECTIONS]
_OBJECT_COLUMNS = ["image", "object", "area", *_METRICS.values(), "separability_cv"]
_SCORE_COLUMNS = ["image", "object", "model", "prompt", "iou", *_IOUS, "boundary_iou", "points"]


def run(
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
    objects = _objects(shapes, textures)
    table = _scores(scores, audit["models"])
    skipped = read_skipped(object_set)[["image", "reason", "object"]]
    write_csv(out.with_name("objects.csv"), objects[[*_OBJECT_COLUMNS, "stand_ins"]])
    write_csv(
        out.with_name("scores.csv"), table[[*_SCORE_COLUMNS, *CLICK_GOALS, "note", "stand_ins"]]
    )
    write_csv(out.with_name("skipped.csv"), skipped)

    models = list(audit["models"].values())
    found = Findings(
        objects, table, models, audit["prompts"], Bootstrap(resamples, seed, student=True)
    )
    paragraphs = answer(found)
    about = {"title": audit["title"], "points": audit["points"], "run": read_json(embedded[0])}
    pictures = read_object_set(object_set)
    write_text(out, render_page(template, found, paragraphs, pictures, skipped, about))
    write_json(out.with_name("answer.json"), {"answer": paragraphs, "objects": len(objects)})


def _objects(shapes: Path, textures: Path) -> pd.DataFrame:
    # The images stand in for nothing here, so only the texture network's label is kept.
    objects = read_shards([shapes], OBJECT_KEY).drop(columns="stand_ins")
    objects = objects.merge(read_table(textures)).rename(columns=_METRICS)
    scale = 1024 / objects[["height", "width"]].max(axis=1)
    return objects.assign(size=objects["area"] * scale**2)


def _scores(paths: list[Path], model_names: dict[str, str]) -> pd.DataFrame:
    table = read_shards(paths, OBJECT_KEY)
    selected = {name: select(table, name) for name in SELECTIONS}
    ious = {f"iou_{name}": rows["iou"] for name, rows in selected.items()}
    taken = pd.concat(rows[rows["selection"] == name] for name, rows in selected.items())
    return taken.sort_index().assign(**ious, model=table["model"].map(model_names))
