"""The parser for YOLO labels: a .txt file for each image, with a line for each object.

A line is a class's number, followed by a box or a polygon in shares of the image's size. A pose
has keypoints after its box. A prediction ends in a confidence, and a tracked one also in an id.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from samscope.core.errors import UnusableFileError
from samscope.core.masks import Mask, Shape, fill_polygons
from samscope.datasets.entries import Annotation, Box, ImageLabels, LabelFiles, require_few_objects

UNNAMED_CLASSES = "YOLO's classes go by number where no list, such as data.yaml, names them"
_MOST_KEYPOINTS = 150
_MAYBE_POSE = (
    "it may be a polygon, or a box with keypoints. For poses, put `kpt_shape` in data.yaml"
)
_MAYBE_TRACKED = "its last two numbers may be a point, or a confidence and a track's id"


def parse_yolo(files: LabelFiles) -> ImageLabels:
    """Read one image's YOLO file. Objects are numbered by line, and blank lines don't count."""
    path = files.path
    try:
        lines = map(_split, path.read_text(encoding="utf-8-sig").splitlines())
        rows = [(int(float(kind)), list(map(_number, rest))) for kind, *rest in filter(None, lines)]
    except (ValueError, OverflowError) as error:
        raise UnusableFileError(f"{path} isn't a YOLO label file: {error}") from error
    require_few_objects(path, len(rows))
    is_tracked = any(_ends_in_track_id(numbers, least=2) for _, numbers in rows)
    annotations = []
    for line, (class_id, numbers) in enumerate(rows, start=1):
        name = files.class_names.get(str(class_id), str(class_id))
        bare = Annotation(str(line), name, category_id=class_id)
        annotations.append(_with_shape(bare, numbers, files.has_keypoints, is_tracked))
    rules = ["an object for each line of YOLO"]
    if any(str(class_id) not in files.class_names for class_id, _ in rows):
        rules.append(UNNAMED_CLASSES)
    return ImageLabels(path, annotations, rules=rules)


def _split(line: str) -> list[str]:
    """Split a line into numbers. A comma separates them, unless it is their decimal mark."""
    words = line.split()
    if len(words) >= 5 and all(re.fullmatch(r"-?\d+(,\d+)?", word) for word in words):
        return [word.replace(",", ".") for word in words]
    return line.replace(",", " ").split()


def _number(word: str) -> float:
    """Read a number. One with no decimal point stays an integer, since only that can be an id."""
    return int(word) if word.isdecimal() and len(word) < 10 else float(word)


def _with_shape(
    bare: Annotation, numbers: list[float], has_keypoints: bool, is_tracked: bool
) -> Annotation:
    """Give an annotation the box or the polygon that its numbers mean, or else a problem."""
    if len(numbers) < 4:
        return replace(bare, problem="it has too few numbers for a box or a polygon")
    is_pose = has_keypoints or _has_visibilities(numbers)
    has_id = _ends_in_track_id(numbers, least=1 if is_tracked or len(numbers) == 6 else 2)
    # An odd number at the end is a confidence, or a track's id that comes with none.
    pairs = numbers[:4] if is_pose else numbers[: len(numbers) // 2 * 2 - 2 * has_id]
    if not all(map(_is_share, pairs)):
        return replace(bare, problem="its numbers aren't shares of the image's size, as YOLO's are")
    if len(pairs) == 4:
        return replace(bare, box=Box(numbers, is_relative=True))
    points = np.reshape(pairs, (-1, 2))
    if _may_be_pose(numbers):
        return replace(bare, problem=_MAYBE_POSE)
    if not has_id and _ends_in_track_id(numbers, least=1) and points[:-1, 1].max() < 0.8:
        return replace(bare, problem=_MAYBE_TRACKED)
    outline = points.tolist()
    return replace(bare, mask=partial(_fill, outline), box=Box(outline, is_relative=True))


def _ends_in_track_id(numbers: Sequence[float], least: int) -> bool:
    """Check for shares that end in a confidence and an id. Only the id 1 can pass for a share."""
    *shares, last = numbers or [0.0]
    is_long = len(numbers) >= 6 and len(numbers) % 2 == 0
    is_id = last % 1 == 0 if last > 1 else isinstance(last, int) and all(x <= 1 for x in shares)
    return is_long and last >= least and is_id


def _has_visibilities(numbers: Sequence[float]) -> bool:
    """Check for a box that is followed by x, y and a visibility of 0, 1 or 2 for each keypoint."""
    flags = numbers[6::3]
    return len(numbers) % 3 == 1 and set(flags) <= {0, 1, 2} and (2 in flags or len(flags) > 2)


def _may_be_pose(numbers: Sequence[float]) -> bool:
    """Check for keypoints that lie in the box before them, and that make no plausible outline."""
    if len(numbers) > 4 + 3 * _MOST_KEYPOINTS:
        return False
    centre, size = np.array(numbers[:2]), np.array(numbers[2:4])

    def in_box(points: np.ndarray) -> bool:
        return bool((np.abs(points - centre) <= 0.55 * size).all())

    for stride in (2, 3):
        count = (len(numbers) - 4) // stride
        keypoints = np.reshape(numbers[4 : 4 + count * stride], (count, stride))[:, :2]
        shown = keypoints[keypoints.any(axis=1)]  # A keypoint that can't be seen is at 0, 0.
        if len(shown) >= 2 and in_box(shown) and (np.abs(centre - 0.5) + size / 2 <= 0.51).all():
            # As a point, the box's size would be a spike, or make the outline cross itself.
            outline = np.reshape(numbers[: len(numbers) // 2 * 2], (-1, 2))
            return not in_box(size) or _crosses_itself(outline)
    return False


def _crosses_itself(outline: np.ndarray) -> bool:
    starts = outline @ [1, 1j]
    ends = np.roll(starts, -1)
    sides = [
        ((each - starts[:, None]) * (ends - starts).conj()[:, None]).imag for each in (starts, ends)
    ]
    straddles = sides[0] * sides[1] < -1e-14
    return bool((straddles & straddles.T).any())


def _is_share(number: float) -> bool:
    return -0.5 <= number <= 1.5  # Labelling tools let a point stray outside the image.


def _fill(points: Any, shape: Shape) -> Mask:
    return fill_polygons([np.multiply(points, shape[::-1])], shape)
