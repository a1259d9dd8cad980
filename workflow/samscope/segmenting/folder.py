"""A folder that `segment` writes to, which `review` and `tune` can open again with no model."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from samscope.core.errors import DamagedFileError, UnusableFileError
from samscope.core.file_io import read_json, write_json
from samscope.core.images import digest_pixels
from samscope.core.masks import decode_rle, encode_rle, rle_area
from samscope.core.messages import track, warn
from samscope.core.paths import SEGMENT_RECORD, normalised_stem, printable
from samscope.core.photo_values import PhotoRules
from samscope.core.table_files import write_csv
from samscope.datasets.object_set import ImageRecord, InMemoryRecord
from samscope.datasets.user_data import USER_DATASET
from samscope.methods.scores import Row
from samscope.segmenting.exports import Exports, write_coco, write_review_page
from samscope.segmenting.formats import ImageExporter
from samscope.segmenting.inference import Settings
from samscope.segmenting.marks import REJECTED, UNCHECKED, Marks
from samscope.segmenting.mask_files import MaskFiles

REVIEW_COLUMNS = ["image", "object", "predicted_iou", "risk", "category", "area", "status"]
# An image's name, the reason, and the number of an object unless the whole image is meant.
SkippedRow: TypeAlias = tuple[str, str, str]


class Exported(NamedTuple):
    """The number of images, both tables, and the IoU that each format's polygons keep."""

    images: int
    review: pd.DataFrame
    skipped: pd.DataFrame
    polygon_ious: dict[str, list[tuple[float, str]]]


@dataclass
class SegmentFolder:
    """The mask `files` of the photos below `root`, and the `formats` to export beside COCO.

    `images` has each photo's id in a COCO file of boxes, if any, by its name. With `is_from_yolo`,
    the ids of the `categories` are YOLO's own. Until a run of `segment` `is_finished`, some marks
    may still be for earlier boxes.
    """

    files: MaskFiles
    root: Path
    settings: Settings
    formats: Sequence[str]
    categories: dict[int, str]
    is_from_yolo: bool
    images: dict[str, int | None] = field(default_factory=dict)
    skipped: Sequence[SkippedRow] = ()
    is_finished: bool = False

    @classmethod
    def load(cls, out: Path) -> Self:
        """Read a folder's record. Its photos may have moved together with it."""
        try:
            stored = read_json(path := out / SEGMENT_RECORD)
            root, nearby = Path(stored["root"]), (out.resolve() / stored["relative_root"]).resolve()
            images = dict(stored["images"])
            first = next(iter(images), "")
            return cls(
                MaskFiles(out),
                nearby if (nearby / first).exists() and not (root / first).exists() else root,
                Settings(**stored["settings"]),
                stored["formats"],
                dict(stored["categories"]),
                stored["is_from_yolo"],
                images,
                [(image, reason, number) for image, reason, number in stored["skipped"]],
                stored["is_finished"],
            )
        except (KeyError, TypeError) as error:
            raise DamagedFileError(path, error) from error

    def write_record(self) -> None:
        record = {
            "root": str(self.root),
            "relative_root": os.path.relpath(self.root, self.files.out.resolve()),
            "settings": asdict(self.settings),
            "formats": self.formats,
            "categories": list(self.categories.items()),
            "is_from_yolo": self.is_from_yolo,
            "images": list(self.images.items()),
            "skipped": self.skipped,
            "is_finished": self.is_finished,
        }
        write_json(self.files.out / SEGMENT_RECORD, record)

    def read(self, name: str) -> Marks:
        """Return an image's marks, provided that its photo is still the one that they are of."""
        marks = self.files.read(name)
        if not (photo := self.root / name).exists():
            raise UnusableFileError(f"{photo} is gone")
        if marks.photo not in ("", self.files.digest(photo)):
            raise UnusableFileError(f"{photo} has changed since its masks were made")
        return marks

    def export(self) -> Exported:
        """Bring each image's mask file up to date, and derive every other file from the marks."""
        out, exports = self.files.out, Exports(self.files.out)
        exporter = ImageExporter(
            exports, self.root, self.settings, self.formats, self.categories, self.is_from_yolo
        )
        done, rows, skipped = {}, [], list(self.skipped)
        for name in track(self.images, "export"):
            try:
                self.read(name)
                exporter.write(name, marks := self.files.synchronise(name))
            except UnusableFileError as error:
                skipped.append(report_unusable(name, error, out, self.root))
                continue
            done[name] = self.images[name], marks.shape
            rows += review_rows(name, marks)
        exporter.finish()
        skipped = [row for row in skipped if row[0] not in exporter.sidecars]
        table = pd.DataFrame(
            sorted([*skipped, *self._other_mask_files()]), columns=["image", "reason", "object"]
        )
        write_csv(out / "skipped.csv", table)
        review = pd.DataFrame(riskiest_first(rows), columns=REVIEW_COLUMNS)
        if len(review) or (out / "coco.json").exists():  # Earlier exports mustn't stay as they are.
            with exports.replacing("coco.json") as path:
                precision = self.settings.precision
                write_coco(path, done, self.categories, self.is_from_yolo, self.files, precision)
            with exports.replacing("review.csv") as path:
                write_csv(path, review)
            write_review_page(out / "review.html", review, self.root, self.settings, self.files)
        return Exported(len(done), review, table, exporter.ious)

    def checked_records(
        self, prompt: str, rules: PhotoRules | None = None
    ) -> Iterator[ImageRecord]:
        """Yield each image whose masks a person has all checked, without its rejected objects.

        A rejected mask was wrong, which doesn't say that nothing is there. So with no prompt, where
        all else counts as background, an image that has one is left out. But a rejected object that
        the model found only becomes void. The photos are read by the `rules` of the data set that
        they join, and otherwise as they were for `segment`.
        """
        own = PhotoRules(self.settings.bands, self.settings.ranges)
        settings = replace(self.settings, **asdict(rules.over(own) if rules else own))
        lacking_a_box = {image for image, _, number in self.skipped if number}
        for image in track(self.images, f"read {self.files.out}"):
            try:
                marks = self.read(image)
            except UnusableFileError as error:
                warn(f"{error}. Tuning leaves it out.")
                continue
            if any(each.is_in_doubt for each in marks.objects):
                warn(
                    f"Nothing shows that a person checked {self.files.path(image)}, so tuning "
                    "leaves it out. To use it, accept its masks in `samscope review`."
                )
                continue
            rejected = [each.mask for each in marks.objects if each.status == REJECTED]
            is_complete = marks.kept and image not in lacking_a_box
            is_complete = is_complete and (marks.finds_objects or not rejected)
            kept = [each for each in marks.kept if rle_area(each.mask, marks.shape)]
            is_usable = is_complete if prompt == "none" else kept
            if is_usable and all(each.status != UNCHECKED for each in marks.objects):
                load = partial(settings.read_photo, self.root / image)
                name = f"{self.files.out.name}/{image}"
                yield InMemoryRecord(
                    *(USER_DATASET, name, name, *marks.shape),
                    digest=digest_pixels(load()),
                    void_rle=_void(marks, rejected if marks.finds_objects else []),
                    categories=[each.class_name for each in kept],
                    objects=[str(each.number) for each in kept],
                    object_rles=[each.mask for each in kept],
                    load=load,
                )

    def _other_mask_files(self) -> Iterator[SkippedRow]:
        """List each file in masks/ that belongs to no photo."""
        known = set(map(self.files.path, self.images))
        explained = {normalised_stem(image) for image, _, number in self.skipped if not number}
        explained -= set(map(normalised_stem, self.images))
        for path in (folder := self.files.out / "masks").rglob("[!.]*"):
            name = printable(path.relative_to(folder).as_posix())
            if path.is_file() and path not in known and normalised_stem(name) not in explained:
                reason = "it is in no export, since no segmented photo has this mask file"
                yield f"masks/{name}", reason, ""


def _void(marks: Marks, unknown: Sequence[str]) -> str:
    """Join an image's no-data pixels with these masks, as run lengths."""
    masks = [decode_rle(each, marks.shape) for each in (marks.nodata, *unknown) if each]
    return encode_rle(reduce(np.logical_or, masks)) if masks else ""


def review_rows(name: str, marks: Marks) -> list[Row]:
    """Return an image's rows of review.csv."""
    return [
        {
            "image": name,
            "object": each.number,
            "predicted_iou": each.predicted_iou,
            "risk": each.risk,
            "category": each.class_name,
            "area": rle_area(each.mask, marks.shape),
            "status": each.status,
        }
        for each in marks.objects
    ]


def riskiest_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row["risk"])


def report_unusable(name: str, error: UnusableFileError, *folders: Path) -> SkippedRow:
    """Warn that an image is left out, and return its row, with paths within these folders."""
    warn(
        f"{error}. So {name} is in no export. Mend the file, or delete the mask file to start "
        "again, and run `samscope segment`."
    )
    reason = str(error)
    for folder in folders:
        reason = reason.replace(f"{folder}/", "")
    return name, reason, ""
