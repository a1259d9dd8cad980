"""Score a data set with each of the authors' quirks alone, with all of them, and with none."""

from pathlib import Path
from typing import Any

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY
from samscope.models.salience import Salience
from samscope.models.scoring import Scorer
from samscope.models.weights import Weights
from samscope.progress import track
from samscope.prompting.automated import AutomatedPrompter
from samscope.prompting.design import SEEDED, STRATEGIES, Quirks
from samscope.prompting.search import Counts
from samscope.prompting.subjects import read_subjects
from samscope.stand_ins import merge_stand_ins
from samscope.storage import read_json, write_table


def run(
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
    scorer, network = Scorer.load(weights, device), Weights(**read_json(salience))
    prompter = AutomatedPrompter(scorer, Salience(network, scorer.decoder.device), subjects["seed"])
    rows = []
    for subject in track(read_subjects(object_sets, embedded, **subjects), "quirks"):
        for strategy in STRATEGIES:
            labels = [subject.picture.stand_ins, scorer.weights.stand_in]
            labels += [f"saliency from {network.stand_in}"] if strategy == "saliency" else []
            about = [*subject.key, subject.picture.group, merge_stand_ins(labels), strategy]
            for name, quirks in _conditions(strategy, subject.scrambled is not None).items():
                rows.append([*about, name, prompter.iou(subject, strategy, Counts(*start), quirks)])
    columns = [*OBJECT_KEY, "group", "stand_ins", "strategy", "quirk", "iou"]
    write_table(out, pd.DataFrame(rows, columns=columns).assign(model=scorer.weights.name))


def _conditions(strategy: str, is_seismic: bool) -> dict[str, Quirks]:
    """Only the quirks that can touch this strategy on this image."""
    names = ["swapped_axes", "extra_point"] * (strategy in SEEDED) + ["seismic_twice"] * is_seismic
    if not names:
        return {}
    alone = {name: Quirks(**{name: True}) for name in names}
    return {"none": Quirks(), **alone, "all": Quirks(**dict.fromkeys(names, True))}
