"""Tables that the Prompting paper lacks: what the count search found, and what its quirks cost."""

from collections.abc import Iterator
from itertools import product

from samscope.core.parquet import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.scores import select
from samscope.papers.prompting.results import Results
from samscope.stats.cells import Cell, cell
from samscope.stats.estimates import Bootstrap, Estimate

_COUNTS = ("start_inclusion", "start_exclusion", "best_inclusion", "best_exclusion")
_MEANS = ("start_miou", "best_miou", "wrong_side_share", "filled_share")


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
