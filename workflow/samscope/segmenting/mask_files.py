"""The PNG files in `masks/`, which users correct, and the marks that `review` keeps beside them.

Every export is derived from these. An image's marks hold each object's status and whole mask, since
a PNG can't show where masks overlap. An edit to the PNG is read as a change to those masks.
"""

import hashlib
import io
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from samscope.core.errors import DamagedFileError, UnusableFileError
from samscope.core.file_io import atomic, read_json, write_json
from samscope.core.hashing import digest_file, stable_hash
from samscope.core.masks import Shape, decode_rle, encode_rle
from samscope.core.messages import warn
from samscope.core.paths import SET_ASIDE_FOLDER, WORK_FOLDER
from samscope.datasets.image_files import decode
from samscope.datasets.unlabelled import UnlabelledImage
from samscope.methods.scores import Row
from samscope.segmenting.inference import MaskPredictor

UNCHECKED, ACCEPTED, EDITED, REJECTED = STATUSES = "unchecked", "accepted", "edited", "rejected"
_TO_CHECK = {"status": UNCHECKED}
_WHITE = 255
_MARKED = ("object", "status", "area", "mask")
# The digest in the stamp of a file that the user made, which no file matches.
_NOT_OURS = "-"


@dataclass(frozen=True)
class Stamp:
    """A record of one file as samscope wrote it: its digest, and what it was made from.

    Without an intact stamp, nothing shows that a file is still ours.
    """

    out: Path
    file: Path

    @property
    def _path(self) -> Path:
        name = self.file.relative_to(self.out).as_posix()
        return self.out / WORK_FOLDER / f"written/{stable_hash(name):x}"

    def read(self) -> tuple[str, str]:
        """Return what the file was made from and its digest, or empty texts for a lost stamp."""
        text = self._path.read_text("ascii", "replace") if self._path.exists() else ""
        match = re.fullmatch(r"([\d,:]+) ([0-9a-f]{64}|-)", text)
        return (match[1], match[2]) if match else ("", "")

    def write(self, made_from: str = "0", digest: str = "") -> None:
        """Record what the file was made from, with this digest or else the one that it now has."""
        with atomic(self._path, shared=True) as draft:
            draft.write_text(f"{made_from} {digest or digest_file(self.file)}")

    def matches(self) -> bool:
        """Tell whether the file is as samscope wrote it."""
        return self.read()[1] == digest_file(self.file)


def set_aside(out: Path, path: Path) -> Path:
    """Move a file of an output folder to a free name in set_aside/, and return where it is."""
    place = out / SET_ASIDE_FOLDER / path.relative_to(out)
    places = (place.with_suffix(f".{number}{path.suffix}") for number in count(1))
    place = next(each for each in places if not each.exists())
    place.parent.mkdir(parents=True, exist_ok=True)
    return path.replace(place)


class MaskFiles:
    """The mask file of each image in an output folder, with any marks. Threads may share it."""

    def __init__(self, out: Path, predictor: MaskPredictor) -> None:
        self.out, self.predictor, self._lock = out, predictor, threading.RLock()
        # The digest and the values of the file that was last saved.
        self._latest: tuple[str, NDArray[Any]] | None = None

    def path(self, image: UnlabelledImage) -> Path:
        """Return where an image's masks are kept."""
        return self.out / "masks" / Path(image.name).with_suffix(".png")

    def marks_path(self, image: UnlabelledImage) -> Path:
        return self.out / "marks" / Path(image.name).with_suffix(".json")

    def is_changed(self, image: UnlabelledImage) -> bool:
        """Tell whether a person has marked an image, or may have edited its file."""
        if not (path := self.path(image)).exists():
            return False
        return self.marks_path(image).exists() or not Stamp(self.out, path).matches()

    def is_in_doubt(self, image: UnlabelledImage) -> bool:
        """Tell whether an image's changes may be no person's, or may be those of another photo.

        A file that lost its stamp may differ from the predictions only because those have changed.
        """
        if marks := self._read_marks(image):
            return bool(marks["photo"] != digest_file(image.photo))
        return Stamp(self.out, self.path(image)).read()[1] in ("", _NOT_OURS)

    def update(self, image: UnlabelledImage) -> None:
        """Write the predicted masks, unless the file holds them already or is the user's."""
        with self._lock:
            self._update(image)

    def _update(self, image: UnlabelledImage) -> None:
        shape, objects = self._predicted(image)
        stamp = Stamp(self.out, path := self.path(image))
        if not path.exists() and self.marks_path(image).exists():
            place = set_aside(self.out, self.marks_path(image))
            warn(f"{path} is gone, so it is made anew. Its marks from review are kept as {place}.")
        if marks := self._read_marks(image):
            rows, highest = marks["objects"], max(row["object"] for row in marks["objects"])
            new = [row | _TO_CHECK for row in objects if row["object"] > highest]
            was_killed = marks.get("replaces") == digest_file(path)
            if was_killed or (new and marks["file"] == digest_file(path)):
                rows = [*rows, *new]
                self._write(image, shape, rows, paint(shape, _kept(rows), highest), marks["photo"])
        predictions, (made_from, digest) = _describe(shape, objects), stamp.read()
        if made_from == _legacy_hash(shape, objects):
            stamp.write(made_from := predictions, digest)
        if not path.exists() or (made_from != predictions and not self.is_changed(image)):
            with atomic(path, shared=True) as draft:
                Image.fromarray(paint(shape, objects)).save(draft)
            stamp.write(predictions)
        elif made_from != predictions:
            is_ours = np.array_equal(_read_labels(path, shape), paint(shape, objects))
            if is_ours:  # Its stamp was lost, or the run was killed before writing it.
                stamp.write(predictions)
            elif not made_from:
                stamp.write(predictions, _NOT_OURS)
            elif not predictions.startswith(f"{made_from},"):  # Appended boxes renumber nothing.
                warn(
                    f"{path} was edited, and its photo, boxes or predicted masks have changed "
                    "since. It is exported as it is, so check that value n is still the nth box."
                )

    def read(self, image: UnlabelledImage) -> tuple[Shape, list[Row]]:
        """Return an image's shape, and each object with the `mask` and `status` that it now has.

        An object that was predicted after the user's edit is left out, unless they have painted it.
        """
        shape, objects = self._predicted(image)
        objects = [row | _TO_CHECK for row in objects]
        stamp, is_outdated = Stamp(self.out, path := self.path(image)), False
        with self._lock:
            if marks := self._read_marks(image):
                marked = {row["object"]: row for row in marks["objects"]}
                seen = [row | marked[row["object"]] for row in objects if row["object"] in marked]
                is_as_saved = digest_file(path) in (marks["file"], marks.get("replaces"))
                if is_as_saved and marks["shape"] == list(shape) and len(seen) == len(marked):
                    return shape, seen
            elif stamp.matches():
                return shape, objects
            else:
                made_from = stamp.read()[0].split(",")
                seen = [row for row in objects if _describe_object(row) in made_from]
                is_outdated = not seen or len(seen) < len(made_from[1:])
            labels = _object_numbers(path, _read_labels(path, shape), objects)
        painted, before = paint(shape, _kept(seen)), {row["object"]: row for row in seen}
        # If an object's prediction has changed since, nothing shows that the user edited its mask.
        unseen = _TO_CHECK if is_outdated else {}
        return shape, [
            _corrected(before[row["object"]], labels, painted)
            if is_seen
            else _corrected(row, labels, None) | unseen
            for row in objects
            if (is_seen := row["object"] in before) or (labels == row["object"]).any()
        ]

    def save(self, image: UnlabelledImage, number: int, mask: str, status: str) -> None:
        """Give one object a mask, as run lengths, and a status."""
        with self._lock:
            shape, objects = self.read(image)
            if self.is_in_doubt(image):  # Checking one object vouches for no other.
                objects = [x if x["status"] == REJECTED else x | _TO_CHECK for x in objects]
            [row] = (each for each in objects if each["object"] == number)
            runs = [{"size": list(shape), "counts": each} for each in (row["mask"], mask)]
            row |= {"mask": mask, "area": int(coco_mask.area(runs[1])), "status": status}
            digest, labels = self._latest or ("", np.empty(0))
            if digest == digest_file(self.path(image)):
                labels = _repaint(labels.copy(), _kept(objects), coco_mask.merge(runs))
            else:
                labels = paint(shape, _kept(objects), max(each["object"] for each in objects))
            self._write(image, shape, objects, labels, digest_file(image.photo))

    def _write(
        self,
        image: UnlabelledImage,
        shape: Shape,
        objects: Sequence[Row],
        labels: NDArray[Any],
        photo_digest: str,
    ) -> None:
        """Write the marks and the mask file, so that a kill between the two loses nothing."""
        Image.fromarray(labels).save(content := io.BytesIO(), "png", compress_level=1)
        digest, path = hashlib.sha256(content.getvalue()).hexdigest(), self.path(image)
        rows = [{key: row[key] for key in _MARKED} for row in objects]
        marks = {"shape": shape, "objects": rows, "file": digest, "photo": photo_digest}
        write_json(self.marks_path(image), marks | {"replaces": digest_file(path)}, shared=True)
        with atomic(path, shared=True) as draft:
            draft.write_bytes(content.getvalue())
        write_json(self.marks_path(image), marks, shared=True)
        self._latest = digest, labels

    def _read_marks(self, image: UnlabelledImage) -> dict[str, Any] | None:
        if not (path := self.marks_path(image)).exists():
            return None
        try:
            marks = read_json(path)
            is_whole = {"file", "shape", "photo"} <= marks.keys() and all(
                row["status"] in STATUSES and row.keys() >= set(_MARKED) for row in marks["objects"]
            )
        except (DamagedFileError, KeyError, TypeError):
            is_whole = False
        if not is_whole:
            raise UnusableFileError(f"{path} is damaged")
        return marks

    def _predicted(self, image: UnlabelledImage) -> tuple[Shape, list[Row]]:
        about, *rows = self.predictor.rows(image)
        height, width = about["shape"]
        return (height, width), [row for row in rows if "mask" in row]


def _legacy_hash(shape: Shape, objects: Sequence[Row]) -> str:
    """Hash all of an image's predictions together, as the stamps of earlier releases do."""
    return str(stable_hash(str([list(shape), [(row["object"], row["mask"]) for row in objects]])))


def _describe(shape: Shape, objects: Sequence[Row]) -> str:
    """Describe predictions for a stamp, so that a later run can tell which objects changed."""
    return ",".join([f"{shape[0]}:{shape[1]}", *map(_describe_object, objects)])


def _describe_object(row: Row) -> str:
    return f"{row['object']}:{stable_hash(row['mask'])}"


def paint(shape: Shape, objects: Sequence[Row], highest: int = 0) -> NDArray[Any]:
    """Draw each mask in its object's number. Where masks overlap, the smaller lies on top."""
    highest = max([highest, *(row["object"] for row in objects)])
    labels = np.zeros(shape, np.min_scalar_type(highest))
    for row in sorted(objects, key=lambda row: -row["area"]):
        labels[decode_rle(row["mask"], shape)] = row["object"]
    return labels


def _repaint(labels: NDArray[Any], objects: Sequence[Row], changed: Row) -> NDArray[Any]:
    """Paint again only around the `changed` pixels, since an image may have many objects."""
    shape = labels.shape[0], labels.shape[1]
    left, top, width, height = box = coco_mask.toBbox(changed).astype(int)
    part = np.s_[top : top + height, left : left + width]
    labels[part] = 0
    for row in sorted(objects, key=lambda row: -row["area"]):
        own = coco_mask.toBbox({"size": list(shape), "counts": row["mask"]})
        if (own[:2] < box[:2] + box[2:]).all() and (box[:2] < own[:2] + own[2:]).all():
            np.copyto(labels[part], row["object"], "unsafe", decode_rle(row["mask"], shape)[part])
    return labels


def _kept(objects: Sequence[Row]) -> list[Row]:
    return [row for row in objects if row["status"] != REJECTED]


def _read_labels(path: Path, shape: Shape) -> NDArray[Any]:
    """Read a mask file's grey values, even if an editor has saved them as colours."""
    file = decode(path)
    if file.shape != shape:
        raise UnusableFileError(
            f"{path} has {file.shape[1]}x{file.shape[0]} pixels, "
            f"but its photo has {shape[1]}x{shape[0]}"
        )
    colours = file.values if file.palette is None else file.palette[file.values[..., 0]]
    if file.alpha is not None:  # An eraser leaves a pixel transparent, with its colour as it was.
        colours = colours * (file.alpha > 0)[..., None]
    if (colours != colours[..., :1]).any():
        raise UnusableFileError(f"{path} has colours, but a mask file holds grey values")
    return colours[..., 0]


def _object_numbers(path: Path, labels: NDArray[Any], objects: Sequence[Row]) -> NDArray[Any]:
    """Check that each value is an object's number. White stands for an image's only object."""
    numbers = [row["object"] for row in objects]
    if len(numbers) == 1:
        labels = np.where(labels == _WHITE, numbers[0], labels.astype(np.int32))
    for value in np.setdiff1d(labels, [0, *numbers]):
        raise UnusableFileError(
            f"{path} has the value {value}, but its image has no object {value}. Paint with a "
            "hard brush in an object's number, and give a new object a box first"
        )
    return labels


def _corrected(row: Row, labels: NDArray[Any], painted: NDArray[Any] | None) -> Row:
    """Return an object as the user's `labels` have it.

    `painted` is the file before the edit, or None if that didn't hold this object.
    """
    before = decode_rle(row["mask"], (labels.shape[0], labels.shape[1]))
    before &= row["status"] != REJECTED
    mask = labels == row["object"]
    if painted is not None:
        visible = painted == row["object"]
        is_erased = visible.any() and not mask.any()
        if not is_erased:
            mask |= before & ~visible & (labels > 0)  # Another object still covers these.
    if np.array_equal(mask, before):
        return row
    status = EDITED if mask.any() else REJECTED
    return row | {"mask": encode_rle(mask), "area": int(mask.sum()), "status": status}
