"""The steps that score clicks: the simulated clicker's, PointPrompt's and crowd workers'."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.file_io import read_json
from samscope.core.masks import Mask
from samscope.core.messages import track, warn
from samscope.core.prompts import PROMPT_COLUMNS, Points, Prompt
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord, read_object_set
from samscope.datasets.public_datasets import ONCE, read_clicks
from samscope.inference.cached_sam import CachedSam
from samscope.measures.prompting_features import diameter
from samscope.methods.boundary_metrics import distance_to
from samscope.methods.evaluation import (
    Counts,
    Options,
    Segmenter,
    Target,
    combine_methods,
    evaluate,
    replay,
)
from samscope.methods.registry import CLICKS, FEEDBACK, METHODS, Method
from samscope.methods.scores import Row, select
from samscope.papers.prompting.experiments.strategies import (
    load_saliency,
    load_strategies,
    strategies_of,
)
from samscope.papers.prompting.inputs import GOALS, HUMAN, MASKS, SCORED_AFTER
from samscope.papers.prompting.trials import (
    first_iou,
    is_reported,
    key_of,
    read_objects,
    with_point_counts,
)

_IOU_TOLERANCE = 0.02


def score_clicks(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    logs: list[Path],
    out: Path,
    *,
    sampling: dict[str, Any],
    feedback_clicks: int,
    reported_step: str,
    masks: list[str],
    device: str,
) -> None:
    """Score each step of the simulated clicker, and of people where there are logs."""
    model = CachedSam.load(weights, embedded, device)
    records = read_objects(object_sets, **sampling)
    trials, misses = [simulate_clicks(records, model, feedback_clicks, reported_step, masks)], []
    objects = pd.DataFrame(map(key_of, records), columns=OBJECT_KEY)
    for path in logs:
        for annotator, log in objects.merge(read_table(path)).groupby("annotator"):
            steps = evaluate(
                track(records, f"clicks of {annotator}"),
                replay(HUMAN, log),
                model,
                Options(Counts(0, 0)),
                keep="first",
            )
            # Their own scores pick their best step.
            logged = steps.pop("logged_iou")
            trials.append(_as_trials(steps, logged, reported_step).assign(chosen_for="first"))
            if (gap := (logged - first_iou(steps)).abs().median()) > _IOU_TOLERANCE:
                misses.append(f"{annotator} by {gap:.2f}")
    if misses:
        warn(
            f"Replayed prompts of {records[0].dataset} miss their logged IoU in the median: "
            f"{', '.join(misses)}. The logs were made with SAM ViT-H. If that is the model "
            "here, the images or the logs are being misread."
        )
    write_table(out, pd.concat(trials))


def simulate_clicks(
    records: Sequence[ImageRecord],
    model: Segmenter,
    clicks: int,
    reported_step: str,
    masks: Sequence[str] = MASKS,
) -> pd.DataFrame:
    """Run the clicker once for each mask, which it corrects and by which its best step is kept."""
    runs, options = [], Options(Counts(clicks, 0))
    for selection in masks:
        tracked = track(records, f"clicks on the {selection} mask")
        steps = evaluate(tracked, METHODS[FEEDBACK], model, options, keep=selection)
        trials = _as_trials(steps, select(steps, selection)["iou"], reported_step)
        runs.append(trials.assign(chosen_for=selection))
    return pd.concat(runs, ignore_index=True)


def _as_trials(steps: pd.DataFrame, ious: pd.Series, reported_step: str) -> pd.DataFrame:
    """Mark each object's reported step, which alone keeps its mask."""
    trials = with_point_counts(steps).assign(inclusion=steps["prompt"], exclusion=steps["prompt"])
    reported = is_reported(trials, ious, reported_step)
    return trials.assign(reported=reported, mask=trials["mask"].where(reported, ""))


def score_click_benchmark(
    object_set: Path, embedded: Path, weights: Path, out: Path, *, device: str
) -> None:
    """Score simulated clicks that each refine the mask before, up to the highest goal."""
    model = CachedSam.load(weights, [embedded], device)
    options = Options(Counts(SCORED_AFTER, 0), goal=max(GOALS.values()))
    records = track(read_object_set(object_set), "refining clicks")
    write_table(out, evaluate(records, METHODS[CLICKS], model, options).assign(mask=""))


def score_crowd_clicks(
    object_set: Path,
    embedded: Path,
    weights: Path,
    saliency: list[Path],
    source: Path,
    out: Path,
    *,
    strategies: dict[str, str],
    seed: int,
    device: str,
) -> None:
    """Score the clicks of crowd workers who saw no mask, beside the strategies' points."""
    own = load_strategies(strategies)
    model = CachedSam.load(weights, [embedded], device)
    network = load_saliency(saliency, model.decoder.device)
    clicks = read_clicks(Path(read_json(source)["folder"]))
    method = Method(HUMAN, partial(crowd_and_strategies, clicks), stand_in="people who saw no mask")
    records = track(read_object_set(object_set), "people's clicks")
    options = Options(Counts(1, 0), seed, saliency=network, own_strategies=own)
    rows = evaluate(records, method, model, options)
    write_table(out, rows.drop(columns=PROMPT_COLUMNS))


def crowd_and_strategies(
    clicks: Mapping[tuple[str, str], Mapping[str, Points]], target: Target, options: Options
) -> Iterator[Row]:
    """Yield a row for each worker's clicks, and one for each strategy with as many points."""
    by_worker = clicks.get((Path(target.scene.record.image).stem, target.name), {})
    where = Placement(target.ground_truth)
    pair = [by_worker[name][0] for name in ONCE if name in by_worker]
    apart = math.dist(*pair) / where.diameter if len(pair) == 2 else math.nan
    for annotator, points in by_worker.items():
        theirs = Method(HUMAN, partial(_given, Prompt(points, np.ones(len(points), int))))
        counted = replace(options, counts=Counts(len(points), 0))
        methods = theirs, *strategies_of(options).values()
        attempts = combine_methods([(method, counted) for method in methods])
        for row in attempts.run(target, counted):
            placed = np.column_stack([row["xs"], row["ys"]]).astype(int)
            yield row | where(placed) | {"annotator": annotator, "clicks_apart": apart}


class Placement:
    """A measure of where points lie in one object."""

    def __init__(self, ground_truth: Mask) -> None:
        # Points off the image land on the padding.
        self._depth = distance_to(~np.pad(ground_truth, 1))
        self._centre = np.argwhere(ground_truth).mean(axis=0)[::-1]
        self.diameter = max(diameter(ground_truth), 1)

    def __call__(self, points: Points) -> dict[str, float]:
        rows, columns = np.clip(points[:, ::-1] + 1, 0, np.subtract(self._depth.shape, 1)).T
        depths = self._depth[rows, columns] / self._depth.max()
        offsets = np.linalg.norm(points - self._centre, axis=1) / self.diameter
        measures = {"on_object_share": depths > 0, "depth": depths, "off_centre": offsets}
        return {name: float(v.mean()) if len(v) else math.nan for name, v in measures.items()}


def _given(prompt: Prompt, target: Target, options: Options) -> Iterator[Prompt]:
    yield prompt
