"""Replacing exports without losing an edit, and the two that cover a folder: COCO and the page."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pycocotools import mask as coco_mask

from samscope.core.file_io import atomic, write_text
from samscope.core.hashing import digest_file
from samscope.core.masks import decode_rle
from samscope.core.messages import warn
from samscope.core.paths import WORK_FOLDER
from samscope.datasets.image_files import read_photo
from samscope.datasets.unlabelled import Batch, UnlabelledImage
from samscope.methods.scores import Row
from samscope.render.contact_sheet import overlay_masks
from samscope.render.html import CloseUp, jpeg_data_url, render_template
from samscope.segmenting.mask_files import REJECTED, UNCHECKED, MaskFiles, Stamp, set_aside

REVIEW_COLUMNS = ["image", "object", "predicted_iou", "risk", "category", "area", "status"]
# This bounds the page's size.
_MOST_SHOWN = 200


class Exports:
    """One round of writing the files in `out` that are derived from the mask files."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._written: set[Path] = set()

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Yield a path at which to write an export, which then replaces the one in `out`.

        An earlier file that differs from it, and that the user may have edited, is set aside first.
        """
        path, new = self.out / name, self.out / WORK_FOLDER / f"export{Path(name).suffix}"
        yield new
        stamp = Stamp(self.out, path)
        if path.exists() and not stamp.matches() and digest_file(path) != digest_file(new):
            was = "was" if any(stamp.read()) else "may have been"
            place = set_aside(self.out, path)
            warn(f"{path} {was} edited, so it is kept as {place}. The new one is made from masks/.")
        path.parent.mkdir(parents=True, exist_ok=True)
        new.replace(path)
        stamp.write()
        self._written.add(path)

    def link(self, name: str, target: Path) -> None:
        """Make a symbolic link, unless the user has put a file of their own in its place."""
        self._written.add(path := self.out / name)
        if path.is_symlink() or not path.exists():
            with atomic(path, shared=True) as draft:
                draft.symlink_to(os.path.relpath(target, path.parent.resolve()))

    def remove_others(self, folder: str) -> None:
        """Remove our unedited files below a folder that this round hasn't written."""
        for path in set((self.out / folder).rglob("*")) - self._written:
            is_link = path.is_symlink() and path.is_relative_to(self.out / "yolo/images")
            if is_link or (path.is_file() and Stamp(self.out, path).matches()):
                path.unlink()


def write_coco(
    path: Path,
    images: Sequence[UnlabelledImage],
    batch: Batch,
    files: MaskFiles,
) -> None:
    """Write the COCO file one image at a time, so that memory doesn't grow with their number."""
    # CVAT takes the id 0 for no class, and YOLO counts its classes from 0.
    shift, categories = int(batch.is_from_yolo), batch.categories
    ids = [number if each.number is None else each.number for number, each in enumerate(images, 1)]

    def listed() -> Iterator[Row]:
        for key, image in zip(ids, images, strict=True):
            height, width = files.predictor.rows(image)[0]["shape"]
            yield {"id": key, "file_name": image.name, "height": height, "width": width}

    def annotations() -> Iterator[Row]:
        for key, image in zip(ids, images, strict=True):
            shape, objects = files.read(image)
            for row in objects:
                if row["status"] == REJECTED or (row["status"] != UNCHECKED and not row["area"]):
                    continue
                runs = {"size": list(shape), "counts": row["mask"]}
                yield {
                    "image_id": key,
                    "category_id": row["category"] + shift,
                    "segmentation": runs,
                    "bbox": coco_mask.toBbox(runs).tolist(),
                    "iscrowd": 0,
                    "score": 1 - row["risk"] if row["status"] == UNCHECKED else 1,
                    **{name: row[name] for name in ("area", "object", "status")},
                }

    sections = {
        "images": listed(),
        "annotations": ({"id": number, **row} for number, row in enumerate(annotations(), 1)),
        "categories": ({"id": key + shift, "name": categories[key]} for key in sorted(categories)),
    }
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Masks that a model made, with samscope"}')
        for name, rows in sections.items():
            file.write(f',\n"{name}": [')
            file.writelines(f"{',' * bool(n)}\n{json.dumps(row)}" for n, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def write_review_page(
    path: Path, review: pd.DataFrame, images: Sequence[UnlabelledImage], files: MaskFiles
) -> None:
    """Write a page with pictures of the riskiest masks."""
    by_name, shown = {each.name: each for each in images}, review.head(_MOST_SHOWN)
    cards = {}
    for name, rows in shown.groupby("image"):
        image = by_name[str(name)]
        pixels = read_photo(image.photo, files.predictor.settings.bands)
        masks = {row["object"]: row["mask"] for row in files.read(image)[1]}
        for index, number in rows["object"].items():
            cards[index] = _pictures(pixels, image, number, masks[number])
    page = render_template(
        Path(__file__).with_name("review.html.jinja"),
        cards=[row | cards[index] for index, row in shown.to_dict("index").items()],
        total=len(review),
        model=files.predictor.settings.name,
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
