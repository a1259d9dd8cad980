"""What a reader yields: cheap descriptions of files, which only the owning shard then opens."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape
from samscope.datasets.pixels import MaskRules, read_labels

Settings: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class LeftOut:
    image: str
    reason: str


@dataclass(frozen=True)
class Annotation:
    """An image's objects, made one at a time, and the names and reasons of those left out."""

    file: Path
    shape: Shape
    objects: Iterable[tuple[str, Mask]]
    void: Mask | None = None
    left_out: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Entry:
    """An image that has no file of its own has `render`, which gives its pixels by variant."""

    image: str
    group: str
    photo: Path | None
    annotate: Callable[[], Annotation] | None
    render: Callable[[], Mapping[str, RGB]] | None = None


def mask_rules(settings: Settings, **fixed: Any) -> MaskRules:
    """The data set's settings, with those that its layout settles."""
    chosen = {key: settings[key] for key in ("masks_are", "threshold", "void") if key in settings}
    return MaskRules(**(chosen | fixed))


def read_mask_files(paths: Sequence[Path], rules: MaskRules) -> Annotation:
    """Objects are named by id, after the file's name if the image has several."""
    files = {path: read_labels(path, rules) for path in paths}
    prefixes = {path: f"{path.name}:" if len(paths) > 1 else "" for path in paths}
    height, width = files[paths[0]].ids.shape
    left_out = []
    for path, labels in files.items():
        require_same_size(paths[0], (height, width), path, labels.ids.shape)
        left_out += [
            (f"{prefixes[path]}{value}", f"ids under {rules.first_id} aren't objects")
            for value in labels.object_ids
            if value < rules.first_id
        ]
        if len(paths) > 1 and not labels.object_ids:
            left_out.append((path.name, "the mask is empty"))
    objects = (
        (prefixes[path] + name, mask)
        for path, labels in files.items()
        for name, mask in labels.objects(rules.first_id)
    )
    voids = [labels.void for labels in files.values() if labels.void is not None]
    void = np.logical_or.reduce(voids) if voids else None
    return Annotation(paths[0], (height, width), objects, void, left_out)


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
