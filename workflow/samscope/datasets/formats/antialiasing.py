"""Telling a mask's objects from the shades that anti-aliasing, resizing or a photo leaves in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import skimage.measure
from numpy.typing import NDArray
from scipy import ndimage

from samscope.core.masks import Mask
from samscope.datasets.formats.label_maps import LabelMap

# A blend lies no farther than this many pixels from the object that it comes from.
_REACH = 12
_TOO_THIN = "its edges are blended, and some objects are too thin to be told from them"
# Values under this are ids. They are too dark to be meant as greys.
DARKEST_GREY = 32


@dataclass(frozen=True)
class Shades:
    """The values of a mask, of which there are `count`, with tests of whether some are blends.

    `levels` is how far each pixel's colour is from the background's.
    """

    label_map: LabelMap
    levels: NDArray[Any]
    count: int

    @classmethod
    def of(cls, label_map: LabelMap, background: int | None, marked: Mask, count: int) -> Self:
        has_origin = background is not None or label_map.kind == "grey"
        levels = label_map.levels(background or 0) if has_origin else np.uint8(1)
        return cls(label_map, marked * levels, count)

    @property
    def is_grey(self) -> bool:
        return self.label_map.kind == "grey"

    @cached_property
    def top(self) -> int:
        return int(self.levels.max())

    @cached_property
    def is_soft(self) -> bool:
        """Say whether the edges are anti-aliased. A single shade could as well mean "unknown"."""
        is_bright = DARKEST_GREY <= self.top <= 255 or self.top == 2**16 - 1
        return is_bright and self.count > 2 and has_only_soft_edges(self.levels, self.label_map.ids)

    @property
    def is_one_soft_object(self) -> bool:
        return self.is_soft and (self.top >= 240 if self.is_grey else self._has_one_hue())

    @property
    def has_ignore_value(self) -> bool:
        """Say whether 255 stands apart from small ids, as a value to ignore often does."""
        is_apart = (
            self.is_grey and self.top == 255 and self.levels[self.levels < 255].max() < DARKEST_GREY
        )
        return bool(is_apart and not self.is_soft)

    def unblended(self, is_smoothed: bool, keeps_rims: bool) -> NDArray[Any] | None:
        """Return the ids with each blend joined to its object or the background, or else None."""
        if self.count == 2 and self.top >= DARKEST_GREY and not is_smoothed:
            return None
        joined = _unblend(self.label_map.ids, self.levels, self.label_map.colour_of, is_smoothed)
        if joined is not None:
            holds_ids = self.top < DARKEST_GREY or self.label_map.kind == "palette"
            return None if holds_ids and self._are_rims(joined, keeps_rims) else joined
        if self.is_soft and _is_mostly_specks(self.label_map.ids, self.levels > 0):
            raise ValueError(_TOO_THIN)
        return None

    def _are_rims(self, joined: NDArray[Any], even_if_solid: bool) -> bool:
        """Say whether the blends are just an id or two that line objects, as a cell's wall does."""
        moved = np.unique(self.label_map.ids[joined != self.label_map.ids])
        return len(moved) <= 2 and (even_if_solid or not np.isin(moved, joined).any())

    def _has_one_hue(self) -> bool:
        """Say whether the strong colours all lie in one direction from the background's."""
        strong = self.levels >= self.top / 4
        ground = self.label_map.colour_of(self.label_map.ids.flat[self.levels.argmin()])
        colours = self.label_map.colour_of(self.label_map.ids[strong])
        hues = (colours - ground) / self.levels[strong][:, None]
        return bool(np.mean(np.abs(hues - np.median(hues, axis=0)).max(axis=1) > 0.35) < 0.05)


def is_photo(label_map: LabelMap, region: Mask) -> bool:
    """Say whether a region holds a photo, whose colours are scattered or shade into others."""
    inner = ndimage.minimum_filter(region, 3)
    flat = inner & is_flat(label_map.ids)
    # A seam between two flat colours has many colours too, but little area.
    if (
        2 * len(np.unique(label_map.ids[flat])) < len(np.unique(label_map.ids[inner]))
        and flat.sum() < 0.8 * inner.sum()
    ):
        return True
    steps = []
    for ids, inside in ((label_map.ids, region), (label_map.ids.T, region.T)):
        changes = inside[1:] & inside[:-1] & (ids[1:] != ids[:-1])
        steps += [label_map.colour_of(ids[1:][changes]) - label_map.colour_of(ids[:-1][changes])]
    sizes = np.abs(np.concatenate(steps)).max(axis=1)
    colours = label_map.colour_of(np.unique(label_map.ids[region]))
    return bool(
        len(colours) > 2 and len(sizes) and np.median(sizes) < 8 and colours.max() >= DARKEST_GREY
    )


def has_only_soft_edges(levels: NDArray[Any], ids: NDArray[Any]) -> bool:
    """Say whether all values but the strongest lie in thin bands that shade into one another.

    Anti-aliasing and JPEG noise leave such bands. An object has one value, however thin it is.
    """
    marked = levels > 0
    between = marked & (ids != ids.flat[levels.argmax()])
    if not between.any():
        return False
    highest = ndimage.maximum_filter(np.where(marked, ids, ids.min()), 3)
    shades = ndimage.minimum_filter(np.where(marked, ids, ids.max()), 3) != highest
    return bool(is_flat(ids)[between].mean() < 0.1 and shades[between].mean() > 0.5)


def is_flat(ids: NDArray[Any]) -> Mask:
    """Mark the pixels whose eight neighbours all have their value."""
    return np.asarray(ndimage.minimum_filter(ids, 3) == ndimage.maximum_filter(ids, 3))


def _unblend(
    ids: NDArray[Any],
    levels: NDArray[Any],
    colour_of: Callable[[Any], NDArray[Any]],
    is_smoothed: bool,
) -> NDArray[Any] | None:
    """Join each ramp of values that resizing left on an outline to its object or the background."""
    solid = (levels > 0) & ndimage.maximum_filter(is_flat(ids), 3)
    loose = (levels > 0) & ~solid
    on_ramp = (
        loose
        & (ndimage.minimum_filter(levels, 3) < levels)
        & (levels < ndimage.maximum_filter(levels, 3))
    )
    outline = np.count_nonzero(solid & ~ndimage.minimum_filter(solid, 3))
    least = 0 if is_smoothed else 0.25
    if not outline or np.count_nonzero(on_ramp) < least * outline or levels.all():
        return None
    distance, nearest = ndimage.distance_transform_edt(~solid, return_indices=True)
    owner = ids[tuple(nearest)]
    stray = loose & (ids != owner)
    if np.count_nonzero(stray & on_ramp) < least * max(outline, np.count_nonzero(stray)):
        return None
    if np.count_nonzero(stray & (distance > _REACH)) > 0.02 * np.count_nonzero(stray):
        if len(np.unique(ids[stray])) <= 3 and levels.max() < DARKEST_GREY:
            return None  # So few values are thin objects.
        raise ValueError(_TOO_THIN)
    background = ids.flat[levels.argmin()]
    to_owner, to_background = (
        np.abs(colour_of(ids[stray]) - colour_of(other)).sum(axis=-1)
        for other in (owner[stray], background)
    )
    # A seam between two objects has no background near it to join.
    is_seam = ndimage.distance_transform_edt(levels > 0)[stray] > distance[stray] + 3
    joined = ids.copy()
    joined[stray] = np.where(is_seam | (to_owner <= to_background), owner[stray], background)
    return joined


def _is_mostly_specks(ids: NDArray[Any], marked: Mask) -> bool:
    """Say whether the values are scattered, as a blend's are. Even a thin object is a line."""
    pieces = skimage.measure.label(np.where(marked, ids.astype(np.int64) + 1, 0))
    return bool(np.median(np.bincount(pieces.ravel())[1:]) <= 2)
