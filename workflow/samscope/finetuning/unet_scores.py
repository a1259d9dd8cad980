"""Scoring what a model with no prompt finds in an image: by pixels, by class and by object."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pycocotools import mask as coco_mask
from scipy.optimize import linear_sum_assignment

from samscope.core.masks import Mask, Slices, encode_rle_part, label_components
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.labelling import class_masks
from samscope.methods.boundary_metrics import cldice
from samscope.methods.scores import Row
from samscope.models.unet import Labelling
from samscope.stats.estimates import Bootstrap, Estimate, Rows

_MATCHING_IOU = 0.5


def score_masks(
    record: ImageRecord, labelling: Labelling, found: Sequence[tuple[int, Slices, Mask]]
) -> Row:
    """Score an image's predicted masks, each with the index of its class and its place.

    In `iou`, a pixel is right only if its class is. Void pixels count for nothing.
    """
    truth, void = class_masks(record, labelling.classes), record.void()
    labelled = truth.max(axis=0)
    counted = np.ones_like(labelled) if void is None else labelled | ~void
    found = [(category, part, mask & counted[part]) for category, part, mask in found]
    predicted = np.zeros_like(truth)
    for category, part, mask in found:
        predicted[category][part] |= mask
    shared, unions = (each.sum(axis=(1, 2)) for each in (predicted & truth, predicted | truth))
    row = {
        "iou": shared.sum() / unions.sum() if unions.any() else 1.0,
        "cldice": cldice(anything := predicted.max(axis=0), labelled),
        "pieces": len(label_components(anything)[1]),
        "true_pieces": len(label_components(labelled)[1]),
        "intersections": shared.tolist(),
        "unions": unions.tolist(),
    }
    if not labelling.finds_objects:
        return row
    objects = [(n, encode_rle_part(x, record.shape, part)) for n, part, x in found if x.any()]
    total = len(objects) + len(record.objects)
    return row | {
        "f1": 2 * _matches(objects, record, labelling) / total if total else 1.0,
        "count_error": abs(len(objects) - len(record.objects)),
        "true_count": len(record.objects),
    }


def class_ious(rows: pd.DataFrame, bootstrap: Bootstrap) -> list[Estimate]:
    """Estimate each class's IoU over the pixels of all the images, and last the mean of those."""
    shared, unions = (np.stack(rows[name].tolist()) for name in ("intersections", "unions"))

    def ious(drawn: Rows) -> list[float]:
        with np.errstate(invalid="ignore"):  # A resample may lack a class.
            values = shared[drawn].sum(axis=0) / unions[drawn].sum(axis=0)
        known = values[~np.isnan(values)]
        return [*values, known.mean() if len(known) else np.nan]

    return bootstrap.estimate(ious, rows)


def _matches(objects: Sequence[tuple[int, str]], record: ImageRecord, labelling: Labelling) -> int:
    """Count the predicted objects that each have their own true object, of the same class."""
    if not (objects and record.objects):
        return 0
    categories, masks = zip(*objects, strict=True)
    ours, theirs = (
        [{"size": list(record.shape), "counts": each} for each in side]
        for side in (masks, record.object_rles)
    )
    is_alike = np.equal.outer(categories, list(map(labelling.classes.index, record.categories)))
    fits = is_alike & (np.array(coco_mask.iou(ours, theirs, [0] * len(theirs))) >= _MATCHING_IOU)
    return int(fits[linear_sum_assignment(fits, maximize=True)].sum())
