"""Tables of mean IoU: for each kind of real object, beside the baselines, and after fine-tuning."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from samscope.core.errors import InputError
from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.measures.objects import area_at_1024, difficulty_kinds
from samscope.measures.registry import CPR, FAILURE_IOU, SEPARABILITY
from samscope.papers.limits.results import Results
from samscope.stats.estimates import MIN_N, Bootstrap, Cell, Estimate, Rows, cell, mean_of_enough

_BASELINE = "grown_truth"


def by_kind(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield the mean scores of each kind of object and of each data set.

    The pooled kinds come from different data sets, so `miou_gap` compares kinds within one. Where
    texture isn't measured, no object counts as one of low contrast.
    """
    scores = replace(results, textures=()).rescored.assign(**{SEPARABILITY.column: np.nan})
    if results.textures:
        textures = read_shards(results.textures, OBJECT_KEY)[[*OBJECT_KEY, SEPARABILITY.column]]
        scores = scores.drop(columns=SEPARABILITY.column).merge(textures, how="left")
    kinds = difficulty_kinds(area_at_1024(scores), scores[CPR.column], scores[SEPARABILITY.column])
    parts = [("all_real", kind, among, results.datasets) for kind, among in kinds.items()]
    parts += [(name, "all", scores["dataset"] == name, [name]) for name in results.datasets]
    for dataset, kind, among, members in parts:
        models = results.models_on(*members)
        of_model = {model: scores[among & (scores["model"] == model)] for model in models}
        for model, rows in of_model.items():
            for statistic, values in _scores(rows, of_model[models[0]]).items():
                if statistic != "miou_change" or model != models[0]:
                    keys = {"dataset": dataset, "objects": kind, "model": model}
                    yield cell(bootstrap.mean(values, rows), rows, **keys, statistic=statistic)
        # What an error of a few pixels costs these objects, as a baseline for a model's loss.
        rows = scores[among & (scores["model"] == _BASELINE)]
        keys = {"dataset": dataset, "objects": kind, "model": _BASELINE}
        yield cell(bootstrap.mean(rows["iou"], rows), rows, **keys, statistic="miou")
    pairs = [*results.pairs, *((name, _BASELINE) for name in results.datasets)]
    for (dataset, model), kind in product(pairs, ("tree_like", "low_contrast")):
        among = (scores["dataset"] == dataset) & (scores["model"] == model)
        if min((among & kinds[name]).sum() for name in (kind, "ordinary")) >= MIN_N:
            rows = scores[among & (kinds[kind] | kinds["ordinary"])]
            gap = iou_difference(rows, kinds[kind][rows.index], bootstrap)
            yield cell(gap, rows, dataset=dataset, objects=kind, model=model, statistic="miou_gap")


def iou_difference(rows: pd.DataFrame, is_first: pd.Series, bootstrap: Bootstrap) -> Estimate:
    """Estimate the mean IoU of the rows where `is_first` holds, less that of the others."""
    iou, first = rows["iou"].to_numpy(), is_first.to_numpy()

    def statistics(drawn: Rows) -> list[float]:
        values, mine = iou[drawn], first[drawn]
        return [mean_of_enough(values[mine]) - mean_of_enough(values[~mine])]

    return bootstrap.estimate(statistics, rows)[0]


def _scores(rows: pd.DataFrame, of_first_model: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "miou": rows["iou"],
        "contour_f": rows["contour_f"],
        "failure_share": rows["iou"] < FAILURE_IOU,
        "miou_change": rows["iou"] - of_first_model["iou"].to_numpy(),
    }


def beside_baselines(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield each model's mean IoU, and each new model's paired difference from each baseline."""
    for dataset, model in results.pairs:
        rows, baselines = results.outcomes_of(dataset, model), results.baselines[dataset]
        keys = {"dataset": dataset, "model": model}
        yield cell(bootstrap.mean(rows["iou"], rows), rows, **keys, baseline="", statistic="miou")
        for baseline in baselines if model not in baselines else ():
            theirs = results.outcomes_of(dataset, baseline)
            pairs = rows.merge(
                theirs[[*OBJECT_KEY, "iou"]], on=OBJECT_KEY, suffixes=("", "_theirs")
            )
            estimate = bootstrap.mean(pairs["iou"] - pairs["iou_theirs"], pairs)
            both = pd.concat([rows, theirs])
            yield cell(estimate, both, **keys, baseline=baseline, statistic="miou_difference")


def after_tuning(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield the mean IoU of the untuned model, the tuned one and the baselines."""
    scores = read_shards(results.finetuning, OBJECT_KEY)
    if scores.empty:
        raise InputError(
            "limits.remedies: no data set has twice the fewest images of limits.remedy_images."
        )
    for dataset in results.datasets:
        for labelled, rows in scores[scores["dataset"] == dataset].groupby("labelled"):
            ious = rows.pivot(index=[*OBJECT_KEY, "group"], columns="way", values="iou")
            # Bundles of earlier releases have `no_sam` in the place of the plain U-Net.
            rivals = [name for name in ("untuned", "plain_unet", "no_sam") if name in ious]
            ways = [
                name for name in ("untuned", "tuned", *rivals[1:], "ridge_filter") if name in ious
            ]
            columns = {name: ious[name] for name in ways}
            columns |= {f"tuned_less_{name}": ious["tuned"] - ious[name] for name in rivals}
            keys = {name: rows[name].iloc[0] for name in ("dataset", "model", "prompt", "remedy")}
            for name, values in columns.items():
                estimate = bootstrap.mean(values, ious.index.to_frame(index=False))
                yield cell(estimate, rows, **keys, labelled=labelled, statistic=name)
