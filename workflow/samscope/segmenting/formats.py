"""The exports that have a file for each image: YOLO, labelme, and GeoTIFF for such a photo."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tifffile
import yaml

from samscope.core.file_io import write_text
from samscope.core.masks import Mask, Shape, decode_rle, fill_polygons
from samscope.datasets.formats.labelme import draw_shape
from samscope.datasets.unlabelled import Batch, UnlabelledImage
from samscope.methods.scores import Row
from samscope.segmenting.exports import Exports
from samscope.segmenting.mask_files import paint
from samscope.segmenting.polygons import Polygon, to_polygons

# The scale, tie points and matrix that place a GeoTIFF, and the three that give its projection.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)


class ImageExporter:
    """Writes each image's files. `ious` has what each format's polygons keep of each object."""

    def __init__(self, exports: Exports, batch: Batch, formats: Sequence[str]) -> None:
        self._exports, self._batch, self._formats = exports, batch, formats
        self.ious: dict[str, list[tuple[float, str]]] = {name: [] for name in formats}
        ids = sorted(batch.categories)
        self._yolo_numbers = {key: key if batch.is_from_yolo else n for n, key in enumerate(ids)}

    def write(self, image: UnlabelledImage, shape: Shape, objects: Sequence[Row]) -> None:
        """Export an image with the objects that aren't rejected."""
        objects = [row for row in objects if row["area"]]
        for name in self._formats:
            FORMATS[name](self, image, shape, objects)
        if tags := _georeferencing(image.photo):
            with self._exports.replacing(_named("geotiff", image, ".tif")) as path:
                tifffile.imwrite(path, paint(shape, objects), compression="zlib", extratags=tags)

    def finish(self) -> None:
        """Write YOLO's list of classes, and remove the files of images that are gone."""
        if "yolo" in self._formats:
            named = {self._yolo_numbers[key]: name for key, name in self._batch.categories.items()}
            names = {number: named.get(number, str(number)) for number in range(max(named) + 1)}
            content = {"train": "images", "val": "images", "names": names}
            with self._exports.replacing("yolo/data.yaml") as path:
                write_text(path, yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
        for folder in (*self._formats, "geotiff"):
            self._exports.remove_others(folder)

    def _yolo(self, image: UnlabelledImage, shape: Shape, objects: Sequence[Row]) -> None:
        lines = []
        for row in objects:
            # A line is one instance. With no prompt, the pieces are all that there is to go by.
            polygons = self._polygons("yolo", image, shape, row, as_one=image.boxes is not None)
            for polygon in polygons:
                shares = " ".join(f"{each:.6f}" for each in (polygon / shape[::-1]).ravel())
                lines.append(f"{self._yolo_numbers[row['category']]} {shares}\n")
        with self._exports.replacing(_named("yolo/labels", image, ".txt")) as path:
            write_text(path, "".join(lines))
        self._exports.link(f"yolo/images/{image.name}", image.photo)

    def _labelme(self, image: UnlabelledImage, shape: Shape, objects: Sequence[Row]) -> None:
        name = _named("labelme", image, ".json")
        shapes = [
            {
                "label": self._batch.categories[row["category"]],
                "points": polygon.tolist(),
                "group_id": row["object"],
                "shape_type": "polygon",
                "flags": {},
            }
            for row in objects
            for polygon in self._polygons("labelme", image, shape, row)
        ]
        photo = os.path.relpath(image.photo, (self._exports.out / name).parent.resolve())
        about = {"imagePath": photo, "imageData": None, "imageHeight": shape[0]}
        content: Row = {"version": "5.0.0", "flags": {}, "shapes": shapes, **about}
        with self._exports.replacing(name) as path:
            write_text(path, json.dumps(content | {"imageWidth": shape[1]}))

    def _polygons(
        self, name: str, image: UnlabelledImage, shape: Shape, row: Row, as_one: bool = False
    ) -> list[Polygon]:
        # YOLO's points lie between pixels, and labelme's on them.
        fill = _fill_as_yolo if name == "yolo" else _fill_as_labelme
        polygons, iou = to_polygons(decode_rle(row["mask"], shape), fill, name == "yolo", as_one)
        self.ious[name].append((iou, f"object {row['object']} of {image.name}"))
        return polygons


FORMATS: dict[str, Callable[..., None]] = {
    "yolo": ImageExporter._yolo,
    "labelme": ImageExporter._labelme,
}


def _fill_as_yolo(polygons: list[Polygon], like: Mask) -> Mask:
    return fill_polygons(polygons, (like.shape[0], like.shape[1]))


def _fill_as_labelme(polygons: list[Polygon], like: Mask) -> Mask:
    filled = np.zeros_like(like)
    for polygon in polygons:
        (left, top), (right, bottom) = polygon.min(axis=0), polygon.max(axis=0) + 1
        piece = draw_shape({"points": polygon - (left, top)}, (bottom - top, right - left))
        filled[top:bottom, left:right] |= piece
    return filled


def _named(folder: str, image: UnlabelledImage, suffix: str) -> str:
    return f"{folder}/{Path(image.name).with_suffix(suffix).as_posix()}"


def _georeferencing(photo: Path) -> list[tuple[int, int, int, object, bool]]:
    """Return a GeoTIFF's tags of place and projection, as tifffile writes them."""
    if photo.suffix.lower() not in (".tif", ".tiff"):
        return []
    try:
        with tifffile.TiffFile(photo) as file:
            tags = [tag for tag in file.pages.first.tags if tag.code in _GEO_TAGS]
            return [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags]
    except tifffile.TiffFileError:  # It is another kind of image, under a TIFF's suffix.
        return []
