"""The images of the density experiment: lattices of lines, and magnified crops of real photos.

Parallel lines, a tree and a mesh join the points of one square lattice. So their lines have the
same width and the same gaps, and differ in how they are connected.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.core.messages import track
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import (
    ImageRecord,
    Shard,
    one_of_each_group,
    read_object_set,
    write_object_set,
)
from samscope.papers.limits.experiments.synthetic_trees import CANVAS_SIDE, texture_loader

PATTERNS = ("lines", "tree", "mesh")
# The opacity of the object's texture over the background's.
CONTRASTS = {"high": 1.0, "low": 0.3}
_ACROSS = 3
_CELL = CANVAS_SIDE // _ACROSS
_RADIUS = 150
# A crop keeps a margin around its object, since SAM seldom saw a box that fills the frame.
_OBJECT_SHARE = 0.8


def compose_lattices(
    textures: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    """Write one shard of lattices. A draw has every condition, in one pair of textures."""
    part, records = Shard(**shard), read_object_set(*textures)
    if len(records) < 2:
        raise InputError(f"datasets.{part.dataset}.textures needs at least two usable images.")
    texture = texture_loader(records)
    labels = merge_stand_ins(["generated shapes", *(each.stand_ins for each in records)])
    conditions = list(product(PATTERNS, CONTRASTS, dataset["widths"], dataset["gaps"]))
    groups = filter(part.holds, (f"{number:03d}" for number in range(dataset["draws"])))
    with write_object_set(out, part.dataset) as writer:
        for group in track(list(groups), "lattices"):
            rng = derive_rng(seed, part.dataset, group, "", "lattices")
            inside, outside = map(texture, rng.choice(len(records), 2, replace=False).tolist())
            shuffled = [conditions[index] for index in rng.permutation(len(conditions))]
            for number, start in enumerate(range(0, len(shuffled), _ACROSS**2)):
                image = paint_lattices(shuffled[start : start + _ACROSS**2], inside, outside, rng)
                about = part.dataset, f"{group}.{number}", group, CANVAS_SIDE, CANVAS_SIDE
                writer.add(ImageRecord(*about, stand_ins=labels), *image)


def paint_lattices(
    conditions: Sequence[tuple[str, str, int, int]], inside: RGB, outside: RGB, rng: Generator
) -> tuple[RGB, list[tuple[str, Mask]]]:
    """Paint up to nine lattices in one image. Each is named "pattern/contrast/width/gap"."""
    opacity, masks = np.zeros((CANVAS_SIDE, CANVAS_SIDE, 1)), []
    for place, (pattern, contrast, width, gap) in enumerate(conditions):
        top, left = (_CELL * each for each in divmod(place, _ACROSS))
        mask = np.zeros((CANVAS_SIDE, CANVAS_SIDE), bool)
        mask[top : top + _CELL, left : left + _CELL] = draw_lattice(pattern, width, gap, rng)
        opacity[mask] = CONTRASTS[contrast]
        masks.append((f"{pattern}/{contrast}/{width}/{gap}", mask))
    return (opacity * inside + (1 - opacity) * outside).round().astype(np.uint8), masks


def draw_lattice(pattern: str, width: int, gap: int, rng: Generator) -> Mask:
    """Join the points of a lattice within a disc, turned at random so that no patch lines up."""
    pitch = width + gap
    count = _CELL * 2 // pitch + 2
    steps = (np.arange(count) - (count - 1) / 2) * pitch
    is_node = np.hypot(steps[:, None], steps) <= _RADIUS
    right, down = is_node & np.roll(is_node, -1, axis=1), is_node & np.roll(is_node, -1, axis=0)
    if pattern == "lines":
        down[:] = False
    elif pattern == "tree":
        right, down = _spanning_tree(right, down, rng)
    axis = np.arange(_CELL) - (_CELL - 1) / 2
    plane = np.add.outer(1j * axis, axis) * np.exp(2j * np.pi * rng.random())
    (row, along_y), (column, along_x) = (
        np.divmod(each - steps[0] + width / 2, pitch) for each in (plane.imag, plane.real)
    )
    node, on_row, on_column = (
        (row.astype(int), column.astype(int)),
        along_y < width,
        along_x < width,
    )
    return is_node[node] & on_row & on_column | right[node] & on_row | down[node] & on_column


def _spanning_tree(right: Mask, down: Mask, rng: Generator) -> tuple[Mask, Mask]:
    """Keep a random spanning tree of a lattice's edges to the right and downwards."""
    offsets = 1, len(right)
    lengths = [
        (edges * rng.uniform(1, 2, edges.shape)).ravel()[:-offset]
        for edges, offset in zip((right, down), offsets, strict=True)
    ]
    tree = sparse.csgraph.minimum_spanning_tree(
        sparse.diags_array(lengths, offsets=offsets).tocsr()
    )
    kept = [np.pad(tree.diagonal(each) > 0, (0, each)).reshape(right.shape) for each in offsets]
    return kept[0], kept[1]


def magnify_crops(
    sources: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    """Write one part of each photo's objects twice: in the whole photo, and in a crop."""
    part, records = Shard(**shard), read_object_set(*sources)
    with write_object_set(out, part.dataset) as writer:
        for name in dataset["objects"]:
            of_set = [each for each in records if each.dataset == name]
            for source in one_of_each_group(of_set, seed)[: dataset["count"]]:
                if not part.holds(group := f"{name}/{source.group}"):
                    continue
                rng = derive_rng(seed, name, source.image, "", "crop")
                mask, pixels = source.union(), source.pixels()
                crop, window = draw_crop(mask, dataset["zoom"], rng)
                void = ~window | (False if (unlabelled := source.void()) is None else unlabelled)
                image = f"{name}/{source.image}"
                whole = replace(source, dataset=part.dataset, image=image, group=group, origin=name)
                for zoom, view in {1: np.s_[:, :], dataset["zoom"]: crop}.items():
                    height, width = mask[view].shape
                    record = replace(whole.derive(str(zoom)), height=height, width=width)
                    writer.add(record, pixels[view], [(image, (mask & window)[view])], void[view])


def draw_crop(mask: Mask, zoom: int, rng: Generator) -> tuple[tuple[slice, ...], Mask]:
    """Draw a square crop around a pixel of the mask, and mark the window in it that is scored."""
    side = min(max(mask.shape) // zoom, *mask.shape)
    centre = rng.choice(np.argwhere(mask))

    def square(length: int) -> tuple[slice, ...]:
        starts = (centre - length // 2).clip(0, np.subtract(mask.shape, length))
        return tuple(slice(start, start + length) for start in starts)

    window = np.zeros_like(mask)
    window[square(round(_OBJECT_SHARE * side))] = True
    return square(side), window
