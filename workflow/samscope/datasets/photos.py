"""The one place where a photo's stored values become 8-bit RGB."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.images import RGB, as_rgb
from samscope.datasets.image_files import Stored, decode

# This share of the values at each end, such as hot pixels, doesn't set the range.
_OUTLIER_SHARE = 0.005
# A bright spot this wide is no outlier, however little of the photo it covers.
_SPOT_SIDE = 4
_FEWEST_LEVELS = 16


def read_photo(path: Path, bands: Sequence[int] = ()) -> RGB:
    """`bands` picks one band or three, counted from 1, of a file that has several."""
    stored = decode(path)
    if stored.palette is not None:
        values = stored.palette[stored.values[..., 0]]
    else:
        values = _pick_bands(stored, bands, path)
    if values.dtype != np.uint8:
        missing = stored.is_nodata()
        known = values
        if missing is not None and not missing.all():
            known = np.where(missing[..., None], values[~missing].min(), values)
        if not np.isfinite(known).all():
            raise UnusableFileError(f"{path} holds NaN or infinite values.")
        return to_rgb(known)
    return as_rgb(values)


def to_rgb(values: NDArray[Any]) -> RGB:
    """From finite (H, W) or (H, W, bands) values of any type."""
    low, high = _value_range(values)
    scaled = (values.astype(np.float32).clip(low, high) - low) * (255 / (high - low))
    return as_rgb(np.rint(scaled).astype(np.uint8))


def _pick_bands(stored: Stored, bands: Sequence[int], path: Path) -> NDArray[Any]:
    count = stored.values.shape[2]
    if len(bands) and count > 1:
        # A fourth band is often saved as if it were alpha.
        values = stored.values if stored.alpha is None else np.dstack([stored.values, stored.alpha])
        if max(bands) > values.shape[2]:
            raise InputError(
                f"{setting('bands')} names band {max(bands)}, but {path} has {values.shape[2]}."
            )
        return values[..., np.subtract(bands, 1)]
    if stored.bands_are == "colours" or (count == 3 and stored.bands_are != "pages"):
        return stored.values[..., :3]
    stack = " If they are separate images, save each as a file." * (stored.bands_are != "bands")
    raise InputError(
        f"{path} has {count} {stored.bands_are}. Pick one band or three, such as 3,2,1, "
        f"with {setting('bands')}.{stack}"
    )


def _value_range(values: NDArray[Any]) -> tuple[float, float]:
    """The first usual range that holds the values, unless it would leave them nearly flat."""
    if values.dtype == np.uint8:
        return 0, 255
    outliers = int(_OUTLIER_SHARE * values.size)
    ends = [outliers, values.size - 1 - outliers]
    low, high = map(float, np.partition(values, ends, axis=None)[ends])
    high = max(
        high, float(ndimage.minimum_filter(np.atleast_3d(values).max(axis=2), _SPOT_SIDE).max())
    )
    if low == high:  # Here the few values that stand out are all that there is to see.
        low, high = float(values.min()), float(values.max())
    if values.dtype.kind == "f":
        ranges = [(0, 1), (-1, 1), (0, 255)]
    else:
        ranges = [(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)]
    for bottom, top in ranges:
        if bottom <= low and high <= top:
            is_flat = 0 < (high - low) * 255 / (top - bottom) < _FEWEST_LEVELS
            return (low, high) if is_flat else (bottom, top)
    return low, high if high > low else low + 1
