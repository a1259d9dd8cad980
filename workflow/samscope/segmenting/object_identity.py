"""Telling which of a photo's earlier objects each of its present objects is.

An object with a box is known by that box, and one with no box by its class and its pixels. Where
neither settles it, the object counts as new, so that no correction goes to another object.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from samscope.core.masks import (
    Shape,
    box_slices,
    decode_rle_part,
    empty_rle,
    enclosing_box,
    rle_area,
)
from samscope.segmenting.marks import REJECTED, MarkedObject, Marks

Objects: TypeAlias = Sequence[MarkedObject]
# Earlier objects, by the numbers that they now have.
Matches: TypeAlias = dict[int, MarkedObject]

# In pixels. Converting labels to another format rounds their corners by less than this.
_ROUNDING = 0.99
_SAME_OBJECT_IOU, _REPEAT_IOU = 0.5, 0.7
# An object whose box wasn't recorded keeps its number, unless another fits better by this IoU.
_SAME_NUMBER_BONUS = 0.25


def match_objects(earlier: Marks, objects: Objects) -> Matches:
    """Find the earlier object of each of these freshly predicted `objects` that has one."""
    if not earlier.knows_boxes:
        return _by_number_and_place(earlier.objects, objects, earlier.shape)
    boxed = [each for each in objects if each.box]
    matches = _by_box([*earlier.objects, *earlier.retired], boxed)
    taken = set(map(id, matches.values()))
    matches |= _by_similar_box(
        [each for each in earlier.objects if each.box and id(each) not in taken],
        [each for each in boxed if each.number not in matches],
    )
    in_use, retired = ([x for x in xs if not x.box] for xs in (earlier.objects, earlier.retired))
    unboxed = [each for each in objects if not each.box]
    return matches | _by_class_and_pixels(in_use or retired, unboxed, earlier.shape)


def around_users_objects(users: Objects, found: Objects, shape: Shape) -> list[MarkedObject]:
    """Keep the user's objects as they are, and number those `found` that don't repeat them.

    A repeat lies mostly in the user's masks of its class, or is much like a mask that they checked.
    """
    if users:
        found = [each for each in found if rle_area(each.mask, shape)]
    if users and found:
        new = _rles([each.mask for each in found], shape)
        checked = _rles([mask for x in users for mask in (x.mask, x.predicted) if mask], shape)
        is_repeat = coco_mask.iou(new, checked, [0] * len(checked)).max(axis=1) > _REPEAT_IOU
        for category in {each.category for each in users}:
            masks = [x.mask for x in users if x.category == category and x.status != REJECTED]
            taken = coco_mask.merge(_rles([*masks, empty_rle(shape)], shape))
            # For a crowd, the union is the new mask alone.
            is_covered = coco_mask.iou(new, [taken], [1])[:, 0] > 0.5
            is_repeat |= is_covered & [each.category == category for each in found]
        found = list(compress(found, ~is_repeat))
    used = {each.number for each in users}
    free = (number for number in count(1) if number not in used)
    numbered = [replace(each, number=next(free)) for each in found]
    return sorted([*users, *numbered], key=lambda each: each.number)


def _by_box(earlier: Objects, objects: Objects) -> Matches:
    """Match objects of the same box and class. Several of one kind keep their order."""
    alike = defaultdict(list)
    for each in earlier:
        alike[(*(each.box or ()), each.class_name)].append(each)
    return {
        each.number: found.pop(0)
        for each in objects
        if (found := alike[(*(each.box or ()), each.class_name)])
    }


def _by_similar_box(earlier: Objects, objects: Objects) -> Matches:
    """Match boxes that were rounded or given another class, where only one match is possible."""
    if not (earlier and objects):
        return {}
    tree, chosen = KDTree([each.box for each in earlier]), {}
    for each in objects:
        near = tree.query_ball_point(each.box, _ROUNDING, p=np.inf)
        same_name = [n for n in near if earlier[n].class_name == each.class_name]
        same_id = [n for n in near if earlier[n].category == each.category]
        if len(found := same_name or same_id or near) == 1:
            chosen[each.number] = found[0]
    claims = Counter(chosen.values())
    return {number: earlier[n] for number, n in chosen.items() if claims[n] == 1}


def _by_class_and_pixels(earlier: Objects, objects: Objects, shape: Shape) -> Matches:
    """Match objects with no box. The only object of an image, or of a class, is the same one."""
    if len(earlier) == len(objects) == 1:
        return {objects[0].number: earlier[0]}
    if not (earlier and objects):
        return {}
    is_alike = np.array([[old.class_name == new.class_name for new in objects] for old in earlier])
    is_only = (is_alike.sum(axis=1, keepdims=True) == 1) & (is_alike.sum(axis=0) == 1)
    ious = _ious(earlier, objects, shape)
    return _best(earlier, objects, is_alike * (is_only + ious * (ious > _SAME_OBJECT_IOU)))


def _by_number_and_place(earlier: Objects, objects: Objects, shape: Shape) -> Matches:
    """Match the objects of marks that recorded no boxes, from where their masks lie."""
    if not (earlier and objects):
        return {}
    scores = _ious(earlier, objects, shape)
    columns = {each.number: column for column, each in enumerate(objects)}
    for row, old in enumerate(earlier):
        if (column := columns.get(old.number)) is not None and (
            scores[row, column] or _may_lie_in(old, objects[column].box, shape)
        ):
            scores[row, column] += _SAME_NUMBER_BONUS
    # A mask that only touches another box's mask is no sign of being that object.
    is_same_number = np.equal.outer([x.number for x in earlier], [x.number for x in objects])
    return _best(earlier, objects, scores * (is_same_number | (scores > _SAME_NUMBER_BONUS)))


def _may_lie_in(marked: MarkedObject, box: list[float] | None, shape: Shape) -> bool:
    mask = marked.predicted or marked.mask
    if box is None or not rle_area(mask, shape):
        return True
    return bool(decode_rle_part(mask, shape, box_slices(enclosing_box([box]))).any())


def _ious(earlier: Objects, objects: Objects, shape: Shape) -> NDArray[Any]:
    """Compare the model's earlier masks, or else the user's, with its new ones."""
    old, new = (_rles([x.predicted or x.mask for x in side], shape) for side in (earlier, objects))
    return np.array(coco_mask.iou(old, new, [0] * len(new)))


def _rles(masks: Sequence[str], shape: Shape) -> list[dict[str, Any]]:
    return [{"size": list(shape), "counts": mask} for mask in masks]


def _best(earlier: Objects, objects: Objects, scores: NDArray[Any]) -> Matches:
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {objects[new].number: earlier[old] for old, new in pairs if scores[old, new] > 0}
