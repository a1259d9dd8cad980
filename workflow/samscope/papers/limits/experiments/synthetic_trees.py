"""The synthetic tree-like objects: their images in several pairs of textures, and the vote."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng, stable_hash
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
# The category of a shape that was magnified from fewer pixels than this.
SPECK, _SPECK_AREA = "speck", 50
_PAPER_TEXTURE_PAIRS = 7
_KEPT = [*OBJECT_KEY, "prompt", "model", "stand_ins"]


def draw_component(
    mask: Mask, min_area: int, by_area: bool, rng: np.random.Generator
) -> Mask | None:
    """Draw one connected component at random, cropped to its box, or None if all are too small.

    Most components of a vessel mask are specks, so only a draw `by_area` usually gives its tree.
    """
    labels, areas = label_components(mask)
    candidates = np.flatnonzero(areas >= min_area) + 1
    if not len(candidates):
        return None
    odds = areas[candidates - 1] / areas[candidates - 1].sum() if by_area else None
    return crop_to_object(labels == rng.choice(candidates, p=odds))


def place_component(component: Mask, rng: np.random.Generator) -> Mask:
    """Stretch a component to 512 px square, and place it at random on the canvas."""
    top, left = rng.integers(CANVAS_SIDE - OBJECT_SIDE + 1, size=2)
    canvas = np.zeros((CANVAS_SIDE, CANVAS_SIDE), bool)
    canvas[top : top + OBJECT_SIDE, left : left + OBJECT_SIDE] = resize_mask(
        component, (OBJECT_SIDE, OBJECT_SIDE)
    )
    return canvas


def _first_of_each_set(sources: Sequence[ImageRecord], count: int, seed: int) -> list[ImageRecord]:
    """Keep `count` random images of each data set, so that their shapes are a subset of all."""
    shuffled = sorted(
        sources, key=lambda each: stable_hash(seed, each.dataset, each.image, "subset")
    )
    names = dict.fromkeys(each.dataset for each in sources)
    return [each for name in names for each in [s for s in shuffled if s.dataset == name][:count]]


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
    images_per_source: int | None = None,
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
    if images_per_source:
        subset = _first_of_each_set(sources, images_per_source, seed)
        labels.append(f"shapes from {len(subset)} of {len(sources)} masks")
        sources = subset

    held = [source for source in sources if shard.holds(f"{source.dataset}/{source.group}")]
    for source in track(held, f"compose {shard.dataset}"):
        for source_name, source_mask in source.masks():
            name = f"{source.dataset}/{source.image}:{source_name}"
            rng = derive_rng(seed, source.dataset, source.image, source_name, "tree")
            component = draw_component(source_mask, min_component, draw == "by_area", rng)
            if component is None:
                writer.skip(name, f"no component has {min_component} pixels")
                continue
            mask = place_component(component, rng)
            category = {name: SPECK if component.sum() < _SPECK_AREA else "component"}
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
                writer.add(
                    tree.derive(str(variant)), pixels, [(name, mask)], None, category.__getitem__
                )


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
            images_per_source=dataset.get("images_per_source"),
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
