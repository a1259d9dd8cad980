"""The files that `segment` writes: a PNG for each image, COCO, and the page for review."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from pycocotools import mask as coco_mask

from samscope.core.file_io import atomic, write_text
from samscope.core.hashing import digest_file, stable_hash
from samscope.core.masks import decode_rle
from samscope.core.messages import warn
from samscope.core.paths import WORK_FOLDER
from samscope.datasets.image_files import read_photo
from samscope.datasets.unlabelled import UnlabelledImage
from samscope.methods.scores import Row
from samscope.render.contact_sheet import overlay_masks
from samscope.render.html import CloseUp, jpeg_data_url, render_template
from samscope.segmenting.inference import MaskPredictor

REVIEW_COLUMNS = ["image", "object", "predicted_iou", "risk", "category", "area"]
# This bounds the page's size.
_MOST_SHOWN = 200


def write_mask_file(out: Path, name: str, shape: list[int], objects: Sequence[Row]) -> None:
    """Write an image's masks as one PNG, unless the user has edited that file.

    A stamp records the masks that each file was written from, and its digest at that time.
    """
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
    labels = np.zeros(shape, np.min_scalar_type(max((row["object"] for row in objects), default=0)))
    # Where masks overlap, the smaller lies on top.
    for row in sorted(objects, key=lambda row: -row["area"]):
        labels[decode_rle(row["mask"], (shape[0], shape[1]))] = row["object"]
    with atomic(path, shared=True) as draft:
        Image.fromarray(labels).save(draft)
    with atomic(stamp, shared=True) as draft:
        draft.write_text(f"{masks} {digest_file(path)}")


def write_coco(
    path: Path,
    images: Sequence[UnlabelledImage],
    categories: Mapping[int, str],
    predictor: MaskPredictor,
) -> None:
    """Write the COCO file one image at a time, so that memory doesn't grow with their number."""
    ids = [number if each.number is None else each.number for number, each in enumerate(images, 1)]

    def listed() -> Iterator[Row]:
        for key, image in zip(ids, images, strict=True):
            height, width = predictor.rows(image)[0]["shape"]
            yield {"id": key, "file_name": image.name, "height": height, "width": width}

    def annotations() -> Iterator[Row]:
        for key, image in zip(ids, images, strict=True):
            about, *rows = predictor.rows(image)
            for row in (each for each in rows if "mask" in each):
                runs = {"size": about["shape"], "counts": row["mask"]}
                yield {
                    "image_id": key,
                    "category_id": row["category"],
                    "segmentation": runs,
                    "bbox": coco_mask.toBbox(runs).tolist(),
                    "iscrowd": 0,
                    "score": 1 - row["risk"],
                    **{name: row[name] for name in ("area", "object")},
                }

    sections = {
        "images": listed(),
        "annotations": ({"id": number, **row} for number, row in enumerate(annotations(), 1)),
        "categories": ({"id": key, "name": categories[key]} for key in sorted(categories)),
    }
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Masks that a model made, with samscope"}')
        for name, rows in sections.items():
            file.write(f',\n"{name}": [')
            file.writelines(f"{',' * bool(n)}\n{json.dumps(row)}" for n, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def write_review_page(
    path: Path, review: pd.DataFrame, images: Sequence[UnlabelledImage], predictor: MaskPredictor
) -> None:
    """Write a page with pictures of the riskiest masks."""
    by_name, shown = {each.name: each for each in images}, review.head(_MOST_SHOWN)
    cards = {}
    for name, rows in shown.groupby("image"):
        image = by_name[str(name)]
        pixels, (_, *objects) = read_photo(image.photo, predictor.bands), predictor.rows(image)
        for index, number in rows["object"].items():
            cards[index] = _pictures(pixels, image, number, objects[number - 1]["mask"])
    page = render_template(
        Path(__file__).with_name("review.html.jinja"),
        cards=[row | cards[index] for index, row in shown.to_dict("index").items()],
        total=len(review),
        model=predictor.weights.name,
    )
    write_text(path, page)


def _pictures(pixels: np.ndarray, image: UnlabelledImage, number: int, runs: str) -> dict[str, Any]:
    """Crop the photo to a mask and its box, and give it with and without the mask painted on."""
    shape = pixels.shape[0], pixels.shape[1]
    mask, region = decode_rle(runs, shape), np.full(shape, image.boxes is None)
    if image.boxes:
        x0, y0, x1, y1 = map(int, image.boxes[number - 1].corners(shape))
        region[y0 : y1 + 1, x0 : x1 + 1] = True
    close_up = CloseUp(mask | region, longest=380)
    photo = close_up.pixels(pixels)
    painted = overlay_masks(photo, [close_up.mask(mask)], None)
    return {"photo": jpeg_data_url(photo), "painted": jpeg_data_url(painted)}
