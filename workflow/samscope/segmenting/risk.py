"""How likely a mask is to be wrong, judged without its ground truth."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from samscope.core.masks import Mask, bounding_box, box_slices

# An edge is taken to be off by this share of the object's size.
EDGE_ERROR = 0.01


class QualityFeatures(NamedTuple):
    """The signs of a mask's quality. A good mask has the first three near 1, and low `thinness`."""

    agreement: float
    predicted_iou: float
    fit: float
    thinness: float

    def risk(self, edge_error: float = EDGE_ERROR) -> float:
        """Combine the features into one score, which is higher for a worse mask."""
        return 1 - self.agreement * self.predicted_iou * self.fit / (1 + edge_error * self.thinness)


def quality_features(
    masks: Mask, predicted_iou: NDArray[Any], output: int, box: NDArray[Any] | None
) -> QualityFeatures:
    """Compute the quality features of one of a prompt's four masks."""
    if not masks[output].any():
        return QualityFeatures(0, 0, 0, 0)
    own = np.array(bounding_box(masks[output]))
    box = own if box is None else box
    shared = _area(np.append(np.maximum(own, box)[:2], np.minimum(own, box)[2:]))
    crop = box_slices(bounding_box(np.logical_or.reduce(masks)))
    parts = [each[crop] for each in masks]
    mask = parts.pop(output)
    ious = [np.count_nonzero(mask & other) / np.count_nonzero(mask | other) for other in parts]
    inner = cv2.erode(np.pad(mask, 1).astype(np.uint8), np.ones((3, 3), np.uint8))
    edge_share = 1 - np.count_nonzero(inner) / np.count_nonzero(mask)
    return QualityFeatures(
        agreement=float(np.mean(ious)),
        predicted_iou=float(np.clip(predicted_iou[output], 0, 1)),
        fit=shared / (_area(own) + _area(box) - shared),
        thinness=float(edge_share * math.sqrt(_area(box))),
    )


def with_novelty(risk: float, novelty: float) -> float:
    """Raise the risk of a mask in an image that is unlike the training images, past a novelty of 1.

    A model is often sure of its mistakes on such an image, so its own doubt would miss them.
    """
    return 1 - (1 - risk) / max(novelty, 1) ** 2


def _area(box: NDArray[Any]) -> float:
    return float((box[2:] - box[:2] + 1).clip(0).prod())
