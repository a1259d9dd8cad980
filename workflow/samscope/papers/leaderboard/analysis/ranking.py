"""The leaderboard: each model's mean IoU on each kind of object, its rank and its time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

import pandas as pd

from samscope.core.table_files import read_shards
from samscope.papers.leaderboard.results import FLOOR, Results
from samscope.papers.leaderboard.suite import KINDS
from samscope.stats.estimates import Bootstrap, Cell, Estimate, cell, to_table

AVERAGE = "average"


def rank_models(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Tabulate each model's scores, best model first, and its paired difference from the others."""
    return to_table(_cells(results, replace(bootstrap, student=True)))


def _cells(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    ious = results.by_object()
    models = list(ious.mean().sort_values(ascending=False, kind="stable").index)
    floor = {FLOOR: results.by_object("filled_box_iou")[models[0]]}
    scores = {
        "miou": ious[models].assign(**floor),
        "miou_box": results.by_object(prompt="box")[models].assign(**floor),
        "miou_clicks": results.by_object(prompt="clicks")[models],
        "miou_oracle": results.by_object("oracle_iou")[models],
    }
    differences = paired_differences(ious[models], bootstrap)

    def cell_of(estimate: Estimate, model: str, dataset: str, name: str, other: str = "") -> Cell:
        keys = {"model": model, "dataset": dataset, "statistic": name, "baseline": other}
        return cell(estimate, results.stand_ins(model, other), **keys)

    for model, rank in ranks(models, differences).items():
        yield cell_of(rank, model, AVERAGE, "rank")
    for (name, table), kind in ((x, kind) for x in scores.items() for kind in (*KINDS, AVERAGE)):
        for model, estimate in column_means(of_kind(table, kind), bootstrap).items():
            yield cell_of(estimate, model, kind, name)
    times = read_shards(results.times, ["model"]).set_index("model")
    for model in (name for name in models if name in times.index):
        seconds, hardware, precision = times.loc[model, ["seconds", "hardware", "precision"]]
        note = f"Timed on {hardware}" + (f", in {precision}" if precision else "")
        yield cell_of(Estimate(seconds, n=1, note=note), model, AVERAGE, "seconds")
    # A new model is compared with every other. With none, each model is with those below it.
    new = [name for name in models if name not in results.baselines]
    is_mixed = 0 < len(new) < len(models)
    for kind in (*KINDS, AVERAGE):
        for pair, estimate in paired_differences(of_kind(ious[models], kind), bootstrap).items():
            if pair[0] in new if is_mixed else models.index(pair[0]) < models.index(pair[1]):
                yield cell_of(estimate, pair[0], kind, "miou_difference", pair[1])


def of_kind(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Return the rows of one kind of object. The kinds are equally many, so `average` takes all."""
    return table if kind == AVERAGE else table[table.index.isin([kind], level="category")]


def column_means(table: pd.DataFrame, bootstrap: Bootstrap) -> dict[Any, Estimate]:
    """Estimate the mean of each column of a table of objects, by resampling whole images."""
    values, objects = table.to_numpy(), table.index.to_frame(index=False)
    estimates = bootstrap.estimate(lambda rows: list(values[rows].mean(axis=0)), objects)
    return dict(zip(table.columns, estimates, strict=True))


def paired_differences(ious: pd.DataFrame, bootstrap: Bootstrap) -> dict[Any, Estimate]:
    """Estimate the first model's mean IoU less the second's, for each ordered pair of models."""
    columns = {(a, b): ious[a] - ious[b] for a, b in permutations(ious.columns, 2)}
    return column_means(pd.DataFrame(columns), bootstrap) if columns else {}


def ranks(models: list[str], differences: dict[Any, Estimate]) -> dict[str, Estimate]:
    """Rank the models by their means. A rank's range covers each model that it is tied with.

    Two models are tied unless the interval of their difference lies on one side of zero.
    """
    found = {}
    for model in models:
        leads = {other: differences[model, other] for other in models if other != model}
        ahead = sum(lead.ci_high < 0 for lead in leads.values())
        tied = [name for name, x in leads.items() if not (x.ci_high < 0 or x.ci_low > 0)]
        place = 1 + sum(lead.value < 0 for lead in leads.values())
        n = max((lead.n for lead in leads.values()), default=0)
        found[model] = Estimate(place, 1 + ahead, 1 + ahead + len(tied), n)
    return found
