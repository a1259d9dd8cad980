"""The Limits paper's headline claims, each beside the control that comes closest to it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY
from samscope.measures.registry import CPR, DOGD, SEPARABILITY, Setting
from samscope.methods.controls import CONTROLS
from samscope.papers.claims import (
    NEGATIVE,
    POSITIVE,
    Bounds,
    Claim,
    Control,
    read_published,
    stand_ins_of,
)
from samscope.papers.limits.experiments.composites import STRONGEST_ALPHA
from samscope.papers.limits.results import Results
from samscope.papers.limits.tables.branching import with_conditions
from samscope.render.labels import label
from samscope.stats.correlation import GROUP_SIZE, RANK_STATISTICS, Ranker, kendall, spearman
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows, mean_of_enough

# For each table: its objects, and the sizes of tau and rho that the text gives for each metric.
_STATED: dict[str, tuple[str, dict[Setting, Sequence[str]]]] = {
    "table1": ("synthetic", {CPR: ("−0.76", "−0.93"), DOGD: ("0.64", "0.82")}),
    "table2": ("real", {CPR: ("−0.56", "−0.74"), DOGD: ("0.44", "0.62")}),
    "table3": ("real", {SEPARABILITY: ("0.49", "0.66")}),
}
# The paper leaves these out of Table 2's average.
_OUTLIERS = {"table2": ["ishape_antenna", "ishape_wire"]}
_MODELS = ("vit_h", "vit_b")


def mean_correlations(
    results: Results, _: pd.DataFrame, bootstrap: Bootstrap, name: str
) -> Iterator[Claim]:
    """Yield the claims of Tables 1 to 3: each metric's mean correlation with IoU."""
    kind, stated = _STATED[name]
    outcomes, paper = (
        rows[~rows["dataset"].isin(_OUTLIERS.get(name, []))]
        for rows in (_papers_models(results, results.outcomes), read_published(f"limits_{name}"))
    )
    for setting, texts in stated.items():
        rows, note = _large_enough(outcomes.dropna(subset=setting.column), kind == "real")
        labels = stand_ins_of(outcomes["stand_ins"], _cells(rows), _cells(paper))
        theirs = paper[paper["metric"] == setting.metric].groupby("statistic")["value"].mean()
        bounds = NEGATIVE if setting == CPR else POSITIVE
        for statistic, rank, text in zip(RANK_STATISTICS, (kendall, spearman), texts, strict=True):
            mean = _mean_over_cells(rows, setting.column, Ranker(rank, kind == "real"))
            estimate, control = _beside_controls(mean, rows, bounds, bootstrap, kind == "real")
            objects = rows.groupby(OBJECT_KEY).ngroups
            yield Claim(
                "Limits",
                f"{kind}_{setting.metric}_{statistic}",
                f"Mean {label(statistic)} of IoU with {label(setting.metric)}, {kind} objects",
                text,
                replace(estimate, n=objects, note=estimate.note or note),
                labels,
                bounds,
                theirs[statistic],
                control=control,
            )


def agreement(results: Results, cells: pd.DataFrame, _: Bootstrap) -> Iterator[Claim]:
    """Yield the claim of Table 11, that CPR and DoGD agree."""
    published = read_published("limits_table11")
    [ours], [theirs] = (
        rows.query("dataset == 'average' and statistic == 'pearson_r'").to_dict("records")
        for rows in (cells, published)
    )
    estimate = Estimate(*(ours[name] for name in ("value", "ci_low", "ci_high", "n", "note")))
    labels = stand_ins_of([ours["stand_ins"]], set(cells["dataset"]), set(published["dataset"]))
    key, about = "cpr_dogd_pearson_r", "Mean r of CPR with DoGD"
    yield Claim("Limits", key, about, "−0.83", estimate, labels, NEGATIVE, theirs["value"])


def style_claims(results: Results, _: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    """Yield the claims of Figure 8, on the intensity of style transfer and on the composites."""
    outcomes = replace(results, textures=()).outcomes  # No texture network touches an IoU.
    rows = results.with_transfers(_papers_models(results, outcomes))
    rows = rows[rows["alpha"] <= STRONGEST_ALPHA]  # The paper claims nothing beyond its own.
    ends = "intensity", rows["intensity"].max(), rows["intensity"].min()
    images = results.with_transfers(results.objects).assign(iou=lambda it: it[SEPARABILITY.column])
    for name, scores in (("IoU", rows), ("separability", images)):
        about = f"Change in {name} from the weakest style transfer to the strongest"
        yield _paired(f"style_{name.lower()}_change", about, scores, ends, NEGATIVE, bootstrap)
    for pair in (("altered", "mixed"), ("mixed", "controlled")):
        key, about = "style_{}_over_{}".format(*pair), "IoU of {} less {} objects".format(*pair)
        yield _paired(key, about, rows, ("composite", *pair), POSITIVE, bootstrap)


def branching_claim(results: Results, _: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    scores = results.rescored[results.rescored["model"].isin(results.models)]
    rows = with_conditions(_papers_models(results, scores))
    about = "IoU of trees less that of winding lines of equal width and area"
    contrast = "shape", "tree", "winding"
    yield _paired("branching", about, rows.assign(object=""), contrast, NEGATIVE, bootstrap)


def _paired(
    key: str,
    about: str,
    rows: pd.DataFrame,
    contrast: tuple[str, object, object],
    bounds: Bounds,
    bootstrap: Bootstrap,
) -> Claim:
    """Estimate each object's change between two values of a column, which `contrast` names."""
    column, *levels = contrast
    scores = [name for name in ("iou", *CONTROLS) if name in rows]
    first, second = (
        rows[rows[column] == level].groupby(["dataset", "group", "object"])[scores].mean()
        for level in levels
    )
    changes = (first - second).dropna().reset_index()
    estimate, control = _beside_controls(
        lambda score, drawn: mean_of_enough(changes[score].to_numpy()[drawn]),
        changes,
        bounds,
        bootstrap,
    )
    stated, labels = "above 0" if bounds == POSITIVE else "below 0", rows["stand_ins"]
    return Claim(
        "Limits", key, about, stated, estimate, merge_stand_ins(labels), bounds, control=control
    )


def _beside_controls(
    statistic: Callable[[str, Rows], float],
    rows: pd.DataFrame,
    bounds: Bounds,
    bootstrap: Bootstrap,
    is_biased: bool = False,
) -> tuple[Estimate, Control | None]:
    """Estimate the statistic of the model's IoU, and its margin over the strongest control's."""
    names, sign = [name for name in CONTROLS if name in rows], 1 if bounds == POSITIVE else -1

    def strengths(drawn: Rows) -> np.ndarray:
        return sign * np.array([statistic(name, drawn) for name in names])

    def statistics(drawn: Rows) -> list[float]:
        ours = statistic("iou", drawn)
        return [ours, sign * ours - max(strengths(drawn), default=math.nan)]

    estimate, margin = bootstrap.estimate(statistics, rows, biased=int(is_biased))
    if not names or math.isnan(estimate.value):
        return estimate, None
    whole = strengths(np.arange(len(rows)))
    return estimate, Control(names[whole.argmax()], sign * whole.max(), margin)


def _papers_models(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the paper's models, if the run has any, so that adding a model moves no claim."""
    theirs = rows[rows["model"].isin(_MODELS)]
    return results.with_controls(theirs if len(theirs) else rows)


def _large_enough(rows: pd.DataFrame, grouped: bool) -> tuple[pd.DataFrame, str]:
    """Without the data sets that are too small for a correlation, unless all are."""
    sizes = rows.groupby(["dataset", "model"])["iou"].transform("size")
    is_small = np.ceil(sizes / (GROUP_SIZE if grouped else 1)) < MIN_N
    if is_small.all() or not is_small.any():
        return rows, ""
    small = ", ".join(rows[is_small]["dataset"].unique())
    return rows[~is_small], f"the mean leaves out {small}, for too few objects"


def _cells(rows: pd.DataFrame) -> set[object]:
    return set(zip(rows["dataset"], rows["model"], strict=True))


def _mean_over_cells(rows: pd.DataFrame, column: str, rank: Ranker) -> Callable[[str, Rows], float]:
    """A score's correlation, averaged over data sets and models, which are resampled together."""
    metric = rows[column].to_numpy(float)
    cell = rows.groupby(["dataset", "model"]).ngroup().to_numpy()
    cells = np.unique(cell)

    def mean(score: str, drawn: Rows) -> float:
        values, parts = rows[score].to_numpy(float), (drawn[cell[drawn] == n] for n in cells)
        ranks = [rank(metric[part], values[part]) for part in parts]
        if score in CONTROLS:  # One that is constant has no correlation, and explains nothing.
            ranks = np.nan_to_num(ranks).tolist()
        return float(np.mean(ranks)) if ranks else math.nan

    return mean
