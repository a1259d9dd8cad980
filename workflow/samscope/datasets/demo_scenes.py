"""The demo's data sets, made from the images that come with scikit-image."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

import cv2
import numpy as np
import skimage.data
from numpy.random import Generator
from PIL import Image, ImageOps

from samscope.core.hashing import derive_rng
from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape
from samscope.core.stand_ins import GENERATED
from samscope.datasets.object_set import ImageRecord, ObjectSetWriter, Shard

_PHOTOS = ("chelsea", "coffee", "immunohistochemistry", "rocket", "astronaut")
_TEXTURES = ("brick", "grass", "gravel")
_MASK_SIDE = 512
_SCENE_SHAPE = 320, 480

_Drawing: TypeAlias = tuple[RGB | None, list[tuple[str, Mask]] | None]


def generate_demo_set(
    settings: Mapping[str, Any], shard: Shard, seed: int, writer: ObjectSetWriter
) -> None:
    """Draw the images of one shard of a demo data set."""
    label = f"{shard.dataset} {GENERATED}"
    for number in range(settings["count"]):
        name = f"{number:03d}"
        if shard.holds(name):
            rng = derive_rng(seed, shard.dataset, name, "", "demo")
            pixels, masks = _DRAWERS[settings["kind"]](settings, number, rng)
            height, width = (_MASK_SIDE, _MASK_SIDE) if pixels is None else pixels.shape[:2]
            record = ImageRecord(shard.dataset, name, name, height, width, stand_ins=label)
            writer.add(record, pixels, masks)


def _draw_mask(settings: Mapping[str, Any], number: int, rng: Generator) -> _Drawing:
    """Draw a shape. Trees and roads are coarse, middling and fine in turn, so SAM fails on some."""
    shape = rng.choice(settings["shapes"])
    detail = {
        "vessels": {"depth": (2, 5, 8)[number % 3]},
        "roads": {"count": (1, 4, 8)[number % 3]},
    }
    return None, [("1", SHAPES[shape](_MASK_SIDE, rng, **detail.get(shape, {})))]


def _draw_texture(settings: Mapping[str, Any], _: int, rng: Generator) -> _Drawing:
    return _tinted_texture((_MASK_SIDE, _MASK_SIDE), rng), None


def _draw_scene(settings: Mapping[str, Any], _: int, rng: Generator) -> _Drawing:
    """Draw an object in each cell of a grid. At low contrast, the photo shows through it."""
    shape = _SCENE_SHAPE
    cell = np.floor_divide(shape, settings["grid"])
    scene = _random_crop(rng.choice(_PHOTOS), shape, rng).astype(float)
    masks = []
    for number, position in enumerate(np.ndindex(*settings["grid"]), start=1):
        side = int(rng.uniform(0.7, 0.95) * cell.min())
        top, left = position * cell + (rng.uniform(0.3, 0.7, 2) * (cell - side)).astype(int)
        mask = np.zeros(shape, bool)
        draw = SHAPES[rng.choice(settings["shapes"])]
        turned = np.rot90(draw(side, rng), int(rng.integers(4)))
        mask[top : top + side, left : left + side] = turned
        contrast = rng.uniform(*settings["contrast"])
        scene[mask] += contrast * (_tinted_texture(shape, rng)[mask] - scene[mask])
        masks.append((str(number), mask))
    return scene.round().astype(np.uint8), masks


_DRAWERS: dict[str, Callable[[Mapping[str, Any], int, Generator], _Drawing]] = {
    "demo_masks": _draw_mask,
    "demo_scenes": _draw_scene,
    "demo_textures": _draw_texture,
}


def _tinted_texture(shape: Shape, rng: Generator) -> RGB:
    grey = ImageOps.autocontrast(Image.fromarray(_random_crop(rng.choice(_TEXTURES), shape, rng)))
    dark, light = tuple(rng.integers(0, 110, 3)), tuple(rng.integers(120, 256, 3))
    return np.asarray(ImageOps.colorize(grey, dark, light))


def _random_crop(name: str, shape: Shape, rng: Generator) -> np.ndarray:
    source = _bundled(name)
    scale = rng.uniform(0.6, 1) * min(source.height / shape[0], source.width / shape[1])
    height, width = shape[0] * scale, shape[1] * scale
    top, left = rng.uniform(0, source.height - height), rng.uniform(0, source.width - width)
    return np.asarray(source.resize(shape[::-1], box=(left, top, left + width, top + height)))


@cache
def _bundled(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)())


def vessels_on_tissue(rng: Generator) -> tuple[RGB, Mask]:
    """Draw a fine tree that darkens a photo of tissue, and return the image with its mask."""
    side = 384
    mask = np.rot90(vessels(side, rng, depth=7), int(rng.integers(4)))
    shade = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.7)[..., None] * (0.25, 0.6, 0.5)
    tissue = _random_crop("immunohistochemistry", (side, side), rng)
    return (tissue * (1 - shade)).round().astype(np.uint8), np.ascontiguousarray(mask)


def vessels(side: int, rng: Generator, depth: int | None = None) -> Mask:
    """Draw a tree whose branches fork and taper, from a stout fork to a fine thicket."""
    canvas = np.zeros((side, side), np.uint8)
    levels = depth or int(rng.integers(2, 8))

    def grow(start: complex, heading: float, length: float, width: float, level: int) -> None:
        for _ in range(3):
            heading += rng.normal(0, 0.15)
            end = start + length / 3 * np.exp(1j * heading)
            _stroke(canvas, start, end, width)
            start = end
        if level < levels:
            for turn in (-1, 1):
                fork = heading + turn * rng.uniform(0.3, 0.8)
                grow(start, fork, length * rng.uniform(0.62, 0.8), width * 0.72, level + 1)

    grow(complex(side / 2, side * 0.95), -np.pi / 2, side * 0.27, side * 0.3 / levels**1.8, level=1)
    return canvas.astype(bool)


def roads(side: int, rng: Generator, count: int | None = None) -> Mask:
    """Draw crossing streets of one width, from a single junction to a town's grid."""
    canvas = np.zeros((side, side), np.uint8)
    count = count or int(rng.integers(1, 6))
    width = side * rng.uniform(0.08, 0.16) / count**2
    for _ in range(count):
        x_start, x_end, y_start, y_end = rng.uniform(0.12, 0.88, 4) * side
        _stroke(canvas, complex(x_start, 0.08 * side), complex(x_end, 0.92 * side), width)
        _stroke(canvas, complex(0.08 * side, y_start), complex(0.92 * side, y_end), width)
    return canvas.astype(bool)


def blob(side: int, rng: Generator) -> Mask:
    """Draw a smooth, lobed patch."""
    return _radius(side) < _outline(side, rng)


def ring(side: int, rng: Generator) -> Mask:
    """Draw a blob's rim, thick or thin."""
    relative = _radius(side) / _outline(side, rng)
    return np.asarray((relative < 1) & (relative > rng.uniform(0.4, 0.9)))


SHAPES: dict[str, Callable[..., Mask]] = {
    "blob": blob,
    "ring": ring,
    "roads": roads,
    "vessels": vessels,
}


def _stroke(canvas: np.ndarray, start: complex, end: complex, width: float) -> None:
    first, second = ((round(point.real), round(point.imag)) for point in (start, end))
    cv2.line(canvas, first, second, 1, max(round(width), 2))


def _plane(side: int) -> np.ndarray:
    axis = np.linspace(-1, 1, side)
    return np.add.outer(1j * axis, axis)


def _radius(side: int) -> np.ndarray:
    return np.asarray(np.abs(_plane(side)))


def _outline(side: int, rng: Generator) -> np.ndarray:
    angle = np.angle(_plane(side))
    waves = [rng.uniform(0, 0.1) * np.cos(n * angle + rng.uniform(0, 7)) for n in (2, 3, 5)]
    return np.asarray(rng.uniform(0.55, 0.78) * (1 + np.sum(waves, axis=0)))
