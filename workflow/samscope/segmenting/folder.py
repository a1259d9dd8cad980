"""A folder that `segment` writes to, which `review` and `tune` can open again."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from samscope.core.errors import DamagedFileError, InputError, UnusableFileError
from samscope.core.file_io import read_json, write_json
from samscope.core.images import digest_pixels
from samscope.core.messages import track, warn
from samscope.core.paths import WORK_FOLDER, is_segment_folder, printable
from samscope.core.table_files import write_csv
from samscope.datasets.entries import Box, Skipped
from samscope.datasets.image_files import read_photo
from samscope.datasets.object_set import ImageRecord, InMemoryRecord
from samscope.datasets.unlabelled import Batch, MissingBox, UnlabelledImage
from samscope.datasets.user_data import USER_DATASET
from samscope.segmenting.exports import REVIEW_COLUMNS, Exports, write_coco, write_review_page
from samscope.segmenting.formats import ImageExporter
from samscope.segmenting.inference import MaskPredictor, Settings
from samscope.segmenting.mask_files import REJECTED, UNCHECKED, MaskFiles
from samscope.workspace import Workspace

# It spares `review` from listing the photos and parsing their labels again.
INDEX = f"{WORK_FOLDER}/index.json"
_UNPAINTED = "its box is newer than your edit of the mask file, in which it isn't painted"


class Exported(NamedTuple):
    """The number of images, both tables, and the IoU that each format's polygons keep."""

    images: int
    review: pd.DataFrame
    skipped: pd.DataFrame
    polygon_ious: dict[str, list[tuple[float, str]]]


@dataclass
class SegmentFolder:
    """The photos below `root`, their mask `files`, and the `formats` to export beside COCO."""

    root: Path
    batch: Batch
    files: MaskFiles
    formats: Sequence[str]

    @classmethod
    def open(cls, out: Path, device: str = "auto") -> tuple[Self, pd.DataFrame]:
        """Open a folder as `segment` left it, and return it with its table for review."""
        if not is_segment_folder(out):
            raise InputError(f"{out} isn't a folder that `samscope segment` made.")
        again = "Run `samscope segment` on it again, which keeps your corrections."
        try:
            index = read_json(out / INDEX)
        except DamagedFileError as error:
            raise InputError(f"{out} has no list of its masks that can be read. {again}") from error
        if not (root := Path(index["root"])).is_dir():
            raise InputError(f"The photos of {out} are no longer in {root}. {again}")
        images = [
            UnlabelledImage(name, root / name, boxes and list(map(_as_box, boxes)), shape, number)
            for name, boxes, shape, number in index["images"]
        ]
        left_out, categories = [Skipped(*x) for x in index["left_out"]], dict(index["categories"])
        settings = Settings(**index["settings"])
        predictor = MaskPredictor(Workspace(out, device, settings.precision), settings)
        batch = Batch(images, left_out, categories, index["is_from_yolo"])
        folder = cls(root, batch, MaskFiles(out, predictor), index["formats"])
        return folder, pd.DataFrame(index["review"], columns=REVIEW_COLUMNS)

    def export(self) -> Exported:
        """Bring each image's mask file up to date, and derive every other file from those."""
        out, exports = self.files.out, Exports(self.files.out)
        exporter = ImageExporter(exports, self.batch, self.formats)
        done, review, skipped = self._update_all(exporter)
        exporter.finish()
        write_csv(out / "skipped.csv", skipped)
        if len(review) or (out / "coco.json").exists():  # Earlier exports mustn't stay as they are.
            with exports.replacing("coco.json") as path:
                write_coco(path, done, self.batch, self.files)
            with exports.replacing("review.csv") as path:
                write_csv(path, review)
            write_review_page(out / "review.html", review, done, self.files)
        self._write_index(review)
        return Exported(len(done), review, skipped, exporter.ious)

    def checked_records(self, prompt: str) -> Iterator[ImageRecord]:
        """Yield each image whose masks a person has all checked, without its rejected objects.

        A rejected mask was wrong, which doesn't say that nothing is there. So with no prompt, where
        all else counts as background, an image that has one is left out.
        """
        for image in track(self.batch.images, f"read {self.files.out}"):
            if not self.files.is_changed(image):
                continue
            try:
                shape, objects = self.files.read(image)
            except UnusableFileError as error:
                warn(f"{error}. Tuning leaves it out.")
                continue
            if self.files.is_in_doubt(image):
                warn(
                    f"Nothing shows that a person checked {self.files.path(image)} for this photo, "
                    "so tuning leaves it out. To use it, accept its masks in `samscope review`."
                )
                continue
            kept = [row for row in objects if row["status"] != REJECTED]
            is_complete = len(kept) == (1 if image.boxes is None else len(image.boxes))
            kept = [row for row in kept if row["area"]]
            is_usable = is_complete if prompt == "none" else kept
            if is_usable and all(row["status"] != UNCHECKED for row in objects):
                load = partial(read_photo, image.photo, self.files.predictor.settings.bands)
                name = f"{self.files.out.name}/{image.name}"
                yield InMemoryRecord(
                    *(USER_DATASET, name, name, *shape),
                    digest=digest_pixels(load()),
                    objects=[str(row["object"]) for row in kept],
                    object_rles=[row["mask"] for row in kept],
                    load=load,
                )

    def _update_all(
        self, exporter: ImageExporter
    ) -> tuple[list[UnlabelledImage], pd.DataFrame, pd.DataFrame]:
        """Update and export each image. Return those images, and the review and skipped tables."""
        files, done, review, unusable = self.files, [], [], []
        skipped = [(each.image, each.reason, "") for each in self.batch.left_out]
        for image in track(self.batch.images, "segment"):
            try:
                _, *rows = files.predictor.rows(image)
            except (UnusableFileError, FileNotFoundError, PermissionError) as error:
                if getattr(error, "filename", None) not in (None, str(image.photo)):
                    raise
                if files.is_changed(image):
                    warn(f"{error}. So your changes to {files.path(image)} are in no export.")
                skipped.append((image.name, str(error).replace(f"{self.root}/", ""), ""))
                continue
            skipped += [
                (image.name, x["skipped"], str(x["object"])) for x in rows if "skipped" in x
            ]
            if rows and not any("mask" in row for row in rows):
                continue
            try:
                files.update(image)
                shape, objects = files.read(image)
            except UnusableFileError as error:
                warn(f"{error}. It is in no export until you mend it, or delete it to start again.")
                skipped.append((image.name, str(error).replace(f"{files.out}/", ""), ""))
                unusable.append(image)
                continue
            done.append(image)
            exporter.write(image, shape, [row for row in objects if row["status"] != REJECTED])
            unpainted = {x["object"] for x in rows if "mask" in x} - {x["object"] for x in objects}
            skipped += [(image.name, _UNPAINTED, str(number)) for number in sorted(unpainted)]
            for row in objects:
                row |= {"image": image.name, "category": self.batch.categories[row["category"]]}
                review.append([row[column] for column in REVIEW_COLUMNS])
        reason = "it is in no export, since no segmented photo has this mask file"
        skipped += [(name, reason, "") for name in self._other_mask_files([*done, *unusable])]
        worst_first = pd.DataFrame(review, columns=REVIEW_COLUMNS).sort_values(
            "risk", ascending=False, kind="stable", ignore_index=True
        )
        return (
            done,
            worst_first,
            pd.DataFrame(sorted(skipped), columns=["image", "reason", "object"]),
        )

    def _other_mask_files(self, images: Sequence[UnlabelledImage]) -> Iterator[str]:
        """Name each file in masks/ that belongs to none of these images."""
        known = set(map(self.files.path, images))
        for path in (self.files.out / "masks").rglob("[!.]*"):
            if path.is_file() and path not in known:
                yield printable(path.relative_to(self.files.out).as_posix())

    def _write_index(self, review: pd.DataFrame) -> None:
        batch = self.batch
        index = {
            "root": str(self.root),
            "settings": asdict(self.files.predictor.settings),
            "formats": self.formats,
            "images": [[each.name, each.boxes, each.shape, each.number] for each in batch.images],
            "left_out": [[each.image, each.reason] for each in batch.left_out],
            "categories": list(batch.categories.items()),
            "is_from_yolo": batch.is_from_yolo,
            "review": np.asarray(review, object).tolist(),
        }
        write_json(self.files.out / INDEX, index)


def _as_box(fields: list) -> Box | MissingBox:
    return Box(*fields) if len(fields) == len(Box._fields) else MissingBox(*fields)
