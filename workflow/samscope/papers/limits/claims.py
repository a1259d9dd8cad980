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

from samscope.core.stand_ins import GENERATED, merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY
from samscope.measures.registry import (
    CPR,
    DOGD,
    DOGD_SWEEP,
    FAILURE_IOU,
    SEPARABILITY,
    SEPARABILITY_SWEEP,
    TREE_LIKE_CPR,
    Setting,
)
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
from samscope.papers.limits.analysis.held_out import BEYOND, WITHIN
from samscope.papers.limits.analysis.mean_iou import iou_difference
from samscope.papers.limits.experiments.composites import STRONGEST_ALPHA
from samscope.papers.limits.results import Results
from samscope.render.labels import label
from samscope.stats.correlation import GROUP_SIZE, Ranker, kendall, spearman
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
_ROLES = {"detailed": "detailed", "instances": "irregular"}
_FORESTS = {"2 or 4": (2, 4), "8 or 16": (8, 16)}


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
        chosen = results.chosen(setting)
        rows, note = _testable(outcomes.dropna(subset=chosen.column), chosen)
        is_flat = all(barely_varies(part, chosen) for _, part in rows.groupby("dataset"))
        labels = stand_ins_of(outcomes["stand_ins"], _cells(rows), _cells(paper))
        theirs = paper[paper["metric"] == setting.metric.removesuffix("_cv")]
        bounds = NEGATIVE if setting == CPR else POSITIVE
        rivals = [] if setting in (CPR, DOGD) else list(CONTROLS)
        title, objects = _TITLES[setting], rows.groupby(OBJECT_KEY).ngroups
        rankers = {
            "kendall_tau": (Ranker(kendall, is_real), texts[0]),
            "spearman_rho": (Ranker(spearman, is_real), texts[1]),
            **({"spearman_rho_ungrouped": (Ranker(spearman, False), "")} if is_real else {}),
        }
        for statistic, (rank, text) in rankers.items():
            mean = _mean_over_datasets(rows, chosen.column, rank)
            estimate, control = _beside_controls(
                mean, rows, rivals, bounds, bootstrap, rank.grouped
            )
            objects_are = _named(kind, labels) + " one by one" * (is_real and not rank.grouped)
            yield Claim(
                "Limits",
                f"{kind}_{setting.metric}_{statistic}",
                f"Mean {label(statistic)} of IoU with {title}, {objects_are}",
                text,
                replace(estimate, n=objects, note=estimate.note or note),
                labels,
                bounds,
                theirs[theirs["statistic"] == statistic]["value"].mean(),
                control=control,
                inconclusive=f"{title} barely varies" if is_flat else _too_few(objects),
            )


def _named(kind: str, labels: str) -> str:
    return f"{'generated' if GENERATED in labels else kind} objects"


def other_windows(
    results: Results, _: pd.DataFrame, bootstrap: Bootstrap, name: str
) -> Iterator[Claim]:
    """Yield the claim of Table 8 or 9, that DoGD's correlation holds for most other windows.

    The second claim takes the data set and the large window for which it is weakest, with an
    interval that allows for how many there are.
    """
    [role], paper = results.roles, read_published(f"limits_{name}")
    rows = _testable(_papers_models(results, results.outcomes), DOGD)[0].dropna(subset=DOGD.column)
    others = [each for each in DOGD_SWEEP if each != DOGD]
    theirs = paper.query("statistic == 'spearman_rho'")
    labels = stand_ins_of(rows["stand_ins"], _cells(rows), _cells(paper))
    about = f"Mean ρ of IoU with DoGD at its other windows, on {_ROLES[role]} objects"
    published = theirs[(theirs["a"] != DOGD.a) | (theirs["b"] != DOGD.b)]["value"].mean()
    claim = _swept(f"{role}_dogd_other_windows", about, rows, others, published, labels, bootstrap)
    yield _similar_to(DOGD, claim, rows)

    published = theirs.groupby(["dataset", "a"])["value"].mean().min()
    if rows.empty or published <= 0:  # Where the paper's own table reverses, ours may too.
        return
    sweeps = {each.a: [one for one in DOGD_SWEEP if one.a == each.a] for each in DOGD_SWEEP}
    values = pd.Series(
        {
            (dataset, a): _mean_over_settings(part, sweep)(np.arange(len(part)))
            for dataset, part in rows.groupby("dataset")
            for a, sweep in sweeps.items()
        }
    )
    dataset, a = values.sort_values().index[0]
    strict = replace(bootstrap, level=1 - (1 - bootstrap.level) / len(values))
    about = f"ρ of IoU with DoGD where it is weakest: {label(dataset)}, with a window of {a} px"
    part = rows[rows["dataset"] == dataset]
    yield _swept(f"{role}_dogd_weakest_window", about, part, sweeps[a], published, labels, strict)


def forests(results: Results, _: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    """Yield the claim of Table 10, that random forests give results like the logistic model's.

    A forest all but memorises its samples on any data, so its narrow range excuses no data set.
    """
    outcomes = _papers_models(results, results.outcomes).dropna(subset=SEPARABILITY.column)
    rows = _testable(outcomes, SEPARABILITY)[0]
    theirs = read_published("limits_table10").query("statistic == 'spearman_rho'")
    labels = stand_ins_of(rows["stand_ins"], _cells(rows), _cells(theirs))
    for words, trees in _FORESTS.items():
        sweep = [each for each in SEPARABILITY_SWEEP if each.n_estimators in trees]
        published = theirs[pd.to_numeric(theirs["n_estimators"]).isin(trees)]["value"].mean()
        key = f"separability_forests_{words.replace(' ', '_')}"
        about = f"Mean ρ of IoU with separability, by random forests of {words} trees"
        claim = _swept(key, about, rows, sweep, published, labels, bootstrap)
        yield _similar_to(SEPARABILITY, claim, rows)


def _similar_to(default: Setting, claim: Claim, rows: pd.DataFrame) -> Claim:
    """Read "similar results" as more than half of the default setting's ρ on the same objects."""
    rho = _mean_over_settings(rows, [default])(np.arange(len(rows)))
    least = rho / 2 if rho > 0 else 0
    about = f"{claim.description}. We call it similar if it is over {least:.2f}"
    return replace(claim, description=about, stated="similar", bounds=(least, math.inf))


def _swept(
    key: str,
    about: str,
    rows: pd.DataFrame,
    settings: Sequence[Setting],
    published: float,
    labels: str,
    bootstrap: Bootstrap,
) -> Claim:
    """Make the claim that IoU rises with a metric, on average over some of its settings."""
    mean, objects = _mean_over_settings(rows, settings), rows.groupby(OBJECT_KEY).ngroups
    [estimate] = bootstrap.estimate(lambda drawn: [mean(drawn)], rows, biased=1)
    return Claim(
        "Limits",
        key,
        about,
        "",
        replace(estimate, n=objects),
        labels,
        POSITIVE,
        published,
        inconclusive=_too_few(objects),
    )


def _mean_over_settings(rows: pd.DataFrame, settings: Sequence[Setting]) -> Callable[[Rows], float]:
    means = [_mean_over_datasets(rows, each.column, Ranker(spearman, True)) for each in settings]
    return lambda drawn: float(np.mean([mean("iou", drawn) for mean in means]))


def retinas_below_roads(results: Results, _: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    """Yield the claim of section 2.1, if the synthetic shapes come from retinas and others."""
    rows = _papers_models(results, results.outcomes)
    if (is_retina := rows["origin"].isin(results.retinas)).nunique() == 2:
        # Each source is resampled by itself.
        estimate = iou_difference(rows.assign(dataset=rows["origin"]), is_retina, bootstrap)
        objects = rows.groupby(OBJECT_KEY).ngroups
        yield Claim(
            "Limits",
            "retinas_below_roads",
            "IoU of synthetic shapes from retinas minus that of shapes from roads",
            "below 0",
            replace(estimate, n=objects),
            merge_stand_ins(rows["stand_ins"]),
            NEGATIVE,
            inconclusive=_too_few(objects),
        )


def held_out(_: Results, cells: pd.DataFrame, __: Bootstrap) -> Iterator[Claim]:
    """Yield each metric's correlation on the held-out data sets, with the first model.

    Its control is what is left of the correlation at equal area and equal IoU of the filled box.
    """
    by_key = cells[cells["model"] == cells["model"].iloc[0]].set_index(["metric", "statistic"])
    for setting, title in _TITLES.items():
        within, beyond = (by_key.loc[[(setting.metric, name)]].iloc[0] for name in (WITHIN, BEYOND))
        sign = -1 if setting == CPR else 1
        ends = sorted(sign * beyond[name] for name in ("ci_low", "ci_high"))
        margin = Estimate(sign * beyond["value"], ends[0], ends[1], beyond["n"])
        yield Claim(
            "Limits",
            f"held_out_{setting.metric}",
            f"ρ of IoU with {title}, on held-out data sets",
            "below 0" if setting == CPR else "above 0",
            Estimate(*within[["value", "ci_low", "ci_high", "n", "note"]]),
            within["stand_ins"],
            NEGATIVE if setting == CPR else POSITIVE,
            control=Control("Given area and the filled box", beyond["value"], margin),
            inconclusive=_too_few(within["n"]),
        )


def oversegmentation(results: Results, _: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    """Yield the Discussion's claim, that failures on tree-like objects mostly add pixels.

    Its control is the same share among other objects' failures, if there are enough of those.
    """
    rows = _papers_models(results, results.outcomes)
    failures = rows[rows["iou"] < FAILURE_IOU].assign(
        adds=lambda it: it["fp"] > it["fn"], is_tree=lambda it: it[CPR.column] >= TREE_LIKE_CPR
    )
    objects = failures.groupby([*OBJECT_KEY, "group", "is_tree"])["adds"].mean().reset_index()
    trees, others = objects[objects["is_tree"]], objects[~objects["is_tree"]]
    control = None
    if len(others) >= MIN_N:
        margin = iou_difference(objects.assign(iou=objects["adds"]), objects["is_tree"], bootstrap)
        control = Control("Failures on other objects", others["adds"].mean(), margin)
    yield Claim(
        "Limits",
        "oversegmentation",
        "Share of failures on tree-like objects that are over-segmented",
        "most",
        bootstrap.mean(trees["adds"], trees),
        merge_stand_ins(rows["stand_ins"]),
        (0.5, math.inf),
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
    # Only the altered object has a ground truth of its own, so only there can a control move.
    for pair in ("altered", "controlled"), ("altered", "mixed"), ("mixed", "controlled"):
        rivals = list(CONTROLS) if "altered" in pair else []
        key = "style_{}_over_{}".format(*pair)
        about = "After style transfer, IoU of {} objects minus that of {} ones".format(*pair)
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
            left_out[dataset] = f"{label(str(dataset))} (too few objects)"
        # The paper's own data sets are averaged as the paper averages them.
        elif barely_varies(part, setting) and part["stand_ins"].ne("").any():
            left_out[dataset] = f"{label(str(dataset))} (too little range)"
    kept = rows[~rows["dataset"].isin(left_out)]
    if kept.empty or not left_out:
        return rows, ""
    title = _TITLES.get(setting, label(setting.metric))
    return kept, f"the mean for {title} leaves out {', '.join(left_out.values())}"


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
