"""Opening a folder of `segment`, and converting one whose marks have format 1 or don't exist.

Such a folder spreads what is known of an object over its marks, the stamp of its mask file, a cache
of predictions, an index and the exports. Any of those may have been deleted.
"""

import gzip
import json
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.errors import DamagedFileError, InputError, UnusableFileError
from samscope.core.file_io import read_json
from samscope.core.hashing import stable_hash
from samscope.core.masks import Shape, empty_rle, encode_rle
from samscope.core.messages import track
from samscope.core.paths import SEGMENT_RECORD, WORK_FOLDER, is_segment_folder
from samscope.datasets.entries import Box
from samscope.methods.scores import Row
from samscope.segmenting.exports import Stamp
from samscope.segmenting.folder import SegmentFolder
from samscope.segmenting.inference import Settings
from samscope.segmenting.marks import (
    EDITED,
    FOREIGN_FILE,
    REJECTED,
    UNCHECKED,
    MarkedObject,
    Marks,
    MaskFileError,
    read_marks,
)
from samscope.segmenting.mask_files import MaskFiles, masks_in, read_labels
from samscope.workspace import Workspace

_UNREADABLE = (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error)


def lock_folder(out: Path) -> AbstractContextManager[None]:
    refusal = f"Another run of segment or review is still working in {out}."
    return Workspace(out).lock("segment", refusal)


def open_folder(out: Path) -> SegmentFolder:
    """Open a folder as `segment` left it, in this release or an earlier one."""
    if not is_segment_folder(out):
        raise InputError(f"{out} isn't a folder that `samscope segment` made.")
    if not (out / SEGMENT_RECORD).exists():
        with lock_folder(out):
            migrate(out)
    again = "Run `samscope segment` on it again, which keeps your corrections."
    try:
        folder = SegmentFolder.load(out)
    except DamagedFileError as error:
        raise InputError(f"Nothing in {out} says where its photos are. {again}") from error
    if not folder.is_finished:
        raise InputError(f"The last run of `samscope segment` on {out} didn't finish. {again}")
    if not folder.root.is_dir():
        raise InputError(f"The photos of {out} are no longer in {folder.root}. {again}")
    return folder


def migrate(out: Path) -> None:
    """Give each mask file of a locked folder marks of today's format, and the folder its record."""
    if (out / SEGMENT_RECORD).exists() or not (out / "masks").is_dir():
        return
    earlier, files = _EarlierFolder(out), MaskFiles(out)
    names = {files.path(name): name for name in earlier.images}
    for path in track(sorted((out / "masks").rglob("[!.]*.png")), f"upgrade {out}"):
        name = names.get(path, path.relative_to(out / "masks").as_posix())
        with suppress(MaskFileError):  # It is reported when the image is used.
            if marks := earlier.marks(name):
                files.write(name, marks)
    for name in earlier.images:
        if (link := out / "yolo/images" / name).is_symlink():
            Stamp(out, link).write()  # So the next export may replace it.
    if folder := earlier.folder():
        _record_nodata(folder)
        folder.write_record()
        shutil.rmtree(out / WORK_FOLDER / "masks", ignore_errors=True)
        for name in ("index.json", "segment.json"):
            (out / WORK_FOLDER / name).unlink(missing_ok=True)


def _record_nodata(folder: SegmentFolder) -> None:
    """Add the no-data pixels to the marks of each photo that has some, which only a TIFF can."""
    for name in (each for each in folder.images if each.lower().endswith((".tif", ".tiff"))):
        with suppress(UnusableFileError):  # It is reported when the image is used.
            marks, nodata = folder.read(name), folder.settings.load_photo(folder.root / name).nodata
            if nodata is not None:
                marks = replace(marks, nodata=encode_rle(nodata))
                objects = folder.files.outside_nodata(name, marks)
                folder.files.write(name, marks.with_objects(objects))


class _EarlierFolder:
    """What is left of an earlier release's records. Each is empty if it can't be read."""

    def __init__(self, out: Path) -> None:
        self._out, self._files = out, MaskFiles(out)
        self._origin, self._index = (
            _record(out / WORK_FOLDER / name) for name in ("segment.json", "index.json")
        )
        self._root = self._index.get("root") or self._origin.get("images")
        self._boxes = {name: boxes for name, boxes, *_ in self._index.get("images", ())}
        self.images: dict[str, int | None] = {}
        self._categories: dict[int, str] = {}
        self._exported: dict[str, Marks] = {}
        with suppress(*_UNREADABLE):
            self._read_coco()
        if self._index:
            self.images = {name: number for name, *_, number in self._index["images"]}
            self._categories = dict(self._index["categories"])

    def folder(self) -> SegmentFolder | None:
        """Return the folder, if it is known where its photos are and which model made it."""
        origin, index, name = self._origin, self._index, "An earlier run's model"
        if index:
            settings = Settings(**index["settings"])
        elif origin.keys() >= {"images", "weights", "mask"}:
            settings = Settings(name, "", "vit_b", origin["weights"], "auto", origin["mask"])
        else:
            return None
        rows = self._table("skipped.csv", "reason")
        skipped = [(row["image"], row["reason"], row.get("object", "")) for row in rows]
        left_out = {image for image, _, number in skipped if not number}
        images = {
            image: number
            for image, number in self.images.items()
            if image not in left_out and self._files.path(image).exists()
        }
        return SegmentFolder(
            self._files,
            Path(self._root or ""),
            settings,
            index.get("formats") or origin.get("formats", []),
            self._categories,
            index.get("is_from_yolo", False),
            images,
            skipped,
            is_finished=bool(images),
        )

    def marks(self, name: str) -> Marks | None:
        """Gather an image's marks, unless nothing is known of its file or that has been done."""
        made_from, digest = Stamp(self._out, self._files.path(name)).read()
        predicted, exported = self._predictions(made_from), self._exported.get(name)
        if (path := self._files.marks_path(name)).exists():
            marks = read_marks(path)
            if marks.made_by or marks.knows_boxes or any(x.class_name for x in marks.objects):
                return None
        elif predicted and not (exported and exported.masks.keys() - predicted.masks.keys()):
            marks = replace(predicted, file=digest)
        elif exported:
            is_foreign = digest == FOREIGN_FILE
            objects = [
                replace(each, is_in_doubt=is_foreign and each.is_users)
                for each in (*exported.objects, *self._rejected(name, exported))
            ]
            marks = replace(exported, objects=objects, file=digest if is_foreign else "")
        elif digest == self._files.file_digest(name):
            labels = read_labels(self._files.path(name))
            objects = [MarkedObject(*pair) for pair in masks_in(labels).items()]
            marks = Marks((labels.shape[0], labels.shape[1]), objects, file=digest)
        else:
            return None
        by_number = {each.number: each for each in predicted.objects} if predicted else {}
        objects = [
            self._described(name, each, by_number.get(each.number), marks.shape)
            for each in sorted(marks.objects, key=lambda each: each.number)
        ]
        if digest != self._files.file_digest(name):
            objects = _with_doubts(objects, marks.shape, made_from)
        photo = marks.photo or self._photo(name)
        return replace(
            marks, objects=objects, photo=photo, knows_boxes=self._knows_boxes(name, objects)
        )

    def _described(
        self, name: str, marked: MarkedObject, predicted: MarkedObject | None, shape: Shape
    ) -> MarkedObject:
        """Add an object's box, its class and the model's mask, as far as they are known."""
        with suppress(KeyError, ValueError):
            row = self._review[name][marked.number]
            ids = {class_name: key for key, class_name in self._categories.items()}
            marked = replace(
                marked,
                risk=float(row["risk"]),
                predicted_iou=float(row["predicted_iou"]),
                category=ids.get(row["category"], marked.category),
            )
        if predicted:
            risk, iou = predicted.risk, predicted.predicted_iou
            marked = replace(marked, predicted=predicted.mask, risk=risk, predicted_iou=iou)
        elif marked.status not in (EDITED, REJECTED):
            marked = replace(marked, predicted=marked.mask)
        with suppress(LookupError, TypeError, ValueError):
            box = Box(*self._boxes[name][marked.number - 1])
            marked = replace(marked, box=box.corners(shape), category=box.category)
        return replace(marked, class_name=self._categories.get(marked.category, ""))

    def _knows_boxes(self, name: str, objects: Sequence[MarkedObject]) -> bool:
        """Tell whether the index has the boxes that the objects were predicted from.

        It has those of the last run, whose risks differ from the objects' if the boxes changed.
        """
        if name not in self._boxes:
            return False
        rows = self._review.get(name, {})
        return self._boxes[name] is None or all(
            each.box and each.number in rows and rows[each.number]["risk"] == each.risk
            for each in objects
        )

    def _photo(self, name: str) -> str:
        """Return the digest of an image's photo as it was recorded, or else as it is."""
        if recorded := self._origin.get("photos", {}).get(name):
            return str(recorded)
        is_there = self._root and name in self.images and Path(self._root, name).is_file()
        return self._files.digest(Path(self._root or "", name)) if is_there else ""

    def _rejected(self, name: str, exported: Marks) -> Iterator[MarkedObject]:
        """Yield the objects that COCO lacks because they were erased."""
        for number, row in self._review.get(name, {}).items():
            if row.get("status") == REJECTED and number not in exported.masks:
                yield MarkedObject(number, empty_rle(exported.shape), REJECTED)

    def _read_coco(self) -> None:
        coco, objects = json.loads((self._out / "coco.json").read_bytes()), defaultdict(list)
        for row in coco["annotations"]:
            mask, status = row["segmentation"]["counts"], row.get("status", UNCHECKED)
            marked = MarkedObject(row["object"], mask, status, category=row["category_id"])
            objects[row["image_id"]].append(marked)
        for image in coco["images"]:
            self.images[name := image["file_name"]] = image["id"]
            self._exported[name] = Marks((image["height"], image["width"]), objects[image["id"]])
        self._categories = {each["id"]: each["name"] for each in coco["categories"]}

    @cached_property
    def _review(self) -> dict[str, dict[int, Row]]:
        """Return the rows of the table for review, by image and object."""
        columns = ["image", "object", "predicted_iou", "risk", "category", "area", "status"]
        rows = [dict(zip(columns, row, strict=True)) for row in self._index.get("review", ())]
        by_image: dict[str, dict[int, Row]] = defaultdict(dict)
        with suppress(KeyError, ValueError):
            for row in rows or self._table("review.csv", "risk"):
                by_image[row["image"]][int(row["object"])] = row
        return dict(by_image)

    def _table(self, name: str, column: str) -> list[Row]:
        """Read one of our CSV files, without the apostrophes that guard its text."""
        with suppress(*_UNREADABLE):
            table = pd.read_csv(self._out / name, dtype=str, keep_default_na=False)
            if {"image", column} <= set(table):
                rows = table.replace(r"^'(?=[=+@-])", "", regex=True).to_dict("records")
                return [row for row in rows if not row["image"].startswith("masks/")]
        return []

    @cached_property
    def _cache(self) -> dict[str, Path]:
        """Return the file of each image's cached predictions, by what a stamp would say of them."""
        paths: dict[str, Path] = {}
        for path in (self._out / WORK_FOLDER / "masks").glob("*.json.gz"):
            with suppress(*_UNREADABLE):
                marks = _read_predictions(path)
                paths |= dict.fromkeys(_stamp_texts(marks.shape, marks.objects), path)
        return paths

    def _predictions(self, made_from: str) -> Marks | None:
        return _read_predictions(self._cache[made_from]) if made_from in self._cache else None


def _record(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except DamagedFileError:
        return {}


def _read_predictions(path: Path) -> Marks:
    about, *rows = json.loads(gzip.decompress(path.read_bytes()))
    objects = [
        MarkedObject(
            row["object"],
            row["mask"],
            **{key: row[key] for key in ("category", "predicted_iou", "risk")},
        )
        for row in rows
        if "mask" in row
    ]
    return Marks((about["shape"][0], about["shape"][1]), objects)


def _stamp_texts(shape: Shape, objects: Sequence[MarkedObject]) -> tuple[str, str]:
    """Describe predictions as stamps do: by one hash of all, or by a hash for each object."""
    pairs = [(each.number, each.mask) for each in objects]
    each_hash = (f"{number}:{stable_hash(mask)}" for number, mask in pairs)
    return str(stable_hash(str([list(shape), pairs]))), ",".join(
        ["{}:{}".format(*shape), *each_hash]
    )


def _with_doubts(
    objects: Sequence[MarkedObject], shape: Shape, made_from: str
) -> list[MarkedObject]:
    """Doubt each unchecked mask that isn't the prediction which its file's stamp has.

    A mask of an edited file was called unchecked whenever its prediction had changed since.
    """
    whole, by_object = _stamp_texts(shape, objects)
    if made_from in ("", whole):
        return list(objects)
    stamped = dict(part.split(":") for part in made_from.split(",")[1:])
    hashes = dict(part.split(":") for part in by_object.split(",")[1:])
    return [
        replace(each, is_in_doubt=True)
        if each.status == UNCHECKED
        and (not stamped or stamped.get(key := str(each.number), hashes[key]) != hashes[key])
        else each
        for each in objects
    ]
