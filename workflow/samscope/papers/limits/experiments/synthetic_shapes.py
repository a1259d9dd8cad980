"""The demo's data sets, the synthetic trees and the branching shapes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.masks import decode_rle, encode_rle
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, Shard, read_object_set, write_object_set
from samscope.methods.scores import COUNTS, count_pixels, iou_of
from samscope.synthesis import branching, trees

_KEPT = [*OBJECT_KEY, "prompt", "model", "stand_ins"]


def compose_trees(
    masks: list[Path],
    textures: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    dataset: dict[str, Any],
    seed: int,
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        trees.compose_trees(
            read_object_set(*masks),
            read_object_set(*textures),
            part,
            writer,
            seed=seed,
            texture_pairs=dataset["texture_pairs"],
            min_component=dataset["min_component"],
            draw=dataset["draw"],
        )


def compose_branching(
    textures: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        branching.compose_branching(read_object_set(*textures), part, writer, seed=seed, **dataset)


def vote_masks(object_set: Path, scores: Path, out: Path) -> None:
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
