"""The PNG files in `masks/`, which users correct, and from which every export is derived."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from samscope.core.errors import UnusableFileError
from samscope.core.file_io import atomic
from samscope.core.hashing import digest_file, stable_hash
from samscope.core.masks import Shape, decode_rle, encode_rle
from samscope.core.messages import warn
from samscope.core.paths import WORK_FOLDER
from samscope.datasets.image_files import decode
from samscope.datasets.unlabelled import UnlabelledImage
from samscope.methods.scores import Row
from samscope.segmenting.inference import MaskPredictor

UNCHECKED, EDITED, REJECTED = "unchecked", "edited", "rejected"
_WHITE = 255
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


@dataclass(frozen=True)
class MaskFiles:
    """The mask file of each image in an output folder."""

    out: Path
    predictor: MaskPredictor

    def path(self, image: UnlabelledImage) -> Path:
        """Return where an image's masks are kept."""
        return self.out / "masks" / Path(image.name).with_suffix(".png")

    def update(self, image: UnlabelledImage) -> None:
        """Write the predicted masks, unless the file holds them already or is the user's."""
        shape, objects = self._predicted(image)
        stamp = Stamp(self.out, path := self.path(image))
        predictions, (made_from, digest) = _describe(shape, objects), stamp.read()
        if made_from == _legacy_hash(shape, objects):
            stamp.write(made_from := predictions, digest)
        if not path.exists() or (made_from != predictions and stamp.matches()):
            with atomic(path, shared=True) as draft:
                Image.fromarray(_paint(shape, objects)).save(draft)
            stamp.write(predictions)
        elif made_from != predictions:
            is_ours = np.array_equal(_read_labels(path, shape), _paint(shape, objects))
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
        stamp = Stamp(self.out, path := self.path(image))
        if stamp.matches():
            return shape, [row | {"status": UNCHECKED} for row in objects]
        labels = _object_numbers(path, _read_labels(path, shape), objects)
        made_from = stamp.read()[0].split(",")
        seen = [row for row in objects if _describe_object(row) in made_from]
        painted, numbers = _paint(shape, seen), {row["object"] for row in seen}
        return shape, [
            _corrected(row, labels, painted if row["object"] in numbers else None)
            for row in objects
            if row["object"] in numbers or (labels == row["object"]).any()
        ]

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


def _paint(shape: Shape, objects: Sequence[Row]) -> NDArray[Any]:
    """Draw each mask in its object's number. Where masks overlap, the smaller lies on top."""
    labels = np.zeros(shape, np.min_scalar_type(max((row["object"] for row in objects), default=0)))
    for row in sorted(objects, key=lambda row: -row["area"]):
        labels[decode_rle(row["mask"], shape)] = row["object"]
    return labels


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

    `painted` is the file before the edit, or None if that didn't hold this object's prediction.
    """
    predicted = decode_rle(row["mask"], (labels.shape[0], labels.shape[1]))
    mask = labels == row["object"]
    if painted is not None:
        visible = painted == row["object"]
        is_erased = visible.any() and not mask.any()
        if not is_erased:
            mask |= predicted & ~visible & (labels > 0)  # Another object still covers these.
    if np.array_equal(mask, predicted):
        return row | {"status": UNCHECKED}
    status = EDITED if mask.any() else REJECTED
    return row | {"mask": encode_rle(mask), "area": int(mask.sum()), "status": status}
