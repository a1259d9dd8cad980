"""The demo's data sets, made from the pictures that come with scikit-image."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import skimage.data
from numpy.random import Generator
from PIL import Image, ImageOps

from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape
from samscope.core.seeds import derive_rng
from samscope.core.shards import Shard
from samscope.datasets.object_set import Picture
from samscope.datasets.writing import ObjectSetWriter
from samscope.synthesis.shapes import SHAPES

_PHOTOS = ("chelsea", "coffee", "immunohistochemistry", "rocket", "astronaut")
_TEXTURES = ("brick", "grass", "gravel")
_MASK_SIDE = 512
_SCENE_SHAPE = 320, 480

_Drawing: TypeAlias = tuple[RGB | None, list[tuple[str, Mask]] | None]


def generate_demo_set(
    settings: Mapping[str, Any], shard: Shard, seed: int, writer: ObjectSetWriter
) -> None:
    label = f"{shard.dataset} (generated)"
    for number in range(settings["count"]):
        name = f"{number:03d}"
        if shard.holds(name):
            rng = derive_rng(seed, shard.dataset, name, "", "demo")
            pixels, masks = _DRAWERS[settings["kind"]](settings, rng)
            height, width = (_MASK_SIDE, _MASK_SIDE) if pixels is None else pixels.shape[:2]
            picture = Picture(shard.dataset, name, name, height, width, stand_ins=label)
            writer.add(picture, pixels, masks)


def _draw_mask(settings: Mapping[str, Any], rng: Generator) -> _Drawing:
    return None, [("1", SHAPES[rng.choice(settings["shapes"])](_MASK_SIDE, rng))]


def _draw_texture(settings: Mapping[str, Any], rng: Generator) -> _Drawing:
    return _tinted_texture((_MASK_SIDE, _MASK_SIDE), rng), None


def _draw_scene(settings: Mapping[str, Any], rng: Generator) -> _Drawing:
    """One object in each cell of a grid. Low contrast lets the photo behind show through."""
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


_DRAWERS: dict[str, Callable[[Mapping[str, Any], Generator], _Drawing]] = {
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
