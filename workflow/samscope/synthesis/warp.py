"""Altering an object's shape with elastic and grid distortions."""

import os

from samscope.core.images import RGB

# Otherwise albumentations asks the network for its latest version when it is imported.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import numpy as np
from scipy import ndimage
from skimage import morphology

from samscope.core.masks import Mask, bounding_box, label_components
from samscope.synthesis.conditions import PAPER_SIDE

ATTEMPTS = 20
_MIN_PIECE_SHARE = 0.125
_SPECK_AREA = 63


def elastic(side: int) -> albumentations.ElasticTransform:
    """Moves pixels by about 17 px at 512 px, and in proportion at other sizes."""
    scale = side / PAPER_SIDE
    # Uniform noise is what albumentations 1.3 drew. Today's default is a third as strong.
    return albumentations.ElasticTransform(
        alpha=2500 * scale**2, sigma=24 * scale, noise_distribution="uniform", p=1
    )


def alter_shape(photo: RGB, mask: Mask, rng: np.random.Generator) -> tuple[RGB, Mask] | None:
    """The warped photo and mask, centred where the object was. None if it always vanishes."""
    grid = albumentations.GridDistortion(num_steps=20, distort_limit=0.99, normalized=False, p=1)
    for seed in rng.integers(2**31, size=ATTEMPTS):
        warp = albumentations.Compose([elastic(len(mask)), grid], seed=int(seed))
        warped = warp(image=photo, mask=mask.astype(np.uint8))
        shape = _clean(warped["mask"].astype(bool))
        if shape.any():
            offset = _centre(mask) - _centre(shape)
            shape = _without_small_pieces(ndimage.shift(shape, offset, order=0))
        if shape.any():
            return ndimage.shift(warped["image"], (*offset, 0), order=0), shape
    return None


def _clean(mask: Mask) -> Mask:
    """The largest piece, smoothed, without specks or pinholes."""
    labels, areas = label_components(mask)
    if not len(areas):
        return mask
    brush = morphology.disk(2)
    smooth = morphology.closing(morphology.opening(labels == areas.argmax() + 1, brush), brush)
    solid = morphology.remove_small_holes(smooth, max_size=_SPECK_AREA)
    return np.asarray(morphology.remove_small_objects(solid, max_size=_SPECK_AREA))


def _without_small_pieces(mask: Mask) -> Mask:
    labels, areas = label_components(mask)
    return np.isin(labels, np.flatnonzero(areas >= _MIN_PIECE_SHARE * areas.sum()) + 1)


def _centre(mask: Mask) -> np.ndarray:
    x0, y0, x1, y1 = bounding_box(mask)
    return np.array([y0 + y1, x0 + x1]) // 2
