"""Reading the images that `tune` learns from, and keeping apart those that it may score."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from samscope.core.errors import InputError
from samscope.core.messages import counted, inform, warn
from samscope.core.paths import LATER_OUTPUTS, SEGMENT_OUTPUTS
from samscope.core.photo_values import PhotoRules
from samscope.datasets.data_files import DataFiles, checked_reading
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.user_data import list_user_data
from samscope.finetuning.labelling import describe, of_classes, read_labelling, with_classes
from samscope.finetuning.training import MOST_IMAGES
from samscope.models.unet import Labelling
from samscope.segmenting.folder import SegmentFolder
from samscope.segmenting.migration import open_folder
from samscope.stats.estimates import MIN_N


class TrainingSet(NamedTuple):
    """The images to tune on, and how their photos were read.

    `groups` are the labelled photos, each with its copies. `training_only` are the reviewed ones.
    An accepted mask is a model's own, so scoring on it would favour that model. With boxes, there
    is no `labelling`.
    """

    records: list[ImageRecord]
    groups: list[str]
    training_only: list[str]
    photo_rules: PhotoRules
    labelling: Labelling | None


def read_training_set(
    files: DataFiles, reviewed: Sequence[Path], prompt: str, learn: str
) -> TrainingSet:
    """Read the labelled and the reviewed images, and refuse any that can't give a true result."""
    for path in reviewed:
        _check_not_exported(files.masks, path)
    read = _read_labelled(files, prompt)
    labelled, rules = _group_copies(read.records), read.listing.photo_rules
    groups = sorted({record.group for record in labelled})
    if len(groups) < MIN_N:
        found = counted(len(groups), "different image")
        raise InputError(
            f"Tuning needs {MIN_N} labelled images to tell if it helps, but has {found}."
        )
    if not any(record.objects for record in labelled):
        raise InputError("Every mask is empty, so there is nothing to learn.")
    labelling = None
    if prompt == "none":
        labelling, labelled = read_labelling(labelled, learn, read.class_numbers)
        inform(describe(labelling))

    # Photos are known by their pixels, and one that several folders hold counts once.
    checked: dict[str, ImageRecord] = {}
    for path in reviewed:
        records = _read_reviewed(folder := open_folder(path), prompt, rules, labelled)
        if labelling:
            if (wanted := read.listing.settings.get("categories")) and len(folder.categories) > 1:
                records = [of_classes(record, wanted) for record in records]
            records = _labelled_alike(records, folder, labelling, learn)
        checked |= {record.digest: replace(record, group=record.digest) for record in records}
    if len(checked) > MOST_IMAGES:
        warn(f"Tuning uses up to {MOST_IMAGES} reviewed images, so it picks that many at random.")
    added = sorted(checked)[:MOST_IMAGES]
    records = [*labelled, *(checked[each] for each in added)]
    return TrainingSet(records, groups, added, rules, labelling)


def _check_not_exported(masks: Path, folder: Path) -> None:
    """Refuse labels that are the reviewed folder's own masks."""
    outputs = (folder.resolve() / name for name in (*SEGMENT_OUTPUTS, *LATER_OUTPUTS))
    if any(map(masks.resolve().is_relative_to, outputs)):
        raise InputError(
            f"MASKS: {masks} holds the model's own masks from {folder}, so a score on them would "
            "mean nothing. Give labels that were made without the model."
        )


def _read_labelled(files: DataFiles, prompt: str) -> DatasetSummary:
    """Read the labelled images. With no prompt, an empty mask is a negative example."""
    asked = checked_reading(files.reading).get("limit")
    limit = min(asked or MOST_IMAGES, MOST_IMAGES)
    reading = {**files.reading, "limit": limit, "keeps_empty": prompt == "none"}
    read = DatasetSummary(listing := list_user_data(files.images, files.masks, reading))
    print(read.summary(), end="\n\n", file=sys.stderr)
    if limit != asked and len(listing.entries) == limit:
        warn(f"Tuning uses up to {limit} images. If there are more, it picks {limit} at random.")
    return read


def _group_copies(records: Sequence[ImageRecord]) -> list[ImageRecord]:
    """Give copies of a photo one group, so that none is both trained and tested on."""
    first_copy: dict[str, str] = {}
    return [
        replace(record, group=first_copy.setdefault(record.digest, record.image))
        for record in sorted(records, key=lambda record: record.image)
    ]


def _read_reviewed(
    folder: SegmentFolder, prompt: str, rules: PhotoRules, labelled: Sequence[ImageRecord]
) -> list[ImageRecord]:
    """Read a folder's checked images, other than the labelled photos, under the same `rules`."""
    # The folder's own bands would make a labelled photo look like a new one.
    rules, path = rules.over(PhotoRules(bands=[1, 2, 3])), folder.files.out
    if not (checked := list(folder.checked_records(prompt, rules))):
        raise InputError(
            f"--reviewed: {path} has no image whose masks are all accepted or edited. "
            "`samscope review` checks them."
        )
    known = {record.digest for record in labelled}
    new = [record for record in checked if record.digest not in known]
    inform(f"{path} adds {counted(len(new), 'checked image')}.")
    if copies := len(checked) - len(new):
        inform(f"It also has {counted(copies, 'labelled photo')}, for which only MASKS counts.")
    return new


def _labelled_alike(
    records: list[ImageRecord], folder: SegmentFolder, labelling: Labelling, learn: str
) -> list[ImageRecord]:
    """Give a folder's objects the labels' classes, unless it lacks what the model must learn.

    Where there is only one class on both sides, it may have any name.
    """
    path, theirs = folder.files.out, sorted(folder.categories.values())
    checked = (folder.files.read(record.image.partition("/")[2]) for record in records)
    by_class = (not (x.box or marks.finds_objects) for marks in checked for x in marks.objects)
    if labelling.finds_objects and any(by_class):
        raise InputError(
            f"--reviewed: {path} has one mask for each class, but the labels have separate "
            "objects. Leave it out, or give --learn merged."
        )
    if learn != "merged" and len(theirs) + len(labelling.classes) > 2:
        if missing := [name for name in labelling.classes if name not in theirs]:
            raise InputError(
                f"--reviewed: {path} has the classes {', '.join(theirs)}, and no {missing[0]}. "
                "Name the classes alike, or give --learn merged."
            )
        records = [of_classes(record, labelling.classes) for record in records]
    return [with_classes(record, labelling.classes) for record in records]
