"""Decoding image files with tifffile or Pillow, and converting photos of any depth to 8-bit RGB."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.images import RGB, as_rgb
from samscope.core.masks import Mask, Shape

MAX_PIXELS = 200_000_000
_ORIENTATION, _GDAL_NODATA = 274, 42113
# For each EXIF orientation: whether to mirror, and then the quarter turns to the left.
_UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}

Image.MAX_IMAGE_PIXELS = None  # `_check_size` applies our own limit.

# This share of the values at each end, such as hot pixels, doesn't set the range.
_OUTLIER_SHARE = 0.005
# A bright spot this wide is no outlier, however little of the photo it covers.
_SPOT_SIDE = 4
_FEWEST_LEVELS = 16


@dataclass(frozen=True)
class DecodedImage:
    """A file's (H, W, bands) values, upright and without alpha.

    With a `palette`, they are indices into its colours. `bands_are` says what the file calls its
    last axis: `colours`, `bands`, `pages`, or `planes` if it doesn't say.
    """

    values: NDArray[Any]
    alpha: NDArray[Any] | None = None
    palette: NDArray[Any] | None = None
    bands_are: str = "colours"
    nodata: float | None = None
    is_lossy: bool = False

    @property
    def shape(self) -> Shape:
        return self.values.shape[0], self.values.shape[1]

    def is_nodata(self) -> Mask | None:
        """Mark the pixels that have a GeoTIFF's no-data value, if the file names one."""
        if self.nodata is None:
            return None
        # The tag is text, in which a float is rounded.
        matches = np.isclose(
            self.values, self.nodata, 1e-5 * (self.values.dtype.kind == "f"), 0, equal_nan=True
        )
        return np.asarray(matches.all(axis=2))


def decode(path: Path) -> DecodedImage:
    """Read an image file's values as they are stored, and apply any EXIF rotation."""
    try:
        with path.open("rb") as file:
            is_tiff = file.read(2) in (b"II", b"MM")
        stored, orientation = _decode_tiff(path) if is_tiff else _decode_other(path)
    except MemoryError:
        raise
    except Exception as error:  # Each codec has errors of its own for a damaged file.
        raise UnusableFileError(f"{path} can't be read: {error}") from error
    mirrors, turns = _UPRIGHT.get(orientation, (False, 0))

    def upright(array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(np.rot90(array[:, ::-1] if mirrors else array, turns))

    alpha = None if stored.alpha is None else upright(stored.alpha)
    return replace(stored, values=upright(np.atleast_3d(stored.values)), alpha=alpha)


def _decode_other(path: Path) -> tuple[DecodedImage, int]:
    with Image.open(path) as image:
        _check_size(image.width, image.height)
        is_lossy = image.format in ("JPEG", "MPO") or (
            image.format == "WEBP" and b"VP8L" not in path.read_bytes()
        )
        # A camera's further frames are previews of its first.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise ValueError(f"it has {frames} frames. Save each as a file of its own")
        if image.format == "PNG" and len(image.getbands()) > 1 and ";16" in str(image.tile):
            # Pillow would keep 8 of the 16 bits.
            values = imagecodecs.png_decode(path.read_bytes())
        elif image.mode.startswith(("P", "F", "I")) and image.mode != "PA":
            values = np.asarray(image)
        else:
            opaque = "L" if image.mode in ("1", "L") else "RGB"
            values = np.asarray(image.convert("RGBA" if image.has_transparency_data else opaque))
        alpha = palette = None
        if values.ndim == 3 and values.shape[2] in (2, 4):
            values, alpha = values[..., :-1], values[..., -1]
        elif image.mode == "P":
            padded = [*(image.getpalette() or ()), *[0] * 768][:768]
            palette = np.array(padded, np.uint8).reshape(256, 3)
            if image.has_transparency_data:
                alpha = np.asarray(image.convert("RGBA"))[..., 3]
        orientation = image.getexif().get(_ORIENTATION, 1)
        return DecodedImage(values, alpha, palette, is_lossy=is_lossy), orientation


def _decode_tiff(path: Path) -> tuple[DecodedImage, int]:
    with tifffile.TiffFile(path) as file:
        page: Any = file.series[0].keyframe
        _check_size(page.imagewidth, page.imagelength)
        space, is_jpeg = page.photometric.name, page.compression.name == "JPEG"
        is_decoded = space in ("MINISBLACK", "MINISWHITE", "PALETTE", "RGB")
        if not (is_decoded or (space == "YCBCR" and is_jpeg)):
            return _decode_other(path)  # Pillow converts CMYK, YCbCr and Lab.
        values, bands_are = _bands_last(file)
        alpha = palette = None
        if page.bitspersample < 8 and space != "PALETTE":
            values = values * np.uint8(255 // (2**page.bitspersample - 1))
        if any(page.extrasamples[-1:]) and values.shape[2] in (2, 4):
            values, alpha = values[..., :-1], values[..., -1]
        if space == "PALETTE":
            colours = page.colormap.T // (256 if page.colormap.max() > 255 else 1)
            values, palette = values.astype(np.uint16), colours.astype(np.uint8)
        elif space == "MINISWHITE" and values.dtype.kind == "u" and values.itemsize <= 2:
            inverted = np.arange(256**values.itemsize).astype(values.dtype)[::-1]
            palette = np.column_stack([inverted] * 3)
        if space != "MINISBLACK" or values.shape[2] == 1:
            bands_are = "colours"
        nodata = float(text) if (text := page.tags.valueof(_GDAL_NODATA)) else None
        stored = DecodedImage(values, alpha, palette, bands_are, nodata, is_jpeg)
        return stored, int(page.tags.valueof(_ORIENTATION, 1))


def _bands_last(file: tifffile.TiffFile) -> tuple[NDArray[Any], str]:
    """Return a TIFF's values as (H, W, n), and what the file calls that last axis."""
    series, *others = [
        each for each in file.series if not (each.keyframe.is_reduced or each.keyframe.is_mask)
    ]
    kept = [
        pair
        for pair in zip(series.axes, series.shape, strict=True)
        if pair[1] > 1 or pair[0] in "YX"
    ]
    axes, shape = zip(*kept, strict=True)
    extra = [axis for axis in axes if axis not in "YX"]
    is_plain = series.keyframe.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    if (
        others
        or len(extra) > 1
        or {"Z", "T"} & set(extra)
        or (extra not in ([], ["S"]) and not is_plain)
    ):
        raise ValueError(
            f"it is a stack of {len(file.pages)} pages. Save each as a file of its own"
        )
    if series.size > 4 * MAX_PIXELS:
        raise ValueError(f"its bands have more than {4 * MAX_PIXELS:,} values")
    values = series.asarray().reshape(shape)
    if not extra:
        return values[..., None], "bands"
    if extra[0] in "SC":
        return np.moveaxis(values, axes.index(extra[0]), -1), "bands"
    if extra[0] == "I":
        return np.moveaxis(values, 0, -1), "pages"
    # An array that was saved with no word on its axes. The shortest holds the bands.
    return np.moveaxis(values, int(np.argmin(values.shape)), -1), "planes"


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}x{height} is past {MAX_PIXELS:,} pixels")


def read_photo(path: Path, bands: Sequence[int] = ()) -> RGB:
    """Read a photo as 8-bit RGB. `bands` picks one of its bands or three, counted from 1."""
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
    """Scale finite (H, W) or (H, W, bands) values of any type to 8-bit RGB."""
    low, high = _value_range(values)
    scaled = (values.astype(np.float32).clip(low, high) - low) * (255 / (high - low))
    return as_rgb(np.rint(scaled).astype(np.uint8))


def _pick_bands(stored: DecodedImage, bands: Sequence[int], path: Path) -> NDArray[Any]:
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
    """Choose the first usual range that holds the values, unless it leaves them nearly flat."""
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
