"""Scores of a mask's outline and centre lines, which a large object's inside can't flatter."""

import math

import cv2
import numpy as np
import skimage
from numpy.typing import ArrayLike

from samscope.core.errors import InputError
from samscope.core.masks import Mask, as_mask, bounding_box, box_slices

_BAND_SHARE = 0.02
_SAM_SIDE = 1024
TOLERANCE = 3


def boundary_iou(predicted: Mask, ground_truth: Mask, void: Mask | None = None) -> float:
    """Compute the IoU of two masks' inner edges, each 2% of the diagonal wide (Cheng, 2021).

    >>> square = np.pad(np.ones((4, 4), bool), 2)  # Here the edge is one pixel wide.
    >>> boundary_iou(np.roll(square, 1, axis=1), square)  # 6 pixels shared, of 18.
    0.3333333333333333
    """
    width = max(round(_BAND_SHARE * math.hypot(*ground_truth.shape)), 1)
    if void is not None:
        predicted = predicted & (ground_truth | ~void)
    crop = box_slices(bounding_box(predicted | ground_truth))
    ours, theirs = (_edge(mask[crop], width) for mask in (predicted, ground_truth))
    return float(np.count_nonzero(ours & theirs) / np.count_nonzero(ours | theirs))


def contour_scores(
    predicted: Mask, ground_truth: Mask, void: Mask | None = None
) -> dict[str, float]:
    """Compute two scores that treat thin and thick objects alike, in pixels of SAM's input.

    `wrong_per_contour` is the wrong pixels for each pixel of the true contour: the error's mean
    width. `contour_f` is the F-score of the two contours, which match within the tolerance.

    >>> bar = np.pad(np.ones((24, 1000), bool), ((20, 20), (12, 12)))
    >>> {name: round(x, 1) for name, x in contour_scores(np.roll(bar, 2, axis=0), bar).items()}
    {'wrong_per_contour': 2.0, 'contour_f': 1.0}
    """
    if void is not None:
        predicted = predicted & (ground_truth | ~void)
    crop = box_slices(bounding_box(predicted | ground_truth))
    reach = to_image_pixels(TOLERANCE, ground_truth.shape)
    ours, theirs = (_edge(mask[crop], 1) for mask in (predicted, ground_truth))
    wrong = np.count_nonzero(predicted[crop] != ground_truth[crop]) / np.count_nonzero(theirs)
    precision = (distance_to(theirs)[ours] <= reach).mean() if ours.any() else 0
    recall = (distance_to(ours)[theirs] <= reach).mean() if precision else 0
    return {
        "wrong_per_contour": float(wrong * _SAM_SIDE / max(ground_truth.shape)),
        "contour_f": float(2 * precision * recall / (precision + recall)) if recall else 0.0,
    }


def tolerant_f(predicted: Mask, ground_truth: Mask, void: Mask | None = None) -> float:
    """Compute an F-score in which a pixel is right if the other mask lies within 3 pixels of it.

    Those are the image's own pixels, or pixels of the size that SAM sees if these are larger.

    >>> line = np.pad(np.ones((2, 50), bool), 10)
    >>> tolerant_f(np.roll(line, 3, axis=0), line), tolerant_f(np.roll(line, 5, axis=0), line)
    (1.0, 0.0)
    """
    if void is not None:
        predicted = predicted & (ground_truth | ~void)
    if not predicted.any():
        return 0.0
    crop = box_slices(bounding_box(predicted | ground_truth))
    reach = max(to_image_pixels(TOLERANCE, ground_truth.shape), TOLERANCE)
    ours, theirs = predicted[crop], ground_truth[crop]
    precision = (distance_to(theirs)[ours] <= reach).mean()
    recall = (distance_to(ours)[theirs] <= reach).mean()
    return float(2 * precision * recall / (precision + recall)) if recall else 0.0


def cldice(mask: ArrayLike, ground_truth: ArrayLike) -> float:
    """Compute centreline Dice, which scores how well a mask follows a network of thin lines.

    It is the harmonic mean of two shares: that of the mask's skeleton which lies on the ground
    truth, and that of the ground truth's skeleton which lies on the mask. So a missing line counts
    by its length, and a line that is drawn too wide costs nothing.

    Parameters
    ----------
    mask, ground_truth : (H, W) array_like
        Any value but 0 is the object. Fractions, as in a probability map, give a warning.

    Returns
    -------
    float
        A score from 0 to 1. Two empty masks score 1.

    References
    ----------
    .. [1] S. Shit et al., "clDice: a Novel Topology-Preserving Loss Function for Tubular Structure
       Segmentation", CVPR 2021.

    Examples
    --------
    A line that is three times too wide has an IoU of a third, but follows the line all the way.

    >>> import numpy as np, samscope
    >>> line, wide = np.zeros((2, 20, 100), bool)
    >>> line[10], wide[9:12] = True, True
    >>> round(samscope.cldice(wide, line), 1)
    1.0
    """
    ours, theirs = as_mask(mask), as_mask(ground_truth)
    if ours.shape != theirs.shape:
        raise InputError(f"The mask has shape {ours.shape}, but its ground truth {theirs.shape}.")
    if not (ours & theirs).any():
        return float(not (ours.any() or theirs.any()))
    crop = box_slices(bounding_box(ours | theirs))
    ours, theirs = ours[crop], theirs[crop]
    precision, recall = theirs[_skeleton(ours)].mean(), ours[_skeleton(theirs)].mean()
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def _skeleton(mask: Mask) -> Mask:
    """Thin a mask to its centre lines. That takes a pass for each pixel of its half-width."""
    return np.asarray(skimage.morphology.skeletonize(np.ascontiguousarray(mask)))


def to_image_pixels(length: float, shape: tuple[int, ...]) -> float:
    """Convert a length at SAM's input size to an image's own pixels, and at least one."""
    return max(length * max(shape) / _SAM_SIDE, 1)


def distance_to(mask: Mask) -> np.ndarray:
    """Return each pixel's Euclidean distance to the nearest pixel of the mask."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _edge(mask: Mask, width: int) -> Mask:
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_C, 3)
    return mask & (depth[1:-1, 1:-1] <= width)
