"""Our cells against the paper's: how far they agree, why people lead, and what tuning gains.

A data set here is another draw of images for a row of the paper's tables, or that row's own images.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import comb

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.registry import FEEDBACK, SEEDED
from samscope.methods.scores import select
from samscope.papers.prompting.analysis.comparisons import published_table
from samscope.papers.prompting.analysis.ious import mean_of_datasets
from samscope.papers.prompting.inputs import AVERAGES, HUMAN, PAPER_STRATEGIES, averages_of
from samscope.papers.prompting.trials import Results, read_trials, unmixed_trials
from samscope.render.figures import Drawing, new_figure, series_styles
from samscope.render.labels import label
from samscope.stats.correlation import pearson
from samscope.stats.estimates import Bootstrap, Cell, Estimate, cell, to_table

_OBJECT = [*OBJECT_KEY, "group"]
# The images behind each cell of the paper's Table I, but for the two seismic rows.
_PAPERS_IMAGES = 400
_Z_95 = 1.96
_FIVE = list(AVERAGES["without_saliency"])
# No quirk and no stand-in touches these, so their cells measure how hard our images are.
_PLAIN = [name for name in PAPER_STRATEGIES if name not in SEEDED]


def agreement(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Set each strategy's cells of Table I beside the paper's, for four ways to choose the counts.

    A cell agrees if it is within its `margin` of the paper's. That is 1.96 standard errors of the
    difference between two draws of images, by the paper's own standard deviation.
    """
    rows, means = _table1(results), _published(results, "table1")
    sizes = _by_object(rows, "iou").groupby("dataset").size()[means.index]
    deviations = _published(results, "table1", "iou_std")
    margins = _Z_95 * deviations.mul(np.sqrt(1 / sizes + 1 / _PAPERS_IMAGES), axis=0)
    cells = []
    for counts, ious in _by_counts(results, rows).items():
        keys = {"model": rows["model"].iloc[0], "counts": counts}
        for dataset in means.index:
            estimates = mean_of_datasets(ious.loc[[dataset]], bootstrap)
            for name, estimate in estimates.items():
                used = rows[(rows["dataset"] == dataset) & (rows["strategy"] == name)]
                about = {"dataset": dataset, **keys, "strategy": name}
                theirs = {"published": means.at[dataset, name]}
                cells.append(cell(estimate, used, **about, statistic="miou") | theirs)
                margin = Estimate(margins.at[dataset, name], n=estimate.n)
                cells.append(cell(margin, used, **about, statistic="margin"))
        for (name, statistic), estimate in _summary(ious, means, margins, bootstrap).items():
            used = rows[rows["strategy"].isin(_groups(ious)[name])]
            about = {"dataset": "average", **keys, "strategy": name}
            cells.append(cell(estimate, used, **about, statistic=statistic))
    return to_table(cells)


def _by_counts(results: Results, table1: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each object's IoU for each strategy, by how the counts of points are chosen."""
    searched = _searches(results, table1)
    start = _by_object(searched, "start_miou")
    ways = {"searched": _by_object(table1, "iou"), "peoples_average": start}
    if "one_point_miou" in searched:  # An earlier release's bundle lacks both of these.
        one_point = _by_object(searched, "one_point_miou")
        is_better = (one_point - start).groupby("dataset").transform("mean") > 0
        ways["better_of_two"] = start.mask(is_better, one_point)
        ways["searched_on_others"] = _by_object(searched, "held_out_miou")
    return {name: ious[[x for x in PAPER_STRATEGIES if x in ious]] for name, ious in ways.items()}


def _summary(
    ious: pd.DataFrame, published: pd.DataFrame, margins: pd.DataFrame, bootstrap: Bootstrap
) -> dict[tuple[str, str], Estimate]:
    """Summarise each group of strategies' cells.

    Resampling adds noise to the cells, which only their mean difference can bear without bias. So
    the other figures get no interval, and their `n` counts cells.
    """
    ours = ious.groupby("dataset").mean().loc[published.index]
    offsets = mean_of_datasets(
        _by_group(ious - _per_object(published, ious)[ious.columns]), bootstrap
    )
    summary = {}
    for name, members in _groups(ious).items():
        mine, theirs, margin = (
            each[list(members)].to_numpy().ravel() for each in (ours, published, margins)
        )
        summary[name, "mean_difference"] = offsets[name]
        for statistic, value in {
            "mean_absolute_difference": np.abs(mine - theirs).mean(),
            "pearson_r": pearson(mine, theirs),
            "agreeing_share": np.mean(np.abs(mine - theirs) <= margin),
            # The margins are wide, so this is what to beat: our mean in the place of every cell.
            "constant_share": np.mean(np.abs(mine.mean() - theirs) <= margin),
            "median_margin": np.median(margin),
        }.items():
            summary[name, statistic] = Estimate(float(value), n=len(mine))
    return summary


def draw_agreement(table: pd.DataFrame) -> Drawing:
    """Draw our cells of Table I against the paper's, in a panel for each strategy."""
    searched = table[(table["counts"] == "searched") & (table["dataset"] != "average")]
    figure = new_figure(height=4.2)
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    order = [*_PLAIN, *(name for name in _FIVE if name not in _PLAIN), "saliency"]
    for axes, name in zip(panels.flat, order, strict=True):
        if (cells := searched[searched["strategy"] == name]).empty:
            axes.set_visible(False)
            continue
        ours, margins = (cells[cells["statistic"] == each] for each in ("miou", "margin"))
        axes.axline((0, 0), slope=1, color="0.6", linewidth=0.8, zorder=0)
        styles = series_styles(searched["dataset"])
        for row, margin in zip(ours.itertuples(), margins["value"], strict=True):
            style = {**styles[str(row.dataset)], "markersize": 3.5, "elinewidth": 0.6, "ls": ""}
            axes.errorbar(row.published, row.value, margin, label=label(str(row.dataset)), **style)
        agreeing = ((ours["value"] - ours["published"]).abs() <= margins["value"].to_numpy()).sum()
        is_stand_in = name == "saliency" and ours["stand_ins"].str.contains("saliency").any()
        title = f"{label(name)}{' (stand-in)' * int(is_stand_in)}\n{agreeing} of {len(ours)} agree"
        axes.set(title=title, xlim=(0, 1), ylim=(0, 1), aspect="equal")
    figure.supxlabel("The paper's mean IoU")
    figure.supylabel("Our mean IoU")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center")
    note = "A cell agrees if its bar, the 95% margin of sampling error, reaches the diagonal."
    return Drawing(figure, searched["stand_ins"], note)


def gap_to_people(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield what each way of prompting scores, beside the paper's column for people.

    Our images may be easier or harder than the paper's. The `offset` measures that, as our cells
    less the paper's for the three strategies with no quirk. It is taken off `adjusted_miou`.
    """
    rows, published = _table1(results), _published(results, "table1")
    ways, labels = _ways_to_prompt(results, rows)
    first = _by_object(rows, "iou")
    theirs = _per_object(published, first)
    offset = (first - theirs)[_PLAIN].mean(axis=1)
    adjusted = ways.sub(offset, axis=0)
    statistics = {
        "miou": ways,
        "adjusted_miou": adjusted,
        "gap_to_people": adjusted.sub(theirs[HUMAN], axis=0),
        "offset": offset.to_frame("plain_strategies"),
    }
    table = pd.concat(statistics, axis=1)
    for dataset in [*published.index, "average"]:
        members = list(published.index) if dataset == "average" else [dataset]
        estimates = mean_of_datasets(table.loc[members], bootstrap)
        for (statistic, method), estimate in estimates.items():
            used = labels.get(method, labels["kmedoids"])
            keys = {"dataset": dataset, "model": rows["model"].iloc[0], "method": method}
            ours = cell(estimate, used[used["dataset"].isin(members)], **keys, statistic=statistic)
            people = published.loc[members, HUMAN].mean()
            yield ours | {"published": people if statistic == "adjusted_miou" else math.nan}


def _ways_to_prompt(
    results: Results, table1: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return each object's IoU for each way to prompt, and the rows that each way rests on."""
    first, single = (_by_object(table1, column) for column in ("iou", "single_iou"))
    start = _by_object(_searches(results, table1), "start_miou")
    quirks = _of_published(results, read_shards(results.quirks, OBJECT_KEY))
    # A strategy that no quirk touches has no row there.
    with_quirks, corrected = (
        _by_object(quirks[quirks["quirk"] == name], "iou").combine_first(start)
        for name in ("all", "none")
    )
    trials = _of_published(results, unmixed_trials(results.all_trials))
    steps = select(trials[trials["inclusion"] == FEEDBACK], "first").sort_values("step")
    tries = select(_of_published(results, read_shards(results.tries, OBJECT_KEY)), "first")
    draws = tries.pivot(index=_OBJECT, columns="attempt", values="iou")
    five, kmedoids = (table1[table1["strategy"].isin(each)] for each in (_FIVE, ["kmedoids"]))
    counts = sorted({count for count in (1, 2, 5, draws.shape[1]) if count <= draws.shape[1]})
    ways = {
        "five_strategies": (first[_FIVE].mean(axis=1), five),
        "five_with_quirks": (with_quirks[_FIVE].mean(axis=1), five),
        "five_without_quirks": (corrected[_FIVE].mean(axis=1), five),
        "five_on_single_mask": (single[_FIVE].mean(axis=1), five),
        "kmedoids": (first["kmedoids"], kmedoids),
        "kmedoids_on_single_mask": (single["kmedoids"], kmedoids),
        **{f"random_best_of_{count}": (expected_best(draws, count), tries) for count in counts},
        "feedback_last_step": (steps.groupby(_OBJECT)["iou"].last(), steps),
        "feedback_best_step": (steps.groupby(_OBJECT)["iou"].max(), steps),
    }
    ious = pd.DataFrame({name: values for name, (values, _) in ways.items()})
    return ious, {name: rows for name, (_, rows) in ways.items()}


def expected_best(draws: pd.DataFrame, count: int) -> pd.Series:
    """Return each row's highest value among `count` of its columns, averaged over every choice."""
    total = draws.shape[1]
    chances = comb(np.arange(total), count - 1) / comb(total, count)
    return pd.Series(np.sort(draws.to_numpy()) @ chances, draws.index)


def split_gain(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Split the rise from Table I to Table IV into the change of mask and the training.

    The change of mask needs no training, so it is measured on every object. The training's gain is
    measured on the test objects.
    """
    rows = _table1(results)
    tuned = _of_published(results, select(read_trials(results.tuned), "single"))
    tuned = tuned.assign(strategy=tuned["inclusion"]).query("strategy in @PAPER_STRATEGIES")
    after, before = (_by_object(tuned[tuned["finetuned"] == state], "iou") for state in (1, 0))
    single = _by_object(rows, "single_iou")
    of_mask = mean_of_datasets(_by_group(single - _by_object(rows, "iou")), bootstrap)
    of_training = _mean_of_few(_by_group(after - before), bootstrap)
    untrained = mean_of_datasets(_by_group(single), bootstrap)
    table1, table4 = (_by_group(_published(results, each)).mean() for each in ("table1", "table4"))
    for name, members in _groups(single).items():
        mask, gain = of_mask[name], table4[name] - table1[name]
        share = Estimate(mask.value / gain, mask.ci_low / gain, mask.ci_high / gain, mask.n)
        total = Estimate(mask.value + of_training[name].value, n=mask.n)
        keys = {"dataset": "average", "model": rows["model"].iloc[0], "strategy": name}
        for statistic, estimate, used, published in [
            ("untrained_miou", untrained[name], rows, table4[name]),
            ("mask_gain", mask, rows, math.nan),
            ("training_gain", of_training[name], tuned, math.nan),
            ("total_gain", total, tuned, gain),
            ("mask_share", share if gain > 0 else Estimate(n=mask.n), rows, math.nan),
        ]:
            ours = cell(estimate, used[used["strategy"].isin(members)], **keys, statistic=statistic)
            yield ours | {"published": published}


def _mean_of_few(table: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Estimate each column's mean over the data sets, resampling all of their objects together.

    Resampling within a data set of two test objects would halve the variance.
    """
    objects, values = table.index.to_frame(index=False), table.to_numpy()
    weights = 1 / objects.groupby("dataset")["group"].transform("size").to_numpy()
    pooled = objects.assign(dataset="", group=objects.groupby(["dataset", "group"]).ngroup())
    means = bootstrap.estimate(
        lambda rows: list(np.average(values[rows], axis=0, weights=weights[rows])), pooled
    )
    return dict(zip(table.columns, means, strict=True))


def _table1(results: Results) -> pd.DataFrame:
    """Return the strategies' trials of Table I, with the single mask's IoU for the same prompt."""
    rows = unmixed_trials(results.all_trials).query("inclusion in @PAPER_STRATEGIES")
    rows = _of_published(results, rows).assign(strategy=lambda it: it["inclusion"])
    return select(rows, "first").assign(single_iou=select(rows, "single")["iou"])


def _searches(results: Results, table1: pd.DataFrame) -> pd.DataFrame:
    return read_shards(results.searches, OBJECT_KEY).merge(table1[[*_OBJECT, "strategy"]])


def _of_published(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["dataset"].isin(results.published_rows)]


def _by_object(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    return rows.pivot(index=_OBJECT, columns="strategy", values=column)


def _published(results: Results, table: str, statistic: str = "miou") -> pd.DataFrame:
    """Return the paper's row for each of our data sets."""
    rows = results.published_rows
    return published_table(table, statistic).loc[list(rows.values())].set_axis(list(rows))


def _per_object(published: pd.DataFrame, ious: pd.DataFrame) -> pd.DataFrame:
    """Repeat each data set's published row for each of its objects."""
    return published.loc[ious.index.get_level_values("dataset")].set_axis(ious.index)


def _by_group(ious: pd.DataFrame) -> pd.DataFrame:
    """Average the columns of each group of strategies."""
    return pd.DataFrame({name: ious[list(x)].mean(axis=1) for name, x in _groups(ious).items()})


def _groups(ious: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    """Return the averages and the single strategies of the paper that a table has columns for."""
    ran = [name for name in PAPER_STRATEGIES if name in ious]
    return averages_of(ran) | {name: (name,) for name in ran}
