"""How much of SAM's loss on the hard data sets a few labelled images win back."""

from collections.abc import Iterator

from samscope.core.errors import InputError
from samscope.core.parquet import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.papers.limits.results import Results
from samscope.stats.cells import Cell, cell
from samscope.stats.estimates import Bootstrap


def after_tuning(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    scores = read_shards(results.mended, OBJECT_KEY)
    if scores.empty:
        raise InputError(
            "limits.remedies: no data set has the 10 images that the smallest try needs."
        )
    for dataset in results.datasets:
        for labelled, rows in scores[scores["dataset"] == dataset].groupby("labelled"):
            ious = rows.pivot(index=[*OBJECT_KEY, "group"], columns="way", values="iou")
            columns = {name: ious[name] for name in ("untuned", "tuned", "no_sam")} | {
                "tuned_less_untuned": ious["tuned"] - ious["untuned"],
                "tuned_less_no_sam": ious["tuned"] - ious["no_sam"],
            }
            keys = {name: rows[name].iloc[0] for name in ("dataset", "model", "prompt", "remedy")}
            for name, values in columns.items():
                estimate = bootstrap.mean(values, ious.index.to_frame(index=False))
                yield cell(estimate, rows, **keys, labelled=labelled, statistic=name)
