"""The Prompting paper's tables."""

from collections.abc import Iterator
from itertools import product

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.registry import FEEDBACK
from samscope.methods.scores import select
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.papers.prompting.inputs import HUMAN
from samscope.papers.prompting.results import Results
from samscope.papers.prompting.tables.ious import (
    CLICKS,
    Condition,
    Ious,
    Request,
    against_clicks,
    alone,
    with_clicks,
)
from samscope.papers.prompting.tables.published_tables import misprints
from samscope.stats.cells import Cell, cell
from samscope.stats.estimates import Bootstrap, Estimate

_COUNTS = ("start_inclusion", "start_exclusion", "best_inclusion", "best_exclusion")
_MEANS = ("start_miou", "best_miou", "wrong_side_share", "filled_share")

GOALS = {"clicks_85": 0.85, "clicks_90": 0.9, "clicks_95": 0.95}
SCORED_AFTER = 5
# For ViT-B on all 345 frames, from Liu, Cho, Bansal and Niethammer (SegNext, CVPR 2024).
_PUBLISHED = {"clicks_90": 5.15, "clicks_95": 10.79, "iou_after_five": 0.909}
_FRAMES = 345


def own_points(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table I."""
    sources = [CLICKS, *results.strategies]
    if set(results.references.values()) == {HUMAN}:
        sources.append(FEEDBACK)  # The like-for-like comparison, since people saw their errors.
    requests = [request for source in sources for request in _level(alone(source))]
    requests += map(against_clicks, results.strategies)
    return Ious(results).cells(requests, bootstrap)


def by_mask(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table I and its gap to the clicks, under each way to choose among SAM's masks."""
    requests = [Request("miou", alone(source)) for source in (CLICKS, *results.strategies)]
    requests += map(against_clicks, results.strategies)
    for selection in ("first", "confident", "single", "oracle"):
        for row in Ious(results, selection).cells(requests, bootstrap):
            yield {"dataset": row["dataset"], "selection": selection} | row


def crossed_points(results: Results, bootstrap: Bootstrap, automated: str) -> Iterator[Cell]:
    """Tables II and III. A strategy gives the `automated` points, and the clicks the others."""
    requests = _level(alone(CLICKS))
    for name in results.strategies:
        change = with_clicks(name, automated)
        requests += [Request("miou", change.condition), change]
    return Ious(results).cells(requests, bootstrap)


def after_finetuning(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table IV."""
    requests = []
    for source in (CLICKS, *results.strategies):
        tuned, untrained = (source, source, "tuned"), (source, source, "untrained")
        requests += [
            Request("miou", tuned),
            Request("miou", untrained),
            Request("pct_change_vs_table1", tuned, alone(source), paired=False),
            Request("pct_change_vs_untrained", tuned, untrained),
        ]
    wrong = misprints()
    for row in Ious(results).cells(requests, bootstrap):
        right = wrong.get((row["dataset"], row["strategy"]))
        if right and row["statistic"] == "pct_change_vs_table1":
            note = f"the paper misprints {row['strategy']}, for which its means give {right:.1f}"
            row["note"] = "; ".join(filter(None, [row["note"], note]))
        yield row


def _level(condition: Condition) -> list[Request]:
    return [Request("miou", condition), Request("iou_std", condition)]


def point_counts(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    searches, trials = read_shards(results.searches, OBJECT_KEY), results.all_trials
    alone = select(trials[trials["inclusion"] == trials["exclusion"]], "first")
    joined = searches.merge(alone.rename(columns={"inclusion": "strategy", "iou": "best_miou"}))
    for dataset, strategy in product(results.references, results.strategies):
        rows = joined[(joined["dataset"] == dataset) & (joined["strategy"] == strategy)]
        estimates = {name: Estimate(rows[name].iloc[0], n=len(rows)) for name in _COUNTS}
        for name in _MEANS:
            if len(defined := rows.dropna(subset=name)):
                estimates[name] = bootstrap.mean(defined[name], defined)
        keys = {"dataset": dataset, "model": rows["model"].iloc[0], "strategy": strategy}
        for name, estimate in estimates.items():
            yield cell(estimate, rows, **keys, statistic=name)


def corrections(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Each quirk's mean IoU, and its paired change from the corrected strategy's."""
    ious = read_shards(results.quirks, OBJECT_KEY)
    corrected = ious[ious["quirk"] == "none"][[*OBJECT_KEY, "strategy", "iou"]]
    paired = ious.merge(corrected, on=[*OBJECT_KEY, "strategy"], suffixes=("", "_corrected"))
    for dataset in results.references:
        of_dataset = paired[paired["dataset"] == dataset]
        for (strategy, quirk), rows in of_dataset.groupby(["strategy", "quirk"], sort=False):
            keys = {"dataset": dataset, "model": rows["model"].iloc[0], "strategy": strategy}
            measures = {"miou": rows["iou"]}
            if quirk != "none":
                measures["miou_change"] = rows["iou"] - rows["iou_corrected"]
            for name, values in measures.items():
                yield cell(bootstrap.mean(values, rows), rows, **keys, quirk=quirk, statistic=name)


def count_clicks(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    steps = select(read_shards(results.refined, [*OBJECT_KEY, "step"]), "confident")
    # A mask with no error left gets no more clicks, so its last IoU stands.
    objects = steps[steps["step"] < SCORED_AFTER].groupby(OBJECT_KEY).last()
    columns = {
        name: (steps[steps["iou"] >= goal].groupby(OBJECT_KEY)["step"].min() + 1).reindex(
            objects.index, fill_value=MOST_CLICKS
        )
        for name, goal in GOALS.items()
    }
    rows = objects.reset_index()
    keys = {name: rows[name].iloc[0] for name in ("dataset", "model")}
    published = _PUBLISHED if keys["model"] == "vit_b" and len(rows) == _FRAMES else {}
    for name, values in (columns | {"iou_after_five": objects["iou"]}).items():
        ours = cell(bootstrap.mean(values, rows), rows, **keys, statistic=name)
        yield ours | {"published": published.get(name, float("nan"))}
