"""Decode a shard's prompts with one model, into the `scores` table."""

from pathlib import Path

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.models.scoring import Scorer, open_store
from samscope.progress import track
from samscope.prompts.prompt import Prompt
from samscope.scores import OUTPUT_COLUMNS
from samscope.storage import read_table, write_table


def run(
    object_set: Path,
    prompts: Path,
    weights: Path,
    embedded: Path,
    out: Path,
    *,
    device: str,
    keep: str | None,
) -> None:
    scorer, store = Scorer(weights, device), open_store(embedded)
    pictures = {picture.image: picture for picture in read_object_set(object_set)}
    by_image = read_table(prompts).groupby("image")
    rows = []
    for image, of_image in track(by_image, f"decode with {scorer.weights.name}", by_image.ngroups):
        picture = pictures[str(image)]
        features, void = scorer.features(store, picture), picture.void()
        for name, of_object in of_image.groupby("object"):
            batch = [Prompt.from_row(row) for row in of_object.itertuples()]
            scores = scorer.score(features, batch, picture.mask(str(name)), void, keep)
            rows += [
                {**picture.key(str(name)), "prompt": source, **score}
                for source, score in zip(of_object["prompt"], scores, strict=True)
            ]
    table = pd.DataFrame(rows, columns=[*OBJECT_KEY, "prompt", *OUTPUT_COLUMNS, "mask"])
    write_table(out, table.assign(model=scorer.weights.name, stand_ins=scorer.weights.stand_in))
