"""Label maps, which hold one value for each pixel of a mask file, and their void and background."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.masks import Mask, border_of
from samscope.datasets.image_files import DecodedImage

_VOC_VOID, _VOC_VOID_COLOUR = 255, (224, 224, 192)
# What 0 looks like: black, or the foot of matplotlib's usual colour map.
ZERO_COLOURS = ((0, 0, 0), (68, 1, 84))
_MOST_OF_BORDER = 2 / 3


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
        shown = palette[np.unique(indices)]
        is_grey = (shown == shown[:, :1]).all() and len(np.unique(shown)) == len(shown)
        if is_grey and not shown[0].any() and not indices.all():
            return cls(palette[:, 0][indices], "grey")
        return cls(indices, "palette", palette)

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


def find_background(
    label_map: LabelMap, counted: Mask, all_ids_count: bool, path: Path
) -> tuple[int | None, str]:
    """Find the background's value among the `counted` pixels, if any, and give the reason."""
    present = label_map.values if counted.all() else np.unique(label_map.ids[counted])
    border = border_of(label_map.ids)[border_of(counted)]
    shown = dict(
        zip(present.tolist(), map(tuple, label_map.colour_of(present).tolist()), strict=True)
    )

    def share(value: int) -> float:
        return float(np.count_nonzero(border == value) / (2 * sum(counted.shape)))

    def on_border(value: int) -> tuple[int, str]:
        return value, f"{label_map.name_of(value)} is background, since it fills most of the border"

    dark = [value for value, colour in shown.items() if colour in ZERO_COLOURS]
    if label_map.kind == "colour" and dark:
        white = pack(255, 255, 255)
        if share(white) >= _MOST_OF_BORDER:
            return on_border(white)
        return dark[0], f"{label_map.name_of(dark[0])} is background, since it stands for 0"
    if 0 in shown:
        # Some programs sort a palette, so that black isn't first. Others show 0 as white.
        palette, black = label_map.palette, dark[0] if dark else 0
        is_inverted = palette is not None and (palette[1] == palette[0] - 1).all()
        if black and (share(black) >= 0.9 if is_inverted else share(0) < _MOST_OF_BORDER):
            return black, f"{black} is background, since the palette shows it as black"
        return 0, "0 is background"
    # Ids may be numbered from 1, with a class for everything.
    if len(shown) < 2 or (label_map.kind != "colour" and (all_ids_count or len(shown) > 2)):
        return None, "no value is background"
    commonest = max(np.unique(border).tolist() or shown, key=share)
    is_darker = len(shown) == 2 and commonest == min(shown, key=lambda value: max(shown[value]))
    if share(commonest) >= _MOST_OF_BORDER or (is_darker and counted.all()):
        return on_border(commonest)
    if len(shown) > 2 or not counted.all():
        return None, "no value is background"
    first, second = map(label_map.name_of, shown)
    raise InputError(
        f"In {path}, either {first} or {second} may be the background. Say which with "
        f"{setting('background')}."
    )
