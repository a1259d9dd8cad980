"""The PNG files in `masks/`, which users may edit, and the marks that are kept in step with them.

A change in `review` is saved to the marks alone, and the PNG catches up at the next export. An edit
to the PNG is read as a change to the marks.
"""

import hashlib
import io
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from samscope.core.errors import UnusableFileError
from samscope.core.file_io import atomic
from samscope.core.hashing import digest_file
from samscope.core.masks import (
    Shape,
    Slices,
    box_slices,
    decode_rle_part,
    empty_rle,
    enclosing_box,
    encode_rle_part,
    rle_box,
    subtract_rle,
)
from samscope.core.messages import warn
from samscope.core.paths import SET_ASIDE_FOLDER
from samscope.datasets.image_files import decode
from samscope.segmenting.marks import (
    EDITED,
    FOREIGN_FILE,
    REJECTED,
    UNCHECKED,
    MarkedObject,
    Marks,
    MaskFileError,
    paint,
    read_marks,
    write_marks,
)

_WHITE = 255
# In bytes. A photo's name may be this long, and its suffix may be shorter than ours.
_LONGEST_NAME = 255
_KEPT_IN_MEMORY = 8
# Some file systems round times to this, so a younger file could change and keep its times.
_CLOCK_STEP_NS = 2 * 10**9


def place_aside(out: Path, path: Path) -> Path:
    """Return a free name in set_aside/ for a file of an output folder."""
    place = out / SET_ASIDE_FOLDER / path.relative_to(out)
    place.parent.mkdir(parents=True, exist_ok=True)
    while len(os.fsencode(place.name)) > _LONGEST_NAME - len(".999"):
        place = place.with_stem(place.stem[:-1])
    places = (place.with_suffix(f".{number}{path.suffix}") for number in count(1))
    return next(each for each in places if not (each.exists() or each.is_symlink()))


def set_aside(out: Path, path: Path) -> Path:
    """Move a file or a link of an output folder to set_aside/, and return where it is."""
    place = place_aside(out, path)
    if not path.is_symlink():
        return path.replace(place)
    place.symlink_to(path.resolve())  # A relative link would lead elsewhere from there.
    path.unlink()
    return place


class _Reading(NamedTuple):
    """An image's marks, with the digests of the two files that they were read from."""

    digests: tuple[str, str | None]
    marks: Marks
    is_stored: bool


class MaskFiles:
    """The mask file and the marks of each image in an output folder. Threads may share it."""

    def __init__(self, out: Path) -> None:
        self.out, self._lock = out, threading.RLock()
        self._digests: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._latest: dict[str, _Reading] = {}

    def path(self, name: str) -> Path:
        """Return where the mask file of the image with this name is kept."""
        return self.out / "masks" / Path(name).with_suffix(".png")

    def marks_path(self, name: str) -> Path:
        path = self.out / "marks" / Path(name).with_suffix(".json")
        return path if len(os.fsencode(path.name)) <= _LONGEST_NAME else path.with_suffix(".jsn")

    def digest(self, path: Path) -> str:
        """Hash a file, unless its size and times are those that it had when it was last hashed."""
        status, now = path.stat(), time.time_ns()
        state = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if (known := self._digests.get(path)) and known[0] == state:
            return known[1]
        digest = digest_file(path)
        if now - status.st_ctime_ns > _CLOCK_STEP_NS:
            self._digests[path] = state, digest
        return digest

    def file_digest(self, name: str) -> str | None:
        """Hash an image's mask file, if it has one."""
        return self.digest(path) if (path := self.path(name)).exists() else None

    def read(self, name: str, new: Sequence[MarkedObject] = ()) -> Marks:
        """Return an image's marks, with any edit to its mask file. This writes nothing.

        The `new` objects aren't in the marks yet, but the user may have painted their numbers.
        """
        with self._lock:
            if not (path := self.marks_path(name)).exists():
                raise MaskFileError(f"{path} is gone")
            digests = self.digest(path), self.file_digest(name)
            if (latest := self._latest.get(name)) and latest.digests == digests:
                return self._remember(name, latest)
            marks, digest = read_marks(path), digests[1]
            if digest == marks.file:
                return self._remember(name, _Reading(digests, marks, is_stored=True))
            if digest is None:
                raise MaskFileError(f"{self.path(name)} is gone")
            marks = replace(_with_edit(marks, self.path(name), new), file=digest)
            return self._remember(name, _Reading(digests, marks, is_stored=False))

    def write(self, name: str, marks: Marks) -> None:
        """Store an image's marks, and leave its mask file as it is."""
        with self._lock:
            write_marks(path := self.marks_path(name), marks)
            self._remember(name, _Reading((self.digest(path), marks.file), marks, is_stored=True))

    def save(self, name: str, number: int, mask: str, status: str) -> None:
        """Give one object the mask, as run lengths, and the status that a person chose."""
        with self._lock:
            marks = self.read(name)
            objects = [
                replace(x, mask=mask, status=status, is_in_doubt=False) if x.number == number else x
                for x in marks.objects
            ]
            self.write(name, marks.with_objects(objects))

    def set_masks_aside(self, name: str, shape: Shape, objects: Sequence[MarkedObject]) -> Path:
        """Paint some of an image's objects in a new file of set_aside/, and return its path."""
        place = place_aside(self.out, self.path(name))
        Image.fromarray(paint(shape, {each.number: each.mask for each in objects})).save(place)
        return place

    def outside_nodata(self, name: str, marks: Marks) -> list[MarkedObject]:
        """Return the objects less any no-data pixels. The user's masks are first set aside."""

        def trimmed(mask: str) -> str:
            return subtract_rle(mask, marks.nodata, marks.shape)

        if whole := [x for x in marks.objects if x.is_users and trimmed(x.mask) != x.mask]:
            place = self.set_masks_aside(name, marks.shape, whole)
            warn(
                f"Masks that you checked in {name} lose the pixels that the photo declares to be "
                f"no data. Their earlier state is in {place}."
            )
        return [
            replace(x, mask=trimmed(x.mask), predicted=x.predicted and trimmed(x.predicted))
            for x in marks.objects
        ]

    def remove_file(self, name: str, marks: Marks) -> None:
        """Remove a mask file whose edits are all in these marks, so that it is painted anew."""
        self.write(name, replace(marks, file=None))
        self.path(name).unlink(missing_ok=True)

    def synchronise(self, name: str) -> Marks:
        """Store any edit to an image's mask file in its marks, and paint them in that file."""
        with self._lock:
            marks = self.read(name)
            if not self._latest[name].is_stored:
                self.write(name, marks)
        if marks.painted is None and marks.file:
            return marks
        # On a large photo this takes seconds, for which a reviewer's strokes mustn't wait.
        Image.fromarray(paint(marks.shape, marks.masks)).save(content := io.BytesIO(), "png")
        with self._lock:
            if self.read(name) == marks:
                with atomic(self.path(name), shared=True) as draft:
                    draft.write_bytes(content.getvalue())
                digest = hashlib.sha256(content.getvalue()).hexdigest()
                self.write(name, replace(marks, file=digest, painted=None))
        return marks

    def _remember(self, name: str, reading: _Reading) -> Marks:
        self._latest.pop(name, None)
        self._latest[name] = reading
        for oldest in list(self._latest)[:-_KEPT_IN_MEMORY]:
            del self._latest[oldest]
        return reading.marks


def masks_in(labels: NDArray[Any]) -> dict[int, str]:
    """Return the run lengths of the pixels of each value but 0."""
    shape = labels.shape[0], labels.shape[1]
    return {
        number: encode_rle_part(labels[part] == number, shape, part)
        for number, part in enumerate(ndimage.find_objects(labels), start=1)
        if part
    }


def read_labels(path: Path, shape: Shape | None = None) -> NDArray[Any]:
    """Read a mask file's grey values, even if an editor has saved them as colours."""
    try:
        file = decode(path)
    except UnusableFileError as error:
        raise MaskFileError(str(error)) from error
    if shape and file.shape != shape:
        raise MaskFileError(
            f"{path} has {file.shape[1]}x{file.shape[0]} pixels, "
            f"but its photo has {shape[1]}x{shape[0]}"
        )
    colours = file.values if file.palette is None else file.palette[file.values[..., 0]]
    if file.alpha is not None:  # An eraser leaves a pixel transparent, with its colour as it was.
        colours = colours * (file.alpha > 0)[..., None]
    if (colours[..., 1:] != colours[..., :1]).any() or colours.dtype.kind == "f":
        raise MaskFileError(f"{path} has colours, but a mask file holds whole grey values")
    return colours[..., 0]


def _with_edit(marks: Marks, path: Path, new: Sequence[MarkedObject]) -> Marks:
    """Apply to the objects whatever has changed in their mask file since it was last seen."""
    labels = read_labels(path, marks.shape)
    if len(marks.objects) == 1 and (is_white := labels == _WHITE).any():
        number = marks.objects[0].number  # White stands for an image's only object.
        labels = np.where(is_white, np.array(number, np.min_scalar_type(number)), labels)
    if not (rows := _differing_rows(labels, before := paint(marks.shape, marks.masks))):
        return replace(marks, painted=None)
    if marks.painted is not None:
        rows = _differing_rows(labels, before := paint(marks.shape, marks.painted))
    band = slice(top := min(rows, default=0), max(rows, default=0) + 1)
    added = labels[band] * (labels[band] != before[band])
    values = np.unique(added[added != 0])
    if marks.finds_objects:
        new = _added_objects(marks, values.tolist())
    for value in np.setdiff1d(values, [each.number for each in (*marks.objects, *new)]):
        next_number = max((each.number for each in marks.objects), default=0) + 1
        how = f"the number {next_number}" if marks.finds_objects else "a box first"
        raise MaskFileError(
            f"{path} has the value {value}, but its image has no object {value}. Paint with a "
            f"hard brush in an object's number, and give a new object {how}"
        )
    gains = {
        number: (part[1].start, top + part[0].start, part[1].stop - 1, top + part[0].stop - 1)
        for number, part in enumerate(ndimage.find_objects(added), start=1)
        if part
    }
    in_file, objects = marks.masks_in_file, []
    for each in (*marks.objects, *(each for each in new if each.number in gains)):
        masks = {each.mask, in_file.get(each.number, each.mask)}
        boxes = [box for mask in masks if (box := rle_box(mask, marks.shape))]
        boxes += [gains[each.number]] if each.number in gains else []
        edited = each
        if boxes and (labels[part := box_slices(enclosing_box(boxes))] != before[part]).any():
            edited = _edited(each, labels, before, part, marks.nodata)
        is_in_doubt = edited is not each and marks.file == FOREIGN_FILE
        objects.append(replace(edited, is_in_doubt=True) if is_in_doubt else edited)
    marks = replace(marks, objects=objects)
    is_in_step = not _differing_rows(labels, paint(marks.shape, marks.masks, spare=before))
    return replace(marks, painted=None if is_in_step else masks_in(labels))


def _added_objects(marks: Marks, painted: Sequence[int]) -> list[MarkedObject]:
    """Return an object for each painted value that carries on the numbers, in the last's class."""
    last = max(marks.objects, key=lambda each: each.number)
    numbers = takewhile(painted.__contains__, count(last.number + 1))
    empty = MarkedObject(0, empty_rle(marks.shape), UNCHECKED, None, last.category, last.class_name)
    return [replace(empty, number=number, predicted=empty.mask) for number in numbers]


def _differing_rows(first: NDArray[Any], second: NDArray[Any]) -> list[int]:
    """List the rows in which two images differ, without making a third array of their size."""
    return [y for y, row in enumerate(first) if (row != second[y]).any()]


def _edited(
    marked: MarkedObject, labels: NDArray[Any], before: NDArray[Any], part: Slices, nodata: str
) -> MarkedObject:
    """Return an object as the user's `labels` have it, given the file `before` their edit.

    `part` holds its mask, and its pixels in both files.
    """
    shape, number = (labels.shape[0], labels.shape[1]), marked.number
    now, was = labels[part] == number, before[part] == number
    old = decode_rle_part(marked.mask, shape, part) & (marked.status != REJECTED)
    is_covered = old & ~was & (labels[part] > 0)  # Another object still lies on these.
    mask = np.where(labels[part] == before[part], old, now | is_covered)
    if was.any() and not now.any():  # Erasing all that shows of an object erases the rest too.
        mask[:] = False
    if nodata and (mask & ~old).any():
        mask &= ~decode_rle_part(nodata, shape, part)
    if np.array_equal(mask, old):
        return marked
    runs = encode_rle_part(mask, shape, part)
    status = UNCHECKED if runs == marked.predicted else EDITED
    return replace(marked, mask=runs, status=status if mask.any() else REJECTED)
