"""The `gaps` table: how much of the space between an object's parts SAM's mask fills."""

from pathlib import Path

import numpy as np
import pandas as pd

from samscope.core.masks import Mask
from samscope.core.messages import track
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import write_table
from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.finetuning.training import box_prompt
from samscope.inference.cached_sam import CachedSam
from samscope.methods.controls import convex_hull
from samscope.methods.scores import chosen_output, count_pixels, iou_of
from samscope.papers.limits.experiments.linear_probe import through_grid

_ABOUT = ["group", "origin", "variant", "model", "stand_ins"]
_COLUMNS = [*OBJECT_KEY, *_ABOUT, "selection", "iou", "filled_share"]


def score_gaps(object_set: Path, weights: Path, embedded: Path, out: Path, *, device: str) -> None:
    """Score the oracle's and the most confident mask for each box, and what the grid allows."""
    model, rows = CachedSam.load(weights, [embedded], device), []
    for record in track(read_object_set(object_set), f"decode with {model.name}"):
        labels = merge_stand_ins([record.stand_ins, model.stand_in])
        about = record.group, record.origin, record.variant, model.name, labels
        for name, truth in record.masks():
            [decoded] = model.predict(model.features(record), [box_prompt(truth)])
            masks, predicted = decoded.masks[0].cpu().numpy(), decoded.predicted_iou[0].cpu()
            masks = np.stack([*masks, through_grid(truth, model.decoder.stretches)])
            ious = iou_of(*count_pixels(masks, truth, record.void()))
            outputs = {
                each: int(chosen_output(each, ious[:4], predicted.numpy()))
                for each in ("oracle", "confident")
            }
            for selection, output in (outputs | {"grid": 4}).items():
                scores = ious[output], filled_share(masks[output], truth)
                rows.append([*record.key(name).values(), *about, selection, *scores])
    write_table(out, pd.DataFrame(rows, columns=_COLUMNS))


def filled_share(mask: Mask, ground_truth: Mask) -> float:
    """Return the share of an object's gaps, the rest of its convex hull, that a mask covers."""
    gaps = convex_hull(ground_truth) & ~ground_truth
    return float(mask[gaps].mean()) if gaps.any() else 0.0
