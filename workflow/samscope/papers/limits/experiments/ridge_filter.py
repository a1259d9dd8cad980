"""Sato's ridge filter with a fitted threshold: the classic way to find thin lines."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter
from skimage.filters import sato
from skimage.segmentation import clear_border

from samscope.core.masks import Mask
from samscope.datasets.object_set import ImageRecord
from samscope.methods.scores import count_pixels, iou_of

RIDGE_FILTER = "ridge_filter"
# Each set of Gaussian widths, in pixels, from hairlines to roads.
_SCALES = ((1, 2), (1, 2, 3), (2, 4), (4, 8))
_QUANTILES = 1 - np.geomspace(0.003, 0.5, 24)
_GREEN, _BLACK = 1, 32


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


def _respond(record: ImageRecord, scales: Sequence[int], is_dark: bool) -> np.ndarray:
    pixels = record.pixels()
    # Green has the most contrast in a retina, and is close to grey in other photos.
    response = sato(pixels[..., _GREEN].astype(np.float32), scales, black_ridges=is_dark)
    # The rim of a black surround, such as a retina's, would be the strongest ridge of all.
    is_black = pixels.max(axis=2) < _BLACK
    near_rim = maximum_filter(is_black & ~clear_border(is_black), 6 * max(scales) + 1)
    return np.where(near_rim, 0, response)


def _ious(masks: Mask, record: ImageRecord) -> np.ndarray:
    return np.asarray(iou_of(*count_pixels(masks, record.union(), record.void())))
