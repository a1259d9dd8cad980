"""Sato's ridge filter with a fitted threshold: the classic way to find thin lines."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from skimage.filters import sato

from samscope.core.masks import Mask
from samscope.datasets.object_set import ImageRecord
from samscope.methods.scores import count_pixels, iou_of

RIDGE_FILTER = "ridge_filter"
# Each set of Gaussian widths, in pixels, from hairlines to roads.
_SCALES = ((1, 2), (1, 2, 3), (2, 4), (4, 8))
_QUANTILES = 1 - np.geomspace(0.003, 0.5, 24)
_GREEN = 1


def score_ridge_filter(
    training: Sequence[ImageRecord], test: Sequence[ImageRecord]
) -> pd.DataFrame:
    """Fit the filter's scales, sign and threshold on some images, and score it on the others."""
    fits = []
    for scales, is_dark in product(_SCALES, (True, False)):
        responses = [_respond(record, scales, is_dark) for record in training]
        cuts = np.quantile(np.concatenate([each.ravel()[::7] for each in responses]), _QUANTILES)
        pairs = zip(responses, training, strict=True)
        ious = np.mean(
            [_ious(each > cuts[:, None, None], record) for each, record in pairs], axis=0
        )
        fits.append((ious.max(), cuts[ious.argmax()], scales, is_dark))
    _, threshold, scales, is_dark = max(fits)
    return pd.DataFrame(
        record.key("all")
        | {"group": record.group, "stand_ins": record.stand_ins}
        | {"iou": _ious(_respond(record, scales, is_dark)[None] > threshold, record)[0]}
        for record in test
    )


def _respond(record: ImageRecord, scales: Sequence[float], is_dark: bool) -> np.ndarray:
    # Green has the most contrast in a retina, and is close to grey in other photos.
    green = record.pixels()[..., _GREEN].astype(np.float32)
    return np.asarray(sato(green, scales, black_ridges=is_dark, mode="reflect"))


def _ious(masks: Mask, record: ImageRecord) -> np.ndarray:
    return np.asarray(iou_of(*count_pixels(masks, record.union(), record.void())))
