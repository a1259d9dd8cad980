"""Removing an object from its photo."""

from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np
from skimage.morphology import disk
from skimage.restoration import inpaint_biharmonic

from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.synthesis.conditions import PAPER_SIDE

# Part of every stored fill's key. Raise it whenever a change alters the fills.
INPAINTING_VERSION = 1
ATTEMPTS = 4
# Wide enough to take the object's fringe with it, and VOC's void band too.
_MARGIN_AT_PAPER_SIDE = 10

# From a photo, its hole and a seed to a filled photo, or None if a safety filter refused it.
Inpainter: TypeAlias = Callable[[RGB, Mask, int], RGB | None]


def hole_around(mask: Mask) -> Mask:
    radius = max(round(_MARGIN_AT_PAPER_SIDE * len(mask) / PAPER_SIDE), 1)
    return cv2.dilate(mask.astype(np.uint8), disk(radius)).astype(bool)


def remove_object(
    photo: RGB, mask: Mask, inpaint: Inpainter, rng: np.random.Generator
) -> RGB | None:
    """Only the hole is taken from the inpainter, since a diffusion model alters every pixel."""
    hole = hole_around(mask)
    for seed in rng.integers(2**31, size=ATTEMPTS):
        if (filled := inpaint(photo, hole, int(seed))) is not None:
            return np.where(hole[..., None], filled, photo)
    return None


def biharmonic(photo: RGB, hole: Mask, seed: int) -> RGB:
    """A smooth fill with no texture, which stands in for a diffusion model."""
    filled = inpaint_biharmonic(photo, hole, channel_axis=-1)
    return np.asarray(np.rint(filled.clip(0, 1) * 255), np.uint8)
