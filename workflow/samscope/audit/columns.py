"""The audit's `objects` and `scores` tables, which the library returns too."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from samscope.audit.thresholds import CLICK_GOALS
from samscope.core.masks import decode_rle
from samscope.core.points import PROMPT_COLUMNS
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, Picture
from samscope.measures.difficulty import size_as_seen
from samscope.measures.registry import MEASURES
from samscope.methods.boundary import boundary_iou, tolerant_f
from samscope.methods.evaluation import Segmenter, evaluate
from samscope.methods.feedback import MOST_CLICKS
from samscope.methods.options import Options
from samscope.methods.registry import Method
from samscope.methods.scores import (
    CHOICES,
    SELECTIONS,
    USUAL,
    Row,
    selected_iou,
    selected_rating,
)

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


def audit_picture(
    picture: Picture, method: Method, model: Segmenter, options: Options
) -> list[Row]:
    """A row for each object, with the mask that a user who has no oracle would take."""
    options = replace(options, goal=max(CLICK_GOALS.values()), memo={})
    scores = evaluate([picture], method, model, options, keep=USUAL)
    asked = options.counts.total if method.places_points else 0
    own = [method.stand_in, options.salience.stand_in if method.needs_salience else ""]
    rows = []
    for name, of_object in scores.groupby("object"):
        steps = of_object.to_dict("records")
        # A clicker is scored after as many clicks as the other methods have points.
        row = steps[:asked][-1] if method.is_interactive else steps[-1]
        placed, predicted = len(row["xs"]), decode_rle(row["mask"], picture.shape)
        truth, void = picture.mask(name), picture.void()
        is_short = placed < asked and not method.is_interactive
        row |= {f"iou_{each}": selected_iou(row, each) for each in SELECTIONS}
        row |= {f"rating_{each}": selected_rating(row, each) for each in CHOICES}
        row |= {
            "iou": row[f"iou_{row['selection']}"],
            "predicted_iou": row[f"rating_{row['selection']}"],
            "tolerant_f": tolerant_f(predicted, truth, void),
            "boundary_iou": boundary_iou(predicted, truth, void),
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
