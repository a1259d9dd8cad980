"""Make each object's three composites, and file its original, background and texture with them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samscope.datasets.object_set import read_object_set, write_object_set
from samscope.errors import InputError
from samscope.seeds import derive_rng
from samscope.styling.composites import compose


def run(
    selected: Path,
    backgrounds: Path,
    warped: Path,
    textures: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    seed: int,
) -> None:
    if not (swatches := read_object_set(*textures)):
        raise InputError(f"datasets.{shard['dataset']}.textures has no usable image.")
    stages = {picture.image: picture for picture in read_object_set(backgrounds, warped)}
    with write_object_set(out, shard["dataset"]) as writer:
        writer.carry_skipped(selected, backgrounds, warped)
        for original in read_object_set(selected):
            background = stages.get(original.derive("background").image)
            warp = stages.get(original.derive("warped").image)
            if background is None or warp is None:
                continue
            [(name, mask)] = original.masks()
            rng = derive_rng(seed, original.dataset, original.image, name, "texture")
            swatch = swatches[rng.integers(len(swatches))]
            texture = np.asarray(Image.fromarray(swatch.pixels()).resize(original.shape))
            photo, empty = original.pixels(), background.pixels()
            images = compose(empty, photo, mask, warp.pixels(), warp.mask(name))
            images |= {
                "original": (photo, mask),
                "background": (empty, mask),
                "texture": (texture, mask),
            }
            source = replace(original, stand_ins=background.stand_ins)
            for variant, (pixels, truth) in images.items():
                writer.add(source.derive(variant, swatch.stand_ins), pixels, [(name, truth)])
