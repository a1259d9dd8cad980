"""Deciding once, for a whole set of photos, which values become black and white."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.photo_values import (
    EIGHT_BIT,
    EIGHT_BIT_RANGE,
    PhotoRules,
    Range,
    choose_range,
    extent,
    value_type,
)
from samscope.datasets.image_files import photo_values, stored_type, survey_files


def decide_ranges(photos: Mapping[str, Path], given: PhotoRules) -> PhotoRules:
    """Return the rules for a set of named photos, with a range for each type of value in it.

    A range that is `given` is kept. Only photos of more than 8 bits are decoded.
    """
    by_type: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, path in photos.items():
        by_type[stored_type(path)][name] = path
    ranges: dict[str, Range] = {}
    for of_type, files in sorted(by_type.items()):
        if of_type in given.ranges or of_type == EIGHT_BIT:
            ranges[of_type] = list(given.ranges.get(of_type, EIGHT_BIT_RANGE))
            continue
        extents = []
        for path, stored in survey_files(files, "find the photos' range"):
            with suppress(InputError):  # It is reported when the photo is read.
                values, _ = photo_values(stored, given.bands, path)
                if value_type(values.dtype) == of_type:
                    extents.append(extent(values))
        if extents:
            ranges[of_type] = list(choose_range(extents, of_type))
    return PhotoRules(list(given.bands), ranges)
