"""Replacing exports without losing an edit, and the two that cover a folder: COCO and the page."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.file_io import atomic, write_text
from samscope.core.hashing import digest_file, stable_hash
from samscope.core.images import RGB
from samscope.core.masks import Shape, box_slices, decode_rle_part, enclosing_box, rle_area, rle_box
from samscope.core.messages import warn
from samscope.core.paths import WORK_FOLDER
from samscope.core.stand_ins import int8_remark
from samscope.methods.scores import Row
from samscope.render.contact_sheet import overlay_masks
from samscope.render.html import CloseUp, jpeg_data_url, render_template
from samscope.segmenting.inference import Settings
from samscope.segmenting.marks import UNCHECKED, MarkedObject
from samscope.segmenting.mask_files import MaskFiles, set_aside

# This bounds the page's size.
_MOST_SHOWN = 200
# In pixels. With a quarter of an object's size, it is more than a close-up shows around it.
_SURROUNDINGS = 16


@dataclass(frozen=True)
class Stamp:
    """A record of one file as samscope wrote it: its digest, and what it was made from.

    Without an intact stamp, nothing shows that a file is still ours.
    """

    out: Path
    file: Path

    @property
    def _path(self) -> Path:
        name = self.file.relative_to(self.out).as_posix()
        return self.out / WORK_FOLDER / f"written/{stable_hash(name):x}"

    def read(self) -> tuple[str, str]:
        """Return what the file was made from and its digest, or empty texts for a lost stamp."""
        text = self._path.read_text("ascii", "replace") if self._path.exists() else ""
        match = re.fullmatch(r"([\d,:]+) ([0-9a-f]{64}|-)", text)
        return (match[1], match[2]) if match else ("", "")

    def write(self, made_from: int = 0) -> None:
        with atomic(self._path, shared=True) as draft:
            draft.write_text(f"{made_from} {self._digest()}")

    def matches(self) -> bool:
        """Tell whether the file is as samscope wrote it."""
        return bool(digest := self.read()[1]) and digest == self._digest()

    def _digest(self) -> str:
        if self.file.is_symlink():
            return hashlib.sha256(os.fsencode(self.file.readlink())).hexdigest()
        return digest_file(self.file)


class Exports:
    """One round of writing the files in `out` that are derived from the marks."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._written: set[Path] = set()

    @contextmanager
    def replacing(self, name: str, made_from: int = 0) -> Iterator[Path]:
        """Yield a path at which to write an export, which then replaces the one in `out`.

        An earlier file that differs from it, and that the user may have edited, is set aside first.
        """
        path, new = self.out / name, self.out / WORK_FOLDER / f"export{Path(name).suffix}"
        new.parent.mkdir(exist_ok=True)
        yield new
        stamp = Stamp(self.out, path)
        if path.is_symlink() and not stamp.matches():
            self._set_link_aside(path)
        if path.exists() and not stamp.matches() and digest_file(path) != digest_file(new):
            was = "was" if any(stamp.read()) else "may have been"
            place = set_aside(self.out, path)
            warn(f"{path} {was} edited, so it is kept as {place}. The new one is made from masks/.")
        path.parent.mkdir(parents=True, exist_ok=True)
        new.replace(path)
        stamp.write(made_from)
        self._written.add(path)

    def keep(self, name: str, made_from: int) -> bool:
        """Keep an export that was made from the same things, and tell whether there is one."""
        path = self.out / name
        if is_there := path.is_file() and Stamp(self.out, path).read()[0] == str(made_from):
            self._written.add(path)
        return is_there

    def clear_links_to(self, name: str, photo: Path) -> None:
        """See to it that the path `name` isn't a way to the user's photo or to its folder."""
        path = self.out / name
        for folder in reversed(path.parents[: len(Path(name).parts) - 1]):
            if folder.is_symlink() and photo.resolve().is_relative_to(folder.resolve()):
                self._set_link_aside(folder)
        if path.is_symlink() and path.resolve() == photo.resolve():
            path.unlink()

    def remove_others(self, folder: str) -> None:
        """Remove our unedited files below a folder that this round hasn't written."""
        for path in set((self.out / folder).rglob("*")) - self._written:
            if (path.is_symlink() or path.is_file()) and Stamp(self.out, path).matches():
                path.unlink()

    def _set_link_aside(self, path: Path) -> None:
        place = set_aside(self.out, path)
        warn(f"The link {path} is in the place of an export, so it is kept as {place}.")


def write_coco(
    path: Path,
    images: Mapping[str, tuple[int | None, Shape]],
    categories: Mapping[int, str],
    is_from_yolo: bool,
    files: MaskFiles,
    precision: str,
) -> None:
    """Write the COCO file one image at a time, so that memory doesn't grow with their number.

    `images` has each image's own id, if any, and its shape.
    """
    # CVAT takes the id 0 for no class. YOLO counts from 0, even if no object has that class.
    shift = max(int(is_from_yolo), 1 - min(categories, default=1))
    listed = [
        {"id": n if key is None else key, "file_name": name, "height": height, "width": width}
        for n, (name, (key, (height, width))) in enumerate(images.items(), start=1)
    ]

    def annotations() -> Iterator[Row]:
        for name, image in zip(images, listed, strict=True):
            marks = files.read(name)
            for each in marks.kept:
                if not (box := rle_box(each.mask, marks.shape)):
                    continue  # CVAT would draw an empty mask as one pixel.
                x0, y0, x1, y1 = map(float, box)
                yield {
                    "image_id": image["id"],
                    "category_id": each.category + shift,
                    "segmentation": {"size": marks.shape, "counts": each.mask},
                    "bbox": [x0, y0, x1 - x0 + 1, y1 - y0 + 1],
                    "iscrowd": 0,
                    "score": 1 - each.risk if each.status == UNCHECKED else 1,
                    "area": rle_area(each.mask, marks.shape),
                    "object": each.number,
                    "status": each.status,
                }

    sections = {
        "images": listed,
        "annotations": ({"id": number, **row} for number, row in enumerate(annotations(), 1)),
        "categories": ({"id": key + shift, "name": categories[key]} for key in sorted(categories)),
    }
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        about = f"Masks that a model made, with samscope{int8_remark(precision)}"
        file.write(f'{{"info": {json.dumps({"description": about})}')
        for name, rows in sections.items():
            file.write(f',\n"{name}": [')
            file.writelines(f"{',' * bool(n)}\n{json.dumps(row)}" for n, row in enumerate(rows))
            file.write("]")
        file.write("}\n")


def write_review_page(
    path: Path, review: pd.DataFrame, root: Path, settings: Settings, files: MaskFiles
) -> None:
    """Write a page with pictures of the riskiest masks."""
    shown, cards = review.head(_MOST_SHOWN), {}
    for name, rows in shown.groupby("image"):
        pixels = settings.read_photo(root / str(name))
        objects = {each.number: each for each in files.read(str(name)).objects}
        for index, number in rows["object"].items():
            cards[index] = _pictures(pixels, objects[number], settings.finds_objects)
    page = render_template(
        Path(__file__).with_name("review.html.jinja"),
        cards=[row | cards[index] for index, row in shown.to_dict("index").items()],
        total=len(review),
        model=settings.name,
        remark=int8_remark(settings.precision),
    )
    write_text(path, page)


def _pictures(pixels: RGB, marked: MarkedObject, is_object: bool) -> dict[str, Any]:
    """Crop the photo to a mask and its box, and give it with and without the mask painted on."""
    shape = height, width = pixels.shape[0], pixels.shape[1]
    own = rle_box(marked.mask, shape)
    prompt = marked.box or (own if is_object else None) or (0, 0, width - 1, height - 1)
    x0, y0, x1, y1 = box = enclosing_box([prompt, own or prompt])
    rows, columns = part = box_slices(box, max(x1 - x0, y1 - y0) // 4 + _SURROUNDINGS)
    mask = decode_rle_part(marked.mask, shape, part)
    region = np.zeros_like(mask)
    region[y0 - rows.start : y1 + 1 - rows.start, x0 - columns.start : x1 + 1 - columns.start] = (
        True
    )
    close_up = CloseUp(region, longest=380)
    photo = close_up.pixels(pixels[part])
    painted = overlay_masks(photo, [close_up.mask(mask)], None)
    return {"photo": jpeg_data_url(photo), "painted": jpeg_data_url(painted)}
