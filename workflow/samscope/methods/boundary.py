"""Boundary IoU (Cheng and others, 2021), which a large object's inside can't flatter."""

import math

import cv2
import numpy as np

from samscope.core.masks import Mask, bounding_box, box_slices

_BAND_SHARE = 0.02


def boundary_iou(predicted: Mask, truth: Mask, void: Mask | None = None) -> float:
    """The IoU of the masks' inner edges, each 2% of the image's diagonal wide.

    >>> square = np.pad(np.ones((4, 4), bool), 2)  # Here the edge is one pixel wide.
    >>> boundary_iou(np.roll(square, 1, axis=1), square)  # 6 pixels shared, of 18.
    0.3333333333333333
    """
    width = max(round(_BAND_SHARE * math.hypot(*truth.shape)), 1)
    if void is not None:
        predicted = predicted & (truth | ~void)
    crop = box_slices(bounding_box(predicted | truth))
    ours, theirs = (_edge(mask[crop], width) for mask in (predicted, truth))
    return float(np.count_nonzero(ours & theirs) / np.count_nonzero(ours | theirs))


def _edge(mask: Mask, width: int) -> Mask:
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_C, 3)
    return mask & (depth[1:-1, 1:-1] <= width)
