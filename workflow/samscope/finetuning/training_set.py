"""Reading the images that `tune` learns from, and keeping apart those that it may score."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from samscope.core.errors import InputError, setting
from samscope.core.messages import counted, inform, warn
from samscope.core.paths import LATER_OUTPUTS, SEGMENT_OUTPUTS
from samscope.core.photo_values import PhotoRules
from samscope.datasets.data_files import DataFiles, checked_reading
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.reading import DatasetSummary, classes_of, kept_apart
from samscope.datasets.user_data import list_user_data
from samscope.finetuning.training import MOST_IMAGES
from samscope.segmenting.migration import open_folder
from samscope.stats.estimates import MIN_N


class TrainingSet(NamedTuple):
    """The images to tune on, and how their photos were read.

    `groups` are the labelled photos, each with its copies. `training_only` are the reviewed ones.
    An accepted mask is a model's own, so scoring on it would favour that model.
    """

    records: list[ImageRecord]
    groups: list[str]
    training_only: list[str]
    photo_rules: PhotoRules


def read_training_set(
    files: DataFiles, reviewed: Sequence[Path], prompt: str, merge: bool
) -> TrainingSet:
    """Read the labelled and the reviewed images, and refuse any that can't give a true result."""
    for folder in reviewed:
        _check_not_exported(files.masks, folder)
    read = _read_labelled(files, prompt)
    labelled, rules = _group_copies(read.records), read.listing.photo_rules
    if prompt == "none":
        _check_one_mask(labelled, "the labels have", merge)
    groups = sorted({record.group for record in labelled})
    if len(groups) < MIN_N:
        found = counted(len(groups), "different image")
        raise InputError(
            f"Tuning needs {MIN_N} labelled images to tell if it helps, but has {found}."
        )
    if not any(record.objects for record in labelled):
        raise InputError("Every mask is empty, so there is nothing to learn.")

    # Photos are known by their pixels, and one that several folders hold counts once.
    checked: dict[str, ImageRecord] = {}
    for folder in reviewed:
        records = _read_reviewed(folder, prompt, rules, labelled)
        if prompt == "none":
            records = _of_classes(records, read.listing.settings.get("categories", ()))
            _check_one_mask(records, f"{folder} has", merge)
        checked |= {record.digest: replace(record, group=record.digest) for record in records}
    if len(checked) > MOST_IMAGES:
        warn(f"Tuning uses up to {MOST_IMAGES} reviewed images, so it picks that many at random.")
    added = sorted(checked)[:MOST_IMAGES]
    return TrainingSet([*labelled, *(checked[each] for each in added)], groups, added, rules)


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
    path: Path, prompt: str, rules: PhotoRules, labelled: Sequence[ImageRecord]
) -> list[ImageRecord]:
    """Read a folder's checked images, other than the labelled photos, under the same `rules`."""
    # The folder's own bands would make a labelled photo look like a new one.
    rules = rules.over(PhotoRules(bands=[1, 2, 3]))
    if not (checked := list(open_folder(path).checked_records(prompt, rules))):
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


def _of_classes(records: list[ImageRecord], wanted: Sequence[str]) -> list[ImageRecord]:
    """Keep the objects of the wanted classes. A folder's only class may have any name."""
    if not wanted or len(classes_of(records)) < 2:
        return records

    def narrowed(record: ImageRecord) -> ImageRecord:
        kept = [index for index, name in enumerate(record.categories) if name in wanted]
        objects, rles, categories = (
            [values[index] for index in kept]
            for values in (record.objects, record.object_rles, record.categories)
        )
        return replace(record, objects=objects, object_rles=rles, categories=categories)

    return list(map(narrowed, records))


def _check_one_mask(records: Sequence[ImageRecord], source: str, merge: bool) -> None:
    """Refuse to join an image's classes or objects into one mask, unless the user asked for it."""
    if not (apart := kept_apart(records)):
        return
    found = f"With no prompt, a model learns one mask for each image, but {source} {apart}."
    if merge:
        inform(f"{found} They are merged, as asked.")
        return
    advice = f"To merge them all, give {setting('merge')}. With --prompt box, they stay apart."
    if len(classes := classes_of(records)) > 1:
        example = f"--categories {shlex.quote(classes[0])}"
        advice = f"To learn one class at a time, pick it as in {example}. {advice}"
    raise InputError(f"{found} {advice}")
