"""`samscope.segment`, which makes masks for a folder of images that have none."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.file_io import read_json, write_json
from samscope.core.messages import counted, track
from samscope.core.paths import SEGMENT_RECORD
from samscope.core.table_files import write_csv
from samscope.datasets.data_files import checked_reading
from samscope.datasets.reading import by_reason
from samscope.datasets.unlabelled import Batch, UnlabelledImage, list_unlabelled
from samscope.methods.scores import CHOICES
from samscope.segmenting.exports import (
    REVIEW_COLUMNS,
    write_coco,
    write_mask_file,
    write_review_page,
)
from samscope.segmenting.inference import MaskPredictor
from samscope.workspace import Workspace, find_model

_OUTPUTS = ("masks", "coco.json", "review.csv", "review.html", "skipped.csv")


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
    have edited.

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
    (['image', 'object', 'predicted_iou', 'risk', 'category', 'area'], 6)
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
    }
    _check_destination(out, images, origin)

    with workspace.lock("segment", f"Another run is still segmenting into {out}."):
        write_json(out / SEGMENT_RECORD, origin)
        predictor = MaskPredictor(workspace, weights, mask, bands)
        done, review, skipped = _segment_all(batch, predictor, out, images.resolve())
        write_csv(out / "skipped.csv", skipped)
        if review.empty:
            raise InputError(f"No mask could be made. {out / 'skipped.csv'} says why.")
        write_coco(out / "coco.json", done, batch.categories, predictor)
        write_csv(out / "review.csv", review)
        write_review_page(out / "review.html", review, done, predictor)
    summary = _summary(out, len(review), len(done), skipped)
    return {"review": review, "skipped": skipped, "summary": summary}


def _check_destination(out: Path, images: Path, origin: dict[str, Any]) -> None:
    """Refuse a folder that holds masks from anywhere but these images, model and choice of mask."""
    if out.is_file() or out.resolve() == images.resolve():
        raise InputError(f"--out: {out} must be a folder of its own.")
    if not (out / SEGMENT_RECORD).exists():
        for name in (each for each in _OUTPUTS if (out / each).exists()):
            raise InputError(f"--out: {out / name} exists, and would be lost. Name another folder.")
    elif (out / "masks").exists():
        earlier = read_json(out / SEGMENT_RECORD)
        flags = {"images": "other IMAGES", "weights": "another --model", "mask": "another --mask"}
        for key in (each for each in origin if origin[each] != earlier.get(each)):
            raise InputError(
                f"--out: {out} holds masks from {flags[key]}, which would be lost. Name another "
                "folder, or delete that one."
            )


def _segment_all(
    batch: Batch, predictor: MaskPredictor, out: Path, root: Path
) -> tuple[list[UnlabelledImage], pd.DataFrame, pd.DataFrame]:
    """Write each image's mask file. Return those images, and the review and skipped tables."""
    done, review = [], []
    skipped = [(each.image, each.reason, "") for each in batch.left_out]
    for image in track(batch.images, "segment"):
        try:
            about, *rows = predictor.rows(image)
        except (UnusableFileError, FileNotFoundError, PermissionError) as error:
            if getattr(error, "filename", None) not in (None, str(image.photo)):
                raise
            skipped.append((image.name, str(error).replace(f"{root}/", ""), ""))
            continue
        skipped += [(image.name, x["skipped"], str(x["object"])) for x in rows if "skipped" in x]
        if not (objects := [row for row in rows if "mask" in row]) and rows:
            continue
        write_mask_file(out, image.name, about["shape"], objects)
        done.append(image)
        for row in objects:
            row |= {"image": image.name, "category": batch.categories[row["category"]]}
            review.append([row[column] for column in REVIEW_COLUMNS])
    worst_first = pd.DataFrame(review, columns=REVIEW_COLUMNS).sort_values(
        "risk", ascending=False, kind="stable", ignore_index=True
    )
    return done, worst_first, pd.DataFrame(sorted(skipped), columns=["image", "reason", "object"])


def _summary(out: Path, objects: int, images: int, skipped: pd.DataFrame) -> str:
    """Say in words what was written and what was skipped."""
    folder = out / "masks"
    lines = [f"{folder} has {counted(objects, 'object')} in {counted(images, 'image')}."]
    for cases in by_reason(skipped[["image", "object", "reason"]].itertuples(index=False))[:5]:
        count = counted(len(cases), "object" if cases[0].object else "file")
        lines.append(f"Skipped {count}, as {cases[0].image}: {cases[0].reason}")
    if (stale := sum(1 for _ in folder.rglob("[!.]*.png")) - images) > 0:
        lines.append(f"{folder} also has {counted(stale, 'file')}, not in coco.json, from before.")
    return "\n".join([*lines, f"Check the riskiest first, in {out / 'review.html'}"])
