"""Shapes in which width, area and branching vary one at a time.

A winding line and a tree join the same lattice of points with the same number of strokes. So they
have one length, one extent and one area, and differ only in that the tree branches.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng
from samscope.core.masks import Mask
from samscope.core.messages import track
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import (
    ImageRecord,
    ObjectSetWriter,
    Shard,
    read_object_set,
    write_object_set,
)
from samscope.papers.limits.experiments.synthetic_trees import CANVAS_SIDE, texture_loader

# Both rise threefold, so that a long, thin shape has the area of a short one of the next width.
WIDTHS, LENGTHS = (4, 12, 36), (600, 1800)
_STROKE = 75
_CELL = CANVAS_SIDE // 2
_JITTER = 6

# From one point to another, as complex numbers about the shape's centre.
_Stroke: TypeAlias = tuple[complex, complex]


def compose_branching(
    textures: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    """Write one shard of a data set of branching shapes."""
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        paint_shapes(read_object_set(*textures), part, writer, seed=seed, **dataset)


def paint_shapes(
    textures: Sequence[ImageRecord], shard: Shard, writer: ObjectSetWriter, *, seed: int, draws: int
) -> None:
    """Paint each draw's shapes in one pair of textures, over the quarters of four images."""
    if len(textures) < 2:
        raise InputError(f"datasets.{shard.dataset}.textures needs at least two usable images.")
    texture = texture_loader(textures)
    labels = merge_stand_ins(["generated shapes", *(each.stand_ins for each in textures)])
    for group in track([f"{n:03d}" for n in range(draws) if shard.holds(f"{n:03d}")], "shapes"):
        rng = derive_rng(seed, shard.dataset, group, "", "branching")
        inside, outside = map(texture, rng.choice(len(textures), size=2, replace=False).tolist())
        shapes = list(draw_shapes(rng))
        for number, chosen in enumerate(np.array_split(rng.permutation(len(shapes)), 4)):
            masks = [
                (shapes[index][0], _in_quarter(shapes[index][1], quarter))
                for index, quarter in zip(chosen, rng.permutation(4), strict=False)
            ]
            painted = np.any([mask for _, mask in masks], axis=0)
            name = f"{group}.{number}"
            record = ImageRecord(
                shard.dataset, name, group, CANVAS_SIDE, CANVAS_SIDE, stand_ins=labels
            )
            writer.add(record, np.where(painted[..., None], inside, outside), masks)


def draw_shapes(rng: Generator) -> Iterator[tuple[str, Mask]]:
    """Yield each shape with its name, "shape/width/length". Only a short bar fits."""
    for length in LENGTHS:
        nodes = _lattice(length // _STROKE + 1)
        turn = _STROKE * np.exp(2j * np.pi * rng.random())
        place = {node: turn * node + complex(*rng.uniform(-_JITTER, _JITTER, 2)) for node in nodes}
        skeletons = {"bar": _bar(length, rng)} if length == LENGTHS[0] else {}
        for shape, join in (("winding", _winding), ("tree", _tree)):
            skeletons[shape] = [(place[start], place[end]) for start, end in join(nodes, rng)]
        for shape, strokes in skeletons.items():
            nearness = _distances(strokes).argsort(axis=None, kind="stable")
            for width in WIDTHS:
                mask = np.zeros((_CELL, _CELL), bool)
                mask.flat[nearness[: width * length]] = True
                yield f"{shape}/{width}/{length}", mask


def _lattice(count: int) -> list[complex]:
    """Return a square of points about zero, in the order of a line that snakes through them."""
    reach = round(count**0.5) // 2
    steps = range(-reach, reach + 1)
    return [complex(x if y % 2 else -x, y) for y, x in product(steps, steps)]


def _bar(length: int, rng: Generator) -> list[_Stroke]:
    """Draw a bar near a diagonal, since a level bar would be its own box."""
    end = length / 2 * np.exp(1j * np.radians(rng.choice([45, 135]) + rng.uniform(-4, 4)))
    return [(-end, end)]


def _winding(nodes: list[complex], rng: Generator) -> list[_Stroke]:
    """Draw a random path through every node, by joining its end to other neighbours in turn."""
    path = nodes
    for _ in range(10 * len(nodes)):
        neighbours = [index for index, node in enumerate(path) if abs(node - path[0]) == 1]
        cut = rng.choice(neighbours)
        path = (path[:cut][::-1] + path[cut:])[::-1]
    return list(pairwise(path))


def _tree(nodes: list[complex], rng: Generator) -> list[_Stroke]:
    """Join each node to a neighbour that is nearer to the root, in the middle of one side."""
    root = complex(0, nodes[0].imag)
    parents = {
        node: [
            near for near in nodes if abs(near - node) == 1 and abs(near - root) < abs(node - root)
        ]
        for node in nodes
    }
    return [(node, rng.choice(np.array(near))) for node, near in parents.items() if near]


def _distances(strokes: Sequence[_Stroke]) -> np.ndarray:
    axis = np.arange(_CELL) - (_CELL - 1) / 2
    plane = np.add.outer(1j * axis, axis)
    nearest = np.full(plane.shape, np.inf)
    for start, end in strokes:
        along = (plane - start) / (end - start)
        nearest = np.minimum(nearest, np.abs(along - along.real.clip(0, 1)) * abs(end - start))
    return nearest


def _in_quarter(mask: Mask, quarter: int) -> Mask:
    top, left = (_CELL * half for half in divmod(int(quarter), 2))
    return np.pad(mask, ((top, _CELL - top), (left, _CELL - left)))
