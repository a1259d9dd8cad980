"""An image's file in `marks/`: which photo it is of, and each object's box, class, mask and status.

The marks hold all that the exports and `review` need, so neither runs a model.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import UnusableFileError
from samscope.core.file_io import check_version, write_text
from samscope.core.masks import Shape, box_slices, decode_rle_part, rle_area, rle_box

UNCHECKED, ACCEPTED, EDITED, REJECTED = STATUSES = "unchecked", "accepted", "edited", "rejected"
MARKS_FORMAT = 2
# Stands for the digest of a mask file that may never have held the masks of its marks.
FOREIGN_FILE = "-"


class MaskFileError(UnusableFileError):
    """An image's mask file or marks can't be used."""


@dataclass(frozen=True)
class MarkedObject:
    """One object. Its masks are run lengths: `mask` is exported, and `predicted` is the model's.

    `number` is its value in the mask file, which changes with the order of the boxes. `box` is None
    for an object that was found with no prompt. A mask that `is_in_doubt` may or may not be a
    person's work, so it is neither predicted again nor tuned on.
    """

    number: int
    mask: str
    status: str = UNCHECKED
    box: list[float] | None = None
    category: int = 1
    class_name: str = ""
    predicted: str | None = None
    predicted_iou: float = 0
    risk: float = 1
    is_in_doubt: bool = False

    @property
    def is_users(self) -> bool:
        """Tell whether the mask must stay as it is, whatever the model predicts."""
        return self.status != UNCHECKED or self.is_in_doubt


@dataclass(frozen=True)
class Marks:
    """The objects of one photo.

    `photo` and `pixels` are the digests of its file and of its decoded pixels, and `made_by` is the
    predictor's fingerprint. Each is empty if it isn't known. `retired` has the user's objects whose
    boxes are gone, in case those come back. `nodata` has the run lengths of any pixels that the
    photo declares to be no data, which are in no mask. With `finds_objects`, a model found the
    objects one by one, and the user may add more.

    `file` is the digest of the mask file when it was last read or written, or None if there may be
    no such file yet. Until that file has caught up with the objects, `painted` has its masks.
    """

    shape: Shape
    objects: Sequence[MarkedObject]
    photo: str = ""
    pixels: str = ""
    made_by: str = ""
    knows_boxes: bool = True
    retired: Sequence[MarkedObject] = field(default_factory=list)
    file: str | None = None
    painted: Mapping[int, str] | None = None
    nodata: str = ""
    finds_objects: bool = False

    @property
    def kept(self) -> list[MarkedObject]:
        return [each for each in self.objects if each.status != REJECTED]

    @property
    def masks(self) -> dict[int, str]:
        """Return the masks that aren't rejected, by their objects' numbers."""
        return {each.number: each.mask for each in self.kept}

    @property
    def masks_in_file(self) -> Mapping[int, str]:
        return self.masks if self.painted is None else self.painted

    @property
    def has_users_work(self) -> bool:
        return any(each.is_users for each in (*self.objects, *self.retired))

    def with_objects(self, objects: Sequence[MarkedObject]) -> Self:
        """Return a copy with other objects, which remembers what the mask file still shows."""
        changed, painted = replace(self, objects=objects), self.masks_in_file
        return replace(changed, painted=None if painted == changed.masks else painted)


def read_marks(path: Path) -> Marks:
    """Read marks of either format."""
    try:
        stored = json.loads(path.read_bytes())
        version = int(stored.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MaskFileError(f"{path} is damaged") from error
    check_version(path, version, MARKS_FORMAT)
    try:
        marks = _from_format_1(stored) if version == 1 else _from_json(stored)
        is_whole = all(
            each.status in STATUSES and isinstance(each.mask, str) and each.mask
            for each in marks.objects
        )
    except (ValueError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise MaskFileError(f"{path} is damaged")
    return marks


def write_marks(path: Path, marks: Marks) -> None:
    stored = {"format": MARKS_FORMAT, **vars(marks)}
    for key in ("objects", "retired"):
        # Most masks are the model's, and `true` spares their second copy.
        stored[key] = [
            vars(x) | {"predicted": x.predicted == x.mask or x.predicted} for x in stored[key]
        ]
    stored["painted"] = None if marks.painted is None else list(marks.painted.items())
    write_text(path, json.dumps(stored) + "\n", shared=True)


def _from_json(stored: dict[str, Any]) -> Marks:
    for key in ("objects", "retired"):
        stored[key] = [
            MarkedObject(**(x | {"predicted": x["mask"]} if x["predicted"] is True else x))
            for x in stored[key]
        ]
    height, width = stored["shape"]
    painted = None if stored["painted"] is None else dict(stored["painted"])
    stored.update(shape=(height, width), painted=painted)
    return Marks(**stored)


def _from_format_1(stored: dict[str, Any]) -> Marks:
    """Convert marks that have only each object's number, status and mask."""
    objects = [MarkedObject(x["object"], x["mask"], x["status"]) for x in stored["objects"]]
    height, width = stored["shape"]
    marks = Marks((height, width), objects, stored["photo"], knows_boxes=False, file=stored["file"])
    # Such marks were written by a command that was killed before it had replaced the mask file.
    return replace(marks, file=stored["replaces"], painted={}) if "replaces" in stored else marks


def paint(
    shape: Shape, masks: Mapping[int, str], spare: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Draw each mask in its object's number. Where masks overlap, the smaller lies on top.

    A `spare` image is overwritten if it can hold the numbers, which saves the memory for another.
    """
    dtype = np.min_scalar_type(max(masks, default=0))
    if spare is not None and spare.dtype == dtype:
        (labels := spare).fill(0)
    else:
        labels = np.zeros(shape, dtype)
    for number, mask in sorted(masks.items(), key=lambda pair: -rle_area(pair[1], shape)):
        if box := rle_box(mask, shape):
            part = box_slices(box)
            np.copyto(labels[part], number, "unsafe", decode_rle_part(mask, shape, part))
    return labels
