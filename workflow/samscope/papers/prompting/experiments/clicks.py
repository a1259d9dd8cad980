"""Scoring a data set's clicks: the simulated clicker's, and people's where there are logs."""

from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.messages import track, warn
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, read_object_set
from samscope.methods.cached_sam import CachedSam
from samscope.methods.evaluation import Counts, Options, evaluate, replay
from samscope.methods.registry import CLICKS, FEEDBACK, METHODS
from samscope.papers.prompting.inputs import HUMAN
from samscope.papers.prompting.tables.comparisons import GOALS, SCORED_AFTER
from samscope.papers.prompting.trials import first_iou, key_of, read_subjects

_IOU_TOLERANCE = 0.02


def score_clicks(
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
    model, records = (
        CachedSam.load(weights, embedded, device),
        read_subjects(object_sets, **subjects),
    )
    options = Options(Counts(feedback_clicks, 0))
    simulated = evaluate(track(records, "clicks"), METHODS[FEEDBACK], model, options, keep="first")
    trials, misses = [_as_trials(simulated, first_iou(simulated), reported_step)], []
    objects = pd.DataFrame(map(key_of, records), columns=OBJECT_KEY)
    for path in logs:
        for annotator, log in objects.merge(read_table(path)).groupby("annotator"):
            steps = evaluate(
                track(records, f"clicks of {annotator}"),
                replay(HUMAN, log),
                model,
                options,
                keep="first",
            )
            # Their own scores pick their best step.
            trials.append(_as_trials(steps, logged := steps.pop("logged_iou"), reported_step))
            if (gap := (logged - first_iou(steps)).abs().median()) > _IOU_TOLERANCE:
                misses.append(f"{annotator} by {gap:.2f}")
    if misses:
        warn(
            f"Replayed prompts of {records[0].dataset} miss their logged IoU in the median: "
            f"{', '.join(misses)}. The logs were made with SAM ViT-H. If that is the model "
            "here, the images or the logs are being misread."
        )
    write_table(out, pd.concat(trials))


def _as_trials(steps: pd.DataFrame, ious: pd.Series, reported_step: str) -> pd.DataFrame:
    """Only each object's reported step keeps its mask."""
    merit = {"first": -steps["step"], "last": steps["step"], "best": ious.fillna(-1)}[reported_step]
    reported = steps.index.isin(merit.groupby([steps[key] for key in OBJECT_KEY]).idxmax())
    source = steps["prompt"]
    return steps.assign(
        inclusion=source,
        exclusion=source,
        reported=reported,
        mask=steps["mask"].where(reported, ""),
    )


def score_refinement(
    object_set: Path, embedded: Path, weights: Path, out: Path, *, device: str
) -> None:
    model = CachedSam.load(weights, [embedded], device)
    options = Options(Counts(SCORED_AFTER, 0), goal=max(GOALS.values()))
    records = track(read_object_set(object_set), "refining clicks")
    write_table(out, evaluate(records, METHODS[CLICKS], model, options).assign(mask=""))
