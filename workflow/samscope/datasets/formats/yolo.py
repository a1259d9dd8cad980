"""The parser for YOLO labels: a .txt file for each image, with a line for each object.

A line is a class's number, followed by a box or a polygon in shares of the image's size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from samscope.core.errors import UnusableFileError
from samscope.core.masks import Mask, Shape, fill_polygons
from samscope.datasets.entries import Annotation, Box, ImageLabels, LabelFiles, require_few_objects


def parse_yolo(files: LabelFiles) -> ImageLabels:
    """Read one image's YOLO file. Objects are numbered by line, and blank lines don't count."""
    path = files.path
    try:
        lines = [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines()]
        rows = [(int(float(kind)), list(map(float, rest))) for kind, *rest in filter(None, lines)]
    except (ValueError, OverflowError) as error:
        raise UnusableFileError(f"{path} isn't a YOLO label file: {error}") from error
    require_few_objects(path, len(rows))
    annotations = [
        _annotation(str(line), class_id, numbers, files.class_names)
        for line, (class_id, numbers) in enumerate(rows, start=1)
    ]
    return ImageLabels(path, annotations, rules=["an object for each line of YOLO"])


def _annotation(
    name: str, class_id: int, numbers: list[float], class_names: Mapping[str, str]
) -> Annotation:
    bare = Annotation(name, class_names.get(str(class_id), str(class_id)), category_id=class_id)
    if len(numbers) < 4:
        return replace(bare, problem="it has too few numbers for a box or a polygon")
    if _is_polygon(numbers):
        # An odd number at the end is a prediction's confidence or a track's id.
        points = np.reshape(numbers[: len(numbers) // 2 * 2], (-1, 2)).tolist()
        return replace(bare, mask=partial(_fill, points), box=Box(points, is_relative=True))
    if _is_box(numbers):
        return replace(bare, box=Box(numbers, is_relative=True))
    return replace(bare, problem="its numbers aren't shares of the image's size, as YOLO's are")


def _is_polygon(numbers: Sequence[float]) -> bool:
    """Tell a polygon from a box that has further numbers after it."""
    if len(numbers) < 6 or not all(map(_is_share, numbers[: len(numbers) // 2 * 2])):
        return False
    # A tracked box ends in a confidence and an id. Only the id 1 can pass for a share.
    is_tracked_box = len(numbers) == 6 and max(numbers[:5]) <= 1 == numbers[5]
    # After a pose's box come x, y and a visibility of 0, 1 or 2 for each keypoint.
    is_pose = len(numbers) % 3 == 1 and numbers[-1] == 2 and set(numbers[6::3]) <= {0, 1, 2}
    return not (is_tracked_box or is_pose)


def _is_box(numbers: Sequence[float]) -> bool:
    """Check for four shares, followed by nothing but confidences, ids and keypoints."""
    extras = numbers[4:] if len(numbers) > 5 else []
    return all(map(_is_share, numbers[:4])) and all(_is_share(x) or x.is_integer() for x in extras)


def _is_share(number: float) -> bool:
    return -0.5 <= number <= 1.5  # Labelling tools let a point stray outside the image.


def _fill(points: Any, shape: Shape) -> Mask:
    return fill_polygons([np.multiply(points, shape[::-1])], shape)
