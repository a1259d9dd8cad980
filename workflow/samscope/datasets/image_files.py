"""Decoding image files with tifffile or Pillow, and converting photos of any depth to 8-bit RGB."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape
from samscope.core.messages import track
from samscope.core.paths import unread_format
from samscope.core.photo_values import (
    EIGHT_BIT,
    EIGHT_BIT_RANGE,
    FLOATS,
    INTEGERS,
    Range,
    own_range,
    to_rgb,
    value_type,
)

MAX_PIXELS = 200_000_000
_ORIENTATION, _GDAL_NODATA = 274, 42113
# The tags that place a TIFF on the ground.
_GEO_TAGS = (33550, 33922, 34264, 34735)
_ALWAYS_8_BIT = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".webp")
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

# What is decided for a set rests on this many of its files, or on fewer if they are large.
_MOST_SURVEYED, _FEWEST_SURVEYED, _MOST_SURVEYED_PIXELS = 1000, 20, 500_000_000


@dataclass(frozen=True)
class DecodedImage:
    """A file's (H, W, bands) values, upright and without alpha.

    With a `palette`, they are indices into its colours. `bands_are` says what the file calls its
    last axis: `colours`, `bands`, `pages`, or `planes` if it doesn't say. A TIFF may name a
    `nodata` value, or have a mask of its own whose zeros are `outside` the scene. In one that
    `is_georeferenced`, alpha is such a mask.
    """

    values: NDArray[Any]
    alpha: NDArray[Any] | None = None
    palette: NDArray[Any] | None = None
    bands_are: str = "colours"
    nodata: float | None = None
    is_lossy: bool = False
    outside: Mask | None = None
    is_georeferenced: bool = False

    @property
    def shape(self) -> Shape:
        return self.values.shape[0], self.values.shape[1]

    def is_nodata(self, bands: Sequence[int] = ()) -> Mask | None:
        """Mark the pixels that have a GeoTIFF's no-data value, if the file names one.

        An unsigned value such as 0 may also be one band of a real colour, so every band must have
        it. Any other value counts in any of the `bands`.
        """
        if self.nodata is None:
            return None
        if self.values.dtype.kind == "u":
            return np.asarray((self.values == self.nodata).all(axis=2))
        picked = [band - 1 for band in bands if band <= self.values.shape[2]]
        values = self.values[..., picked] if picked else self.values
        # The tag is text, in which a float is rounded.
        matches = np.isclose(values, self.nodata, 1e-5 * (values.dtype.kind == "f"), 0, True)
        return np.asarray(matches.any(axis=2) if self.nodata else matches.all(axis=2))


def decode(path: Path) -> DecodedImage:
    """Read an image file's values as they are stored, and apply any EXIF rotation."""
    # A camera's raw file would pass for a TIFF, and give its thumbnail.
    if reason := unread_format(path.name):
        raise UnusableFileError(f"{path} can't be read: {reason}.")
    try:
        stored, orientation = _decode_tiff(path) if _is_tiff(path) else _decode_other(path)
    except MemoryError:
        raise
    except UnidentifiedImageError as error:
        with path.open("rb") as file:  # Phones and sharing apps may name a HEIC file .jpg.
            is_heic = file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1")
        reason = unread_format(".heic") if is_heic else "it is damaged, or in an unknown format"
        raise UnusableFileError(f"{path} can't be read: {reason}.") from error
    except Exception as error:  # Each codec has errors of its own for a damaged file.
        raise UnusableFileError(f"{path} can't be read: {error}") from error
    mirrors, turns = _UPRIGHT.get(orientation, (False, 0))

    def upright(array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(np.rot90(array[:, ::-1] if mirrors else array, turns))

    alpha, outside = (None if x is None else upright(x) for x in (stored.alpha, stored.outside))
    values = upright(np.atleast_3d(stored.values))
    return replace(stored, values=values, alpha=alpha, outside=outside)


def survey_files(files: Mapping[str, Path], label: str) -> Iterator[tuple[Path, DecodedImage]]:
    """Decode the named files of a set or, of a large set, a sample that only their names decide.

    So each job and each limit sees the same files. One that can't be decoded is passed over.
    """
    pixels, names = 0, sorted(files, key=lambda name: stable_hash(name, "survey"))
    for count, name in enumerate(track(names[:_MOST_SURVEYED], label)):
        if count >= _FEWEST_SURVEYED and pixels > _MOST_SURVEYED_PIXELS:
            return
        with suppress(UnusableFileError):
            stored = decode(files[name])
            pixels += stored.shape[0] * stored.shape[1]
            yield files[name], stored


def stored_type(path: Path) -> str:
    """Return the type of a file's values, from its header alone."""
    if path.suffix.lower() in _ALWAYS_8_BIT:
        return EIGHT_BIT
    with suppress(Exception):  # A damaged file is reported when it is read.
        if _is_tiff(path):
            with tifffile.TiffFile(path) as file:
                return value_type(file.series[0].dtype)
        with Image.open(path) as image:
            if image.mode.startswith(("F", "I")) or _is_deep_png(image):
                return FLOATS if image.mode == "F" else INTEGERS
    return EIGHT_BIT


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) in (b"II*", b"II+", b"MM\0")


def _is_deep_png(image: Any) -> bool:
    """Tell whether a file is a PNG with several bands of 16 bits, of which Pillow would keep 8."""
    return image.format == "PNG" and len(image.getbands()) > 1 and ";16" in str(image.tile)


def _decode_other(path: Path) -> tuple[DecodedImage, int]:
    with Image.open(path) as image:
        _check_size(image.width, image.height)
        is_lossy = image.format in ("JPEG", "MPO", "AVIF") or (
            image.format == "WEBP" and b"VP8L" not in path.read_bytes()
        )
        # A camera's further frames are previews of its first, and Photoshop's are its layers.
        if image.format not in ("MPO", "PSD") and (frames := getattr(image, "n_frames", 1)) > 1:
            raise ValueError(f"it has {frames} frames. Save each as a file of its own")
        if _is_deep_png(image):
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
        pages: Any = file.pages
        masks = (x for x in pages if x.keyframe.is_mask and x.shape == values.shape[:2])
        outside = next((each.asarray() == 0 for each in masks), None)
        is_placed = any(code in page.tags for code in _GEO_TAGS)
        about = bands_are, nodata, is_jpeg, outside, is_placed
        stored = DecodedImage(values, alpha, palette, *about)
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


class Photo(NamedTuple):
    """A photo as 8-bit RGB, and the pixels that its file declares to be no data, if any.

    `value_range` is what was scaled to black and white, and is empty if nothing was scaled.
    """

    pixels: RGB
    nodata: Mask | None = None
    value_range: Range = ()


def load_photo(
    path: Path, bands: Sequence[int] = (), ranges: Mapping[str, Range] | None = None
) -> Photo:
    """Read a photo under its set's `PhotoRules`. With no range for its type, it gets its own."""
    values, nodata = photo_values(decode(path), bands, path)
    given = (ranges or {}).get(value_type(values.dtype), ())
    value_range = tuple(given if len(given) else own_range(values))
    is_as_stored = values.dtype == np.uint8 and value_range == EIGHT_BIT_RANGE
    return Photo(to_rgb(values, value_range), nodata, () if is_as_stored else value_range)


def read_photo(
    path: Path, bands: Sequence[int] = (), ranges: Mapping[str, Range] | None = None
) -> RGB:
    """Read only the pixels that `load_photo` gives."""
    return load_photo(path, bands, ranges).pixels


def photo_values(
    stored: DecodedImage, bands: Sequence[int], path: Path
) -> tuple[NDArray[Any], Mask | None]:
    """Return the values of the bands that are shown, and any pixels that are no data.

    In a photo of more than 8 bits, those pixels take the lowest of the other values.
    """
    if stored.palette is None:
        values = _pick_bands(stored, bands, path)
    else:
        values = stored.palette[stored.values[..., 0]]
        values = values[..., np.subtract(bands, 1)] if 0 < max(bands, default=0) <= 3 else values
    nodata = _declared_nodata(stored, bands)
    if nodata is not None and nodata.all():
        raise UnusableFileError(f"{path} declares all of its pixels to be no data.")
    if values.dtype != np.uint8 and nodata is not None:
        values = np.where(nodata[..., None], values[~nodata].min(), values)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise UnusableFileError(f"{path} holds NaN or infinite values.")
    return values, nodata


def _declared_nodata(stored: DecodedImage, bands: Sequence[int]) -> Mask | None:
    found = [stored.is_nodata(bands), stored.outside]
    alpha = stored.alpha
    if stored.is_georeferenced and alpha is not None and alpha.any():
        # A fourth band, such as near infrared, is often saved as if it were alpha.
        is_mask = np.mean((alpha == 0) | (alpha == alpha.max())) > 0.9
        if is_mask and max(bands, default=0) <= stored.values.shape[2]:
            found.append(alpha == 0)
    declared = [each for each in found if each is not None and each.any()]
    return np.logical_or.reduce(declared) if declared else None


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
