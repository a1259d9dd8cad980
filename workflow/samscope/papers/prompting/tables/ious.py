"""Each object's IoU under each condition, averaged over annotators, and statistics of those."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.scores import select
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.prompting.results import Results
from samscope.papers.prompting.trials import TRIAL_KEY
from samscope.stats.cells import Cell, cell
from samscope.stats.estimates import Bootstrap, Estimate, Rows, mean_of_enough, restricted_to

# Stands for each data set's own clicks: human where it has logs, and else simulated.
CLICKS = "clicks"
Condition: TypeAlias = tuple[str, str, str]  # Inclusion, exclusion, and SAM's training.
Columns: TypeAlias = Callable[[Condition], np.ndarray]


@dataclass(frozen=True)
class Request:
    """A statistic of one condition, against `base` if it is a change.

    A `paired` change takes only the objects that have both, since not every image has clicks.
    """

    statistic: str
    condition: Condition
    base: Condition | None = None
    paired: bool = True

    def __call__(self, column: Columns) -> float:
        values = column(self.condition)
        is_defined = ~np.isnan(values)
        if self.base is not None:
            bases = column(self.base)
            has_base = ~np.isnan(bases)
            if self.paired:
                is_defined = has_base = is_defined & has_base
            base = mean_of_enough(bases[has_base])
            return 100 * (mean_of_enough(values[is_defined]) / base - 1) if base > 0 else math.nan
        values = values[is_defined]
        if self.statistic == "iou_std":
            return float(values.std(ddof=1)) if len(values) > 1 else math.nan
        return mean_of_enough(values)


class Ious:
    """`selection` chooses among an untrained SAM's masks. Fine-tuning has only the single one."""

    def __init__(self, results: Results, selection: str = "first") -> None:
        self._references = references = results.references
        rows = select(results.all_trials.query("reported"), selection).assign(training="")
        if results.tuned:
            tuned = read_shards(results.tuned, TRIAL_KEY)
            training = np.where(tuned["finetuned"], "tuned", "untrained")
            rows = pd.concat([rows, select(tuned, "single").assign(training=training)])
        for side in ("inclusion", "exclusion"):
            rows[side] = rows[side].mask(rows[side] == rows["dataset"].map(references), CLICKS)
        self._model = rows["model"].iloc[0]
        conditions = ["inclusion", "exclusion", "training"]
        self._labels = rows[["dataset", *conditions, "stand_ins"]].drop_duplicates()
        self._ious = rows.pivot_table("iou", [*OBJECT_KEY, "group"], conditions)

    def cells(self, requests: list[Request], bootstrap: Bootstrap) -> Iterator[Cell]:
        """Each data set's cells, their averages, and the headline averages over strategies."""
        singles = [[request] for request in requests]
        for dataset in self._references:
            yield from self._averages(dataset, [dataset], singles, bootstrap)
        changes: dict[str, list[Request]] = {}
        for request in requests:
            if request.base is not None and _strategy(request.condition) in PAPER_STRATEGIES:
                changes.setdefault(request.statistic, []).append(request)
        # Saliency has a stand-in even in the paper's config, so one average leaves it out.
        without_saliency = [
            [request for request in part if _strategy(request.condition) != "saliency"]
            for part in changes.values()
        ]
        parts = [*singles, *changes.values(), *without_saliency]
        yield from self._averages("average", list(self._references), parts, bootstrap)

    def estimate(
        self,
        requests: Sequence[Request],
        combine: Callable[[np.ndarray], list[float]],
        bootstrap: Bootstrap,
        datasets: Sequence[str] = (),
    ) -> list[Estimate]:
        """What `combine` makes of the requests' values, which it gets with a row for a data set."""
        datasets = datasets or list(self._references)
        ious = self._ious[self._ious.index.isin(datasets, level="dataset")]
        objects = ious.index.to_frame(index=False)
        columns: dict[Any, np.ndarray] = defaultdict(lambda: np.full(len(objects), np.nan))
        columns.update({condition: values.to_numpy() for condition, values in ious.items()})
        memberships = [(objects["dataset"] == dataset).to_numpy() for dataset in datasets]

        def of_dataset(rows: Rows) -> list[float]:
            return [request(lambda condition: columns[condition][rows]) for request in requests]

        def statistics(rows: Rows) -> list[float]:
            return combine(np.array([of_dataset(rows[belongs[rows]]) for belongs in memberships]))

        return bootstrap.estimate(statistics, objects)

    def objects_with(self, condition: Condition, datasets: Sequence[str] = ()) -> pd.DataFrame:
        values = self._ious.reindex(columns=[condition]).dropna()
        objects = values.index.to_frame(index=False)
        return objects[objects["dataset"].isin(datasets or list(self._references))]

    def _averages(
        self, name: str, datasets: list[str], parts: Sequence[list[Request]], bootstrap: Bootstrap
    ) -> Iterator[Cell]:
        """One cell for each part: the mean of its requests over the data sets."""
        requests = list(dict.fromkeys(request for part in parts for request in part))
        positions = [[requests.index(request) for request in part] for part in parts]

        def means(values: np.ndarray) -> list[float]:
            return [float(values.mean(axis=0)[indices].mean()) for indices in positions]

        clicks = "_or_".join(sorted({self._references[dataset] for dataset in datasets}))
        estimates = self.estimate(requests, means, bootstrap, datasets)
        for part, estimate in zip(parts, estimates, strict=True):
            used, keys = self.objects_with(part[0].condition, datasets), self._keys(part, clicks)
            yield cell(
                restricted_to(estimate, used), self._rows(datasets, part), dataset=name, **keys
            )

    def _keys(self, part: list[Request], clicks: str) -> dict[str, str]:
        inclusion, exclusion, training = part[0].condition
        names = {CLICKS: clicks}
        if len(part) > 1:
            is_whole = len(part) == len(PAPER_STRATEGIES)
            names |= dict.fromkeys(
                PAPER_STRATEGIES, "automated" if is_whole else "without_saliency"
            )
        sources = {
            "strategy": _strategy(part[0].condition),
            "inclusion": inclusion,
            "exclusion": exclusion,
        }
        return {
            "model": self._model,
            "finetuned": str(training == "tuned").lower(),
            **{key: names.get(source, source) for key, source in sources.items()},
            "statistic": part[0].statistic,
        }

    def _rows(self, datasets: list[str], part: list[Request]) -> pd.DataFrame:
        labels = self._labels[self._labels["dataset"].isin(datasets)]
        conditions = pd.MultiIndex.from_frame(labels[["inclusion", "exclusion", "training"]])
        used = [each for request in part for each in (request.condition, request.base) if each]
        return labels[conditions.isin(used)]


def alone(source: str) -> Condition:
    return source, source, ""


def _strategy(condition: Condition) -> str:
    return condition[1] if condition[0] == CLICKS else condition[0]


def against_clicks(name: str) -> Request:
    return Request("pct_change_vs_clicks", alone(name), alone(CLICKS))


def with_clicks(name: str, automated: str) -> Request:
    """The change when a strategy keeps its `automated` points, and the clicks give the others."""
    condition = (name, CLICKS, "") if automated == "inclusion" else (CLICKS, name, "")
    return Request("pct_change_vs_table1", condition, alone(name))
