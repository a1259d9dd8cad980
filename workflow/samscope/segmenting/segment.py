"""`samscope.segment`, which makes masks for a folder of images that have none."""

import shlex
import statistics
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from samscope.core.errors import DamagedFileError, InputError, setting
from samscope.core.file_io import read_json, remove_drafts, write_json
from samscope.core.hashing import digest_file
from samscope.core.messages import counted, warn
from samscope.core.paths import SEGMENT_OUTPUTS, SEGMENT_RECORD, WORK_FOLDER, is_segment_folder
from samscope.datasets.data_files import checked_reading
from samscope.datasets.reading import by_reason
from samscope.datasets.unlabelled import UNNAMED_CLASS, Batch, UnlabelledImage, list_unlabelled
from samscope.methods.scores import CHOICES
from samscope.models.postprocessing import Postprocessing
from samscope.segmenting.folder import Exported, SegmentFolder
from samscope.segmenting.formats import FORMATS
from samscope.segmenting.inference import MaskPredictor, Settings
from samscope.segmenting.mask_files import REJECTED, STATUSES, MaskFiles
from samscope.workspace import Workspace, checked_tile, find_model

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
    tile: str | int = "auto",
    format: str | Sequence[str] = (),
    threshold: float | None = None,
    min_area: int | None = None,
    class_name: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Make masks for a folder of images, as `samscope segment` does.

    A second call does only the images that are new or changed, and replaces no mask file that you
    have edited. Your edits to those files reach every export.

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
        Which of SAM's masks to take, as an audit recommends for this model. The first is nearly
        always the largest of SAM's three for ViT-B, and the smallest for ViT-H.
    bands : list of int, optional
        One or three bands of the photos to use, counted from 1.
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
        The class of the objects that have none, in the place of "object".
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
    tile, formats = checked_tile(tile), _checked_formats(format)
    Postprocessing().overridden(threshold, min_area)
    batch = list_unlabelled(images, Path(boxes).expanduser() if boxes else None, ignored=out)
    for key, name in batch.categories.items():
        batch.categories[key] = (class_name or name) if name == UNNAMED_CLASS else name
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
    for name, given in product(formats, filter(None, (images, boxes))):
        if Path(given).expanduser().resolve().is_relative_to(out.resolve() / name):
            raise InputError(f"--out: {given} lies in {out / name}, where the exports would go.")
    settings = Settings(
        name=weights.name,
        model=weights.tuned or weights.source,
        base=weights.source,
        digests=[weights.sha256, weights.tuned_sha256],
        precision=workspace.precision,
        choice=mask,
        bands=bands,
        tile=tile,
        threshold=threshold and float(threshold),
        min_area=min_area and int(min_area),
    )

    with workspace.lock("segment", f"Another run of segment or review is still working in {out}."):
        for name in ("masks", "marks", f"{WORK_FOLDER}/masks", f"{WORK_FOLDER}/written"):
            remove_drafts(out / name)
        with suppress(DamagedFileError):
            formats = sorted({*formats, *read_json(out / SEGMENT_RECORD).get("formats", ())})
        write_json(out / SEGMENT_RECORD, origin | {"formats": formats})
        files = MaskFiles(out, MaskPredictor(workspace, settings))
        exported = SegmentFolder(images.resolve(), batch, files, formats).export()
    if exported.review.empty:
        raise InputError(f"No mask could be made or read. {out / 'skipped.csv'} says why.")
    summary = _summary(out, exported)
    return {"review": exported.review, "skipped": exported.skipped, "summary": summary}


def _checked_formats(given: str | Sequence[str]) -> list[str]:
    names = {name.strip() for name in (given.split(",") if isinstance(given, str) else given)}
    for name in names - {*FORMATS, "coco"}:  # COCO is always written.
        raise InputError(f"{setting('format')} has {name!r}, but takes {' and '.join(FORMATS)}.")
    return sorted(names - {"coco"})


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


def _summary(out: Path, exported: Exported) -> str:
    """Say in words what was written, what the user has corrected, and what was skipped."""
    statuses = exported.review["status"].value_counts()
    objects = counted(len(exported.review) - statuses.get(REJECTED, 0), "object")
    lines = [f"{out / 'masks'} has {objects} in {counted(exported.images, 'image')}."]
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
