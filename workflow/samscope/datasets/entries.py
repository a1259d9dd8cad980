"""What readers and label parsers produce: a data set's images, and each image's annotations.

A reader yields an `Entry` for each image without opening it. A parser turns that image's label
files into `ImageLabels`, which every command reads: `audit` and `tune` take the masks, and
`segment` takes the boxes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape

MAX_OBJECTS = 10_000

Settings: TypeAlias = Mapping[str, Any]


class Box(NamedTuple):
    """A box as its label file gives it, which is checked once the image's size is known.

    `numbers` is (x, y, width, height) in pixels. With `is_relative` it is in shares of the image's
    size, and is either (centre x, centre y, width, height) or a list of (x, y) points to enclose.
    `category` is the id of its class. These fields are part of the key of `segment`'s cache.
    """

    numbers: Any
    category: int = 0
    is_relative: bool = False

    @classmethod
    def enclosing(cls, numbers: Any, degrees: float) -> "Box":
        """Return the upright box around an (x, y, width, height) turned about its centre."""
        if not degrees:
            return cls(numbers)
        corner, size = np.reshape(numbers, (2, 2)).astype(float)
        cosine, sine = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        turned = cosine * size + sine * size[::-1]
        return cls([*(corner + (size - turned) / 2).tolist(), *turned.tolist()])

    def corners(self, shape: Shape) -> list[float]:
        """Return (x0, y0, x1, y1) as inclusive pixel indices, clipped to the image."""
        values, size = np.asarray(self.numbers, float), np.array(shape[::-1])
        if self.is_relative and values.ndim == 2:
            start, end = values.min(axis=0) * size, values.max(axis=0) * size
        elif self.is_relative:
            start, end = (
                (values[:2] - values[2:4] / 2) * size,
                (values[:2] + values[2:4] / 2) * size,
            )
        elif values.shape == (4,):
            start, end = values[:2], values[:2] + values[2:]
        else:
            raise ValueError("it has no box of four numbers")
        start, end = np.clip([start, end], 0, size).round(2)
        if not (end > start).all():
            raise ValueError("its box is empty, or lies outside the image")
        start = np.minimum(start, size - 1)
        return [*start.tolist(), *np.maximum(end - 1, start).tolist()]


@dataclass(frozen=True)
class Annotation:
    """One labelled object, with its class and a mask, a box or both.

    `mask(shape)` draws the mask when it is needed, so that an image's masks aren't all in memory
    at once. `problem` says why the annotation has no mask, and stands for the box if that is
    missing too. `category_id` is the number of the class, in a format that numbers its classes.
    """

    name: str
    category: str = ""
    mask: Callable[[Shape], Mask] | None = None
    box: Box | None = None
    category_id: int | None = None
    problem: str = "it has a box but no mask. `samscope segment --boxes` makes masks from boxes"

    def draw(self, shape: Shape) -> Mask:
        """Return the mask, or raise a `ValueError` that says why there is none."""
        if self.mask is None:
            raise ValueError(self.problem)
        return self.mask(shape)


@dataclass(frozen=True)
class ImageLabels:
    """One image's annotations, and the image's size if its label `file` states that.

    `left_out` has the name and reason of each part of the labels that is no object. `rules` say in
    words how the objects were found.
    """

    file: Path
    annotations: Sequence[Annotation]
    shape: Shape | None = None
    void: Mask | None = None
    left_out: Sequence[tuple[str, str]] = ()
    rules: Sequence[str] = ()


@dataclass(frozen=True)
class MaskRules:
    """The settings for reading mask images.

    With `as_stored`, nothing is guessed: 0 is the background, and no edge is anti-aliased. Asking
    for `categories` says that the values are classes.
    """

    masks_are: str = "auto"
    threshold: int = 127
    void: int | str | None = None
    background: int | str | None = None
    first_id: int = 1
    as_stored: bool = False
    categories: Sequence[Any] = ()


class HasBackground(Protocol):
    """A set of mask files, which works out its background when that is first needed."""

    @property
    def background(self) -> Any: ...


@dataclass(frozen=True)
class LabelFiles:
    """What a parser is given: the label files of one photo, and what is known of their folder.

    That is the names of numbered classes, whether YOLO's lines have keypoints, and whether the
    values of mask images only number each image's objects. The `mask_set` decides the background
    of mask images. With none, each file decides its own.
    """

    paths: Sequence[Path]
    photo: Path | None = None
    rules: MaskRules = field(default_factory=MaskRules)
    class_names: Mapping[str, str] = field(default_factory=dict)
    has_keypoints: bool = False
    values_are_ids: bool = False
    mask_set: HasBackground | None = None

    @property
    def path(self) -> Path:
        """Return the only file, for a format that has one for each image."""
        if len(self.paths) > 1:
            raise UnusableFileError(f"{self.paths[0]} and {self.paths[1]} both label it.")
        return self.paths[0]


@dataclass(frozen=True)
class Entry:
    """One image of a data set. `annotate()` parses its labels.

    An image that has no file of its own has `render`, which returns its pixels by variant.
    `pairing` says in words how its labels were found, and `example` names one of their files.
    """

    image: str
    group: str
    photo: Path | None
    annotate: Callable[[], ImageLabels] | None
    render: Callable[[], Mapping[str, RGB]] | None = None
    pairing: str = ""
    example: str = ""


@dataclass(frozen=True)
class Skipped:
    """A file that is left out, with the reason."""

    image: str
    reason: str


def mask_rules(settings: Settings, **fixed: Any) -> MaskRules:
    """Return a data set's rules for mask images, with any that its layout fixes."""
    chosen = {key.name: settings[key.name] for key in fields(MaskRules) if key.name in settings}
    return MaskRules(**(chosen | fixed))


def require_few_objects(file: Path, count: int) -> None:
    if count > MAX_OBJECTS:
        raise UnusableFileError(f"{file} has {count:,} objects. The limit is {MAX_OBJECTS:,}.")


def require_same_size(
    first: Path, first_shape: tuple[int, ...], second: Path, second_shape: tuple[int, ...]
) -> None:
    if first_shape[:2] != second_shape[:2]:
        raise UnusableFileError(
            f"{first} is {first_shape[1]}x{first_shape[0]}, but {second} is "
            f"{second_shape[1]}x{second_shape[0]} (after any EXIF rotation)."
        )


def require(root: Path, *candidates: str) -> Path:
    """Return the first of these paths that exists under `root`, or raise an `InputError`."""
    for candidate in candidates:
        if (root / candidate).exists():
            return root / candidate
    raise InputError(f"{root} should hold {' or '.join(candidates)}, but doesn't.")
