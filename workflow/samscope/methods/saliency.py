"""The saliency strategy, which sees the region only through one seed point and SAM's mask."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from samscope.core.images import RGB
from samscope.core.masks import Mask, bounding_box, box_slices
from samscope.core.points import Points, draw_points

SEED_ATTEMPTS = 3
_THRESHOLD = 0.5
_CROP_MARGIN = 10


class SaliencySampler:
    """Finds a first mask once, and then serves up to `most` points of each kind.

    `segment` gives SAM's mask for one point, and `salience` an image's (H, W) map in [0, 1].
    If the mask is empty for every seed, there are no points to give.
    """

    def __init__(
        self,
        image: RGB,
        region: Mask,
        most: int,
        rng: Generator,
        segment: Callable[[Points], Mask],
        salience: Callable[[RGB], NDArray[Any]],
    ) -> None:
        self._inside = self._outside = np.empty((0, 2), int)
        self._origin = np.zeros(2, int)
        self._corner = np.array(region.shape[::-1]) - 1
        for seed in draw_points(region, SEED_ATTEMPTS, rng):
            if (first := segment(seed[None])).any():
                crop = box_slices(bounding_box(first), _CROP_MARGIN)
                self._origin = np.array([crop[1].start, crop[0].start])
                ranked = self._origin + _salient_first(salience(image[crop]), most, rng)
                self._inside = np.vstack([seed, ranked[(ranked != seed).any(axis=1)]])
                self._outside = _salient_first(np.where(first, -1, salience(image)), most, rng)
                break

    def inclusion(self, n: int, swapped: bool = False) -> Points:
        """The seed, then salient points around the first mask. They may miss the object."""
        points = self._inside[:n].copy()
        if swapped:
            points[1:] = self._origin + (points[1:] - self._origin)[:, ::-1]
        return np.minimum(points, self._corner)

    def exclusion(self, n: int, swapped: bool = False) -> Points:
        """Salient points of the whole image, outside the first mask."""
        return np.minimum(self._outside[:n, ::-1] if swapped else self._outside[:n], self._corner)


def _salient_first(salience: NDArray[Any], n: int, rng: Generator) -> Points:
    """Salient points at random, then the most salient of the rest, but none below zero."""
    values = salience.ravel()
    order = np.argsort(-np.where(values > _THRESHOLD, 1 + rng.random(len(values)), values))
    order = order[:n][values[order[:n]] >= 0]
    return np.column_stack(np.unravel_index(order, salience.shape)[::-1])
