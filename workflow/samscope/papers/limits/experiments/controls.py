"""The `controls` table: each model's mask and each control's, under three scores."""

from pathlib import Path

import pandas as pd

from samscope.core.masks import decode_rle
from samscope.core.messages import track
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.methods.boundary_metrics import contour_scores
from samscope.methods.controls import CONTROLS
from samscope.methods.evaluation import Counts, Options, evaluate
from samscope.methods.scores import count_pixels, iou_of

SCORES = ("iou", "contour_f", "wrong_per_contour")
_KEPT = [*OBJECT_KEY, "model", "stand_ins"]


def score_controls(object_set: Path, scores: list[Path], out: Path) -> None:
    """Score each model's masks in `scores`, and each control's mask, on the same objects."""
    parts = [read_table(path) for path in scores]
    scored = set(parts[0]["image"])
    records = {each.image: each for each in read_object_set(object_set) if each.image in scored}
    for name, control in CONTROLS.items():
        answers = evaluate(records.values(), control, None, Options(Counts(0, 0)), keep="single")
        parts.append(answers.assign(model=name))
    rows = []
    for row in track([row for part in parts for row in part.to_dict("records")], "controls"):
        record = records[row["image"]]
        mask = decode_rle(row["mask"], record.shape)
        ground_truth, void = record.mask(row["object"]), record.void()
        iou = iou_of(*count_pixels(mask[None], ground_truth, void)[:, 0])
        rows.append(row | {"iou": iou} | contour_scores(mask, ground_truth, void))
    write_table(out, pd.DataFrame(rows, columns=[*_KEPT, *SCORES]))
