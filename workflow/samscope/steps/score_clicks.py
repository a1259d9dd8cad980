"""Score a data set's clicks: the simulated clicker's, and people's where there are logs."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from samscope.models.scoring import Scorer
from samscope.progress import track, warn
from samscope.prompting.clicks import first_iou, replay, simulate
from samscope.prompting.subjects import read_subjects
from samscope.prompting.trials import to_frame
from samscope.storage import read_table, write_table

_IOU_TOLERANCE = 0.02


def run(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    logs: list[Path],
    out: Path,
    *,
    subjects: dict[str, Any],
    feedback_clicks: int,
    reported_step: str,
    device: str,
) -> None:
    scorer = Scorer.load(weights, device)
    logs_of = {image: rows for path in logs for image, rows in read_table(path).groupby("image")}
    trials = []
    gaps: dict[object, list[float]] = defaultdict(list)
    for subject in track(read_subjects(object_sets, embedded, **subjects), "clicks"):
        trials += simulate(subject, scorer, feedback_clicks, reported_step)
        if subject.picture.image in logs_of:
            for annotator, log in logs_of[subject.picture.image].groupby("annotator"):
                steps = replay(subject, log, scorer, reported_step)
                gaps[annotator] += [*abs(log["logged_iou"] - [first_iou(step) for step in steps])]
                trials += steps
    medians = {annotator: np.nanmedian(values) for annotator, values in gaps.items()}
    if misses := [f"{name} by {gap:.2f}" for name, gap in medians.items() if gap > _IOU_TOLERANCE]:
        warn(
            f"Replayed prompts of {trials[0]['dataset']} miss their logged IoU in the median: "
            f"{', '.join(misses)}. The logs were made with SAM ViT-H. If that is the model "
            "here, the images or the logs are being misread."
        )
    write_table(out, to_frame(trials, scorer.weights.name, scorer.weights.stand_in))
