"""Decode a shard's prompts with one model, into the `scores` table."""

from pathlib import Path
from typing import Any

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, Picture, read_object_set
from samscope.models.feature_store import FeatureStore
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
    scorer, store = Scorer.load(weights, device), open_store(embedded)
    pictures = {picture.image: picture for picture in read_object_set(object_set)}
    by_image = read_table(prompts).groupby("image")
    rows = []
    for image, of_image in track(by_image, f"decode with {scorer.weights.name}", by_image.ngroups):
        rows += _score_image(pictures[str(image)], of_image, scorer, store, keep)
    table = pd.DataFrame(rows, columns=[*OBJECT_KEY, "prompt", *OUTPUT_COLUMNS, "mask"])
    write_table(out, table.assign(model=scorer.weights.name, stand_ins=scorer.weights.stand_in))


def _score_image(
    picture: Picture, prompts: pd.DataFrame, scorer: Scorer, store: FeatureStore, keep: str | None
) -> list[dict[str, Any]]:
    names = prompts["object"].tolist()
    scores = scorer.score_objects(
        scorer.features(store, picture),
        [Prompt.from_row(row) for row in prompts.itertuples()],
        lambda index: picture.mask(names[index]),
        picture.void(),
        keep,
    )
    return [
        {**picture.key(name), "prompt": source, **score}
        for name, source, score in zip(names, prompts["prompt"], scores, strict=True)
    ]
