"""The Prompting paper's 18 features of an object and 8 of a prompt. An undefined one is NaN."""

import math

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist, pdist
from skimage.feature import graycoprops

from samscope.core.images import RGB, to_grey
from samscope.core.masks import Mask, label_components
from samscope.core.prompts import Points, Prompt

_TEXTURES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "ASM")
OF_COUNTS = ("object_count", "merged", "split", "compact")
DATA_FEATURES = (
    "mask_size",
    "component_count",
    *OF_COUNTS,
    *(f"{part}_{name.lower()}" for part in ("object", "background") for name in _TEXTURES),
)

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


def data_features(image: RGB, mask: Mask, object_count: int | None = None) -> dict[str, float]:
    """Compute an object's 18 features. Without `object_count`, each component is one object."""
    components = len(label_components(mask)[1])
    objects = components if object_count is None else object_count
    grey, offset = to_grey(image), max(round(diameter(mask) / 100), 1)
    values = [
        100 * mask.mean(),
        components,
        objects,
        objects > components,
        objects < components,
        objects == components,
        *_textures(grey, mask, offset),
        *_textures(grey, ~mask, offset),
    ]
    return dict(zip(DATA_FEATURES, map(float, values), strict=True))


def diameter(mask: Mask) -> float:
    """Return the greatest distance between two of a mask's pixels."""
    hull = cv2.convexHull(np.argwhere(mask).astype(np.int32)).reshape(-1, 2)
    return float(pdist(hull).max(initial=0))


def _textures(grey: np.ndarray, region: Mask, offset: int) -> list[float]:
    """Compute the grey-level co-occurrence features of a region, across and down."""
    counts = np.zeros((256, 256))
    for levels, inside in ((grey, region), (grey.T, region.T)):
        both = inside[:-offset] & inside[offset:]
        pairs = levels[:-offset][both].astype(int) * 256 + levels[offset:][both]
        counts += np.bincount(pairs, minlength=256**2).reshape(256, 256)
    if not counts.any():
        return [math.nan] * len(_TEXTURES)
    symmetric = (counts + counts.T)[..., None, None]
    return [graycoprops(symmetric, name).item() for name in _TEXTURES]


class PromptFeatures:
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
        """Count the object's pixels inside the points' convex hull."""
        (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
        crop = self._mask[y0 : y1 + 1, x0 : x1 + 1]
        hull = cv2.convexHull((points - (x0, y0)).astype(np.int32))
        return int(cv2.fillConvexPoly(np.zeros(crop.shape, np.uint8), hull, 1)[crop].sum())

    def _margin(self, points: Points) -> float:
        return self._to_outline[points[:, 1], points[:, 0]].mean() if len(points) else math.nan


def _spread(points: Points) -> float:
    return cdist(points, points).max() if len(points) else math.nan


def _mean_gap(points: Points) -> float:
    """Return the mean distance from each point to its nearest neighbour."""
    return np.sort(cdist(points, points))[:, 1].mean() if len(points) > 1 else math.nan


def _chamfer(first: Points, second: Points) -> float:
    if not (distances := cdist(first, second)).size:
        return math.nan
    return (distances.min(axis=0).mean() + distances.min(axis=1).mean()) / 2
