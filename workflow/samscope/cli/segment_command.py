"""`samscope segment`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.cli.choices import checked_device, find_model
from samscope.core.atomic import atomic
from samscope.core.cache import Cache
from samscope.core.errors import InputError, UnusableFileError
from samscope.core.files import digest_file
from samscope.core.json_files import read_json, write_json
from samscope.core.locks import exclusive_lock
from samscope.core.messages import counted, track, warn
from samscope.core.paths import SEGMENT_RECORD, WORK_FOLDER
from samscope.core.seeds import stable_hash
from samscope.core.table_files import write_csv
from samscope.datasets.summary import by_reason
from samscope.datasets.unlabelled import Batch, UnlabelledImage, list_unlabelled
from samscope.datasets.user_data import checked_reading
from samscope.methods.scores import Row
from samscope.models.devices import resolve_precision
from samscope.models.weights import Weights
from samscope.segmenting.exports import REVIEW_COLUMNS, write_coco, write_review_page
from samscope.segmenting.inference import Segmenter, write_labels

_OUTPUTS = ("masks", "coco.json", "review.csv", "review.html", "skipped.csv")


def run_segmenting(
    images: Path,
    out: Path,
    model: str,
    boxes: Path | None,
    mask: str,
    reading: Mapping[str, Any],
    device: str,
    precision: str,
) -> None:
    batch = list_unlabelled(images, boxes, ignored=out)
    bands = checked_reading(reading).get("bands", [])
    hardware, weights = checked_device(device), find_model(model)
    if boxes is None and weights.tuned_for != "none":
        raise InputError(
            f"{model} needs a prompt. Give --boxes, or a --model from "
            "`samscope tune --prompt none`."
        )
    owner = _check_destination(out, images, weights, mask)
    with exclusive_lock(
        out / WORK_FOLDER / "segment.lock", f"Another run is still segmenting into {out}."
    ):
        write_json(out / SEGMENT_RECORD, owner)
        encoding, store = resolve_precision(precision, hardware), Cache(out / WORK_FOLDER / "masks")
        segmenter = Segmenter(weights, hardware, encoding, mask, bands, store)
        done, review, skipped = _segment_all(batch, segmenter, out, images.resolve())
        write_csv(out / "skipped.csv", skipped)
        if review.empty:
            raise InputError(f"No mask could be made. {out / 'skipped.csv'} says why.")
        write_coco(out / "coco.json", done, batch.categories, segmenter)
        write_csv(out / "review.csv", review)
        write_review_page(out / "review.html", review, done, segmenter)
    print(f"{out / 'masks'} has {counted(len(review), 'object')} in {counted(len(done), 'image')}.")
    for cases in by_reason(skipped[["image", "object", "reason"]].itertuples(index=False))[:5]:
        count = counted(len(cases), "object" if cases[0].object else "file")
        print(f"Skipped {count}, as {cases[0].image}: {cases[0].reason}")
    if (stale := sum(1 for _ in (out / "masks").rglob("[!.]*.png")) - len(done)) > 0:
        print(f"{out / 'masks'} also has {counted(stale, 'file')}, not in coco.json, from before.")
    print(f"Check the riskiest first, in {out / 'review.html'}")


def _check_destination(out: Path, images: Path, weights: Weights, mask: str) -> dict[str, Any]:
    """Gives the record of whose masks the folder holds."""
    if out.is_file() or out.resolve() == images.resolve():
        raise InputError(f"--out: {out} must be a folder of its own.")
    owner = {"images": str(images.resolve()), "weights": [weights.sha256, weights.tuned_sha256]}
    owner |= {"mask": mask}
    if not (out / SEGMENT_RECORD).exists():
        for name in (each for each in _OUTPUTS if (out / each).exists()):
            raise InputError(f"--out: {out / name} exists, and would be lost. Name another folder.")
    elif (out / "masks").exists():
        earlier = read_json(out / SEGMENT_RECORD)
        flags = {"images": "other IMAGES", "weights": "another --model", "mask": "another --mask"}
        for key in (each for each in owner if owner[each] != earlier.get(each)):
            raise InputError(
                f"--out: {out} holds masks from {flags[key]}, which would be lost. Name another "
                "folder, or delete that one."
            )
    return owner


def _segment_all(
    batch: Batch, segmenter: Segmenter, out: Path, root: Path
) -> tuple[list[UnlabelledImage], pd.DataFrame, pd.DataFrame]:
    done, review = [], []
    skipped = [(each.image, each.reason, "") for each in batch.left_out]
    for image in track(batch.images, "segment"):
        try:
            about, *rows = segmenter.rows(image)
        except (UnusableFileError, FileNotFoundError, PermissionError) as error:
            if getattr(error, "filename", None) not in (None, str(image.photo)):
                raise
            skipped.append((image.name, str(error).replace(f"{root}/", ""), ""))
            continue
        skipped += [(image.name, x["skipped"], str(x["object"])) for x in rows if "skipped" in x]
        if not (objects := [row for row in rows if "mask" in row]) and rows:
            continue
        _write_unless_mended(out, image.name, about["shape"], objects)
        done.append(image)
        for row in objects:
            row |= {"image": image.name, "category": batch.categories[row["category"]]}
            review.append([row[column] for column in REVIEW_COLUMNS])
    worst_first = pd.DataFrame(review, columns=REVIEW_COLUMNS).sort_values(
        "risk", ascending=False, kind="stable", ignore_index=True
    )
    return done, worst_first, pd.DataFrame(sorted(skipped), columns=["image", "reason", "object"])


def _write_unless_mended(out: Path, name: str, shape: list[int], objects: list[Row]) -> None:
    """A stamp records the masks that a file was written from, and its digest at that time."""
    path = out / "masks" / Path(name).with_suffix(".png")
    stamp = out / WORK_FOLDER / f"written/{stable_hash(path.relative_to(out).as_posix()):x}"
    masks = str(stable_hash(str([shape, [(row["object"], row["mask"]) for row in objects]])))
    if path.exists() and stamp.exists():
        earlier, _, digest = stamp.read_text().partition(" ")
        if earlier == masks:
            return
        if digest != digest_file(path):
            warn(f"{path} was edited, so it stays as it is. Delete it to get the new masks.")
            return
    write_labels(path, shape, objects)
    with atomic(stamp, shared=True) as draft:
        draft.write_text(f"{masks} {digest_file(path)}")
