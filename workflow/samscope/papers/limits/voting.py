"""Score the majority vote of each synthetic object's masks over its texture variants."""

from pathlib import Path

import numpy as np
import pandas as pd

from samscope.core.masks import decode_rle, encode_rle
from samscope.core.parquet import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.methods.scores import COUNTS, count_pixels, iou_of

_KEPT = [*OBJECT_KEY, "prompt", "model", "stand_ins"]


def vote_masks(object_set: Path, scores: Path, out: Path) -> None:
    pictures = {picture.image: picture for picture in read_object_set(object_set)}
    rows = []
    for name, variants in read_table(scores).groupby("object"):
        # The vote is filed under the object's first image, where it joins the `objects` table.
        first = variants.sort_values("image").iloc[0]
        picture = pictures[first["image"]]
        votes = np.sum([decode_rle(rle, picture.shape) for rle in variants["mask"]], axis=0)
        majority = 2 * votes > len(variants)
        counts = count_pixels(majority[None], picture.mask(str(name)))[:, 0]
        rows.append([*first[_KEPT], *counts, iou_of(*counts), encode_rle(majority)])
    write_table(out, pd.DataFrame(rows, columns=[*_KEPT, *COUNTS, "iou", "mask"]))
