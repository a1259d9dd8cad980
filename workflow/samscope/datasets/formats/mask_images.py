"""The parser for mask images, which decides how a file's pixel values become objects."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import skimage.measure
from numpy.typing import NDArray

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.masks import Mask, Shape, border_of
from samscope.datasets.entries import (
    MAX_OBJECTS,
    Annotation,
    HasBackground,
    ImageLabels,
    LabelFiles,
    MaskRules,
    require_few_objects,
    require_same_size,
)
from samscope.datasets.formats.antialiasing import (
    DARKEST_GREY,
    Shades,
    has_only_soft_edges,
    is_photo,
)
from samscope.datasets.formats.background import (
    WHITE,
    Border,
    MaskSet,
    choose_background,
    find_value,
)
from samscope.datasets.formats.class_names import mask_class_names
from samscope.datasets.formats.label_maps import ZERO_COLOURS, LabelMap, find_void
from samscope.datasets.image_files import DecodedImage, decode

_WHITES = (255, 2**16 - 1)
# The files that show whether a folder's values are ids, and how many values one file needs for it.
_SURVEYED, _FEWEST_IDS = 20, 5
_MANY_IDS = 200


@dataclass(frozen=True)
class ObjectIds:
    """One mask file as an id for each pixel, with the ids that are objects.

    `rule` says in words how the objects were found. `classes` has the stored value of each object
    for which that value may be a class.
    """

    ids: NDArray[Any]
    object_ids: Sequence[int]
    rule: str
    void: Mask | None = None
    classes: Mapping[int, str] = field(default_factory=dict)

    def mask(self, value: int, shape: Shape) -> Mask:
        return np.asarray(self.ids == value)


def survey_mask_images(folder: Path, paths: Sequence[Path], rules: MaskRules) -> dict[str, Any]:
    """Find the names of a folder's classes or, if it has none, whether its values are ids."""
    mask_set = MaskSet({path.relative_to(folder).as_posix(): path for path in paths}, rules)
    names = mask_class_names(folder, rules.masks_are)
    is_open = rules.masks_are == "auto" and not (names or rules.categories or rules.as_stored)
    are_ids = is_open and _are_ids(paths[:_SURVEYED])
    return {"class_names": names, "values_are_ids": are_ids, "mask_set": mask_set}


def _are_ids(paths: Sequence[Path]) -> bool:
    """Check that each file numbers single pieces from 1 to N, for a large or a varying N."""
    counts = set()
    for path in paths:
        with suppress(UnusableFileError):  # It is reported when it is read.
            stored = decode(path).values
            if stored.dtype.kind not in "ui" or (stored != stored[..., :1]).any():
                return False
            ids = stored[..., 0]
            top, present = int(ids.max()), np.count_nonzero(np.unique(ids))
            if top != present or skimage.measure.label(ids).max() > 1.2 * top:
                return False
            counts.add(top)
    return max(counts, default=0) >= (3 if len(counts - {0}) > 1 else _FEWEST_IDS)


def parse_mask_images(files: LabelFiles) -> ImageLabels:
    """Read an image's mask files. Objects are named by id, and by file if there are several."""
    paths, rules = files.paths, files.rules
    if len(paths) > MAX_OBJECTS:
        raise UnusableFileError(f"It has {len(paths):,} mask files. The limit is {MAX_OBJECTS:,}.")
    common = Path(os.path.commonpath([path.parent for path in paths]))
    by_name = {
        path.relative_to(common).as_posix(): read_labels(path, rules, files.mask_set)
        for path in paths
    }
    height, width = next(iter(by_name.values())).ids.shape
    for path, labels in zip(paths, by_name.values(), strict=True):
        require_same_size(paths[0], (height, width), path, labels.ids.shape)
    left_out = []
    if len(paths) > 1:
        left_out += [
            (name, "the mask is empty") for name in by_name if not by_name[name].object_ids
        ]
        left_out += _drop_duplicates(by_name)
    annotations = []
    for file, labels in by_name.items():
        for value in labels.object_ids:
            name = f"{file}:{value}" if len(paths) > 1 else str(value)
            if 0 < value < rules.first_id:
                left_out.append((name, f"ids under {rules.first_id} aren't objects"))
                continue
            stored = "" if files.values_are_ids else labels.classes.get(value, "")
            category = files.class_names.get(stored, stored)
            number = int(stored) if stored.isdecimal() else None
            mask = partial(labels.mask, value)
            annotations.append(Annotation(name, category, mask, category_id=number))
    voids = [labels.void for labels in by_name.values() if labels.void is not None]
    void = np.logical_or.reduce(voids) if voids else None
    how = [labels.rule for labels in by_name.values()]
    return ImageLabels(paths[0], annotations, (height, width), void, left_out, how)


def _drop_duplicates(files: dict[str, ObjectIds]) -> list[tuple[str, str]]:
    """Remove the files that repeat an image's other masks, and return each name with its reason."""
    dropped = []
    predictions = [name for name in files if "_cp_masks." in name]
    if len(predictions) < len(files):
        for name in predictions:
            dropped.append((name, "it is Cellpose's prediction, beside another mask"))
            del files[name]
    if union := _find_union(files):
        dropped.append((union, "it is the union of the image's other mask files"))
        del files[union]
    return dropped


def _find_union(files: Mapping[str, ObjectIds]) -> str | None:
    """Find a file that holds all of an image's objects, beside one file for each of them."""
    if len(files) < 3:
        return None
    covers = {name: np.packbits(np.isin(each.ids, each.object_ids)) for name, each in files.items()}
    largest = max(covers, key=lambda name: np.bitwise_count(covers[name]).sum())
    whole = covers.pop(largest)
    if any(np.array_equal(whole, other) for other in covers.values()):
        return None
    return largest if np.array_equal(whole, np.bitwise_or.reduce(list(covers.values()))) else None


def read_labels(path: Path, rules: MaskRules, mask_set: HasBackground | None = None) -> ObjectIds:
    """Read one mask file: find its void, then its background, and then its objects."""
    stored = decode(path)
    label_map = LabelMap.of(stored, path)
    void, why_void = find_void(label_map, stored, rules.void)
    counted = np.ones(stored.shape, bool) if void is None else ~void
    if stored.alpha is not None and (lowest := stored.alpha.min()) < stored.alpha.max():
        labels = _on_transparency(label_map, stored.alpha - lowest, counted, rules, path)
    elif stored.is_lossy and rules.masks_are != "instances":
        ground = label_map.id_of(_lossy_background(stored, counted, rules, path, mask_set))
        labels = _lossy(label_map, ground, counted, rules)
    else:
        labels = _on_background(label_map, counted, rules, path, mask_set)
    require_few_objects(path, len(labels.object_ids))
    # Run lengths are stored column by column, so each object's mask is encoded without a copy.
    labels = replace(labels, ids=np.asfortranarray(labels.ids))
    return labels if void is None else replace(labels, void=void, rule=f"{labels.rule}; {why_void}")


def _lossy_background(
    stored: DecodedImage,
    counted: Mask,
    rules: MaskRules,
    path: Path,
    mask_set: HasBackground | None,
) -> int | str:
    """Return the value of a lossy file's background, which is black or white unless it is set."""
    if rules.background is not None or rules.as_stored:
        return rules.background or 0
    if mask_set:
        return 255 if mask_set.background.value == WHITE else 0
    border = Border.of_lossy(stored.values, counted, path)
    return 255 if border and choose_background([border], rules).value == WHITE else 0


def _on_background(
    label_map: LabelMap,
    counted: Mask,
    rules: MaskRules,
    path: Path,
    mask_set: HasBackground | None = None,
) -> ObjectIds:
    background: int | None = 0
    why = "0 is background"
    if rules.background is not None:
        background = label_map.id_of(rules.background)
        why = f"{rules.background} is background, as set"
    elif not rules.as_stored:
        background, why = _find_background(label_map, counted, rules, path, mask_set)
        if background and (grey := label_map.as_grey(background)) is not label_map:
            label_map, background = grey, 0
    labels = _objects(label_map, background, counted, rules, path)
    return replace(labels, rule=f"{labels.rule}; {why}")


def _find_background(
    label_map: LabelMap, counted: Mask, rules: MaskRules, path: Path, mask_set: HasBackground | None
) -> tuple[int | None, str]:
    """Return the id of the set's background in one file, if the file has any, and the reason."""
    if mask_set:
        background = mask_set.background
        found = find_value(label_map, background.value)
        # A colour file says nothing about grey ones, for example, unless they share the value.
        if found is not None or label_map.kind in background.kinds:
            return found, background.why
    border = Border.of(label_map, counted, path)
    background = choose_background([border] if border else [], rules)
    return find_value(label_map, background.value), background.why


def _objects(
    label_map: LabelMap,
    background: int | None,
    counted: Mask,
    rules: MaskRules,
    path: Path,
    is_smoothed: bool = False,
) -> ObjectIds:
    """Decide whether the values beside the background are one object, or an object each."""
    marked = counted if background is None else counted & (label_map.ids != background)
    values = np.unique(label_map.ids[marked]).tolist()
    may_be_classes = rules.masks_are == "auto" and not (len(values) == 1 and values[0] in _WHITES)
    classes = {value: label_map.name_of(value) for value in values if may_be_classes}
    as_instances = ObjectIds(label_map.ids, values, "an object for each value", classes=classes)
    # Beside void or under `instances`, even a lone object keeps its id.
    keeps_ids = rules.masks_are == "instances" or (rules.masks_are == "auto" and not counted.all())
    if rules.as_stored or (keeps_ids and len(values) < 2):
        return as_instances
    if len(values) < 2:
        named = {1: classes[values[0]]} if classes else {}
        return replace(_one_object(marked, "all but the background"), classes=named)

    if rules.masks_are == "binary" and values == [1, 255]:  # A white brush on a 0/1 mask.
        return _one_object(marked, "both 1 and 255")

    shades = Shades.of(label_map, background, marked, len(values))
    if not keeps_ids and counted.all() and rules.background is None and shades.has_ignore_value:
        raise InputError(
            f"{path} has 255 beside small ids ({_some(values)}). If 255 means ignore, say so with "
            f"{setting('void')}. If it is an object, set {setting('masks_are')} to instances."
        )
    if rules.masks_are == "binary" or (rules.masks_are == "auto" and shades.is_one_soft_object):
        return _binary(shades, rules.threshold)
    try:
        joined = shades.unblended(is_smoothed, keeps_rims=rules.masks_are == "instances")
        if joined is not None:
            kept = np.unique(joined[counted & (joined != background)]).tolist()
            rule = "an object for each solid value, with blends joined to them"
            return ObjectIds(joined, kept, rule, classes=classes)
    except ValueError as error:
        if keeps_ids or not shades.is_grey:
            raise UnusableFileError(
                f"{path} was resized: {error}. Resize it by nearest neighbour."
            ) from error
    else:
        # White among other greys may mean anything, unless it is just the last of many ids.
        has_odd_white = shades.top == 255 and len(values) < _MANY_IDS
        if keeps_ids or not (shades.is_grey and (shades.is_soft or has_odd_white)):
            return as_instances
    raise InputError(
        f"{path} has several greys ({_some(values)}), which may be one object or several. Set "
        f"{setting('masks_are')} to binary or instances, or ignore one with {setting('void')}."
    )


def _binary(shades: Shades, threshold: int) -> ObjectIds:
    """Make one object of all values, with a threshold if its edge is soft."""
    top = shades.top
    cut = threshold if shades.is_grey and top <= 255 else threshold * top / 255
    # Small ids, or a dark colour beside a bright one, would vanish under the threshold.
    if top > cut and (shades.is_soft or (shades.is_grey and top in _WHITES)):
        return _one_object(shades.levels > cut, f"what is above the threshold of {threshold}")
    return _one_object(shades.levels > 0, "every value")


def _lossy(label_map: LabelMap, ground: int, counted: Mask, rules: MaskRules) -> ObjectIds:
    """Threshold a JPEG or the like into one object, since its values are too blurred for ids."""
    levels = label_map.levels(ground)
    # A dark colour, such as one of VOC's, is cut at its own middle.
    bright = levels[levels > 3 * DARKEST_GREY]
    inner = np.percentile(bright, 20) if bright.size else 255
    cut = rules.threshold * (inner / 255 if inner < 160 and label_map.kind == "colour" else 1)
    return _one_object(
        counted & (levels > cut),
        f"what is above the threshold of {rules.threshold}, since its format blurs values",
    )


def _on_transparency(
    label_map: LabelMap, alpha: NDArray[Any], counted: Mask, rules: MaskRules, path: Path
) -> ObjectIds:
    """Read a mask with an alpha channel.

    Flat colours on a transparent background are objects. In a photo's cut-out, alpha is the mask.
    """
    is_smoothed = has_only_soft_edges(alpha, alpha)
    opaque = alpha > (alpha.max() / 2 if is_smoothed else 0)
    values = np.unique(label_map.ids[opaque & counted]).tolist()
    if rules.background is not None:
        background = max(label_map.id_of(rules.background), 0)
        return _on_background(label_map.filled(~opaque, background), counted, rules, path)
    is_plain = len(values) < 2 and rules.masks_are != "instances"
    if is_plain or is_photo(label_map, opaque & counted):
        return _one_object(opaque & counted, "what is opaque")
    # The opaque part may have a background of its own, with only a margin left clear.
    for value in values:
        ground = opaque & (label_map.ids == value)
        is_wide = border_of(ground).mean() >= 0.25 or ground.mean() > 0.5
        colour = tuple(np.resize(label_map.colour_of(value), 3))
        if is_wide and colour in (*ZERO_COLOURS, (255, 255, 255)):
            labels = _objects(label_map.filled(~opaque, value), value, counted, rules, path)
            return replace(labels, rule=f"{labels.rule}; {label_map.name_of(value)} is background")
    clear = next(value for value in (0, label_map.id_of(255), *range(255)) if value not in values)
    labels = _objects(label_map.filled(~opaque, clear), clear, counted, rules, path, is_smoothed)
    return replace(labels, rule=f"{labels.rule}; what is clear is background")


def _one_object(mask: Mask, what: str) -> ObjectIds:
    return ObjectIds(mask.view(np.uint8), [1] if mask.any() else [], f"one object, made of {what}")


def _some(values: Sequence[int]) -> str:
    return ", ".join([*map(str, values[:4]), *["..."] * (len(values) > 4)])
