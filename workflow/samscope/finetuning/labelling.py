"""Reading labels as classes or as separate objects, and turning them into a U-Net's targets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from samscope.core.errors import InputError, setting
from samscope.core.masks import (
    Mask,
    Slices,
    box_slices,
    decode_rle_part,
    encode_rle_part,
    label_components,
    relative_part,
    rle_area,
    rle_box,
    shared_part,
)
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.reading import classes_of
from samscope.datasets.unlabelled import UNNAMED_CLASS
from samscope.models.unet import Labelling
from samscope.segmenting.marks import paint

LEARN = ("auto", "classes", "objects", "merged")
MOST_CLASSES = 32
# Classes overlap on purpose if one has this share of its pixels in another.
_OVERLAP_SHARE = 0.2
# Values are classes, and not objects, if this share of them has several pieces in an image.
_SPLIT_SHARE = 0.2
# An object's inside lies this share of its radius from its edge, but no more of the U-Net's pixels.
_RIM_SHARE, _WIDEST_RIM = 0.35, 3


def read_labelling(
    records: Sequence[ImageRecord], learn: str, class_numbers: Mapping[str, int]
) -> tuple[Labelling, list[ImageRecord]]:
    """Decide what a model learns from these labels, and give their objects its classes' names.

    Unless `learn` settles it, labels number separate objects if an image has two of one class.
    """
    records = _with_values_as(records, learn)
    numbers = {name: int(name) for name in classes_of(records) if name.isdecimal()}
    numbers |= class_numbers
    classes = sorted(classes_of(records), key=lambda name: (numbers.get(name, np.inf), name))
    if learn == "merged":
        classes = classes if len(classes) == 1 else []
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"The labels have {len(classes):,} classes, but a model learns at most {MOST_CLASSES}. "
            f"Pick some with {setting('categories')} or, if the values number separate objects, "
            "give --learn objects."
        )
    if len(classes) > 1 and any(not x.category(name) for x in records for name in x.objects):
        classes.append(UNNAMED_CLASS)
    records = [with_classes(record, classes or [UNNAMED_CLASS]) for record in records]
    finds_objects = learn == "objects" or (learn == "auto" and _repeats_a_class(records))
    if finds_objects and not _repeats_a_class(records):
        records = list(map(_in_pieces, records))
    labelling = Labelling(classes or [UNNAMED_CLASS], finds_objects)
    return replace(labelling, classes_overlap=_classes_overlap(records, labelling)), records


def with_classes(record: ImageRecord, classes: Sequence[str]) -> ImageRecord:
    """Keep the objects of these classes. A lone class takes every object."""
    names = [record.category(name) or UNNAMED_CLASS for name in record.objects]
    names = [classes[0]] * len(names) if len(classes) == 1 else names
    return of_classes(replace(record, categories=names), classes)


def of_classes(record: ImageRecord, classes: Sequence[str]) -> ImageRecord:
    """Return the same image with only the objects that are named as one of these classes."""
    kept = [index for index, name in enumerate(record.categories) if name in classes]
    objects, rles, categories = (
        [values[index] for index in kept]
        for values in (record.objects, record.object_rles, record.categories)
    )
    return replace(record, objects=objects, object_rles=rles, categories=categories)


def describe(labelling: Labelling) -> str:
    """Say how the labels were read, and which flag reads them otherwise."""
    classes = labelling.classes
    named = f"{len(classes)} class{'es' * (len(classes) > 1)} ({', '.join(classes)})"
    if labelling.finds_objects:
        other = "For one mask of each class, give --learn classes."
        if list(classes) == [UNNAMED_CLASS]:
            other = "For one mask of them all, give --learn merged. If the masks' values are "
            other += "classes, give --learn classes."
        return f"The labels are read as separate objects of {named}. {other}"
    return (
        f"The labels are read as {named}, with one mask for each class. To find separate objects, "
        "give --learn objects."
    )


def class_masks(record: ImageRecord, classes: Sequence[str], part: Slices | None = None) -> Mask:
    """Return the (classes, H, W) masks of an image, or of a part of it."""
    rows, columns = part = part or np.s_[0 : record.height, 0 : record.width]
    masks = np.zeros((len(classes), rows.stop - rows.start, columns.stop - columns.start), bool)
    for index, inner, mask in _objects_in(record, part):
        masks[classes.index(record.categories[index])][inner] |= mask
    return masks


def insides(record: ImageRecord, labelling: Labelling, part: Slices, scale: float) -> Mask:
    """Return each layer's objects less their rims, which parts those that touch."""
    layers = []
    for layer in labelling.layers:
        objects = of_classes(record, labelling.classes[layer.start : layer.stop])
        labels = paint(record.shape, dict(enumerate(objects.object_rles, start=1)))[part]
        inside = np.zeros(labels.shape, bool)
        for number, box in enumerate(ndimage.find_objects(labels), start=1):
            if box:  # The image's border is no object's edge, so the margin stops there.
                x0, x1, y0, y1 = box[1].start, box[1].stop, box[0].start, box[0].stop
                around = box_slices((x0, y0, x1 - 1, y1 - 1), 1)
                depth = _depth(labels[around] == number)
                inside[around] |= depth > min(_RIM_SHARE * depth.max(), _WIDEST_RIM / scale)
        layers.append(inside)
    return np.stack(layers)


def thickness(records: Sequence[ImageRecord], labelling: Labelling) -> float:
    """Return how many pixels thick the thinner of the labels are, as twice area over outline."""
    by_class: dict[str, list[float]] = {}
    for record in records:
        whole = np.s_[0 : record.height, 0 : record.width]
        for index, _, mask in _objects_in(record, whole):
            padded = np.pad(mask, 1)
            outline = sum(np.count_nonzero(np.diff(padded, axis=axis)) for axis in (0, 1))
            by_class.setdefault(record.categories[index], []).append(2 * mask.sum() / outline)
    quantile = 0.25 if labelling.finds_objects else 0.5
    return float(min(np.quantile(values, quantile) for values in by_class.values()))


def smallest_area(records: Sequence[ImageRecord]) -> int:
    """Return an area well below those of nearly all the labelled objects of each class."""
    areas: dict[str, list[int]] = {}
    for record in records:
        for category, rle in zip(record.categories, record.object_rles, strict=True):
            areas.setdefault(category, []).append(rle_area(rle, record.shape))
    return min((int(np.quantile(each, 0.05) / 2) for each in areas.values()), default=0)


def _depth(mask: Mask) -> NDArray[np.float32]:
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3), np.float32)


def _objects_in(record: ImageRecord, part: Slices) -> Iterator[tuple[int, Slices, Mask]]:
    """Yield the index of each object whose box meets a part, where it does, and its mask there."""
    for index, rle in enumerate(record.object_rles):
        box = rle_box(rle, record.shape)
        if box and (shared := shared_part(box_slices(box), part)):
            yield index, relative_part(shared, part), decode_rle_part(rle, record.shape, shared)


def _repeats_a_class(records: Sequence[ImageRecord]) -> bool:
    return any(max(Counter(each.categories).values(), default=0) > 1 for each in records)


def _with_values_as(records: Sequence[ImageRecord], learn: str) -> Sequence[ImageRecord]:
    """Take label images' unnamed values for classes or for objects, if the user said which."""
    classes = classes_of(records)
    is_numbered = all(name.isdecimal() for record in records for name in record.objects)
    if learn == "classes" and is_numbered and not classes:
        return [replace(record, categories=record.objects) for record in records]
    is_unnamed = bool(classes) and all(map(str.isdecimal, classes))
    if learn == "objects" and is_unnamed and not _repeats_a_class(records):
        is_split = [len(label_components(x)[1]) > 1 for each in records for _, x in each.masks()]
        if np.mean(is_split) < _SPLIT_SHARE:
            return [replace(record, categories=()) for record in records]
    return records


def _in_pieces(record: ImageRecord) -> ImageRecord:
    """Make an object of each connected piece of an image's masks."""
    rles, categories = [], []
    for category, (_, mask) in zip(record.categories, record.masks(), strict=True):
        labels = label_components(mask)[0]
        for number, part in enumerate(ndimage.find_objects(labels), start=1):
            rles.append(encode_rle_part(labels[part] == number, record.shape, part))
            categories.append(category)
    names = [str(number) for number in range(1, len(rles) + 1)]
    return replace(record, objects=names, object_rles=rles, categories=categories)


def _classes_overlap(records: Sequence[ImageRecord], labelling: Labelling) -> bool:
    shared, areas = np.zeros((2, len(labelling.classes)))
    for record in records if len(labelling.classes) > 1 else ():
        masks = class_masks(record, labelling.classes)
        areas += masks.sum(axis=(1, 2))
        shared += masks[:, masks.sum(axis=0, dtype=np.uint8) > 1].sum(axis=1)
    return bool((shared > _OVERLAP_SHARE * areas).any())
