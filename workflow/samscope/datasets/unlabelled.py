"""The images that `samscope segment` is given, with their boxes from labels of any format."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.masks import Shape, bounding_box
from samscope.core.messages import warn
from samscope.core.paths import (
    LATER_OUTPUTS,
    SEGMENT_OUTPUTS,
    is_image_file,
    is_segment_folder,
    normalised_stem,
    printable,
    superseded,
    unread_format,
    walk_files,
    why_not_image,
)
from samscope.datasets.entries import Annotation, Box, ImageLabels, MaskRules, Skipped
from samscope.datasets.formats.class_names import CLASS_LISTS, survey_yolo
from samscope.datasets.formats.coco import CocoFile, find_photos
from samscope.datasets.formats.yolo import UNNAMED_CLASSES
from samscope.datasets.image_files import decode
from samscope.datasets.pairing import NO_LABELS, Pattern, pair_files
from samscope.datasets.registry import LABEL_FORMATS

UNNAMED_CLASS = "object"


class MissingBox(NamedTuple):
    """An annotation that gives no box. It holds its place, so later objects keep their numbers."""

    reason: str
    category: int = 0

    def corners(self, shape: Shape) -> list[float]:
        raise ValueError(self.reason)


@dataclass(frozen=True)
class UnlabelledImage:
    """An image to segment. `boxes` is None where there is no prompt.

    `shape` is the size that its labels state, if any, and `number` is its id in a COCO file.
    """

    name: str
    photo: Path
    boxes: Sequence[Box | MissingBox] | None = None
    shape: Any = None
    number: Any = None


@dataclass
class Batch:
    """The images to segment, the files that are left out, and the names of the classes by id.

    With `is_from_yolo`, those ids are YOLO's own numbers, which start at 0.
    """

    images: list[UnlabelledImage] = field(default_factory=list)
    left_out: list[Skipped] = field(default_factory=list)
    categories: dict[int, str] = field(default_factory=dict)
    is_from_yolo: bool = False

    def has_boxes(self) -> bool:
        return any(each.boxes for each in self.images)


def list_unlabelled(images: Path, boxes: Path | None, ignored: Path) -> Batch:
    """List the photos in `images`, each with its boxes from the file or folder `boxes`.

    An annotation that has only a mask gives the box around it. What `segment` wrote to the folder
    `ignored`, or to that of an earlier run, isn't searched.
    """
    if not images.is_dir():
        raise InputError(f"IMAGES: {images} is not a folder.")
    if boxes and not boxes.exists():
        raise InputError(f"--boxes: {boxes} doesn't exist.")
    images, labels = images.resolve(), boxes and boxes.resolve()
    ignore = _ignorer(images, labels, ignored.resolve())
    batch = _list_photos(images, ignore)
    if not batch.images:
        unread = [each for each in batch.left_out if each.reason == unread_format(each.image)]
        example = "".join(f" {each.image}: {each.reason}." for each in unread[:1])
        raise InputError(f"IMAGES: {images} holds no image that can be used.{example}")
    if labels is None:
        return batch
    if labels.is_dir():
        # YOLO's labels often lie among copies of the photos, which would pass for mask images.
        batch = _from_folder(images, labels, ignore, Pattern("boxes", "{id}.txt"))
        if not batch.has_boxes():
            batch = _from_folder(images, labels, ignore, None)
    else:
        batch = _from_coco(LABEL_FORMATS["coco"].parse(labels), images, batch)
    if not batch.has_boxes():
        example = "".join(f" {each.image}: {each.reason}." for each in batch.left_out[-1:])
        raise InputError(f"--boxes: {boxes} has no box for any image in {images}.{example}")
    batch.images.sort(key=lambda each: each.name)
    return batch


def _ignorer(images: Path, labels: Path | None, out: Path) -> Callable[[Path], bool]:
    """Return a test for the files that aren't listed: outputs, the COCO file and class lists."""

    @cache
    def is_output(path: Path) -> bool:
        if path in (images, labels):
            return False
        is_ours = (path.name in SEGMENT_OUTPUTS and path.parent == out) or (
            path.name in (*SEGMENT_OUTPUTS, *LATER_OUTPUTS) and is_segment_folder(path.parent)
        )
        return is_ours or is_output(path.parent)

    return lambda path: path == labels or path.name in CLASS_LISTS or is_output(path)


def _list_photos(folder: Path, ignore: Callable[[Path], bool]) -> Batch:
    """List the photos. Each names its mask, so no two may differ only in suffix or case."""
    batch, alike = Batch(categories={1: UNNAMED_CLASS}), defaultdict(list)
    for path in sorted(path for path in walk_files(folder) if not ignore(path)):
        name = path.relative_to(folder).as_posix()
        if printable(name) != name:
            batch.left_out.append(Skipped(printable(name), "its path isn't valid UTF-8"))
        elif is_image_file(Path(name)):
            alike[normalised_stem(name)].append(name)
        else:
            batch.left_out.append(Skipped(name, why_not_image(Path(name))))
    for all_names in alike.values():
        copies = superseded(list(map(Path, all_names)))
        batch.left_out += [Skipped(path.as_posix(), why) for path, why in copies.items()]
        names = [name for name in all_names if Path(name) not in copies]
        if len(names) == 1:
            batch.images.append(UnlabelledImage(names[0], folder / names[0]))
        else:
            why = f"{' and '.join(names)} differ only in suffix or case, so their masks would clash"
            batch.left_out += [Skipped(name, why) for name in names]
    return batch


def _from_coco(coco: CocoFile, folder: Path, photos: Batch) -> Batch:
    paths = {
        key: Path(os.path.normpath(folder / name.replace("\\", "/")))
        for key, name in find_photos(coco.file_names, folder).items()
    }
    keys = {path: key for key, path in paths.items()}
    if len(keys) < len(paths):
        raise InputError(f"{coco.path} lists one image under two ids.")
    categories = {number: name or UNNAMED_CLASS for number, name in coco.categories.items()}
    batch = Batch([], photos.left_out, categories)
    for key in sorted({*coco.images, *coco.records}):
        if key not in paths or not paths[key].is_relative_to(folder):
            name = coco.file_names.get(key, f"image id {key}")
            batch.left_out.append(Skipped(name, f"{coco.path.name} has it, but IMAGES doesn't"))
    for image in photos.images:
        try:
            if image.photo not in keys:
                raise UnusableFileError(f"{coco.path.name} doesn't name it")
            boxes = list(_boxes(coco.labels(keys[image.photo]), image.photo))
        except UnusableFileError as error:
            batch.left_out.append(Skipped(image.name, str(error)))
            continue
        about = coco.images[keys[image.photo]]
        shape = [about.get("height"), about.get("width")]
        batch.images.append(replace(image, boxes=boxes, shape=shape, number=about["id"]))
    return batch


def _from_folder(
    images: Path, folder: Path, ignore: Callable[[Path], bool], names: Pattern | None
) -> Batch:
    batch = Batch()
    classes: dict[str, list[tuple[int | None, str]]] = {}
    rules: set[str] = set()
    for entry in pair_files(images, folder, MaskRules(), mask_names=names, ignore=ignore):
        if isinstance(entry, Skipped):
            reason = entry.reason.replace(NO_LABELS, "no file of boxes has its name")
            batch.left_out.append(Skipped(entry.image, reason))
            continue
        assert entry.photo and entry.annotate
        name = entry.photo.relative_to(images).as_posix()
        try:
            labels = entry.annotate()
            boxes = list(_boxes(labels, entry.photo))
        except UnusableFileError as error:
            batch.left_out.append(Skipped(name, str(error).replace(f"{folder}/", "")))
            continue
        except InputError as error:  # Its advice names reading flags, which `segment` lacks.
            raise InputError(
                f"--boxes: it is unclear which values of {entry.example} are objects. Save the "
                "masks with 0 for the background and 1, 2, 3 and so on for the objects."
            ) from error
        batch.images.append(UnlabelledImage(name, entry.photo, boxes, labels.shape))
        batch.is_from_yolo = labels.file.suffix.lower() == ".txt"
        rules.update(labels.rules)
        classes[name] = [(x.category_id, x.category or UNNAMED_CLASS) for x in labels.annotations]
    ids = _class_ids(set(chain(*classes.values())))
    batch.categories = {number: name for (_, name), number in ids.items()}
    if batch.is_from_yolo:  # Classes that these images lack keep their places in an export.
        listed = survey_yolo(folder)["class_names"].items()
        batch.categories |= {int(key): name for key, name in listed if key.isdecimal()}
    if UNNAMED_CLASSES in rules:
        warn(f"{UNNAMED_CLASSES}.")
    for index, image in enumerate(batch.images):
        pairs = zip(image.boxes or (), classes[image.name], strict=True)
        boxes = [box._replace(category=ids[kind]) for box, kind in pairs]
        batch.images[index] = replace(image, boxes=boxes)
    return batch


def _class_ids(classes: set[tuple[int | None, str]]) -> dict[tuple[int | None, str], int]:
    """Keep the ids that classes have, and give the others the next ones in order of their names."""
    ids = {each: each[0] for each in classes if each[0] is not None}
    free = count(max(ids.values(), default=0) + 1)
    return ids | {each: next(free) for each in sorted(classes - ids.keys())}


def _boxes(labels: ImageLabels, photo: Path) -> Iterator[Box | MissingBox]:
    """Yield each annotation's box. The photo is opened only if a mask's size isn't known."""
    shape = cache(lambda: labels.shape or decode(photo).shape)
    for annotation in labels.annotations:
        box = annotation.box or _box_around_mask(annotation, shape)
        yield box._replace(category=annotation.category_id or 0)


def _box_around_mask(annotation: Annotation, shape: Callable[[], Shape]) -> Box | MissingBox:
    if annotation.mask is None:
        return MissingBox(annotation.problem)
    try:
        mask = annotation.mask(shape())
    except ValueError as error:
        return MissingBox(str(error))
    if not mask.any():
        return MissingBox("the mask is empty")
    x0, y0, x1, y1 = bounding_box(mask)
    return Box([x0, y0, x1 - x0 + 1, y1 - y0 + 1])


def check_against(image: UnlabelledImage, shape: Shape) -> None:
    """Refuse an image whose labels were made for a photo of another size."""
    stated = [str(length).removesuffix(".0") for length in image.shape or ()]
    if image.shape and all(image.shape) and stated != list(map(str, shape)):
        raise UnusableFileError(
            f"its boxes are for {stated[1]}x{stated[0]} pixels, but it has {shape[1]}x{shape[0]} "
            "(after any EXIF rotation)"
        )
