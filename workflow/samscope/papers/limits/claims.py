"""The Limits paper's headline claims, with a control wherever one is a fair rival.

The controls are made from the ground truth alone. Their IoU is a function of shape, as CPR and DoGD
are, so no model could follow those metrics better. Nor can their IoU move while the ground truth
stays the same. Such claims have no control.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY
from samscope.measures.registry import CPR, DOGD, FAILURE_IOU, SEPARABILITY, TREE_LIKE_CPR, Setting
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
from samscope.papers.limits.analysis.correlations import MIN_OBJECTS, SEPARABILITY_CV, barely_varies
from samscope.papers.limits.experiments.composites import STRONGEST_ALPHA
from samscope.papers.limits.results import Results
from samscope.render.labels import label
from samscope.stats.correlation import GROUP_SIZE, RANK_STATISTICS, Ranker, kendall, spearman
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows, mean_of_enough

# For each table: its objects, and the sizes of tau and rho that the text gives for each metric.
_STATED: dict[str, tuple[str, dict[Setting, Sequence[str]]]] = {
    "table1": ("synthetic", {CPR: ("−0.76", "−0.93"), DOGD: ("0.64", "0.82")}),
    "table2": ("real", {CPR: ("−0.56", "−0.74"), DOGD: ("0.44", "0.62")}),
    "table3": ("real", dict.fromkeys([SEPARABILITY, SEPARABILITY_CV], ("0.49", "0.66"))),
}
_TITLES = {
    CPR: "CPR",
    DOGD: "DoGD",
    SEPARABILITY: "separability",
    SEPARABILITY_CV: "cross-validated separability",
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
    is_real = kind == "real"
    for setting, texts in stated.items():
        rows, note = _testable(outcomes.dropna(subset=setting.column), setting)
        is_flat = all(barely_varies(part, setting) for _, part in rows.groupby("dataset"))
        labels = stand_ins_of(outcomes["stand_ins"], _cells(rows), _cells(paper))
        theirs = paper[paper["metric"] == setting.metric.removesuffix("_cv")]
        bounds = NEGATIVE if setting == CPR else POSITIVE
        rivals = [] if setting in (CPR, DOGD) else list(CONTROLS)
        title, objects = _TITLES[setting], rows.groupby(OBJECT_KEY).ngroups
        for statistic, rank, text in zip(RANK_STATISTICS, (kendall, spearman), texts, strict=True):
            mean = _mean_over_datasets(rows, setting.column, Ranker(rank, is_real))
            estimate, control = _beside_controls(mean, rows, rivals, bounds, bootstrap, is_real)
            yield Claim(
                "Limits",
                f"{kind}_{setting.metric}_{statistic}",
                f"Mean {label(statistic)} of IoU with {title}, {kind} objects",
                text,
                replace(estimate, n=objects, note=estimate.note or note),
                labels,
                bounds,
                theirs[theirs["statistic"] == statistic]["value"].mean(),
                control=control,
                inconclusive=f"{title} barely varies" if is_flat else _too_few(objects),
            )


def oversegmentation(results: Results, _: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    """Yield the Discussion's claim, that failures on tree-like objects mostly add pixels."""
    rows = _papers_models(results, results.outcomes)
    failures = rows[(rows[CPR.column] >= TREE_LIKE_CPR) & (rows["iou"] < FAILURE_IOU)]
    adds = (failures["fp"] > failures["fn"]).rename("adds")
    objects = adds.groupby([failures[key] for key in (*OBJECT_KEY, "group")]).mean().reset_index()
    estimate, labels = bootstrap.mean(objects["adds"], objects), merge_stand_ins(rows["stand_ins"])
    about = "Share of failures on tree-like objects that are over-segmented"
    yield Claim("Limits", "oversegmentation", about, "most", estimate, labels, (0.5, math.inf))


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
    # Only the altered object has a ground truth of its own, so only there can a control move.
    for pair in ("altered", "controlled"), ("altered", "mixed"), ("mixed", "controlled"):
        rivals = list(CONTROLS) if "altered" in pair else []
        key, about = "style_{}_over_{}".format(*pair), "IoU of {} less {} objects".format(*pair)
        yield _paired(key, about, rows, ("composite", *pair), POSITIVE, bootstrap, rivals)


def _paired(
    key: str,
    about: str,
    rows: pd.DataFrame,
    contrast: tuple[str, object, object],
    bounds: Bounds,
    bootstrap: Bootstrap,
    rivals: Sequence[str] = (),
) -> Claim:
    """Estimate each object's change between two values of a column, which `contrast` names."""
    column, *levels = contrast
    scores = [name for name in ("iou", *rivals) if name in rows]
    first, second = (
        rows[rows[column] == level].groupby(["dataset", "group", "object"])[scores].mean()
        for level in levels
    )
    changes = (first - second).dropna().reset_index()
    estimate, control = _beside_controls(
        lambda score, drawn: mean_of_enough(changes[score].to_numpy()[drawn]),
        changes,
        rivals,
        bounds,
        bootstrap,
    )
    return Claim(
        "Limits",
        key,
        about,
        "above 0" if bounds == POSITIVE else "below 0",
        estimate,
        merge_stand_ins(rows["stand_ins"]),
        bounds,
        control=control,
        inconclusive=_too_few(len(changes)),
    )


def _too_few(objects: int) -> str:
    """Say why a test on this many objects gets no verdict, or return "" if it has enough."""
    return f"the test has fewer than {MIN_OBJECTS} objects" if objects < MIN_OBJECTS else ""


def _beside_controls(
    statistic: Callable[[str, Rows], float],
    rows: pd.DataFrame,
    rivals: Sequence[str],
    bounds: Bounds,
    bootstrap: Bootstrap,
    is_biased: bool = False,
) -> tuple[Estimate, Control | None]:
    """Estimate the statistic of the model's IoU, and its margin over the strongest control's."""
    names, sign = [name for name in rivals if name in rows], 1 if bounds == POSITIVE else -1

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


def _testable(rows: pd.DataFrame, setting: Setting) -> tuple[pd.DataFrame, str]:
    """Leave out the data sets that can't test a metric, unless that is all, and say which."""
    left_out = {}
    for dataset, part in rows.groupby("dataset"):
        if part.groupby(OBJECT_KEY).ngroups < MIN_OBJECTS:
            left_out[dataset] = f"{dataset} (too few objects)"
        # The paper's own data sets are averaged as the paper averages them.
        elif barely_varies(part, setting) and part["stand_ins"].ne("").any():
            left_out[dataset] = f"{dataset} (too little range)"
    kept = rows[~rows["dataset"].isin(left_out)]
    if kept.empty or not left_out:
        return rows, ""
    return kept, f"the mean for {_TITLES[setting]} leaves out {', '.join(left_out.values())}"


def _cells(rows: pd.DataFrame) -> set[object]:
    return set(zip(rows["dataset"], rows["model"], strict=True))


def _mean_over_datasets(
    rows: pd.DataFrame, column: str, rank: Ranker
) -> Callable[[str, Rows], float]:
    """Make a function that averages a score's correlation over models, and then over data sets.

    A data set that is too small for groups of five is correlated object by object.
    """
    metric = rows[column].to_numpy(float)
    cells = rows.groupby(["dataset", "model"])
    cell, sizes = cells.ngroup().to_numpy(), cells.size()
    weights = 1 / sizes.groupby(level="dataset").transform("size").to_numpy()
    rankers = [
        rank if math.ceil(size / GROUP_SIZE) >= MIN_N else replace(rank, grouped=False)
        for size in sizes
    ]

    def mean(score: str, drawn: Rows) -> float:
        values, ranks = rows[score].to_numpy(float), []
        for number, ranker in enumerate(rankers):
            part = drawn[cell[drawn] == number]
            ranks.append(ranker(metric[part], values[part]))
        if score in CONTROLS:  # One that is constant has no correlation, and explains nothing.
            ranks = np.nan_to_num(ranks).tolist()
        return float(np.average(ranks, weights=weights)) if ranks else math.nan

    return mean
