"""`samscope.segment`, which makes masks for a folder of images that have none."""

import shlex
import statistics
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from samscope.core.errors import DamagedFileError, InputError, setting
from samscope.core.file_io import remove_drafts
from samscope.core.messages import counted, warn
from samscope.core.paths import SEGMENT_OUTPUTS, SEGMENT_RECORD, WORK_FOLDER, is_segment_folder
from samscope.core.photo_values import PhotoRules, carried_rules
from samscope.core.stand_ins import int8_remark
from samscope.datasets.data_files import checked_reading
from samscope.datasets.photo_ranges import decide_ranges
from samscope.datasets.reading import by_reason
from samscope.datasets.unlabelled import UNNAMED_CLASS, Batch, list_unlabelled
from samscope.methods.scores import CHOICES
from samscope.models.postprocessing import Postprocessing
from samscope.segmenting.folder import Exported, SegmentFolder
from samscope.segmenting.formats import FORMATS
from samscope.segmenting.inference import MaskPredictor, Settings
from samscope.segmenting.marks import REJECTED, STATUSES
from samscope.segmenting.mask_files import MaskFiles
from samscope.segmenting.migration import lock_folder, migrate
from samscope.segmenting.photo_identity import digest_photos, follow_photos, stored_marks
from samscope.segmenting.updating import MarksUpdater
from samscope.workspace import Workspace, checked_tile, find_model


def segment(
    images: str | Path,
    out: str | Path,
    *,
    model: str | Path = "vit_b",
    boxes: str | Path | None = None,
    mask: str = "confident",
    bands: Sequence[int] | None = None,
    range: Sequence[float] | None = None,
    tile: str | int = "auto",
    format: str | Sequence[str] = (),
    threshold: float | None = None,
    min_area: int | None = None,
    class_name: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Make masks for a folder of images, as `samscope segment` does.

    A second call predicts only what is new or changed. The masks that you have checked or edited
    stay with their objects, and reach every export.

    Parameters
    ----------
    images : str or Path
        A folder of images.
    out : str or Path
        The folder for masks/, marks/, coco.json, review.csv, review.html and skipped.csv.
    model : str or Path
        A model, named as for `load_model`.
    boxes : str or Path, optional
        The objects' boxes, in any label format that `read_dataset` takes. Without them, the model
        must have been tuned with no prompt, and gives a mask for each class or each object.
    mask : {"confident", "first", "single"}
        Which of SAM's masks to take, as an audit recommends for this model. The first is nearly
        always the largest of SAM's three for ViT-B, and the smallest for ViT-H.
    bands : list of int, optional
        One or three bands of the photos to use, counted from 1. A tuned model has its own.
    range : pair of float, optional
        The values of a photo that become black and white. By default they are a tuned model's, or
        else one range is found for all the photos of more than 8 bits.
    tile : {"auto", "off"} or int
        How a large image is cut up. `auto` leaves an image of up to 1024 px whole. In a larger one,
        it gives a small box a magnified crop, and runs a model with no prompt in tiles of the size
        that it was tuned on. A number is the length of each tile or crop, in pixels.
    format : str or list of str
        "yolo", "labelme" or both, to write beside coco.json. Later calls keep them up to date.
    threshold : float, optional
        The probability from which a pixel is in a mask. By default it is the tuned model's, or 0.5.
    min_area : int, optional
        The fewest pixels that a piece of a mask needs. By default it is the tuned model's, or 0.
    class_name : str, optional
        The name of a tuned model's only class, or of boxes that have none. The default is "object".
    device : {"auto", "cpu", "cuda"}
        Where the networks run.
    precision : {"auto", "fp32", "bf16", "int8"}
        The precision in which images are encoded.

    Returns
    -------
    dict
        `review` is the table of review.csv, with the riskiest mask first. `skipped` is the table
        of skipped.csv, and `summary` is the text that the command prints.

    Examples
    --------
    >>> import samscope
    >>> result = samscope.segment("images", "segmented", boxes="masks")
    >>> list(result["review"]), len(result["review"])
    (['image', 'object', 'predicted_iou', 'risk', 'category', 'area', 'status'], 6)
    """
    images, out = Path(images).expanduser(), Path(out).expanduser()
    if mask not in CHOICES:
        raise InputError(f"mask is {mask!r}, but must be one of {', '.join(CHOICES)}.")
    tile, formats = checked_tile(tile), _checked_formats(format)
    Postprocessing().overridden(threshold, min_area)
    batch = list_unlabelled(images, Path(boxes).expanduser() if boxes else None, ignored=out)
    rules = PhotoRules.of(checked_reading({"bands": bands, "range": range}))
    workspace, weights = Workspace(out, device, precision), find_model(model)
    workspace.check()
    if not boxes and weights.tuned_for != "none":
        raise InputError(
            f"{model} needs a prompt. Give --boxes, or a --model from "
            "`samscope tune --prompt none`."
        )
    if not boxes and weights.classes:
        batch.categories = dict(enumerate(weights.classes, start=1))
    is_lone = not boxes and len(batch.categories) == 1
    for key, name in batch.categories.items():
        batch.categories[key] = (class_name or name) if is_lone or name == UNNAMED_CLASS else name
    _check_destination(out, images)
    for name, given in product(formats, filter(None, (images, boxes))):
        if Path(given).expanduser().resolve().is_relative_to(out.resolve() / name):
            raise InputError(f"--out: {given} lies in {out / name}, where the exports would go.")
    rules = carried_rules(rules, {weights.name: weights.photo_rules})
    rules = decide_ranges({image.name: image.photo for image in batch.images}, rules)
    settings = Settings(
        name=weights.name,
        model=weights.tuned or weights.source,
        base=weights.source,
        digests=[weights.sha256, weights.tuned_sha256],
        precision=workspace.precision,
        choice=mask,
        bands=rules.bands,
        ranges=rules.ranges,
        tile=tile,
        threshold=threshold and float(threshold),
        min_area=min_area and int(min_area),
        classes=() if boxes else weights.classes,
        finds_objects=weights.finds_objects and not boxes,
    )

    with lock_folder(out):
        exported = _update_folder(
            out, images.resolve(), batch, MaskPredictor(workspace, settings), formats
        )
    if exported.review.empty:
        raise InputError(f"No mask could be made or read. {out / 'skipped.csv'} says why.")
    summary = _summary(out, exported, settings)
    return {"review": exported.review, "skipped": exported.skipped, "summary": summary}


def _checked_formats(given: str | Sequence[str]) -> list[str]:
    names = {name.strip() for name in (given.split(",") if isinstance(given, str) else given)}
    for name in names - {*FORMATS, "coco"}:  # COCO is always written.
        raise InputError(f"{setting('format')} has {name!r}, but takes {' and '.join(FORMATS)}.")
    return sorted(names - {"coco"})


def _check_destination(out: Path, images: Path) -> None:
    """Refuse a folder in which someone else's files would be replaced."""
    if out.is_file() or out.resolve() == images.resolve():
        raise InputError(f"--out: {out} must be a folder of its own.")
    if not is_segment_folder(out):
        for name in (each for each in SEGMENT_OUTPUTS if (out / each).exists()):
            raise InputError(f"--out: {out / name} exists, and would be lost. Name another folder.")


def _update_folder(
    out: Path, root: Path, batch: Batch, predictor: MaskPredictor, formats: Sequence[str]
) -> Exported:
    """Bring the marks of a locked folder up to date with the photos and boxes, and export them."""
    for name in ("masks", "marks", f"{WORK_FOLDER}/written"):
        remove_drafts(out / name)
    migrate(out)
    files, settings = MaskFiles(out), predictor.settings
    stored, digests = list(stored_marks(files)), digest_photos(files, batch.images)
    if earlier := _earlier_run(out):
        known = {each.photo for each in stored} - {""}
        has_others = root != earlier.root and bool(known) and known.isdisjoint(digests.values())
        _check_same_source(earlier, settings, has_others)
        formats = sorted({*formats, *earlier.formats})
    elif (out / "masks").exists():  # The record is lost, but its exports mustn't go stale.
        formats = sorted({*formats, *(name for name in FORMATS if (out / name).is_dir())})
    folder = SegmentFolder(files, root, settings, formats, batch.categories, batch.is_from_yolo)
    folder.write_record()
    follow_photos(files, stored, root, digests, settings)
    updater = MarksUpdater(files, predictor, root, batch.categories)
    folder.images = {image.name: image.number for image in updater.update_all(batch.images)}
    folder.skipped = [*((each.image, each.reason, "") for each in batch.left_out), *updater.skipped]
    exported = folder.export()
    folder.is_finished = True
    folder.write_record()
    in_use = set(map(files.marks_path, folder.images))
    for each in stored:
        is_left_behind = each.name and each.path not in in_use and each.path.exists()
        if is_left_behind and each.has_users_work:
            warn(f"Your work in {each.path} is kept, but is in no export. skipped.csv says why.")
    return exported


def _earlier_run(out: Path) -> SegmentFolder | None:
    if not (out / SEGMENT_RECORD).exists():
        return None
    try:
        return SegmentFolder.load(out)
    except DamagedFileError as error:
        warn(f"{error}. No mask is lost by this.")
        return None


def _check_same_source(earlier: SegmentFolder, settings: Settings, has_others: bool) -> None:
    """Refuse a folder that holds masks of other photos, or from another model or choice of mask.

    A model that was tuned again into the same file counts as the same model.
    """
    out, before = earlier.files.out, earlier.settings
    is_same_file = settings.model == before.model or settings.name == before.name
    differences = {
        "other IMAGES": has_others,
        "another --model": settings.digests != before.digests and not is_same_file,
        "another --mask": settings.choice != before.choice,
    }
    for source in (name for name, differs in differences.items() if differs):
        if (out / "masks").exists():
            raise InputError(f"--out: {out} holds masks from {source}. Name another folder.")


def _summary(out: Path, exported: Exported, settings: Settings) -> str:
    """Say in words what was written, what the user has corrected, and what was skipped."""
    statuses = exported.review["status"].value_counts()
    is_object = exported.review["status"] != REJECTED
    if settings.classes:  # An empty mask says that the model found nothing.
        is_object &= exported.review["area"] > 0
    objects = counted(int(is_object.sum()), "object")
    images = counted(exported.images, "image")
    lines = [f"{out / 'masks'} has {objects} in {images}{int8_remark(settings.precision)}."]
    if checked := [f"{statuses[name]:,} {name}" for name in STATUSES[1:] if name in statuses]:
        lines.append(f"The exports follow your changes: {', '.join(checked)}.")
    for name, ious in exported.polygon_ious.items():
        if ious:
            (lowest, where), mean = min(ious), statistics.fmean(iou for iou, _ in ious)
            lines.append(
                f"The polygons in {out / name} match their masks with a mean IoU of {mean:.3f}. "
                f"The lowest is {lowest:.3f}, for {where}."
            )
    skipped = exported.skipped[["image", "object", "reason"]]
    for cases in by_reason(skipped.itertuples(index=False))[:5]:
        count = counted(len(cases), "object" if cases[0].object else "file")
        lines.append(f"Skipped {count}, as {cases[0].image}: {cases[0].reason}")
    command = shlex.join(["samscope", "review", str(out)])
    return "\n".join([*lines, f"To check and correct the masks, riskiest first, run: {command}"])
