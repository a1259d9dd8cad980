"""Scoring a data set with each of the authors' quirks alone, with all of them, and with none."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.parquet import write_table
from samscope.core.progress import track
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.attempts import side_by_side
from samscope.methods.evaluation import evaluate
from samscope.methods.options import Counts, Options, Quirks
from samscope.methods.registry import METHODS, SEEDED
from samscope.methods.stored_sam import StoredSam
from samscope.models.salience_network import Salience
from samscope.models.weights import Weights
from samscope.papers.prompting.needs import PAPER_STRATEGIES
from samscope.papers.prompting.trials import first_iou, read_subjects


def measure_quirks(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    salience: Path,
    out: Path,
    *,
    subjects: dict[str, Any],
    start: list[int],
    device: str,
) -> None:
    model = StoredSam.load(weights, embedded, device)
    network = Salience(Weights.from_record(salience), model.decoder.device)
    options = Options(Counts(*start), subjects["seed"], salience=network)
    once, twice = (read_subjects(object_sets, **subjects, seismic_twice=on) for on in (False, True))
    is_seismic = [each.digest for each in once] != [each.digest for each in twice]
    conditions = [
        (strategy, *each)
        for strategy in PAPER_STRATEGIES
        for each in _conditions(strategy, is_seismic).items()
    ]
    parts = []
    for is_twice, pictures in enumerate((once, twice)):
        if chosen := [
            (order, *each)
            for order, each in enumerate(conditions)
            if each[2].seismic_twice == is_twice
        ]:
            method = side_by_side(
                [
                    (METHODS[strategy], replace(options, quirks=quirks))
                    for _, strategy, _, quirks in chosen
                ]
            )
            scores = evaluate(track(pictures, "quirks"), method, model, options)
            about = pd.DataFrame(
                [each[:3] for each in chosen], columns=["order", "strategy", "quirk"]
            )
            kept = scores[[*OBJECT_KEY, "group", "stand_ins", "model", "attempt"]]
            parts.append(kept.assign(iou=first_iou(scores)).join(about, on="attempt"))
    write_table(out, pd.concat(parts).sort_values("order").drop(columns=["order", "attempt"]))


def _conditions(strategy: str, is_seismic: bool) -> dict[str, Quirks]:
    """Only the quirks that can touch this strategy on these images."""
    names = ["swapped_axes", "extra_point"] * (strategy in SEEDED) + ["seismic_twice"] * is_seismic
    if not names:
        return {}
    alone = {name: Quirks(**{name: True}) for name in names}
    return {"none": Quirks(), **alone, "all": Quirks(**dict.fromkeys(names, True))}
