"""The `objects` table's first part: each object's identity, size and tree-likeness."""

from pathlib import Path

import numpy as np
import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.masks import fit_longest_side, resize_mask
from samscope.metrics.settings import CPR_SWEEP, DOGD_SWEEP
from samscope.metrics.tree_likeness import sweep_tree_likeness
from samscope.progress import track
from samscope.storage import write_table

_INHERITED = ["group", "variant", "origin", "stand_ins", "height", "width"]


def run(object_set: Path, out: Path, *, longest_side: int | str, dogd_region: str) -> None:
    rows = []
    for picture in track(read_object_set(object_set), "tree-likeness"):
        inherited = {name: getattr(picture, name) for name in _INHERITED}
        side = max(picture.shape) if longest_side == "native" else int(longest_side)
        shape = fit_longest_side(picture.shape, side)
        for name, mask in picture.masks():
            metrics = sweep_tree_likeness(resize_mask(mask, shape), dogd_region)
            rows.append(picture.key(name) | inherited | {"area": np.count_nonzero(mask)} | metrics)
    columns = [*OBJECT_KEY, *_INHERITED, "area", *(s.column for s in CPR_SWEEP + DOGD_SWEEP)]
    write_table(out, pd.DataFrame(rows, columns=columns))
