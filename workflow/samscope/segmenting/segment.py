"""`samscope.segment`, which makes masks for a folder of images that have none."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.errors import DamagedFileError, InputError, UnusableFileError
from samscope.core.file_io import read_json, remove_drafts, write_json
from samscope.core.hashing import digest_file
from samscope.core.messages import counted, track, warn
from samscope.core.paths import SEGMENT_OUTPUTS, SEGMENT_RECORD, is_segment_folder, printable
from samscope.core.table_files import write_csv
from samscope.datasets.data_files import checked_reading
from samscope.datasets.reading import by_reason
from samscope.datasets.unlabelled import Batch, UnlabelledImage, list_unlabelled
from samscope.methods.scores import CHOICES
from samscope.segmenting.exports import REVIEW_COLUMNS, keeping_edits, write_coco, write_review_page
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.mask_files import EDITED, REJECTED, MaskFiles
from samscope.workspace import Workspace, find_model

_UNPAINTED = "its box is newer than your edit of the mask file, in which it isn't painted"
# The record holds the digests of this many photos, by which they are recognised after a move.
_RECORDED_PHOTOS = 20


def segment(
    images: str | Path,
    out: str | Path,
    *,
    model: str | Path = "vit_b",
    boxes: str | Path | None = None,
    mask: str = "confident",
    bands: Sequence[int] | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Make masks for a folder of images, as `samscope segment` does.

    A second call does only the images that are new or changed, and replaces no mask file that you
    have edited. Your edits to those files reach coco.json, review.csv and review.html.

    Parameters
    ----------
    images : str or Path
        A folder of images.
    out : str or Path
        The folder for masks/, coco.json, review.csv, review.html and skipped.csv.
    model : str or Path
        A model, named as for `load_model`.
    boxes : str or Path, optional
        The objects' boxes, in any label format that `read_dataset` takes. Without them, the model
        must have been tuned with no prompt.
    mask : {"confident", "first", "single"}
        Which of SAM's masks to take, as an audit recommends.
    bands : list of int, optional
        One or three bands of the photos to use, counted from 1.
    device : {"auto", "cpu", "cuda"}
        Where the networks run.
    precision : {"auto", "fp32", "bf16"}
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
    batch = list_unlabelled(images, Path(boxes).expanduser() if boxes else None, ignored=out)
    bands = checked_reading({"bands": bands}).get("bands", [])
    workspace, weights = Workspace(out, device, precision), find_model(model)
    workspace.check()
    if not boxes and weights.tuned_for != "none":
        raise InputError(
            f"{model} needs a prompt. Give --boxes, or a --model from "
            "`samscope tune --prompt none`."
        )
    origin = {
        "images": str(images.resolve()),
        "weights": [weights.sha256, weights.tuned_sha256],
        "mask": mask,
        "photos": _digests(images, batch.images[:_RECORDED_PHOTOS]),
    }
    _check_destination(out, batch, origin)

    with workspace.lock("segment", f"Another run is still segmenting into {out}."):
        for folder in (out / "masks", workspace.folder / "masks", workspace.folder / "written"):
            remove_drafts(folder)
        write_json(out / SEGMENT_RECORD, origin)
        files = MaskFiles(out, MaskPredictor(workspace, weights, mask, bands))
        done, review, skipped = _segment_all(batch, files, images.resolve())
        write_csv(out / "skipped.csv", skipped)
        if len(review) or (out / "coco.json").exists():  # Earlier exports mustn't stay as they are.
            with keeping_edits(out, "coco.json") as path:
                write_coco(path, done, batch.categories, files)
            with keeping_edits(out, "review.csv") as path:
                write_csv(path, review)
            write_review_page(out / "review.html", review, done, files)
    if review.empty:
        raise InputError(f"No mask could be made or read. {out / 'skipped.csv'} says why.")
    summary = _summary(out, review, len(done), skipped)
    return {"review": review, "skipped": skipped, "summary": summary}


def _check_destination(out: Path, batch: Batch, origin: dict[str, Any]) -> None:
    """Refuse a folder that holds masks from anywhere but these images, model and choice of mask."""
    if out.is_file() or out.resolve() == Path(origin["images"]):
        raise InputError(f"--out: {out} must be a folder of its own.")
    if not is_segment_folder(out):
        for name in (each for each in SEGMENT_OUTPUTS if (out / each).exists()):
            raise InputError(f"--out: {out / name} exists, and would be lost. Name another folder.")
    if not (out / "masks").exists():
        return
    try:
        earlier = read_json(out / SEGMENT_RECORD)
    except DamagedFileError:
        warn(
            f"{out / SEGMENT_RECORD} is missing or damaged. No mask file is lost by this, but one "
            "that differs from this model's masks may now count as edited."
        )
        return
    differences = {
        "other IMAGES": origin["images"] != earlier.get("images") and _differ(earlier, batch),
        "another --model": origin["weights"] != earlier.get("weights"),
        "another --mask": origin["mask"] != earlier.get("mask"),
    }
    for source in (name for name, differs in differences.items() if differs):
        raise InputError(f"--out: {out} holds masks from {source}. Name another folder.")


def _differ(earlier: dict[str, Any], batch: Batch) -> bool:
    """Tell whether the batch has none of the photos that are known of an earlier run."""
    # Earlier releases recorded only the folder, in which the photos may still be.
    folder, first = Path(earlier.get("images", "")), batch.images[:_RECORDED_PHOTOS]
    known = earlier.get("photos") or _digests(folder, first)
    alike = (image for image in batch.images if image.name in known)
    return bool(known) and not any(digest_file(each.photo) == known[each.name] for each in alike)


def _digests(folder: Path, images: Sequence[UnlabelledImage]) -> dict[str, str]:
    """Return the digest of each of these photos that can be read in a folder, by name."""
    digests = {}
    for image in images:
        with suppress(OSError):
            digests[image.name] = digest_file(folder / image.name)
    return digests


def _segment_all(
    batch: Batch, files: MaskFiles, root: Path
) -> tuple[list[UnlabelledImage], pd.DataFrame, pd.DataFrame]:
    """Update each image's mask file. Return those images, and the review and skipped tables."""
    done, review, unusable = [], [], []
    skipped = [(each.image, each.reason, "") for each in batch.left_out]
    for image in track(batch.images, "segment"):
        try:
            _, *rows = files.predictor.rows(image)
        except (UnusableFileError, FileNotFoundError, PermissionError) as error:
            if getattr(error, "filename", None) not in (None, str(image.photo)):
                raise
            skipped.append((image.name, str(error).replace(f"{root}/", ""), ""))
            continue
        skipped += [(image.name, x["skipped"], str(x["object"])) for x in rows if "skipped" in x]
        if rows and not any("mask" in row for row in rows):
            continue
        try:
            files.update(image)
            _, objects = files.read(image)
        except UnusableFileError as error:
            warn(f"{error}. It is in no export until you mend it, or delete it to start again.")
            skipped.append((image.name, str(error).replace(f"{files.out}/", ""), ""))
            unusable.append(image)
            continue
        done.append(image)
        unpainted = {x["object"] for x in rows if "mask" in x} - {x["object"] for x in objects}
        skipped += [(image.name, _UNPAINTED, str(number)) for number in sorted(unpainted)]
        for row in objects:
            row |= {"image": image.name, "category": batch.categories[row["category"]]}
            review.append([row[column] for column in REVIEW_COLUMNS])
    reason = "it is in no export, since no segmented photo has this mask file"
    skipped += [(name, reason, "") for name in _other_mask_files(files, [*done, *unusable])]
    worst_first = pd.DataFrame(review, columns=REVIEW_COLUMNS).sort_values(
        "risk", ascending=False, kind="stable", ignore_index=True
    )
    return done, worst_first, pd.DataFrame(sorted(skipped), columns=["image", "reason", "object"])


def _other_mask_files(files: MaskFiles, images: Sequence[UnlabelledImage]) -> Iterator[str]:
    """Name each file in masks/ that belongs to none of these images."""
    known = set(map(files.path, images))
    for path in (files.out / "masks").rglob("[!.]*"):
        if path.is_file() and path not in known:
            yield printable(path.relative_to(files.out).as_posix())


def _summary(out: Path, review: pd.DataFrame, images: int, skipped: pd.DataFrame) -> str:
    """Say in words what was written, what the user has corrected, and what was skipped."""
    edited, rejected = (int((review["status"] == each).sum()) for each in (EDITED, REJECTED))
    objects = counted(len(review) - rejected, "object")
    lines = [f"{out / 'masks'} has {objects} in {counted(images, 'image')}."]
    if edited or rejected:
        lines.append(f"The exports follow your changes: {edited:,} edited, {rejected:,} erased.")
    for cases in by_reason(skipped[["image", "object", "reason"]].itertuples(index=False))[:5]:
        count = counted(len(cases), "object" if cases[0].object else "file")
        lines.append(f"Skipped {count}, as {cases[0].image}: {cases[0].reason}")
    return "\n".join([*lines, f"Check the riskiest first, in {out / 'review.html'}"])
