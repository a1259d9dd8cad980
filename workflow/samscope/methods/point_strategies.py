"""The Prompting paper's strategies for placing points.

All but saliency need only an image and a region. Each of those returns `n` distinct (x, y) points
of the region, or all of its pixels if it has fewer.
"""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from numpy.typing import NDArray

from samscope.core.images import RGB, to_grey
from samscope.core.masks import Mask, bounding_box, box_slices
from samscope.core.prompts import Points, draw_points

_MEDOID_SAMPLE = 1800
_CANDIDATE_SHARE = 0.15
_MOST_CANDIDATES = 150_000  # Only a region of over a megapixel has more.
_PATCH_SIDE = 9
_EROSION_SHARES = (0.06, 0.02, 0.01)

SEED_ATTEMPTS = 3
_THRESHOLD = 0.5
_CROP_MARGIN = 10


def random_points(image: RGB, region: Mask, n: int, rng: Generator) -> Points:
    return draw_points(region, n, rng)


def kmedoids(image: RGB, region: Mask, n: int, rng: Generator) -> Points:
    """Choose medoids by the alternating method, from the most central points of a sample."""
    points = draw_points(region, max(n, _MEDOID_SAMPLE), rng)
    if not 0 < n < len(points):
        return points[:n]
    distances = scipy.spatial.distance.cdist(points, points).astype(np.float32)
    medoids = np.argsort(distances.sum(axis=1), kind="stable")[:n]
    for _ in range(300):
        belongs = distances[medoids].argmin(axis=0) == np.arange(n)[:, None]
        costs = np.where(belongs, belongs.astype(np.float32) @ distances, np.inf)
        improves = costs.min(axis=1) < costs[np.arange(n), medoids]
        if not improves.any():
            break
        medoids = np.where(improves, costs.argmin(axis=1), medoids)
    return points[medoids]


def shi_tomasi(image: RGB, region: Mask, n: int, rng: Generator) -> Points:
    """Choose the image's strongest corners in the region, with medoids for any shortfall."""
    corners = find_corners(image, region, n)
    rest = region.copy()
    rest[corners[:, 1], corners[:, 0]] = False
    return np.concatenate([corners, kmedoids(image, rest, n - len(corners), rng)])


def find_corners(image: RGB, region: Mask, n: int) -> Points:
    """Find up to `n` corners, well apart, and off the region's edge where it is thick enough."""
    if n == 0 or not region.any():
        return np.empty((0, 2), int)
    x0, y0, x1, y1 = bounding_box(region)
    diagonal = math.hypot(x1 - x0, y1 - y0)
    whole = region.astype(np.uint8)
    sides = (max(int(share * diagonal), 1) for share in _EROSION_SHARES)
    cores = (cv2.erode(whole, np.ones((side, side), np.uint8)) for side in sides)
    core = next((core for core in cores if core.sum() >= n), whole)
    corners = cv2.goodFeaturesToTrack(to_grey(image), n, 0.001, diagonal / n, mask=core)
    return np.empty((0, 2), int) if corners is None else corners.reshape(-1, 2).astype(int)


def entropy(image: RGB, region: Mask, n: int, rng: Generator, swapped: bool = False) -> Points:
    """Choose a random seed, then the points whose patches differ most from its patch in entropy."""

    def difference(points: Points) -> NDArray[Any]:
        # The authors read the seed's patch in the right place, and swap only the candidates.
        centres = np.vstack([points[:1], points[1:, ::-1]]) if swapped else points
        entropies = _patch_entropies(to_grey(image), centres)
        return np.abs(entropies[1:] - entropies[0])

    return _seed_and_best(region, n, rng, difference)


def max_distance(image: RGB, region: Mask, n: int, rng: Generator, swapped: bool = False) -> Points:
    """Choose a random seed, then the points farthest from it. Those lie close to each other."""

    def distance(points: Points) -> NDArray[Any]:
        return np.hypot(*(points[1:] - (points[0, ::-1] if swapped else points[0])).T)

    return _seed_and_best(region, n, rng, distance)


def _seed_and_best(
    region: Mask, n: int, rng: Generator, merit: Callable[[Points], NDArray[Any]]
) -> Points:
    """Draw a sample, and keep its first point with those that `merit` rates highest against it."""
    candidates = min(int(_CANDIDATE_SHARE * np.count_nonzero(region)), _MOST_CANDIDATES)
    points = draw_points(region, max(n, candidates), rng)
    if not 1 < n < len(points):
        return points[:n]
    return points[np.append(0, 1 + np.argsort(-merit(points), kind="stable")[: n - 1])]


def _patch_entropies(grey: NDArray[Any], points: Points) -> NDArray[Any]:
    """Compute the entropy in bits around each point. A swapped point off the image gets 0."""
    inside = (points < grey.shape[::-1]).all(axis=1)
    size = _PATCH_SIDE**2
    windows = sliding_window_view(np.pad(grey, _PATCH_SIDE // 2, "symmetric"), (_PATCH_SIDE,) * 2)
    patches = windows[points[inside, 1], points[inside, 0]].reshape(-1, size)
    # In a sorted patch, each grey level is one run. NumPy sorts 32 bits faster than 8.
    ordered = np.sort(patches.astype(np.int32), axis=1)
    is_start = np.ones_like(ordered, bool)
    is_start[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_start)
    shares = np.arange(1, size + 1) / size
    bits = (-shares * np.log2(shares))[np.diff(starts, append=ordered.size) - 1]
    entropies = np.zeros(len(points))
    entropies[inside] = np.bincount(starts // size, bits)
    return entropies


class SaliencySampler:
    """The saliency strategy, which finds a first mask and then serves up to `most` points a side.

    `segment` gives SAM's mask for one point, and `saliency` an image's (H, W) map in [0, 1].
    If the mask is empty for every seed, there are no points to give.
    """

    def __init__(
        self,
        image: RGB,
        region: Mask,
        most: int,
        rng: Generator,
        segment: Callable[[Points], Mask],
        saliency: Callable[[RGB], NDArray[Any]],
    ) -> None:
        self._inside = self._outside = np.empty((0, 2), int)
        self._origin = np.zeros(2, int)
        self._size = self._crop_size = np.array(region.shape[::-1])
        for seed in draw_points(region, SEED_ATTEMPTS, rng):
            if (first := segment(seed[None])).any():
                crop = box_slices(bounding_box(first), _CROP_MARGIN)
                self._origin = np.array([crop[1].start, crop[0].start])
                self._crop_size = np.array(first[crop].shape[::-1])
                ranked = self._origin + _salient_first(saliency(image[crop]), most, rng)
                self._inside = np.vstack([seed, ranked[(ranked != seed).any(axis=1)]])
                self._outside = _salient_first(np.where(first, -1, saliency(image)), most, rng)
                break

    def inclusion(self, n: int, swapped: bool = False) -> Points:
        """Return the seed, then salient points around the first mask. They may miss the object."""
        points = self._inside[:n].copy()
        if swapped:
            points[1:] = self._origin + _mirrored(points[1:] - self._origin, self._crop_size)
        return points

    def exclusion(self, n: int, swapped: bool = False) -> Points:
        """Return salient points of the whole image that lie outside the first mask."""
        return _mirrored(self._outside[:n], self._size) if swapped else self._outside[:n]


def _mirrored(points: Points, size: Points) -> Points:
    """Mirror points in the diagonal of a (width, height) rectangle, so that they stay inside it."""
    return points[:, ::-1] * size // size[::-1]


def _salient_first(saliency: NDArray[Any], n: int, rng: Generator) -> Points:
    """Choose salient points at random, then the most salient of the rest, but none below zero."""
    values = saliency.ravel()
    order = np.argsort(-np.where(values > _THRESHOLD, 1 + rng.random(len(values)), values))
    order = order[:n][values[order[:n]] >= 0]
    return np.column_stack(np.unravel_index(order, saliency.shape)[::-1])
