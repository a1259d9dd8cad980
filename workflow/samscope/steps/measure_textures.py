"""The `objects` table's second part: each object's textural separability."""

from pathlib import Path

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.metrics.separability import RECIPES, sweep_separability
from samscope.metrics.settings import SEPARABILITY, SEPARABILITY_SWEEP
from samscope.models.texture_stem import TextureStem
from samscope.models.weights import Weights
from samscope.progress import track
from samscope.seeds import derive_rng
from samscope.storage import read_json, write_table


def run(object_set: Path, weights: Path, out: Path, *, recipe: str, sweep: bool, seed: int) -> None:
    network = Weights(**read_json(weights))
    stem = TextureStem(network)
    settings = SEPARABILITY_SWEEP if sweep else [SEPARABILITY]
    rows = []
    for picture in track(read_object_set(object_set), "separability"):
        features = stem(picture.pixels(), RECIPES[recipe].rectify)
        for name, mask in picture.masks():
            rng = derive_rng(seed, picture.dataset, picture.image, name, "separability")
            rows.append(
                picture.key(name)
                | sweep_separability(features, mask, RECIPES[recipe], rng, settings)
            )
    scores = [setting.column for setting in settings]
    columns = [*OBJECT_KEY, *scores, "separability_cv", "separability_samples"]
    write_table(out, pd.DataFrame(rows, columns=columns).assign(stand_ins=network.stand_in))
