"""Images that have no masks yet, with any boxes from a COCO file or from YOLO's."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.files import walk_files
from samscope.core.masks import Shape
from samscope.core.paths import SEGMENT_RECORD, printable
from samscope.datasets.entries import Skipped
from samscope.datasets.formats.class_names import read_class_names
from samscope.datasets.formats.coco import find_photos, parse_coco
from samscope.datasets.formats.mask_images import MAX_OBJECTS
from samscope.datasets.pairing import is_image_file, plain

_OTHER_BOXES = "--boxes takes one such file, or a folder of YOLO's .txt files"


class GivenBox(NamedTuple):
    """`numbers` are as its file has them, and checked only once the image's size is known."""

    numbers: Any
    category: int
    is_yolo: bool = False

    def corners(self, shape: Shape) -> list[float]:
        """(x0, y0, x1, y1) with inclusive indices, cut off at the frame."""
        values, size = np.asarray(self.numbers, float), np.array(shape[::-1])
        if self.is_yolo and not (np.abs(values[:4] - 0.5) <= 1).all():
            raise ValueError("its numbers aren't shares of the image's size, as YOLO's are")
        # After a box may come a confidence and an id, or a pose's points with their visibility.
        is_outline = len(values) > 6 or (len(values) == 6 and values[5] < 1)
        if self.is_yolo and is_outline and values.max() < 1.5:
            points = values[: len(values) // 2 * 2].reshape(-1, 2) * size
            start, end = points.min(axis=0), points.max(axis=0)
        elif self.is_yolo and len(values) >= 4:
            start, end = ((values[:2] + side * values[2:4] / 2) * size for side in (-1, 1))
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
class UnlabelledImage:
    """`boxes` is None where there is no prompt. `shape` and `number` are from a COCO file."""

    name: str
    photo: Path
    boxes: Sequence[GivenBox] | None = None
    shape: Any = None
    number: Any = None


@dataclass
class Batch:
    images: list[UnlabelledImage] = field(default_factory=list)
    left_out: list[Skipped] = field(default_factory=list)
    categories: dict[int, str] = field(default_factory=dict)


def list_unlabelled(images: Path, boxes: Path | None, ignored: Path) -> Batch:
    """Nothing is read from the folder `ignored`, or from that of an earlier run."""
    if not images.is_dir():
        raise InputError(f"IMAGES: {images} is not a folder.")
    if boxes and not boxes.exists():
        raise InputError(f"--boxes: {boxes} doesn't exist.")
    batch, images = Batch(), images.resolve()
    photos = _photos(images, boxes and boxes.resolve(), ignored.resolve(), batch.left_out)
    if not photos:
        raise InputError(f"IMAGES: {images} holds no image that can be used.")
    if boxes is None:
        batch.images, batch.categories = (
            [UnlabelledImage(*each) for each in photos.items()],
            {1: "object"},
        )
        return batch
    found = (
        _from_yolo(photos, boxes, batch)
        if boxes.is_dir()
        else _from_coco(photos, images, boxes, batch)
    )
    batch.images = sorted(found, key=lambda each: each.name)
    if not any(each.boxes for each in batch.images):
        example = "".join(f" {each.image}: {each.reason}." for each in batch.left_out[-1:])
        raise InputError(f"--boxes: {boxes} has no box for any image in {images}.{example}")
    return batch


def _photos(
    folder: Path, boxes: Path | None, ignored: Path, left_out: list[Skipped]
) -> dict[str, Path]:
    """Each will give a mask of its own name, so no two may differ only in suffix or case."""

    @cache
    def is_output(below: Path) -> bool:
        return folder / below == ignored or (folder / below / SEGMENT_RECORD).exists()

    alike = defaultdict(list)
    for path in sorted(walk_files(folder)):
        name = (relative := path.relative_to(folder)).as_posix()
        is_label = boxes and path.is_relative_to(boxes) and path.suffix in (".txt", ".json")
        if is_label or any(map(is_output, relative.parents[:-1])):
            continue
        if printable(name) != name:
            left_out.append(Skipped(printable(name), "its path isn't valid UTF-8"))
        elif is_image_file(relative):
            alike[_stem(name)].append(name)
        else:
            left_out.append(Skipped(name, "it is hidden, or not an image file"))
    for names in (each for each in alike.values() if len(each) > 1):
        why = f"{' and '.join(names)} differ only in suffix or case, so their masks would clash"
        left_out += [Skipped(name, why) for name in names]
    return {names[0]: folder / names[0] for names in alike.values() if len(names) == 1}


def _from_coco(
    photos: Mapping[str, Path], folder: Path, file: Path, batch: Batch
) -> Iterator[UnlabelledImage]:
    coco = parse_coco(file, _OTHER_BOXES)
    found = {
        key: name.replace("\\", "/") for key, name in find_photos(coco.file_names, folder).items()
    }
    keys = {os.path.normpath(folder / name): key for key, name in found.items()}
    if len(keys) < len(found):
        raise InputError(f"{file} lists one image under two ids.")
    numbers = _numbered(
        {*coco.classes, *(_category(x) for of in coco.records.values() for x in of)}
    )
    batch.categories = {
        number: coco.classes.get(key, key or "object") for key, number in numbers.items()
    }
    batch.left_out += [
        Skipped(
            coco.file_names.get(key, f"image id {key}"), f"{file.name} has it, but IMAGES doesn't"
        )
        for key in sorted({*coco.images, *coco.records})
        if key not in found
        or not Path(os.path.normpath(folder / found[key])).is_relative_to(folder)
    ]
    for name, photo in photos.items():
        if (key := keys.get(str(photo))) is None:
            batch.left_out.append(Skipped(name, f"{file.name} doesn't name it"))
            continue
        about = coco.images[key]
        boxes = [
            GivenBox(each.get("bbox") or [], numbers[_category(each)]) for each in coco.records[key]
        ]
        yield UnlabelledImage(
            name, photo, boxes, [about.get("height"), about.get("width")], about["id"]
        )


def _category(record: Mapping[str, Any]) -> str:
    return str(record.get("category_id", ""))


def _numbered(keys: set[str]) -> dict[str, int]:
    """Ids keep their numbers, if they are all numbers."""
    if all(key.isdecimal() for key in keys):
        return {key: int(key) for key in sorted(keys, key=int)}
    return {key: number for number, key in enumerate(sorted(keys), start=1)}


def _from_yolo(photos: Mapping[str, Path], folder: Path, batch: Batch) -> Iterator[UnlabelledImage]:
    names = read_class_names(folder.resolve(), of_outlines=True)
    files = {
        _stem(path.relative_to(folder).as_posix()): path
        for path in walk_files(folder)
        if path.suffix.lower() == ".txt" and path.name != "classes.txt"
    }
    for name, photo in photos.items():
        try:
            boxes = _yolo_boxes(files.pop(_stem(name), None))
        except UnusableFileError as error:
            batch.left_out.append(Skipped(name, str(error)))
            continue
        for box in boxes:
            batch.categories[box.category] = names.get(str(box.category), str(box.category))
        yield UnlabelledImage(name, photo, boxes)
    batch.left_out += [
        Skipped(printable(path.name), "no image has its name") for path in sorted(files.values())
    ]


def _yolo_boxes(path: Path | None) -> list[GivenBox]:
    if path is None:
        raise UnusableFileError("no file of boxes has its name")
    try:
        rows = [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines()]
        return [
            GivenBox(list(map(float, numbers)), int(float(kind)), is_yolo=True)
            for kind, *numbers in filter(None, rows)
        ]
    except (ValueError, OverflowError) as error:
        raise UnusableFileError(f"{path.name} isn't a YOLO label file: {error}") from error


def check_against(image: UnlabelledImage, shape: Shape) -> None:
    if len(image.boxes or ()) > MAX_OBJECTS:
        raise UnusableFileError(f"it has more than {MAX_OBJECTS:,} boxes")
    stated = [str(length).removesuffix(".0") for length in image.shape or ()]
    if image.shape and all(image.shape) and stated != list(map(str, shape)):
        raise UnusableFileError(
            f"its boxes are for {stated[1]}x{stated[0]} pixels, but it has {shape[1]}x{shape[0]} "
            "(after any EXIF rotation)"
        )


def _stem(name: str) -> str:
    return plain(name.removesuffix(Path(name).suffix))
