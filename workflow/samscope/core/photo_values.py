"""What a photo's values mean: which bands are shown, and which values are black and white."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samscope.core.errors import InputError, setting
from samscope.core.images import RGB, as_rgb
from samscope.core.messages import inform

# The values that become black and white. An empty range stands for each photo's own.
Range: TypeAlias = Sequence[float]

# Files of these types hold their values in different units, so each type has its own range.
EIGHT_BIT, INTEGERS, FLOATS = VALUE_TYPES = ("8-bit", "integers", "floats")
EIGHT_BIT_RANGE = (0, 255)

# This share of the values at each end, such as hot pixels, doesn't set the range.
_OUTLIER_SHARE = 0.005
# A bright spot this wide is no outlier, however little of the photo it covers.
_SPOT_SIDE = 4
_FEWEST_LEVELS = 16


@dataclass(frozen=True)
class PhotoRules:
    """The bands of a set's photos, counted from 1, and the range for each type of value.

    A user's flags, a tuned model and the photos themselves may each settle a part.
    """

    bands: Sequence[int] = ()
    ranges: Mapping[str, Range] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Return the rules that the checked settings `bands` and `range` give."""
        ranges = dict.fromkeys(VALUE_TYPES, settings["range"]) if "range" in settings else {}
        return cls(settings.get("bands", ()), ranges)

    def over(self, other: "PhotoRules") -> "PhotoRules":
        """Return these rules, with the other's for whatever these leave open."""
        return PhotoRules(list(self.bands or other.bands), {**other.ranges, **self.ranges})


def carried_rules(given: PhotoRules, models: Mapping[str, PhotoRules]) -> PhotoRules:
    """Complete a user's rules with those that tuned models carry, and say what is taken."""
    rules = given
    tuned = {name: given.over(each) for name, each in models.items() if each.ranges}
    for name, own in tuned.items():
        rules = rules.over(own)
        is_same_range = all(list(rules.ranges[key]) == list(own.ranges[key]) for key in own.ranges)
        if not is_same_range or len({tuple(each.bands) for each in tuned.values()}) > 1:
            raise InputError(
                f"{name} and another model were tuned on photos that were read in different ways. "
                f"Audit each alone, or give {setting('bands' if is_same_range else 'range')}."
            )
        if own.bands and not given.bands:
            inform(f"Photos are read with --bands {_joined(own.bands)}, as {name} was tuned.")
    return rules


def missing_setting(tuned: PhotoRules, bands: Sequence[int], value_range: Range) -> str:
    """Name a setting of a tuned model's that a photo wasn't read with, or return ""."""
    if tuned.bands and not len(bands):
        return f"bands: [{_joined(tuned.bands)}]"
    ranges = [
        tuple(each)
        for of_type, each in tuned.ranges.items()
        if (tuple(each) != EIGHT_BIT_RANGE if of_type == EIGHT_BIT else each and len(value_range))
    ]
    return f"range: [{_joined(ranges[0])}]" if ranges and tuple(value_range) not in ranges else ""


def _joined(numbers: Sequence[float]) -> str:
    return ",".join(map(str, numbers))


def value_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "f":
        return FLOATS
    return EIGHT_BIT if dtype in (np.uint8, np.bool_) else INTEGERS


def extent(values: NDArray[Any]) -> tuple[float, float]:
    """Return a photo's lowest and highest value, apart from outliers such as hot pixels."""
    from scipy import ndimage  # An audit that is already finished needn't wait for it.

    outliers = int(_OUTLIER_SHARE * values.size)
    ends = [outliers, values.size - 1 - outliers]
    low, high = map(float, np.partition(values, ends, axis=None)[ends])
    brightest = np.atleast_3d(values).max(axis=2)
    if brightest.dtype == np.float16:  # SciPy's filters don't take it.
        brightest = brightest.astype(np.float32)
    high = max(high, float(ndimage.minimum_filter(brightest, _SPOT_SIDE).max()))
    if low == high:  # Here the few values that stand out are all that there is to see.
        low, high = float(values.min()), float(values.max())
    return low, high


def choose_range(extents: Sequence[tuple[float, float]], of_type: str) -> Range:
    """Choose one range for photos with these extents.

    It holds them all, unless a tenth of the photos would then leave the others nearly flat.
    """
    lows, highs = (sorted(ends) for ends in zip(*extents, strict=True))
    whole, few = _usual_range(lows[0], highs[-1], of_type), (len(extents) + 5) // 10
    low, high = lows[few], highs[-1 - few]
    return _usual_range(low, high, of_type) if _is_flat(low, high, whole) else whole


def _usual_range(low: float, high: float, of_type: str) -> Range:
    """Return the first usual range that holds these values, unless it leaves them nearly flat."""
    if of_type == FLOATS:
        ranges = [(0, 1), (-1, 1), (0, 255)]
    else:
        ranges = [(0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)]
        low, high = int(low), int(high)
    for usual in ranges:
        if usual[0] <= low and high <= usual[1]:
            return (low, high) if _is_flat(low, high, usual) else usual
    return low, high if high > low else low + 1


def _is_flat(low: float, high: float, within: Range) -> bool:
    return 0 < (high - low) * 255 / (within[1] - within[0]) < _FEWEST_LEVELS


def own_range(values: NDArray[Any]) -> Range:
    """Choose the range for a photo that is taken alone."""
    of_type = value_type(values.dtype)
    return EIGHT_BIT_RANGE if of_type == EIGHT_BIT else choose_range([extent(values)], of_type)


def to_rgb(values: NDArray[Any], value_range: Range = ()) -> RGB:
    """Scale finite (H, W) or (H, W, bands) values of any type to 8-bit RGB."""
    low, high = map(float, value_range if len(value_range) else own_range(values))
    if values.dtype == np.uint8 and (low, high) == EIGHT_BIT_RANGE:
        return as_rgb(values)
    scaled = (values.astype(np.float32).clip(low, high) - low) * (255 / (high - low))
    return as_rgb(np.rint(scaled).astype(np.uint8))


def is_clipped(pixels: RGB) -> bool:
    """Tell whether a range has left a photo all black or mostly white."""
    return bool(not pixels.any() or np.count_nonzero(pixels == 255) > pixels.size / 2)


class ConvertedPhoto(np.ndarray):
    """An RGB image whose bands are picked and scaled already, so that no model does that again.

    If it comes from a file, `read_for` reads it as a tuned model needs it, or returns None if it
    was read in that way.
    """

    read_for: Callable[[PhotoRules], RGB | None] | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Give the results of arithmetic as plain arrays and numbers."""
        return array[()] if return_scalar else np.asarray(array)


def convert_array(image: ArrayLike, tuned: PhotoRules) -> RGB:
    """Turn a user's array into RGB, with the bands and the range that a tuned model carries."""
    if isinstance(image, ConvertedPhoto) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        again = image.read_for(tuned) if image.read_for and tuned.ranges else None
        return np.require(image, None, "C") if again is None else again.view(ConvertedPhoto)
    values = np.asarray(image)
    value_range, bands = tuned.ranges.get(value_type(values.dtype), ()), tuned.bands
    if not value_range and values.dtype == np.uint8:
        # The model learned from deeper photos, so the user has made these three colours.
        value_range, bands = EIGHT_BIT_RANGE, bands if len(bands) == 1 else ()
    is_plain = not bands and values.dtype == np.uint8 and tuple(value_range) == EIGHT_BIT_RANGE
    if is_plain or not value_range or values.ndim not in (2, 3):
        return as_rgb(values)
    values = np.atleast_3d(values)
    if bands and values.shape[2] > 1:
        if max(bands) > values.shape[2]:
            raise InputError(
                f"The model was tuned on band {max(bands)}, but this image has {values.shape[2]}. "
                "Give it all of the photo's bands, along the last axis."
            )
        values = values[..., np.subtract(bands, 1)]
    if not np.isfinite(values).all():
        raise InputError("This image holds NaN or infinite values.")
    return to_rgb(values, value_range).view(ConvertedPhoto)
