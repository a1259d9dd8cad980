"""Label maps, which hold one value for each pixel of a mask file, and their void pixels."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import UnusableFileError
from samscope.core.masks import Mask
from samscope.datasets.image_files import DecodedImage

_VOC_VOID, _VOC_VOID_COLOUR = 255, (224, 224, 192)
# What 0 looks like: black, or the foot of matplotlib's usual colour map.
ZERO_COLOURS = ((0, 0, 0), (68, 1, 84))


@dataclass(frozen=True)
class LabelMap:
    """A mask file's `ids`, whose `kind` is `grey` levels, `palette` indices or packed `colour`s."""

    ids: NDArray[Any]
    kind: str
    palette: NDArray[Any] | None = None

    @classmethod
    def of(cls, stored: DecodedImage, path: Path) -> Self:
        """Reduce a decoded file's bands to one id for each pixel."""
        values, count = stored.values, stored.values.shape[2]
        if count > 1 and (stored.bands_are in ("pages", "planes") or count != 3):
            raise UnusableFileError(
                f"{path} has {count} {stored.bands_are}. Save each as a mask file of its own."
            )
        if values.dtype.kind == "f":
            missing = stored.is_nodata()
            values = values if missing is None else np.where(missing[..., None], 0, values)
            if not np.isfinite(values).all():
                raise UnusableFileError(f"{path} holds NaN or infinite values.")
            is_share = values.max() <= 1 and (values != np.rint(values)).any()
            values = np.rint(values * 255 if is_share else values).astype(np.int32)
        if stored.palette is not None:
            return cls._of_indices(values[..., 0], stored.palette)
        if (values == values[..., :1]).all():
            return cls(values[..., 0], "grey")
        colours = values // 257 if values.max() > 255 else values
        label_map = cls(pack(*np.moveaxis(colours.astype(np.int32), 2, 0)), "colour")
        is_deep = colours is not values
        if is_deep and len(label_map.values) < len(np.unique(values.reshape(-1, 3), axis=0)):
            raise UnusableFileError(
                f"{path} has 16-bit colours that differ only in their lower bits. Save its "
                f"ids as grey."
            )
        return label_map

    @classmethod
    def _of_indices(cls, indices: NDArray[Any], palette: NDArray[Any]) -> Self:
        """Read palette indices, as greys if the palette is only a way to compress a grey file."""
        label_map = cls(indices, "palette", palette)
        return label_map.as_grey(0) if 0 in label_map.values else label_map

    def as_grey(self, background: int) -> Self:
        """Return the greys that a palette shows, if it has only those and a black background."""
        if self.palette is None or self.palette[background].any():
            return self
        shown = self.palette[self.values]
        if (shown == shown[:, :1]).all() and len(np.unique(shown)) == len(shown):
            return type(self)(self.palette[:, 0][self.ids], "grey")
        return self

    @cached_property
    def values(self) -> NDArray[Any]:
        return np.unique(self.ids)

    def colour_of(self, ids: Any) -> NDArray[Any]:
        if self.palette is not None:
            return np.asarray(self.palette[ids], np.int64)
        wide = np.asarray(ids, np.int64)[..., None]
        return wide >> np.array([16, 8, 0]) & 255 if self.kind == "colour" else wide

    def id_of(self, value: int | str) -> int:
        """Return the id for a user's setting, which is a stored value or a colour as #rrggbb."""
        if isinstance(value, int):
            return (
                pack(value, value, value) if self.kind == "colour" and 0 <= value <= 255 else value
            )
        colour = list(bytes.fromhex(value[1:]))
        showing = self.values[(self.colour_of(self.values) == colour).all(axis=1)]
        return int(showing[0]) if len(showing) else -1

    def name_of(self, value: int) -> str:
        return f"#{value:06x}" if self.kind == "colour" else str(value)

    def filled(self, region: Mask, value: int) -> "LabelMap":
        """Return a copy in which `region` has this value."""
        return replace(self, ids=np.where(region, self.ids.dtype.type(value), self.ids))

    def levels(self, background: int) -> NDArray[Any]:
        """Return each pixel's distance in colour from the background. Only that has 0."""
        if self.kind == "grey" and background == 0 and self.values[0] >= 0:
            return self.ids
        gaps = np.abs(self.colour_of(self.values) - self.colour_of(background)).max(axis=1)
        gaps = np.where(self.values == background, 0, np.maximum(gaps, 1))
        return np.asarray(
            gaps.astype(np.min_scalar_type(gaps.max()))[np.searchsorted(self.values, self.ids)]
        )


def pack(red: Any, green: Any, blue: Any) -> Any:
    return red << 16 | green << 8 | blue


def find_void(
    label_map: LabelMap, stored: DecodedImage, named: int | str | None
) -> tuple[Mask | None, str]:
    """Find the pixels that scoring ignores, and say why they are ignored."""
    found: dict[str, Any] = {}
    if named is not None:
        # A grey palette's value may be named by its grey or by its index.
        is_index = stored.palette is not None and label_map.id_of(named) not in label_map.values
        ids = stored.values[..., 0] if is_index else label_map.ids
        found[f"{named} is void, as set"] = ids == label_map.id_of(named)
    elif label_map.kind == "palette" and _VOC_VOID in label_map.values:
        shown = label_map.colour_of(label_map.values)
        has_objects = np.count_nonzero(label_map.values) > 1 and (shown != shown[:, :1]).any()
        if has_objects or tuple(label_map.colour_of(_VOC_VOID)) == _VOC_VOID_COLOUR:
            found["index 255 of a palette is void"] = label_map.ids == _VOC_VOID
    # Many files call their background no data, and ignoring that would flatter any mask.
    if stored.nodata:
        found["the file's no-data value is void"] = stored.is_nodata()
    if label_map.values[0] < 0:
        found["negative values are void"] = label_map.ids < 0
    found = {why: pixels for why, pixels in found.items() if pixels.any()}
    return (np.logical_or.reduce(list(found.values())), next(iter(found))) if found else (None, "")
