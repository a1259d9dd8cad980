"""The parser for labelme: a .json file for each image, which lists the shapes drawn on it."""

import base64
import io
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from samscope.core.errors import UnusableFileError
from samscope.core.masks import Mask, Shape, check_coordinates, decode_rle, encode_rle
from samscope.datasets.entries import Annotation, ImageLabels, LabelFiles, require_few_objects
from samscope.datasets.formats.unsupported import unsupported_export
from samscope.datasets.image_files import MAX_PIXELS, decode


def parse_labelme(files: LabelFiles) -> ImageLabels:
    """Read one image's labelme file. Shapes that share a label and a `group_id` are one object."""
    path = files.path
    try:
        content = json.loads(path.read_bytes())
        figures = [dict(each) for each in content["shapes"]]
        shape = int(content.get("imageHeight") or 0), int(content.get("imageWidth") or 0)
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        reason = f"{path} isn't a labelme file: {type(error).__name__}: {error}"
        raise UnusableFileError(unsupported_export(path) or reason) from error
    require_few_objects(path, len(figures))
    if min(shape) <= 0:
        assert files.photo
        shape = decode(files.photo).shape
    elif shape[0] * shape[1] > MAX_PIXELS:
        raise UnusableFileError(f"{path} is for an image of more than {MAX_PIXELS:,} pixels.")

    void = np.zeros(shape, bool)
    rles: dict[str, str] = {}
    groups: dict[tuple[str, str], str] = {}

    def mask_of(name: str, shape: Shape) -> Mask:
        return decode_rle(rles[name], shape) & ~void

    annotations = []
    for position, figure in enumerate(figures, start=1):
        name = str(position)
        try:
            mask, label = draw_shape(figure, shape), str(figure["label"])
        except (ValueError, KeyError, TypeError, OSError) as error:
            annotations.append(Annotation(name, str(figure.get("label", "")), problem=str(error)))
            continue
        if figure.get("group_id") is not None:
            name = groups.setdefault((label, str(figure["group_id"])), name)
        if label == "__ignore__":
            void |= mask
        elif label == "_background_":  # It cuts a hole in the shapes before it.
            rles = {key: encode_rle(decode_rle(rle, shape) & ~mask) for key, rle in rles.items()}
        elif name in rles:
            rles[name] = encode_rle(mask | decode_rle(rles[name], shape))
        else:
            rles[name] = encode_rle(mask)
            annotations.append(Annotation(name, label, partial(mask_of, name)))
    rule = "an object for each shape or group of labelme"
    return ImageLabels(path, annotations, shape, void, rules=[rule])


def draw_shape(figure: Mapping[str, Any], shape: Shape) -> Mask:
    """Fill one shape, including the pixels of its outline, as labelme's own export does."""
    kind = figure.get("shape_type") or "polygon"
    points = check_coordinates(np.array(figure["points"], float).reshape(-1, 2), shape)
    canvas = Image.new("1", shape[::-1])
    pen = ImageDraw.Draw(canvas)
    if kind in ("polygon", "oriented_rectangle") and len(points) >= 3:
        pen.polygon(points.ravel().tolist(), fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1)
    elif kind == "circle" and len(points) == 2:
        radius = np.hypot(*(points[1] - points[0]))
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1)
    elif kind == "mask" and len(points):
        patch = Image.open(io.BytesIO(base64.b64decode(figure["mask"]))).convert("L")
        canvas.paste(Image.fromarray(np.asarray(patch) > 0), (int(points[0, 0]), int(points[0, 1])))
    else:
        raise ValueError(f"a {kind} of {len(points)} points encloses nothing")
    return np.array(canvas)
