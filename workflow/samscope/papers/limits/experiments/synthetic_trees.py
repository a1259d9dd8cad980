"""The synthetic tree-like objects: their images in several pairs of textures, and the vote."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from samscope.core.errors import InputError
from samscope.core.images import RGB
from samscope.core.masks import (
    Mask,
    crop_to_object,
    decode_rle,
    encode_rle,
    label_components,
    resize_mask,
)
from samscope.core.messages import track
from samscope.core.seeds import derive_rng
from samscope.core.stand_ins import departure, merge_stand_ins
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import (
    OBJECT_KEY,
    ImageRecord,
    ObjectSetWriter,
    Shard,
    read_object_set,
    write_object_set,
)
from samscope.methods.scores import COUNTS, count_pixels, iou_of

CANVAS_SIDE = 1024
OBJECT_SIDE = 512
_PAPER_TEXTURE_PAIRS = 7
_KEPT = [*OBJECT_KEY, "prompt", "model", "stand_ins"]


def place_component(
    mask: Mask, min_area: int, by_area: bool, rng: np.random.Generator
) -> Mask | None:
    """Stretch one random component to 512 px square, somewhere on the canvas.

    Most components of a vessel mask are specks, so only a draw `by_area` usually gives its tree.
    """
    labels, areas = label_components(mask)
    candidates = np.flatnonzero(areas >= min_area) + 1
    if not len(candidates):
        return None
    odds = areas[candidates - 1] / areas[candidates - 1].sum() if by_area else None
    component = crop_to_object(labels == rng.choice(candidates, p=odds))
    top, left = rng.integers(CANVAS_SIDE - OBJECT_SIDE + 1, size=2)
    canvas = np.zeros((CANVAS_SIDE, CANVAS_SIDE), bool)
    canvas[top : top + OBJECT_SIDE, left : left + OBJECT_SIDE] = resize_mask(
        component, (OBJECT_SIDE, OBJECT_SIDE)
    )
    return canvas


def paint_trees(
    sources: Sequence[ImageRecord],
    textures: Sequence[ImageRecord],
    shard: Shard,
    writer: ObjectSetWriter,
    *,
    seed: int,
    texture_pairs: int,
    min_component: int,
    draw: str,
) -> None:
    """Draw a shape from each source mask of the shard, and paint it in each pair of textures."""
    if len(textures) * (len(textures) - 1) < texture_pairs:
        raise InputError(
            f"datasets.{shard.dataset}.texture_pairs is {texture_pairs}, "
            f"but {len(textures)} textures don't make that many different pairs."
        )
    texture = texture_loader(textures)
    labels = [record.stand_ins for record in textures]
    labels.append(departure("texture pairs", texture_pairs, _PAPER_TEXTURE_PAIRS))

    held = [source for source in sources if shard.holds(f"{source.dataset}/{source.group}")]
    for source in track(held, f"compose {shard.dataset}"):
        for source_name, source_mask in source.masks():
            name = f"{source.dataset}/{source.image}:{source_name}"
            rng = derive_rng(seed, source.dataset, source.image, source_name, "tree")
            mask = place_component(source_mask, min_component, draw == "by_area", rng)
            if mask is None:
                writer.skip(name, f"no component has {min_component} pixels")
                continue
            tree = ImageRecord(
                shard.dataset,
                name,
                f"{source.dataset}/{source.group}",
                CANVAS_SIDE,
                CANVAS_SIDE,
                origin=source.dataset,
                stand_ins=merge_stand_ins([source.stand_ins, *labels]),
            )
            pairs = _distinct_pairs(len(textures), texture_pairs, rng)
            for variant, (inside, outside) in enumerate(pairs):
                pixels = np.where(mask[..., None], texture(inside), texture(outside))
                writer.add(tree.derive(str(variant)), pixels, [(name, mask)])


def _distinct_pairs(choices: int, count: int, rng: np.random.Generator) -> list[list[int]]:
    pairs: list[list[int]] = []
    while len(pairs) < count:
        if (pair := rng.choice(choices, size=2, replace=False).tolist()) not in pairs:
            pairs.append(pair)
    return pairs


def texture_loader(textures: Sequence[ImageRecord]) -> Callable[[int], RGB]:
    """Return a function that loads a texture by its index, at the size of the canvas."""

    @lru_cache(maxsize=32)
    def load(index: int) -> RGB:
        # Resized rather than tiled, because seams would be edges that SAM could follow.
        image = Image.fromarray(textures[index].pixels())
        return np.asarray(image.resize((CANVAS_SIDE, CANVAS_SIDE), Image.Resampling.BICUBIC))

    return load


def compose_trees(
    masks: list[Path],
    textures: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    dataset: dict[str, Any],
    seed: int,
) -> None:
    """Write one shard of a synthetic data set."""
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        paint_trees(
            read_object_set(*masks),
            read_object_set(*textures),
            part,
            writer,
            seed=seed,
            texture_pairs=dataset["texture_pairs"],
            min_component=dataset["min_component"],
            draw=dataset["draw"],
        )


def vote_masks(object_set: Path, scores: Path, out: Path) -> None:
    """Score the pixel-wise majority of each object's masks over its pairs of textures."""
    records = {record.image: record for record in read_object_set(object_set)}
    rows = []
    for name, variants in read_table(scores).groupby("object"):
        # The vote is filed under the object's first image, where it joins the `objects` table.
        first = variants.sort_values("image").iloc[0]
        record = records[first["image"]]
        votes = np.sum([decode_rle(rle, record.shape) for rle in variants["mask"]], axis=0)
        majority = 2 * votes > len(variants)
        counts = count_pixels(majority[None], record.mask(str(name)))[:, 0]
        rows.append([*first[_KEPT], *counts, iou_of(*counts), encode_rle(majority)])
    write_table(out, pd.DataFrame(rows, columns=[*_KEPT, *COUNTS, "iou", "mask"]))
