"""The stages of the texture experiment that need no network."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samscope.core.errors import InputError
from samscope.core.progress import track
from samscope.core.seeds import derive_rng
from samscope.core.shards import Shard
from samscope.datasets.object_set import read_object_set
from samscope.datasets.writing import write_object_set
from samscope.synthesis import selection, warp
from samscope.synthesis.composites import compose


def select_objects(
    sources: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        selection.select_objects(read_object_set(*sources), part, writer, **dataset, seed=seed)


def alter_shapes(selected: Path, out: Path, *, shard: dict[str, Any], seed: int) -> None:
    with write_object_set(out, shard["dataset"]) as writer:
        for picture in track(read_object_set(selected), "warp"):
            [(name, mask)] = picture.masks()
            rng = derive_rng(seed, picture.dataset, picture.image, name, "warp")
            if (warped := warp.alter_shape(picture.pixels(), mask, rng)) is None:
                writer.skip(picture.image, f"nothing was left of it after {warp.ATTEMPTS} warps")
            else:
                writer.add(picture.derive("warped"), warped[0], [(name, warped[1])])


def compose_images(
    selected: Path,
    backgrounds: Path,
    warped: Path,
    textures: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    seed: int,
) -> None:
    """Each object's three composites, with its original, background and texture."""
    if not (swatches := read_object_set(*textures)):
        raise InputError(f"datasets.{shard['dataset']}.textures has no usable image.")
    stages = {picture.image: picture for picture in read_object_set(backgrounds, warped)}
    with write_object_set(out, shard["dataset"]) as writer:
        writer.carry_skipped(selected, backgrounds, warped)
        for original in read_object_set(selected):
            background = stages.get(original.derive("background").image)
            altered = stages.get(original.derive("warped").image)
            if background is None or altered is None:
                continue
            [(name, mask)] = original.masks()
            rng = derive_rng(seed, original.dataset, original.image, name, "texture")
            swatch = swatches[rng.integers(len(swatches))]
            texture = np.asarray(Image.fromarray(swatch.pixels()).resize(original.shape))
            photo, empty = original.pixels(), background.pixels()
            images = compose(empty, photo, mask, altered.pixels(), altered.mask(name))
            images |= {
                "original": (photo, mask),
                "background": (empty, mask),
                "texture": (texture, mask),
            }
            source = replace(original, stand_ins=background.stand_ins)
            for variant, (pixels, truth) in images.items():
                writer.add(source.derive(variant, swatch.stand_ins), pixels, [(name, truth)])
