"""Whether the paper's metrics predict IoU on held-out data sets, beyond size and the box."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY
from samscope.measures.objects import area_at_1024
from samscope.measures.registry import CPR, DOGD, SEPARABILITY, TREE_LIKE_CPR
from samscope.papers.limits.analysis.correlations import SEPARABILITY_CV
from samscope.papers.limits.results import Results
from samscope.stats.correlation import spearman_within
from samscope.stats.estimates import Bootstrap, Cell, Estimate, Rows, cell

WITHIN, BEYOND = "rho_within_sets", "rho_given_area_and_box"
_HELD_CONSTANT = {WITHIN: [], "rho_given_area": ["size"], BEYOND: ["size", "filled_box"]}


def beyond_size(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield each metric's ρ with IoU within data sets, and with more and more held constant."""
    scores = results.rescored.assign(size=area_at_1024)
    boxes = scores.query("model == 'filled_box'").set_index(OBJECT_KEY)["iou"]
    scores = scores.join(boxes.rename("filled_box"), on=OBJECT_KEY)
    for model, setting in product(results.models, (CPR, DOGD, SEPARABILITY, SEPARABILITY_CV)):
        column = results.chosen(setting).column
        rows = scores[scores["model"] == model].dropna(subset=column)
        estimates = _correlations(rows, column, bootstrap)
        if setting == CPR:
            estimates["tree_like_share"] = bootstrap.mean(rows[CPR.column] >= TREE_LIKE_CPR, rows)
        keys = {"dataset": "all_real", "model": model, "metric": setting.metric}
        for name, estimate in estimates.items():
            yield cell(estimate, rows, **keys, statistic=name)


def _correlations(rows: pd.DataFrame, column: str, bootstrap: Bootstrap) -> dict[str, Estimate]:
    metric, iou = rows[column].to_numpy(float), rows["iou"].to_numpy(float)
    datasets = pd.get_dummies(rows["dataset"]).to_numpy(float)
    controls = [rows[names].to_numpy(float) for names in _HELD_CONSTANT.values()]

    def statistics(drawn: Rows) -> list[float]:
        return [
            spearman_within(metric[drawn], iou[drawn], datasets[drawn], each[drawn])
            for each in controls
        ]

    return dict(zip(_HELD_CONSTANT, bootstrap.estimate(statistics, rows), strict=True))
