"""The one place where a file's pixel values become an RGB image or objects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.images import RGB
from samscope.core.masks import Mask

MAX_PIXELS = 200_000_000
MAX_OBJECTS = 10_000
_PALETTE_VOID = 255
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B")

Image.MAX_IMAGE_PIXELS = None  # `_decode` applies our own limit.


@dataclass(frozen=True)
class MaskRules:
    masks_are: str = "auto"
    threshold: int = 127
    void: int | None = None
    first_id: int = 1


@dataclass(frozen=True)
class Labels:
    """An id for each pixel. 0 is the background, and `void` marks pixels that scoring ignores."""

    ids: NDArray[Any]
    void: Mask | None = None

    @cached_property
    def object_ids(self) -> list[int]:
        present = self.ids != 0 if self.void is None else (self.ids != 0) & ~self.void
        return [int(value) for value in np.unique(self.ids[present])]

    def objects(self, first_id: int = 1) -> Iterator[tuple[str, Mask]]:
        by_column = np.asfortranarray(self.ids)  # The order that run lengths are stored in.
        for value in self.object_ids:
            if value >= first_id:
                yield str(value), by_column == value


def read_photo(path: Path) -> RGB:
    """Upright, without alpha, and with deep or float values scaled once to 8 bits."""
    image = _decode(path)
    if image.mode in _DEEP_MODES:
        return to_rgb(_finite(np.asarray(image), path))
    return np.asarray(image.convert("RGB"))


def to_rgb(values: NDArray[Any]) -> RGB:
    """From finite (H, W) or (H, W, 3) values of any type."""
    low, high = _value_range(values)
    scaled = np.rint((values.astype(np.float32) - low) * (255 / (high - low))).astype(np.uint8)
    return scaled if scaled.ndim == 3 else np.repeat(scaled[..., None], 3, axis=2)


def read_labels(path: Path, rules: MaskRules) -> Labels:
    image = _decode(path)
    levels, ids = _levels_and_ids(image, path)
    if image.format in ("JPEG", "MPO") and rules.masks_are != "instances":
        return Labels((levels > rules.threshold).view(np.uint8))  # Too lossy to hold ids.

    values = np.unique(ids[ids != 0])
    if len(values) == 2 and ids.all() and rules.masks_are != "instances" and rules.void is None:
        # Two colours and no black, as a plotting library saves a mask.
        return Labels((ids != ids.flat[levels.argmin()]).view(np.uint8))
    void_id = rules.void
    if void_id is None and image.mode == "P" and ids is not levels and len(values) > 1:
        void_id = _PALETTE_VOID
    void = ids == void_id if void_id in values else None

    kind = rules.masks_are
    if kind == "auto":
        kind = "instances" if void is not None else _guess_kind(levels, ids, values, path)
    if kind == "binary":
        return Labels(_binarise(levels, ids, void, rules.threshold).view(np.uint8), void)
    if len(values) > MAX_OBJECTS:
        raise UnusableFileError(
            f"{path} has {len(values):,} objects. The limit is {MAX_OBJECTS:,}."
        )
    return Labels(ids, void)


def _decode(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}x{image.height} is past {MAX_PIXELS:,} pixels")
            is_deep_colour = len(image.getbands()) > 1 and ";16" in str(image.tile)
            ImageOps.exif_transpose(image, in_place=True)
            # Pillow keeps the upper 8 bits of colour, which leaves little of such values.
            if is_deep_colour and np.asarray(image.convert("RGB")).max() < 64:
                raise ValueError("its 16-bit colour values are too small. Save it as 8-bit or grey")
            return image
    except (OSError, ValueError, SyntaxError) as error:
        raise UnusableFileError(f"{path} can't be read: {error}") from error


def _finite(values: NDArray[Any], path: Path) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise UnusableFileError(f"{path} holds NaN or infinite values.")
    return values


def _value_range(values: NDArray[Any]) -> tuple[float, float]:
    """The values that become 0 and 255: the first usual range that holds them all."""
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind == "f":
        ranges = [(0, 1), (-1, 1), (0, 255)]
    else:
        ranges = [(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)]
    fitting = (limits for limits in ranges if limits[0] <= low and high <= limits[1])
    return next(fitting, (low, max(high, low + 1)))


def _levels_and_ids(image: Image.Image, path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each pixel's brightness and its id. They are one array where the mask has no colour."""
    if image.mode in (*_DEEP_MODES, "L"):
        levels = _finite(np.asarray(image), path)
        if levels.dtype.kind == "f":
            is_whole = (levels == np.rint(levels)).all()
            levels = levels.astype(np.int64) if is_whole else to_rgb(levels)[..., 0]
        return levels, levels

    rgba = np.asarray(image.convert("RGBA"))
    colour, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() < 255:
        # Transparent is background. An object painted in black shows in the alpha alone.
        paint = colour if colour[alpha > 0].any() else np.full_like(colour, 255)
        colour = (paint * alpha[..., None].astype(np.uint16) // 255).astype(np.uint8)
    red, green, blue = colour.transpose(2, 0, 1)
    levels = np.maximum(np.maximum(red, green), blue)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return levels, levels
    if image.mode == "P":
        indices = np.asarray(image)
        return np.where(indices > 0, levels, 0), indices
    return levels, red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue


def _guess_kind(levels: NDArray[Any], ids: NDArray[Any], values: NDArray[Any], path: Path) -> str:
    if len(values) <= 1:
        return "binary"
    top, is_grey = int(levels.max()), ids is levels
    if not (32 <= top <= 255 or top == 2**16 - 1):
        return "instances"
    is_soft = _has_only_soft_edges(levels, ids)
    if is_soft and (top >= 240 or not is_grey):
        return "binary"
    if is_soft or (is_grey and top == 255):
        raise InputError(
            f"{path} has several greys ({', '.join(map(str, values[:4]))}, ...), which may be one "
            "object or several. Set `masks_are` (in an audit, --masks-are) to binary or instances."
        )
    return "instances"


def _has_only_soft_edges(levels: NDArray[Any], ids: NDArray[Any]) -> bool:
    """Anti-aliasing and JPEG noise leave thin bands of values that shade into one another.

    An object has one value throughout, however thin it is.
    """
    brightest = ids.flat[levels.argmax()]
    between = (ids != 0) & (ids != brightest)
    highest = ndimage.maximum_filter(ids, 3)
    is_flat = ndimage.minimum_filter(ids, 3) == highest
    shades = ndimage.minimum_filter(np.where(ids == 0, ids.max(), ids), 3) != highest
    return bool(is_flat[between].mean() < 0.1 and shades[between].mean() > 0.5)


def _binarise(levels: NDArray[Any], ids: NDArray[Any], void: Mask | None, threshold: int) -> Mask:
    marked = ids != 0 if void is None else (ids != 0) & ~void
    top = int(levels.max(where=marked, initial=0))
    if top == 2**16 - 1:
        threshold *= 257
    # A 0/1 mask, small ids or a dark colour beside a bright one would vanish under the threshold.
    if (levels[marked] == top).all():
        return marked
    if ids is levels:
        return marked & (levels > threshold) if top > threshold else marked
    return (
        marked & (levels > threshold * top / 255) if _has_only_soft_edges(levels, ids) else marked
    )
