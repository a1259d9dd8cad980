"""Tables I to IV of the Prompting paper, our checks on them, and the published values."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.registry import FEEDBACK
from samscope.methods.scores import select
from samscope.papers.claims import read_published
from samscope.papers.prompting.analysis.ious import (
    CLICKS,
    MATCHED,
    Condition,
    IouTable,
    Statistic,
    change_from_clicks,
    swap_change,
    unmixed,
)
from samscope.papers.prompting.inputs import HUMAN, MASKS
from samscope.papers.prompting.trials import Results, unmixed_trials
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Cell, Estimate, cell

_COUNTS = ("start_inclusion", "start_exclusion", "best_inclusion", "best_exclusion")
_MEANS = (
    *("start_miou", "one_point_miou", "best_miou", "held_out_miou"),
    *("wrong_side_share", "filled_share"),
)
# In percent. Rounded means move a change by less than half of this.
_ROUNDING = 1


def same_strategy(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield Table I, in which each source places both kinds of point."""
    sources = [CLICKS, *results.strategies]
    if set(results.references.values()) == {HUMAN}:
        sources.append(FEEDBACK)  # The like-for-like comparison, since people saw their errors.
    statistics = [statistic for source in sources for statistic in _level(unmixed(source))]
    statistics += map(change_from_clicks, results.strategies)
    return IouTable(results).cells(statistics, bootstrap)


def by_mask(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield Table I and its gap to the clicks under each mask, with every source run for it."""
    statistics = [Statistic("miou", unmixed(source)) for source in (CLICKS, *results.strategies)]
    statistics += map(change_from_clicks, results.strategies)
    for selection in MASKS:
        for row in IouTable(results, selection).cells(statistics, bootstrap):
            yield {"dataset": row["dataset"], "selection": selection} | row


def swapped_points(results: Results, bootstrap: Bootstrap, automated: str) -> Iterator[Cell]:
    """Yield Table II or III: a strategy gives the `automated` points, and the clicks the rest."""
    statistics = _level(unmixed(CLICKS))
    for name in results.strategies:
        change, matched = swap_change(name, automated), swap_change(name, automated, MATCHED)
        statistics += [Statistic("miou", change.condition), change]
        statistics.append(Statistic("miou_unswapped_matched", unmixed(name, MATCHED)))
        statistics += [Statistic("miou_matched", matched.condition), matched]
    has_matched = results.all_trials["matched"].any()
    for row in IouTable(results).cells(statistics, bootstrap):
        is_absent = row["statistic"].endswith(MATCHED) and not has_matched
        yield row | {"note": "these results hold no matched counts"} if is_absent else row


def after_finetuning(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield Table IV, with the untrained model on the same images and mask."""
    statistics = []
    for source in (CLICKS, *results.strategies):
        tuned, untrained = (source, source, "tuned"), (source, source, "untrained")
        statistics += [
            Statistic("miou", tuned),
            Statistic("miou", untrained),
            Statistic("pct_change_vs_table1", tuned, unmixed(source), paired=False),
            Statistic("pct_change_vs_untrained", tuned, untrained),
        ]
    wrong = misprints()
    for row in IouTable(results).cells(statistics, bootstrap):
        right = wrong.get((row["dataset"], row["strategy"]))
        if right and row["statistic"] == "pct_change_vs_table1":
            name = label(row["strategy"])
            note = f"the paper misprints the change for {name}, which its means put at {right:.1f}%"
            row["note"] = "; ".join(filter(None, [row["note"], note]))
        yield row


def _level(condition: Condition) -> list[Statistic]:
    return [Statistic("miou", condition), Statistic("iou_std", condition)]


def point_counts(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield the counts that the search started from and found, and the clicks' mean counts."""
    searches, trials = read_shards(results.searches, OBJECT_KEY), results.all_trials
    own = select(unmixed_trials(trials).query("reported"), "first")
    joined = searches.merge(own.rename(columns={"inclusion": "strategy", "iou": "best_miou"}))
    for dataset, strategy in product(results.references, results.strategies):
        rows = joined[(joined["dataset"] == dataset) & (joined["strategy"] == strategy)]
        estimates = {name: Estimate(rows[name].iloc[0], n=len(rows)) for name in _COUNTS}
        for name in filter(rows.__contains__, _MEANS):  # An earlier release's bundle lacks two.
            if len(defined := rows.dropna(subset=name)):
                estimates[name] = bootstrap.mean(defined[name], defined)
        keys = {"dataset": dataset, "model": rows["model"].iloc[0], "strategy": strategy}
        for name, estimate in estimates.items():
            yield cell(estimate, rows, **keys, statistic=name)
    if "inclusion_points" not in own:  # An earlier release's bundle.
        return
    for (dataset, clicks), side in product(results.references.items(), ("inclusion", "exclusion")):
        rows = own[(own["dataset"] == dataset) & (own["inclusion"] == clicks)]
        keys = {"dataset": dataset, "model": own["model"].iloc[0], "strategy": clicks}
        yield cell(
            bootstrap.mean(rows[f"{side}_points"], rows), rows, **keys, statistic=f"best_{side}"
        )


def corrections(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield each quirk's mean IoU, and its paired change from the corrected strategy's."""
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


def published_table(table: str, statistic: str = "miou") -> pd.DataFrame:
    """Return one of the paper's own tables, as data sets by strategies."""
    cells = read_published(f"prompting_{table}")
    rows = cells[cells["statistic"] == statistic]
    return rows.pivot(index="dataset", columns="strategy", values="value")


def published_changes(table: str) -> pd.DataFrame:
    """Return the paper's percent changes, with its misprints put right.

    Table I prints no change, so that is worked out from its means.
    """
    if table == "table1":
        return 100 * (published_table(table).div(published_table(table)[HUMAN], axis=0) - 1)
    changes = published_table(table, "pct_change_vs_table1")
    if table == "table4":
        for position, value in misprints().items():
            changes.loc[position] = value
    return changes


def misprints() -> dict[tuple[str, str], float]:
    """Find the changes in Table IV that don't follow from its means, and return those that do."""
    implied = 100 * (published_table("table4") / published_table("table1") - 1)
    is_wrong = (implied - published_table("table4", "pct_change_vs_table1")).abs() > _ROUNDING
    return dict(implied[is_wrong].stack().dropna())
