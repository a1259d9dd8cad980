"""Each object's IoU under each condition, averaged over annotators, and statistics of those."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.scores import select
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.prompting.trials import Results, read_trials, reported_for
from samscope.stats.estimates import (
    Bootstrap,
    Cell,
    Estimate,
    Rows,
    cell,
    mean_of_enough,
    restricted_to,
)

_OTHER_MASK = "the points were placed for the first mask"
# Stands for each data set's own clicks: human where it has logs, and else simulated.
CLICKS = "clicks"
MATCHED = "matched"
# The sources of inclusion and exclusion points, and a variant: tuned, untrained, matched or none.
Condition: TypeAlias = tuple[str, str, str]
Columns: TypeAlias = Callable[[Condition], np.ndarray]


@dataclass(frozen=True)
class Statistic:
    """A statistic of one condition, against `base` if it is a change.

    A `paired` change takes only the objects that have both, since not every image has clicks.
    """

    name: str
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
        if self.name == "iou_std":
            return float(values.std(ddof=1)) if len(values) > 1 else math.nan
        return mean_of_enough(values)


class IouTable:
    """The IoU of each object under each condition.

    `selection` chooses among an untrained SAM's masks. Fine-tuning has only the single mask.
    """

    def __init__(self, results: Results, selection: str = "first") -> None:
        self._references = references = results.references
        rows = reported_for(results.all_trials, selection, results.reported_step)
        rows = rows.assign(variant=np.where(rows["matched"], MATCHED, ""), scored_by=selection)
        if results.tuned:
            tuned = select(read_trials(results.tuned), "single")
            variant = np.where(tuned["finetuned"], "tuned", "untrained")
            rows = pd.concat([rows, tuned.assign(variant=variant, scored_by="single")])
        rows["is_fair"] = rows["chosen_for"] == rows["scored_by"]
        for side in ("inclusion", "exclusion"):
            rows[side] = rows[side].mask(rows[side] == rows["dataset"].map(references), CLICKS)
        self._model = rows["model"].iloc[0]
        conditions = ["inclusion", "exclusion", "variant"]
        self._labels = rows[["dataset", *conditions, "stand_ins", "is_fair"]].drop_duplicates()
        self._ious = rows.pivot_table("iou", [*OBJECT_KEY, "group"], conditions)

    def cells(self, statistics: list[Statistic], bootstrap: Bootstrap) -> Iterator[Cell]:
        """Yield each data set's cells, their averages, and the averages over strategies."""
        singles = [[statistic] for statistic in statistics]
        for dataset in self._references:
            yield from self._averages(dataset, [dataset], singles, bootstrap)
        changes: dict[str, list[Statistic]] = {}
        for statistic in statistics:
            if statistic.base is not None and _strategy(statistic.condition) in PAPER_STRATEGIES:
                changes.setdefault(statistic.name, []).append(statistic)
        # Saliency has a stand-in even in the paper's config, so one average leaves it out.
        without_saliency = [
            [statistic for statistic in part if _strategy(statistic.condition) != "saliency"]
            for part in changes.values()
        ]
        whole = [part for part in changes.values() if len(part) == len(PAPER_STRATEGIES)]
        parts = [*singles, *whole, *without_saliency]
        yield from self._averages("average", list(self._references), parts, bootstrap)

    def estimate(
        self,
        statistics: Sequence[Statistic],
        combine: Callable[[np.ndarray], list[float]],
        bootstrap: Bootstrap,
        datasets: Sequence[str] = (),
    ) -> list[Estimate]:
        """Estimate what `combine` makes of the statistics, which it gets as a row per data set."""
        datasets = datasets or list(self._references)
        ious = self._ious[self._ious.index.isin(datasets, level="dataset")]
        objects = ious.index.to_frame(index=False)
        columns: dict[Any, np.ndarray] = defaultdict(lambda: np.full(len(objects), np.nan))
        columns.update({condition: values.to_numpy() for condition, values in ious.items()})
        memberships = [(objects["dataset"] == dataset).to_numpy() for dataset in datasets]

        def of_dataset(rows: Rows) -> list[float]:
            return [
                statistic(lambda condition: columns[condition][rows]) for statistic in statistics
            ]

        def combined(rows: Rows) -> list[float]:
            return combine(np.array([of_dataset(rows[belongs[rows]]) for belongs in memberships]))

        return bootstrap.estimate(combined, objects)

    def objects_with(self, condition: Condition, datasets: Sequence[str] = ()) -> pd.DataFrame:
        """Return the keys of the objects that have an IoU under this condition."""
        values = self._ious.reindex(columns=[condition]).dropna()
        objects = values.index.to_frame(index=False)
        return objects[objects["dataset"].isin(datasets or list(self._references))]

    def _averages(
        self, name: str, datasets: list[str], parts: Sequence[list[Statistic]], bootstrap: Bootstrap
    ) -> Iterator[Cell]:
        """Yield a cell for each part: the mean of its statistics over the data sets."""
        statistics = list(dict.fromkeys(statistic for part in parts for statistic in part))
        positions = [[statistics.index(statistic) for statistic in part] for part in parts]

        def means(values: np.ndarray) -> list[float]:
            return [float(values.mean(axis=0)[indices].mean()) for indices in positions]

        clicks = "_or_".join(sorted({self._references[dataset] for dataset in datasets}))
        estimates = self.estimate(statistics, means, bootstrap, datasets)
        for part, estimate in zip(parts, estimates, strict=True):
            used, keys = self.objects_with(part[0].condition, datasets), self._keys(part, clicks)
            rows, estimate = self._rows(datasets, part), restricted_to(estimate, used)
            if not rows["is_fair"].all():
                estimate = with_note(estimate, _OTHER_MASK)
            yield cell(estimate, rows, dataset=name, **keys)

    def _keys(self, part: list[Statistic], clicks: str) -> dict[str, str]:
        inclusion, exclusion, variant = part[0].condition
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
            "finetuned": str(variant == "tuned").lower(),
            **{key: names.get(source, source) for key, source in sources.items()},
            "statistic": part[0].name,
        }

    def _rows(self, datasets: list[str], part: list[Statistic]) -> pd.DataFrame:
        labels = self._labels[self._labels["dataset"].isin(datasets)]
        conditions = pd.MultiIndex.from_frame(labels[["inclusion", "exclusion", "variant"]])
        used = [
            each for statistic in part for each in (statistic.condition, statistic.base) if each
        ]
        return labels[conditions.isin(used)]


def mean_of_datasets(table: pd.DataFrame, bootstrap: Bootstrap) -> dict[Any, Estimate]:
    """Estimate the mean of each column of a table of objects, counting each data set once."""
    objects, values = table.index.to_frame(index=False), table.to_numpy()
    memberships = pd.get_dummies(objects["dataset"]).to_numpy().T

    def means(rows: Rows) -> list[float]:
        of_datasets = [values[rows[belongs[rows]]].mean(axis=0) for belongs in memberships]
        return list(np.mean(of_datasets, axis=0))

    return dict(zip(table.columns, bootstrap.estimate(means, objects), strict=True))


def with_note(estimate: Estimate, note: str) -> Estimate:
    """Add a note to any that the estimate has."""
    return replace(estimate, note="; ".join(filter(None, [estimate.note, note])))


def unmixed(source: str, variant: str = "") -> Condition:
    """Return the condition in which one source places both kinds of point."""
    return source, source, variant


def _strategy(condition: Condition) -> str:
    return condition[1] if condition[0] == CLICKS else condition[0]


def change_from_clicks(name: str) -> Statistic:
    """Return the percent change from the clicks to a strategy."""
    return Statistic("pct_change_vs_clicks", unmixed(name), unmixed(CLICKS))


def swap_change(name: str, automated: str, variant: str = "") -> Statistic:
    """Return the change when a strategy keeps its `automated` points, and clicks give the rest."""
    condition = (name, CLICKS, variant) if automated == "inclusion" else (CLICKS, name, variant)
    return Statistic(f"pct_change_{variant or 'vs_table1'}", condition, unmixed(name, variant))
