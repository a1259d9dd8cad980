"""Give each object of a shard its box prompt. Every model then gets the same points."""

from pathlib import Path

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.prompts.box import box_with_points
from samscope.prompts.prompt import PROMPT_COLUMNS
from samscope.seeds import derive_rng
from samscope.storage import write_table


def run(object_set: Path, out: Path, *, points: list[int], seed: int) -> None:
    positive, negative = points
    source = f"box+{positive}/{negative}" if positive or negative else "box"
    rows = []
    for picture in read_object_set(object_set):
        void = picture.void()
        for name, mask in picture.masks():
            # Variants of an object share their points, so that only the variant differs.
            image = picture.group if picture.variant else picture.image
            rng = derive_rng(seed, picture.dataset, image, name, "box points")
            prompt = box_with_points(mask, void, positive, negative, rng)
            rows.append({**picture.key(name), "prompt": source, **prompt.to_row()})
    write_table(out, pd.DataFrame(rows, columns=[*OBJECT_KEY, "prompt", *PROMPT_COLUMNS]))
