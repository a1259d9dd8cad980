"""The step that measures the features from which the paper's Figure 4 predicts IoU."""

from pathlib import Path

import pandas as pd

from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import write_table
from samscope.datasets.object_set import read_object_set
from samscope.datasets.pointprompt import SEISMIC, read_object_counts
from samscope.measures.prompting_features import PromptFeatures, data_features
from samscope.methods.controls import convex_hull
from samscope.methods.scores import count_pixels, iou_of, select
from samscope.papers.prompting.inputs import GUESSED_COUNTS, PAPER_STRATEGIES
from samscope.papers.prompting.trials import TRIAL_KEY, read_trials, unmixed_trials


def compute_prompt_features(
    object_sets: list[Path],
    trials: list[Path],
    object_counts: list[Path],
    out: Path,
    *,
    subset: str | None,
    reference: str,
) -> None:
    """Write the 26 features of each prompt, with its IoU and that of the object's convex hull."""
    records = {record.image: record for record in read_object_set(*object_sets)}
    counts = read_object_counts(object_counts[0], subset) if object_counts and subset else {}
    if subset in SEISMIC:
        counts = dict.fromkeys(records, 1)  # The authors count none, and take each as one body.
    rows = select(unmixed_trials(read_trials(trials)), "first")
    rows = rows[rows["inclusion"].isin([reference, *PAPER_STRATEGIES])]

    described = []
    for (image, name), prompts in track(rows.groupby(["image", "object"]), "features"):
        record = records[image]
        mask = record.mask(name)
        describe = PromptFeatures(mask)
        features = [describe(Prompt.from_row(row)) for row in prompts.itertuples()]
        guess = "" if image in counts else GUESSED_COUNTS
        hull = count_pixels(convex_hull(mask)[None], mask, record.void())[:, 0]
        described.append(
            prompts[[*TRIAL_KEY, "group", "model", "iou"]]
            .join(pd.DataFrame(features, prompts.index))
            .assign(**data_features(record.pixels(), mask, counts.get(image)))
            .assign(hull_iou=iou_of(*hull))
            .assign(stand_ins=[merge_stand_ins([each, guess]) for each in prompts["stand_ins"]])
        )
    write_table(out, pd.concat(described))
