"""Objects that are stored as outlines, one file for each image: YOLO's and labelme's."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from samscope.core.errors import UnusableFileError
from samscope.core.masks import Mask, Shape, decode_rle, encode_rle
from samscope.datasets.entries import Annotation, require_same_size
from samscope.datasets.formats.mask_images import MAX_OBJECTS
from samscope.datasets.image_files import decode


def polygon_runs(polygons: Sequence[Any], shape: Shape) -> Any:
    """COCO's run lengths for the union of polygons, each of which lists x and y in turn."""
    arrays = [np.asarray(points, float).ravel() for points in polygons]
    if not (arrays := [array for array in arrays if len(array) >= 6]):
        raise ValueError("it has no polygon of three points or more")
    return coco_mask.merge(
        coco_mask.frPyObjects([_near(each, shape).tolist() for each in arrays], *shape)
    )["counts"]


def read_yolo(path: Path, photo: Path, class_names: Mapping[str, str]) -> Annotation:
    """Each line is a class, and then x and y in turn as shares of the width and height."""
    shape, runs, categories, left_out = decode(photo).shape, {}, {}, []
    try:
        rows = [
            [float(word) for word in line.split()]
            for line in path.read_text(encoding="utf-8-sig").splitlines()
        ]
    except ValueError as error:
        raise UnusableFileError(f"{path} isn't a YOLO label file: {error}") from error
    for name, (kind, *numbers) in _numbered([row for row in rows if row], path):
        # An odd number at the end is a prediction's confidence.
        points = np.reshape(numbers[: len(numbers) // 2 * 2], (-1, 2))
        # A tracked box ends in a confidence and an id.
        if len(points) < 3 or (len(numbers) == 6 and max(numbers[:5]) <= 1 <= numbers[5]):
            left_out.append((name, "it is a box or a point, not an outline"))
        elif not (np.abs(points - 0.5) <= 1).all():
            left_out.append((name, "its points aren't shares of the image's size, as YOLO's are"))
        else:
            runs[name] = polygon_runs([points * shape[::-1]], shape)
            categories[name] = class_names.get(f"{kind:.0f}", f"{kind:.0f}")
    objects = ((name, decode_rle(counts, shape)) for name, counts in runs.items())
    return Annotation(
        path, shape, objects, None, left_out, categories, ["an object for each line of YOLO"]
    )


def read_labelme(path: Path, photo: Path) -> Annotation:
    """Shapes of one label and `group_id` are one object."""
    try:
        content = json.loads(path.read_bytes())
        drawn = _numbered([dict(each) for each in content["shapes"]], path)
        shape = int(content.get("imageHeight") or 0), int(content.get("imageWidth") or 0)
    except UnusableFileError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise UnusableFileError(
            f"{path} isn't a labelme file: {type(error).__name__}: {error}"
        ) from error
    actual = decode(photo).shape
    require_same_size(photo, actual, path, shape if all(shape) else actual)
    runs: dict[str, str] = {}
    names: dict[tuple[str, Any], str] = {}
    void, left_out = np.zeros(actual, bool), []
    for position, figure in drawn:
        try:
            mask, label = _draw(figure, actual), str(figure["label"])
        except (ValueError, KeyError, TypeError, OSError) as error:
            left_out.append((position, str(error)))
            continue
        if label == "__ignore__":
            void |= mask
        elif label == "_background_":  # It cuts a hole in the shapes before it.
            runs = {
                name: encode_rle(decode_rle(counts, actual) & ~mask)
                for name, counts in runs.items()
            }
        else:
            group = figure.get("group_id")
            name = names.setdefault((label, position if group is None else (str(group),)), position)
            runs[name] = encode_rle(mask | decode_rle(runs[name], actual) if name in runs else mask)
    objects = ((name, decode_rle(counts, actual) & ~void) for name, counts in runs.items())
    categories = {name: label for (label, _), name in names.items()}
    return Annotation(
        path,
        actual,
        objects,
        void,
        left_out,
        categories,
        ["an object for each shape or group of labelme"],
    )


def _draw(figure: Mapping[str, Any], shape: Shape) -> Mask:
    """With the outline's own pixels, as labelme's export has them."""
    kind, points = (
        figure.get("shape_type") or "polygon",
        _near(np.array(figure["points"], float).reshape(-1, 2), shape),
    )
    pen = ImageDraw.Draw(canvas := Image.new("1", shape[::-1]))
    if kind in ("polygon", "oriented_rectangle") and len(points) >= 3:
        pen.polygon(points.ravel().tolist(), fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1)
    elif kind == "circle" and len(points) == 2:
        radius = np.hypot(*(points[1] - points[0]))
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1)
    elif kind == "mask":
        patch = (
            np.asarray(Image.open(io.BytesIO(base64.b64decode(figure["mask"]))).convert("L")) > 0
        )
        canvas.paste(Image.fromarray(patch), (int(points[0, 0]), int(points[0, 1])))
    else:
        raise ValueError(f"a {kind} of {len(points)} points encloses nothing")
    return np.array(canvas)


def _near(coordinates: NDArray[Any], shape: Shape) -> NDArray[Any]:
    # An edge is walked pixel by pixel, so a wild point would stall the run.
    if not (np.abs(coordinates) <= 10 * max(shape)).all():
        raise ValueError("its polygon has a point that is missing, or far outside the image")
    return coordinates


def _numbered(records: Sequence[Any], path: Path) -> list[tuple[str, Any]]:
    if len(records) > MAX_OBJECTS:
        raise UnusableFileError(
            f"{path} has {len(records):,} objects. The limit is {MAX_OBJECTS:,}."
        )
    return [(str(number), record) for number, record in enumerate(records, start=1)]
