"""People who saw no mask, against the strategies and against each other."""

from collections.abc import Iterator

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.datasets.public_datasets import ONCE
from samscope.methods.scores import SELECTIONS, select
from samscope.papers.prompting.inputs import HUMAN
from samscope.papers.prompting.results import Results
from samscope.stats.cells import Cell, cell
from samscope.stats.estimates import Bootstrap

_OBJECT = [*OBJECT_KEY, "group"]


def against_people(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Each figure is a mean over an object's workers, and then over objects."""
    scores = read_shards(results.people, [*OBJECT_KEY, "annotator"])
    if scores.empty:
        raise InputError("prompting.people: nobody clicked on any of its objects.")

    def mean(values: pd.Series, strategy: str, selection: str, statistic: str) -> Cell:
        values, rows = values.dropna(), scores[scores["prompt"] == strategy]
        return cell(
            bootstrap.mean(values, values.index.to_frame(index=False)),
            rows,
            dataset=rows["dataset"].iloc[0],
            model=rows["model"].iloc[0],
            strategy=strategy,
            selection=selection,
            statistic=statistic,
        )

    strategies = scores["prompt"].unique()
    for selection in SELECTIONS:
        chosen = select(scores, selection)
        ious = chosen.pivot_table("iou", _OBJECT, "prompt")
        for name in strategies:
            yield mean(ious[name], name, selection, "miou")
            if name != HUMAN:
                yield mean(ious[name] - ious[HUMAN], name, selection, "miou_change")
        workers = chosen[chosen["prompt"] == HUMAN].pivot_table("iou", _OBJECT, "annotator")
        first, second = (each for _, each in workers.reindex(columns=ONCE).items())
        yield mean((first - second).abs(), HUMAN, selection, "ious_apart")
    for name in strategies:
        by_object = scores[scores["prompt"] == name].groupby(_OBJECT)
        for column in (
            "on_object_share",
            "depth",
            "off_centre",
            *["clicks_apart"] * (name == HUMAN),
        ):
            yield mean(by_object[column].mean(), name, "", column)
