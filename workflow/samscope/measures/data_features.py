"""The Prompting paper's 18 features of an object, which no prompt changes."""

import math

import cv2
import numpy as np
from scipy.spatial.distance import pdist
from skimage.feature import graycoprops

from samscope.core.images import RGB, to_grey
from samscope.core.masks import Mask, label_components

_TEXTURES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "ASM")
OF_COUNTS = ("object_count", "merged", "split", "compact")
DATA_FEATURES = (
    "mask_size",
    "component_count",
    *OF_COUNTS,
    *(f"{part}_{name.lower()}" for part in ("object", "background") for name in _TEXTURES),
)


def data_features(image: RGB, mask: Mask, object_count: int | None = None) -> dict[str, float]:
    """Without a count of the objects that the mask covers, each component is taken as one."""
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
    """The greatest distance between two of its pixels."""
    hull = cv2.convexHull(np.argwhere(mask).astype(np.int32)).reshape(-1, 2)
    return float(pdist(hull).max(initial=0))


def _textures(grey: np.ndarray, region: Mask, offset: int) -> list[float]:
    """From the co-occurrence of grey levels across and down, with both pixels in the region."""
    counts = np.zeros((256, 256))
    for levels, inside in ((grey, region), (grey.T, region.T)):
        both = inside[:-offset] & inside[offset:]
        pairs = levels[:-offset][both].astype(int) * 256 + levels[offset:][both]
        counts += np.bincount(pairs, minlength=256**2).reshape(256, 256)
    if not counts.any():
        return [math.nan] * len(_TEXTURES)
    symmetric = (counts + counts.T)[..., None, None]
    return [graycoprops(symmetric, name).item() for name in _TEXTURES]
