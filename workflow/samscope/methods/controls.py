"""Controls: masks made from the ground truth with no model.

A pattern that a control shows too is no finding about a model.
"""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from samscope.core.masks import Mask, bounding_box, box_slices
from samscope.methods.boundary_metrics import distance_to, to_image_pixels
from samscope.methods.evaluation import Options, Target
from samscope.methods.registry import Method
from samscope.methods.scores import Row

_GROWTH = 3


def filled_box(ground_truth: Mask) -> Mask:
    mask = np.zeros_like(ground_truth)
    mask[box_slices(bounding_box(ground_truth))] = True
    return mask


def convex_hull(ground_truth: Mask) -> Mask:
    canvas = ground_truth.astype(np.uint8, order="C")
    corners = cv2.convexHull(cv2.findNonZero(canvas))
    return cv2.fillConvexPoly(canvas, corners, 1).astype(bool)


def grown_truth(ground_truth: Mask) -> Mask:
    """Dilate the ground truth by 3 pixels at SAM's input size."""
    reach = to_image_pixels(_GROWTH, ground_truth.shape)
    crop = box_slices(bounding_box(ground_truth), int(reach))
    mask = np.zeros_like(ground_truth)
    mask[crop] = distance_to(ground_truth[crop]) <= reach
    return mask


def _answer(make: Callable[[Mask], Mask], target: Target, options: Options) -> Iterator[Row]:
    yield target.answer(make(target.ground_truth))


CONTROLS = {
    make.__name__: Method(make.__name__, partial(_answer, make), places_points=False)
    for make in (filled_box, convex_hull, grown_truth)
}
