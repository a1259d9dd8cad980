"""The audit's `objects` and `scores` tables, which the library returns too."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from samscope.auditing.thresholds import CLICK_GOALS
from samscope.core.masks import decode_rle
from samscope.core.prompts import PROMPT_COLUMNS
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.measures.objects import size_as_seen
from samscope.measures.registry import MEASURES
from samscope.methods.boundary_metrics import boundary_iou, tolerant_f
from samscope.methods.evaluation import Options, Segmenter, evaluate
from samscope.methods.registry import Method
from samscope.methods.scores import (
    CHOICES,
    SELECTIONS,
    USUAL,
    Row,
    selected_iou,
    selected_predicted_iou,
)
from samscope.methods.simulated_clicks import MOST_CLICKS

_REPORTED = {name: column for each in MEASURES.values() for name, column in each.reported.items()}
OBJECT_COLUMNS = ["image", "object", "area", *_REPORTED, "stand_ins", "category"]
AUDITED_COLUMNS = [
    *("image", "object", "model", "prompt", "iou"),
    *(f"iou_{name}" for name in SELECTIONS),
    *("boundary_iou", "points", *CLICK_GOALS, "note", "stand_ins"),
    *("tolerant_f", "predicted_iou"),
]
# The report needs these too.
ROW_COLUMNS = [
    "dataset",
    *AUDITED_COLUMNS,
    *PROMPT_COLUMNS,
    *(f"{name}_{choice}" for name in ("mask", "rating") for choice in CHOICES),
]


def join_measures(shapes: pd.DataFrame, textures: pd.DataFrame) -> pd.DataFrame:
    """Adds `size`, the area at the size that SAM sees."""
    # A user's images stand in for nothing, so only the texture network's label is kept.
    objects = shapes.drop(columns="stand_ins").merge(textures, on=OBJECT_KEY)
    objects = objects.rename(columns={column: name for name, column in _REPORTED.items()})
    return objects.assign(size=size_as_seen(objects)).sort_values(OBJECT_KEY, ignore_index=True)


def score_image(
    record: ImageRecord, method: Method, model: Segmenter, options: Options
) -> list[Row]:
    """A row for each object, with the mask that a user who has no oracle would take."""
    options = replace(options, goal=max(CLICK_GOALS.values()), memo={})
    scores = evaluate([record], method, model, options, keep=USUAL)
    asked = options.counts.total if method.places_points else 0
    own = [method.stand_in, options.saliency.stand_in if method.needs_saliency else ""]
    rows = []
    for name, of_object in scores.groupby("object"):
        steps = of_object.to_dict("records")
        # A clicker is scored after as many clicks as the other methods have points.
        row = steps[:asked][-1] if method.is_interactive else steps[-1]
        placed, predicted = len(row["xs"]), decode_rle(row["mask"], record.shape)
        ground_truth, void = record.mask(name), record.void()
        is_short = placed < asked and not method.is_interactive
        row |= {f"iou_{each}": selected_iou(row, each) for each in SELECTIONS}
        row |= {f"rating_{each}": selected_predicted_iou(row, each) for each in CHOICES}
        row |= {
            "iou": row[f"iou_{row['selection']}"],
            "predicted_iou": row[f"rating_{row['selection']}"],
            "tolerant_f": tolerant_f(predicted, ground_truth, void),
            "boundary_iou": boundary_iou(predicted, ground_truth, void),
            "points": placed,
            "note": f"only {placed} of {asked} points could be placed" if is_short else "",
            "stand_ins": merge_stand_ins(own),
        }
        row |= _clicks_to_goals(steps if method.is_interactive else [])
        rows.append({column: row[column] for column in ROW_COLUMNS})
    return rows


def _clicks_to_goals(steps: Sequence[Row]) -> dict[str, float]:
    ious = [selected_iou(step, step["selection"]) for step in steps[:MOST_CLICKS]]
    return {
        name: next((float(clicks) for clicks, iou in enumerate(ious, 1) if iou >= goal), math.nan)
        for name, goal in CLICK_GOALS.items()
    }
