"""Telling a mask's objects from the shades that smoothing, resizing or a photo leaves in it."""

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
    """A mask with a `count` of values. `levels` is how far each pixel is from the background."""

    label_map: LabelMap
    levels: NDArray[Any]
    count: int

    @classmethod
    def of(cls, label_map: LabelMap, background: int | None, marked: Mask, count: int) -> Self:
        has_origin = background is not None or label_map.kind == "grey"
        return cls(
            label_map,
            marked * (label_map.levels(background or 0) if has_origin else np.uint8(1)),
            count,
        )

    @property
    def is_grey(self) -> bool:
        return self.label_map.kind == "grey"

    @cached_property
    def top(self) -> int:
        return int(self.levels.max())

    @cached_property
    def is_soft(self) -> bool:
        """One shade alone is as likely to mean "unknown" as to be a blend."""
        is_bright = DARKEST_GREY <= self.top <= 255 or self.top == 2**16 - 1
        return is_bright and self.count > 2 and has_only_soft_edges(self.levels, self.label_map.ids)

    @property
    def is_one_soft_object(self) -> bool:
        return self.is_soft and (self.top >= 240 if self.is_grey else self._has_one_hue())

    @property
    def has_ignore_value(self) -> bool:
        is_apart = (
            self.is_grey and self.top == 255 and self.levels[self.levels < 255].max() < DARKEST_GREY
        )
        return bool(is_apart and not self.is_soft)

    def unblended(self, is_smoothed: bool, keeps_rims: bool) -> NDArray[Any] | None:
        """The ids with each blend joined to its object or the background. None if there is none."""
        if self.count == 2 and self.top >= DARKEST_GREY and not is_smoothed:
            return None
        joined = _unblend(self.label_map.ids, self.levels, self.label_map.colour_of, is_smoothed)
        if (
            joined is not None
            and (self.top < DARKEST_GREY or self.label_map.kind == "palette")
            and self._are_rims(joined, keeps_rims)
        ):
            return None
        if (
            joined is None
            and self.is_soft
            and _is_mostly_specks(self.label_map.ids, self.levels > 0)
        ):
            raise ValueError(_TOO_THIN)
        return joined

    def _are_rims(self, joined: NDArray[Any], even_if_solid: bool) -> bool:
        """An id or two that only ever line other objects are classes, such as a cell's wall."""
        moved = np.unique(self.label_map.ids[joined != self.label_map.ids])
        return len(moved) <= 2 and (even_if_solid or not np.isin(moved, joined).any())

    def _has_one_hue(self) -> bool:
        """Whether its strong colours all lie in one direction from the background's."""
        strong = self.levels >= self.top / 4
        ground = self.label_map.colour_of(self.label_map.ids.flat[self.levels.argmin()])
        hues = (self.label_map.colour_of(self.label_map.ids[strong]) - ground) / self.levels[
            strong
        ][:, None]
        return bool(np.mean(np.abs(hues - np.median(hues, axis=0)).max(axis=1) > 0.35) < 0.05)


def is_photo(label_map: LabelMap, region: Mask) -> bool:
    """Paint covers areas. Most of a photo's colours lie in single pixels, or shade into others."""
    inner = ndimage.minimum_filter(region, 3)
    flat = inner & is_flat(label_map.ids)
    # A seam between two paints has many colours too, but little area.
    if (
        2 * len(np.unique(label_map.ids[flat])) < len(np.unique(label_map.ids[inner]))
        and flat.sum() < 0.8 * inner.sum()
    ):
        return True
    steps = []
    for ids, inside in ((label_map.ids, region), (label_map.ids.T, region.T)):
        changes = inside[1:] & inside[:-1] & (ids[1:] != ids[:-1])
        steps += [label_map.colour_of(ids[1:][changes]) - label_map.colour_of(ids[:-1][changes])]
    sizes, colours = (
        np.abs(np.concatenate(steps)).max(axis=1),
        label_map.colour_of(np.unique(label_map.ids[region])),
    )
    return bool(
        len(colours) > 2 and len(sizes) and np.median(sizes) < 8 and colours.max() >= DARKEST_GREY
    )


def has_only_soft_edges(levels: NDArray[Any], ids: NDArray[Any]) -> bool:
    """Anti-aliasing and JPEG noise leave thin bands of values that shade into one another.

    An object has one value throughout, however thin it is.
    """
    marked = levels > 0
    between = marked & (ids != ids.flat[levels.argmax()])
    if not between.any():
        return False
    highest = ndimage.maximum_filter(np.where(marked, ids, ids.min()), 3)
    shades = ndimage.minimum_filter(np.where(marked, ids, ids.max()), 3) != highest
    return bool(is_flat(ids)[between].mean() < 0.1 and shades[between].mean() > 0.5)


def is_flat(ids: NDArray[Any]) -> Mask:
    """Pixels whose eight neighbours all have their value."""
    return np.asarray(ndimage.minimum_filter(ids, 3) == ndimage.maximum_filter(ids, 3))


def _unblend(
    ids: NDArray[Any],
    levels: NDArray[Any],
    colour_of: Callable[[Any], NDArray[Any]],
    is_smoothed: bool,
) -> NDArray[Any] | None:
    """In a resized mask, much of each object's outline is a ramp of values that aren't its own."""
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
    """A blend's values are scattered along an edge, where even a thin object is a line."""
    pieces = skimage.measure.label(np.where(marked, ids.astype(np.int64) + 1, 0))
    return bool(np.median(np.bincount(pieces.ravel())[1:]) <= 2)
