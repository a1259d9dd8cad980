"""The exports that have a file for each image: YOLO, labelme, and GeoTIFF for a placed photo."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tifffile

from samscope.core.file_io import write_text
from samscope.core.hashing import digest_file
from samscope.core.masks import Mask, decode_rle, fill_polygons
from samscope.datasets.formats.labelme import draw_shape
from samscope.methods.scores import Row
from samscope.segmenting.exports import Exports
from samscope.segmenting.geotiff import read_georeferencing, write_crs
from samscope.segmenting.inference import Settings
from samscope.segmenting.marks import MarkedObject, Marks, paint
from samscope.segmenting.polygons import Polygon, to_polygons
from samscope.segmenting.yolo import YoloDataset


class ImageExporter:
    """Writes the files of each image below `root`.

    `ious` has what each format's polygons keep of each object, and `sidecars` names the files from
    which photos were placed on a map.
    """

    def __init__(
        self,
        exports: Exports,
        root: Path,
        settings: Settings,
        formats: Sequence[str],
        categories: Mapping[int, str],
        is_from_yolo: bool,
    ) -> None:
        self._exports, self._root, self._formats = exports, root, formats
        self.ious: dict[str, list[tuple[float, str]]] = {name: [] for name in formats}
        self.sidecars: set[str] = set()
        self._categories, self._yolo_dataset = categories, YoloDataset(exports, root, settings)
        ids = sorted(categories)
        self._yolo_numbers = {key: key if is_from_yolo else n for n, key in enumerate(ids)}

    def write(self, image: str, marks: Marks) -> None:
        """Export an image with the objects that aren't rejected."""
        for name in self._formats:
            FORMATS[name](self, image, marks)
        self._geotiff(image, marks)

    def finish(self) -> None:
        """Write YOLO's lists, and remove the files of images that are gone."""
        if "yolo" in self._formats:
            names = {self._yolo_numbers[key]: name for key, name in self._categories.items()}
            self._yolo_dataset.finish(names)
        for folder in (*self._formats, "geotiff"):
            self._exports.remove_others(folder)

    def _yolo(self, image: str, marks: Marks) -> None:
        lines = []
        for each, polygon in self._polygons("yolo", image, marks):
            shares = " ".join(f"{x:.6f}" for x in (polygon / marks.shape[::-1]).ravel())
            lines.append(f"{self._yolo_numbers[each.category]} {shares}\n")
        digest = marks.photo or digest_file(self._root / image)
        self._yolo_dataset.add(image, digest, "".join(lines))

    def _labelme(self, image: str, marks: Marks) -> None:
        name = _named("labelme", image, ".json")
        shapes = [
            {
                "label": each.class_name,
                "points": polygon.tolist(),
                "group_id": each.number,
                "shape_type": "polygon",
                "flags": {},
            }
            for each, polygon in self._polygons("labelme", image, marks)
        ]
        photo = os.path.relpath(self._root / image, (self._exports.out / name).parent.resolve())
        about = {"imagePath": photo, "imageData": None, "imageHeight": marks.shape[0]}
        content: Row = {"version": "5.0.0", "flags": {}, "shapes": shapes, **about}
        with self._exports.replacing(name) as path:
            write_text(path, json.dumps(content | {"imageWidth": marks.shape[1]}))

    def _geotiff(self, image: str, marks: Marks) -> None:
        if not (place := read_georeferencing(self._root / image)):
            return
        self.sidecars.update(path.relative_to(self._root).as_posix() for path in place.sidecars)
        with self._exports.replacing(name := _named("geotiff", image, ".tif")) as path:
            labels = paint(marks.shape, marks.masks)
            tifffile.imwrite(path, labels, compression="zlib", extratags=place.tags)
        if place.crs:
            with self._exports.replacing(f"{name}.aux.xml") as path:
                write_crs(path, place.crs)

    def _polygons(
        self, name: str, image: str, marks: Marks
    ) -> Iterator[tuple[MarkedObject, Polygon]]:
        """Yield each polygon of an image in the format `name`, with its object."""
        # YOLO's points lie between pixels, and labelme's on them.
        fill = _fill_as_yolo if (is_yolo := name == "yolo") else _fill_as_labelme
        nodata = decode_rle(marks.nodata, marks.shape) if marks.nodata else None
        for each in marks.kept:
            # A line is one instance. In a class's mask, the pieces are all that there is to go by.
            as_one = is_yolo and (bool(each.box) or marks.finds_objects)
            polygons, iou = to_polygons(each.mask, marks.shape, fill, is_yolo, as_one, nodata)
            if polygons:
                self.ious[name].append((iou, f"object {each.number} of {image}"))
            yield from ((each, polygon) for polygon in polygons)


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


def _named(folder: str, image: str, suffix: str) -> str:
    return f"{folder}/{Path(image).with_suffix(suffix).as_posix()}"
