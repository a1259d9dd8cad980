"""Each of the paper's correlations beside those of masks that no model made."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from samscope.core.progress import track
from samscope.measures.settings import CPR, DOGD, SEPARABILITY, Setting
from samscope.methods.controls import CONTROLS
from samscope.papers.limits.rescoring import SCORES
from samscope.papers.limits.results import Results
from samscope.stats.cells import Cell, cell
from samscope.stats.correlation import Ranker, kendall, spearman
from samscope.stats.estimates import Bootstrap, Estimate, Rows

_TREE_ROLES, _TEXTURE_ROLES = ("synthetic", "detailed", "instances"), ("instances", "low_contrast")


def beside_controls(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    shapes = replace(results, textures=())
    work = [(shapes, *each) for each in product(results.playing(*_TREE_ROLES), (CPR, DOGD))]
    if results.textures:
        work += [(results, name, SEPARABILITY) for name in results.playing(*_TEXTURE_ROLES)]
    for source, dataset, setting in track(work, "correlations"):
        yield from _cells(source, dataset, setting, bootstrap)


def _cells(
    results: Results, dataset: str, setting: Setting, bootstrap: Bootstrap
) -> Iterator[Cell]:
    """A cell with both a model and a control is the model's correlation less the control's."""
    rows = results.rescored[results.rescored["dataset"] == dataset]
    names, defined = [*results.models, *CONTROLS], rows.dropna(subset=setting.column)
    objects = defined[defined["model"] == names[0]]
    pairs = list(product(results.models, CONTROLS))
    keys = [(name, "", "") for name in results.models] + [("", name, "") for name in CONTROLS]
    keys += [(*pair, "_difference") for pair in pairs]
    statistics = {"kendall_tau": kendall, "spearman_rho": spearman}
    grouped = not results.is_synthetic(dataset)
    for statistic, score in product([*statistics, *["spearman_rho_ungrouped"] * grouped], SCORES):
        estimates = _with_differences(
            objects,
            objects[setting.column].to_numpy(float),
            [defined[defined["model"] == name][score].to_numpy(float) for name in names],
            [(names.index(model), names.index(control)) for model, control in pairs],
            Ranker(statistics.get(statistic, spearman), grouped and statistic in statistics),
            bootstrap,
        )
        for (model, control, suffix), estimate in zip(keys, estimates, strict=True):
            yield cell(
                estimate,
                rows[rows["model"].isin([model, control])],
                dataset=dataset,
                metric=setting.metric,
                model=model,
                control=control,
                score=score,
                statistic=statistic + suffix,
            )


def _with_differences(
    objects: pd.DataFrame,
    metric: np.ndarray,
    scores: Sequence[np.ndarray],
    pairs: Sequence[tuple[int, int]],
    rank: Ranker,
    bootstrap: Bootstrap,
) -> list[Estimate]:
    def statistics(rows: Rows) -> list[float]:
        values = [rank(metric[rows], score[rows]) for score in scores]
        return [*values, *(values[first] - values[second] for first, second in pairs)]

    return bootstrap.estimate(statistics, objects, biased=len(scores) if rank.grouped else 0)
