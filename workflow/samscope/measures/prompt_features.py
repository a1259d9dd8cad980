"""The Prompting paper's 8 features of a set of points. An undefined one is NaN."""

import math

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from samscope.core.masks import Mask
from samscope.core.points import Points, Prompt
from samscope.measures.data_features import diameter

PROMPT_FEATURES = (
    "coverage",
    "coverage_efficiency",
    "inclusion_spread",
    "exclusion_spread",
    "minimum_distance",
    "chamfer_distance",
    "inclusion_margin",
    "exclusion_margin",
)


class PromptDescriber:
    """Measures an object once, and then any number of its prompts.

    Spreads and margins are in object diameters for inclusion, and image diagonals for exclusion.
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = np.ascontiguousarray(mask)
        self._area = np.count_nonzero(mask)
        self._diameter = diameter(mask) or math.nan
        self._diagonal = math.hypot(*mask.shape)
        outline = mask & ~ndimage.binary_erosion(mask)
        self._to_outline = ndimage.distance_transform_edt(~outline)

    def __call__(self, prompt: Prompt) -> dict[str, float]:
        corner = np.array(self._mask.shape[::-1]) - 1
        inside, outside = (
            points.clip(0, corner) for points in (prompt.inclusion, prompt.exclusion)
        )
        coverage = self._covered(inside) / self._area if len(inside) else math.nan
        values = [
            coverage,
            coverage / max(len(inside), 1),
            _spread(inside) / self._diameter,
            _spread(outside) / self._diagonal,
            _mean_gap(inside),
            _chamfer(inside, outside),
            self._margin(inside) / self._diameter,
            self._margin(outside) / self._diagonal,
        ]
        return dict(zip(PROMPT_FEATURES, map(float, values), strict=True))

    def _covered(self, points: Points) -> int:
        (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
        crop = self._mask[y0 : y1 + 1, x0 : x1 + 1]
        hull = cv2.convexHull((points - (x0, y0)).astype(np.int32))
        return int(cv2.fillConvexPoly(np.zeros(crop.shape, np.uint8), hull, 1)[crop].sum())

    def _margin(self, points: Points) -> float:
        return self._to_outline[points[:, 1], points[:, 0]].mean() if len(points) else math.nan


def _spread(points: Points) -> float:
    return cdist(points, points).max() if len(points) else math.nan


def _mean_gap(points: Points) -> float:
    """From each point to its nearest neighbour."""
    return np.sort(cdist(points, points))[:, 1].mean() if len(points) > 1 else math.nan


def _chamfer(first: Points, second: Points) -> float:
    if not (distances := cdist(first, second)).size:
        return math.nan
    return (distances.min(axis=0).mean() + distances.min(axis=1).mean()) / 2
