"""Make one table of the Prompting paper."""

from pathlib import Path

from samscope.analysis import prompting_checks
from samscope.analysis.cells import to_table
from samscope.analysis.estimates import Bootstrap
from samscope.analysis.prompting_tables import Benchmark
from samscope.datasets.object_set import OBJECT_KEY
from samscope.prompting.trials import TRIAL_KEY
from samscope.report.tables import Layout, Panel, write_result_table
from samscope.storage import read_shards

_MEANS = Panel("Mean IoU.", ["miou"])
_DEVIATIONS = Panel("Standard deviation of IoU.", ["iou_std"])
_CHANGES = Panel("Change from Table I, in percent.", ["pct_change_vs_table1"])


def _by_strategy(caption: str, *panels: Panel, rows: tuple[str, ...] = ("dataset",)) -> Layout:
    return Layout(caption, rows, ["strategy"], panels, decimals=3)


_LAYOUTS = {
    "table1": _by_strategy(
        "Each source's own points, at counts that were searched on these same images.",
        _MEANS,
        _DEVIATIONS,
        Panel("Change from the clicks, in percent.", ["pct_change_vs_clicks"]),
    ),
    "table2": _by_strategy(
        "Each strategy's inclusion points, with the first column's exclusion points.",
        _MEANS,
        _CHANGES,
    ),
    "table3": _by_strategy(
        "Each strategy's exclusion points, with the first column's inclusion points.",
        _MEANS,
        _CHANGES,
    ),
    "table4": _by_strategy(
        "SAM's single mask on held-out images, with a prompt encoder fine-tuned on each source.",
        _MEANS,
        Panel("Change from the untrained model, in percent.", ["pct_change_vs_untrained"]),
        Panel(
            "Change from Table I, which has other images and another mask, in percent.",
            ["pct_change_vs_table1"],
        ),
        rows=("dataset", "finetuned"),
    ),
    "counts": Layout(
        "The search for point counts, which is scored on the images that it is tuned on.",
        ["dataset", "strategy"],
        ["statistic"],
        decimals=3,
    ),
    "corrections": Layout(
        "The quirks of the authors' code, at the starting counts.",
        ["dataset", "strategy"],
        ["quirk"],
        [_MEANS, Panel("Change in mean IoU when the quirk is on.", ["miou_change"])],
        decimals=3,
    ),
}


def run(
    trials: list[Path],
    tuned: list[Path],
    searches: list[Path],
    quirks: list[Path],
    published: list[Path],
    out: Path,
    *,
    name: str,
    references: dict[str, str],
    resamples: int,
    seed: int,
) -> None:
    bootstrap, datasets = Bootstrap(resamples, seed), list(references)
    if name == "corrections":
        ious = read_shards(quirks, OBJECT_KEY)
        table = to_table(prompting_checks.corrections(ious, datasets, bootstrap))
    elif name == "counts":
        parts = read_shards(searches, OBJECT_KEY), read_shards(trials, TRIAL_KEY)
        table = to_table(prompting_checks.point_counts(*parts, datasets, bootstrap))
    else:
        test_scores = read_shards(tuned, TRIAL_KEY) if tuned else None
        benchmark = Benchmark(read_shards(trials, TRIAL_KEY), test_scores, references)
        cells = getattr(benchmark, name)(bootstrap)
        table = to_table(({"table": name.removeprefix("table"), **c} for c in cells), published[0])
    write_result_table(table, _LAYOUTS[name], out)
