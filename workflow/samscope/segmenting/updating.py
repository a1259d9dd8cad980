"""Bringing each image's marks up to date with its boxes and the model, around the user's work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from samscope.core.errors import UnusableFileError
from samscope.core.masks import Shape, empty_rle, encode_rle
from samscope.core.messages import counted, track, warn
from samscope.core.photo_values import is_clipped
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.unlabelled import UNNAMED_CLASS, UnlabelledImage, check_against
from samscope.datasets.user_data import record_of
from samscope.methods.scores import Row
from samscope.segmenting.folder import SkippedRow, report_unusable
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.marks import (
    FOREIGN_FILE,
    MarkedObject,
    Marks,
    MaskFileError,
    read_marks,
)
from samscope.segmenting.mask_files import MaskFiles, set_aside
from samscope.segmenting.object_identity import around_users_objects, match_objects
from samscope.segmenting.photo_identity import make_way


@dataclass
class MarksUpdater:
    """Updates the marks of photos below `root`, and lists what it `skipped`."""

    files: MaskFiles
    predictor: MaskPredictor
    root: Path
    categories: Mapping[int, str]
    skipped: list[SkippedRow] = field(default_factory=list)
    _clipped: list[str] = field(default_factory=list)

    def update_all(self, images: Sequence[UnlabelledImage]) -> list[UnlabelledImage]:
        """Update each image's marks and mask file, and return the images that can be exported."""
        done = []
        for image in track(images, "segment"):
            try:
                if self._update(image):
                    self.files.synchronise(image.name)
                    done.append(image)
            except MaskFileError as error:
                self.skipped.append(report_unusable(image.name, error, self.files.out))
            except (UnusableFileError, FileNotFoundError, PermissionError) as error:
                if getattr(error, "filename", None) not in (None, str(image.photo)):
                    raise
                self.skipped.append((image.name, str(error).replace(f"{self.root}/", ""), ""))
        if self._clipped:
            warn(
                f"The range leaves {counted(len(self._clipped), 'photo')} all black or mostly "
                f"white, as {self._clipped[0]}. --range sets another."
            )
        if unlike := self.predictor.unlike:
            warn(
                f"The model's training images are unlike {counted(len(unlike), 'photo')}, such as "
                f"{unlike[0]}. Its score may not hold there, so those masks have a higher risk."
            )
        return done

    def _update(self, image: UnlabelledImage) -> bool:
        """Update an image's marks, unless none of its boxes can be used."""
        files, name, made_by = self.files, image.name, self.predictor.fingerprint
        photo = files.digest(image.photo)
        record = cache(lambda: self._record(image))
        stored = self._stored(name)
        current = stored if stored and (stored.made_by, stored.photo) == (made_by, photo) else None
        shape, pixels, nodata = (
            (current.shape, current.pixels, current.nodata)
            if current
            else (record().shape, record().digest, record().void_rle)
        )
        if stored and stored.shape != shape:
            make_way(files, name)
        check_against(image, shape)
        if not (wanted := self._wanted(image, shape)) and image.boxes:
            return False
        earlier = self._earlier(name, wanted)
        settings, known = self.predictor.settings, current.objects if current else ()
        if settings.finds_objects:
            objects = self._found(earlier, bool(current), record)
        else:
            objects = self._predicted(wanted, known, record)
        marks = Marks(shape, objects, photo, pixels, made_by, nodata=nodata)
        marks = replace(marks, finds_objects=settings.finds_objects)
        if earlier is None:
            files.write(
                name, replace(marks, file=FOREIGN_FILE if files.path(name).exists() else None)
            )
            return True
        carried = {(x.number, x.mask) for x in objects if x.is_users}
        others = [x for x in earlier.objects if (x.number, x.mask) not in carried]
        marks = self._with_users_work(name, marks, replace(earlier, objects=others))
        if nodata and (nodata != earlier.nodata or earlier.retired):
            marks = replace(marks, objects=files.outside_nodata(name, marks))
        numbers = [[(x.number, x.box) for x in each.objects] for each in (marks, earlier)]
        if marks.masks == earlier.masks and (numbers[0] == numbers[1] or earlier.painted is None):
            marks = replace(marks, file=earlier.file, painted=earlier.painted)
        else:  # No kill may leave a file whose values mean other objects than those of its marks.
            files.remove_file(name, earlier)
        if marks != stored:
            files.write(name, marks)
        return True

    def _record(self, image: UnlabelledImage) -> ImageRecord:
        """Read a photo, with its no-data pixels as the record's void."""
        pixels, nodata, value_range = self.predictor.settings.load_photo(image.photo)
        if value_range and is_clipped(pixels):
            self._clipped.append(image.name)
        void_rle = "" if nodata is None else encode_rle(nodata)
        return replace(record_of(image.name, pixels), void_rle=void_rle)

    def _stored(self, name: str) -> Marks | None:
        """Read an image's marks as they were stored. Damaged ones go with their mask file."""
        if not (path := self.files.marks_path(name)).exists():
            return None
        try:
            return read_marks(path)
        except MaskFileError as error:
            if self.files.path(name).exists():
                raise
            warn(f"{error}, so it is set aside as {set_aside(self.files.out, path)}.")
            return None

    def _earlier(self, name: str, wanted: Sequence[MarkedObject]) -> Marks | None:
        """Read an image's marks with any edit. Deleting its mask file starts the image again."""
        if not (stored := self._stored(name)):
            return None
        if stored.file is None or self.files.path(name).exists():
            numbers = {each.number for each in stored.objects}
            boxes = {_key(each) for each in stored.objects}
            new = [x for x in wanted if x.number not in numbers and _key(x) not in boxes]
            return self.files.read(name, new)
        if stored.has_users_work:
            place = set_aside(self.files.out, self.files.marks_path(name))
            warn(f"{self.files.path(name)} is gone, so it is made anew. Its marks are in {place}.")
        return None

    def _wanted(self, image: UnlabelledImage, shape: Shape) -> list[MarkedObject]:
        """Return an object with an empty mask for each box that can be used, or for each class."""
        empty, objects = empty_rle(shape), []
        if image.boxes is None:
            classes = self.categories.items()
            return [MarkedObject(n, empty, category=n, class_name=name) for n, name in classes]
        for number, box in enumerate(image.boxes, start=1):
            try:
                corners = box.corners(shape)
            except (ValueError, TypeError) as error:
                self.skipped.append((image.name, str(error), str(number)))
                continue
            kind, name = box.category, self.categories[box.category]
            objects.append(MarkedObject(number, empty, box=corners, category=kind, class_name=name))
        return objects

    def _predicted(
        self,
        wanted: Sequence[MarkedObject],
        known: Sequence[MarkedObject],
        record: Callable[[], ImageRecord],
    ) -> list[MarkedObject]:
        """Give objects the model's masks. It runs only for boxes that no `known` object has."""
        rows: dict[tuple[float, ...], Row] = {
            _key(x): {"mask": x.predicted, "predicted_iou": x.predicted_iou, "risk": x.risk}
            for x in known
            if x.predicted
        }
        missing = [each for each in wanted if _key(each) not in rows]
        if missing and self.predictor.settings.classes:
            rows |= zip(map(_key, wanted), self.predictor.find(record()), strict=True)
        elif missing:
            made = self.predictor.predict(record(), [each.box for each in missing])
            rows |= zip(map(_key, missing), made, strict=True)
        return [_with_prediction(each, rows[_key(each)]) for each in wanted]

    def _found(
        self, earlier: Marks | None, is_current: bool, record: Callable[[], ImageRecord]
    ) -> list[MarkedObject]:
        """Return the separate objects that the model finds, around those that the user checked."""
        if earlier and is_current:
            return [replace(x, class_name=self.categories[x.category]) for x in earlier.objects]
        numbers = {name: number for number, name in self.categories.items()}
        if len(numbers) == 1:  # A lone class may have been named since.
            numbers[UNNAMED_CLASS] = 1
        users = [
            replace(each, category=number, class_name=self.categories[number])
            for each in (earlier.objects if earlier and earlier.finds_objects else ())
            if each.is_users and (number := numbers.get(each.class_name))
        ]
        found = [
            _with_prediction(MarkedObject(0, "", category=n, class_name=self.categories[n]), row)
            for row in self.predictor.find(record())
            if (n := row["category"])
        ]
        return around_users_objects(users, found, record().shape)

    def _with_users_work(self, name: str, marks: Marks, earlier: Marks) -> Marks:
        """Carry each mask and status of the user's over to its object, or else set it aside."""
        # The user's found objects have been carried over, and no other mask stands for one.
        matches = {} if marks.finds_objects else match_objects(earlier, marks.objects)
        objects = [
            replace(each, mask=old.mask, status=old.status, is_in_doubt=old.is_in_doubt)
            if (old := matches.get(each.number)) and old.is_users
            else each
            for each in marks.objects
        ]
        taken = set(map(id, matches.values()))
        gone, retired = (
            [each for each in side if each.is_users and id(each) not in taken]
            for side in (earlier.objects, earlier.retired)
        )
        if gone:
            place = self.files.set_masks_aside(name, earlier.shape, gone)
            listed = ", ".join(
                f"{x.number} ({x.class_name or 'no class'}, {x.status})" for x in gone
            )
            warn(
                f"{name} no longer has the box of its earlier object {listed}. Your work on it is "
                f"in no export, and is set aside as {place}."
            )
            reason = "an object that you checked has lost its box, so its mask is in set_aside/"
            self.skipped.append((name, reason, ""))
        return replace(
            marks, objects=objects, retired=[*(gone if earlier.knows_boxes else ()), *retired]
        )


def _key(marked: MarkedObject) -> tuple[float, ...]:
    return tuple(marked.box or [marked.category])


def _with_prediction(marked: MarkedObject, row: Row) -> MarkedObject:
    mask, predicted_iou, risk = row["mask"], row["predicted_iou"], row["risk"]
    return replace(marked, mask=mask, predicted=mask, predicted_iou=predicted_iou, risk=risk)
