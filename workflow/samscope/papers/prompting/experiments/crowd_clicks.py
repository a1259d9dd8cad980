"""Scoring people's unaided clicks, each beside every strategy with as many points."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from samscope.core.json_files import read_json
from samscope.core.masks import Mask
from samscope.core.messages import track
from samscope.core.prompts import PROMPT_COLUMNS, Points, Prompt
from samscope.core.table_files import write_table
from samscope.datasets.object_set import read_object_set
from samscope.datasets.public_datasets import ONCE, read_clicks
from samscope.measures.prompting_features import diameter
from samscope.methods.boundary_metrics import distance_to
from samscope.methods.cached_sam import CachedSam
from samscope.methods.evaluation import Counts, Options, Target, evaluate, side_by_side
from samscope.methods.registry import STRATEGIES, Method
from samscope.methods.scores import Row
from samscope.models.saliency import SaliencyNetwork
from samscope.models.weights import Weights
from samscope.papers.prompting.inputs import HUMAN


def score_people(
    object_set: Path,
    embedded: Path,
    weights: Path,
    saliency: Path,
    source: Path,
    out: Path,
    *,
    seed: int,
    device: str,
) -> None:
    model = CachedSam.load(weights, [embedded], device)
    network = SaliencyNetwork(Weights.from_record(saliency), model.decoder.device)
    clicks = read_clicks(Path(read_json(source)["folder"]))
    method = Method(HUMAN, partial(beside_strategies, clicks), stand_in="people who saw no mask")
    records = track(read_object_set(object_set), "people's clicks")
    rows = evaluate(records, method, model, Options(Counts(1, 0), seed, saliency=network))
    write_table(out, rows.drop(columns=PROMPT_COLUMNS))


def beside_strategies(
    clicks: Mapping[tuple[str, str], Mapping[str, Points]], target: Target, options: Options
) -> Iterator[Row]:
    by_worker = clicks.get((Path(target.scene.record.image).stem, target.name), {})
    where, pair = (
        Placement(target.ground_truth),
        [by_worker[name][0] for name in ONCE if name in by_worker],
    )
    apart = math.dist(*pair) / where.diameter if len(pair) == 2 else math.nan
    for annotator, points in by_worker.items():
        theirs = Method(HUMAN, partial(_given, Prompt(points, np.ones(len(points), int))))
        counted = replace(options, counts=Counts(len(points), 0))
        attempts = side_by_side([(method, counted) for method in (theirs, *STRATEGIES.values())])
        for row in attempts.run(target, counted):
            placed = np.column_stack([row["xs"], row["ys"]]).astype(int)
            yield row | where(placed) | {"annotator": annotator, "clicks_apart": apart}


class Placement:
    """Where points lie in one object."""

    def __init__(self, ground_truth: Mask) -> None:
        self._depth = distance_to(
            ~np.pad(ground_truth, 1)
        )  # Points off the image land on the padding.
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
