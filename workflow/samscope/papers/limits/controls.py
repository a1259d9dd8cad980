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

_POOLED = "all_real"
_TREE_ROLES, _TEXTURE_ROLES = ("synthetic", "detailed", "instances"), ("instances", "low_contrast")


def beside_controls(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    shapes = replace(results, textures=())
    work = [(shapes, *each) for each in product(_columns(results, _TREE_ROLES), (CPR, DOGD))]
    if results.textures:
        work += [(results, each, SEPARABILITY) for each in _columns(results, _TEXTURE_ROLES)]
    for source, members, setting in track(work, "correlations"):
        yield from _cells(source, members, setting, bootstrap)


def _columns(results: Results, roles: Sequence[str]) -> list[list[str]]:
    """Each data set, and then the real ones pooled, since one alone may span too little."""
    names = results.playing(*roles)
    real = [name for name in names if not results.is_synthetic(name)]
    return [[name] for name in names] + [real] * (len(real) > 1)


def _cells(
    results: Results, members: Sequence[str], setting: Setting, bootstrap: Bootstrap
) -> Iterator[Cell]:
    """A cell with both a model and a control is the model's correlation less the control's."""
    dataset, models = _POOLED if len(members) > 1 else members[0], results.models_on(*members)
    rows = results.rescored[results.rescored["dataset"].isin(members)]
    names, defined = [*models, *CONTROLS], rows.dropna(subset=setting.column)
    objects = defined[defined["model"] == names[0]]
    pairs = list(product(models, CONTROLS))
    keys = [(name, "", "") for name in models] + [("", name, "") for name in CONTROLS]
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
