"""What a reader yields: cheap descriptions of files, which only the owning shard then opens."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape
from samscope.datasets.formats.mask_images import MAX_OBJECTS, Labels, MaskRules, read_labels

Settings: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Skipped:
    image: str
    reason: str


@dataclass(frozen=True)
class Annotation:
    """An image's objects, made one at a time, and the names and reasons of those left out.

    `categories` are by the object's name, and `rules` say in words how the objects were found.
    """

    file: Path
    shape: Shape
    objects: Iterable[tuple[str, Mask]]
    void: Mask | None = None
    left_out: Sequence[tuple[str, str]] = ()
    categories: Mapping[str, str] = field(default_factory=dict)
    rules: Sequence[str] = ()


@dataclass(frozen=True)
class Entry:
    """An image that has no file of its own has `render`, which gives its pixels by variant.

    `pairing` says in words how its annotation was found, and `example` names a file of that.
    """

    image: str
    group: str
    photo: Path | None
    annotate: Callable[[], Annotation] | None
    render: Callable[[], Mapping[str, RGB]] | None = None
    pairing: str = ""
    example: str = ""


def grouped_by_number(
    items: Iterable[Entry | Skipped], unit: str, group_of: Callable[[int], int]
) -> Iterator[Entry | Skipped]:
    """For images whose names are numbers, which tell the eye or video that each is from."""
    for item in items:
        number = Path(item.image).stem
        if isinstance(item, Skipped):
            yield item
        elif number.isdecimal():
            yield replace(item, group=f"{unit} {group_of(int(number))}")
        else:
            yield Skipped(item.image, f"its name isn't a number, so its {unit} is unknown")


def mask_rules(settings: Settings, **fixed: Any) -> MaskRules:
    """The data set's settings, with those that its layout settles."""
    chosen = {key.name: settings[key.name] for key in fields(MaskRules) if key.name in settings}
    return MaskRules(**(chosen | fixed))


def read_mask_files(
    paths: Sequence[Path], rules: MaskRules, class_names: Mapping[str, str] | None = None
) -> Annotation:
    """Objects are named by id, after the file's name if the image has several."""
    if len(paths) > MAX_OBJECTS:
        raise UnusableFileError(f"It has {len(paths):,} mask files. The limit is {MAX_OBJECTS:,}.")
    common = Path(os.path.commonpath([path.parent for path in paths]))
    files = {path.relative_to(common).as_posix(): read_labels(path, rules) for path in paths}
    height, width = next(iter(files.values())).ids.shape
    for path, labels in zip(paths, files.values(), strict=True):
        require_same_size(paths[0], (height, width), path, labels.ids.shape)
    left_out = [
        (name, "the mask is empty")
        for name in files
        if len(paths) > 1 and not files[name].object_ids
    ]
    if (
        len(files) > 1
        and (guessed := [name for name in files if "_cp_masks." in name])
        and len(guessed) < len(files)
    ):
        left_out += [(name, "it is Cellpose's prediction, beside another mask") for name in guessed]
        files = {name: labels for name, labels in files.items() if name not in guessed}
    if union := _union_among(files):
        left_out.append((union, "it is the union of the image's other mask files"))
        del files[union]
    prefixes = {name: f"{name}:" if len(paths) > 1 else "" for name in files}
    categories = {}
    for name, labels in files.items():
        small = [value for value in labels.object_ids if 0 < value < rules.first_id]
        left_out += [
            (f"{prefixes[name]}{value}", f"ids under {rules.first_id} aren't objects")
            for value in small
        ]
        files[name] = replace(
            labels, object_ids=[each for each in labels.object_ids if each not in small]
        )
        for value, stored in labels.classes.items():
            categories[f"{prefixes[name]}{value}"] = (class_names or {}).get(stored, stored)
    objects = (
        (prefixes[name] + value, mask)
        for name, labels in files.items()
        for value, mask in labels.objects()
    )
    voids = [labels.void for labels in files.values() if labels.void is not None]
    void = np.logical_or.reduce(voids) if voids else None
    return Annotation(
        paths[0],
        (height, width),
        objects,
        void,
        left_out,
        categories,
        [each.rule for each in files.values()],
    )


def _union_among(files: Mapping[str, Labels]) -> str | None:
    """Some data sets keep all of an image's objects in one more file, beside one for each."""
    if len(files) < 3:
        return None
    covers = {name: np.packbits(np.isin(each.ids, each.object_ids)) for name, each in files.items()}
    largest = max(covers, key=lambda name: np.bitwise_count(covers[name]).sum())
    whole = covers.pop(largest)
    is_repeat = any(np.array_equal(whole, other) for other in covers.values())
    return (
        largest
        if not is_repeat and np.array_equal(whole, np.bitwise_or.reduce(list(covers.values())))
        else None
    )


def require_same_size(
    first: Path, first_shape: tuple[int, ...], second: Path, second_shape: tuple[int, ...]
) -> None:
    if first_shape[:2] != second_shape[:2]:
        raise UnusableFileError(
            f"{first} is {first_shape[1]}x{first_shape[0]}, but {second} is "
            f"{second_shape[1]}x{second_shape[0]} (after any EXIF rotation)."
        )


def require(root: Path, *candidates: str) -> Path:
    """The first of these paths that exists under `root`."""
    for candidate in candidates:
        if (root / candidate).exists():
            return root / candidate
    raise InputError(f"{root} should hold {' or '.join(candidates)}, but doesn't.")
