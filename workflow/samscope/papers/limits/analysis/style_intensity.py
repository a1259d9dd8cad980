"""Figure 8: how separability and IoU move with the intensity of style transfer."""

from collections.abc import Iterator

import pandas as pd

from samscope.papers.limits.analysis.correlations import SEPARABILITY_MEANS
from samscope.papers.limits.experiments.composites import COMPOSITES, STRONGEST_ALPHA
from samscope.papers.limits.results import Results
from samscope.render.figures import MARKERS, Drawing, new_figure
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Cell, cell, to_table

_OF_IMAGES = {
    **SEPARABILITY_MEANS,
    "pixel_change": "pixel_change",
    "iterations": "iterations",
    "balancing_alpha": "balancing_alpha",
}


def by_intensity(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Tabulate each composite's separability and IoU at each intensity."""
    return to_table(_cells(results, bootstrap))


def _cells(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    [dataset] = results.datasets
    series = [("", name, column, results.objects) for name, column in _OF_IMAGES.items()]
    series += [
        (model, "miou", "iou", results.outcomes_of(dataset, model)) for model in results.models
    ]
    for model, statistic, column, frame in series:
        joined = results.with_transfers(frame)
        for composite in COMPOSITES:
            for intensity, rows in joined[joined["composite"] == composite].groupby("intensity"):
                defined = rows.dropna(subset=column)
                yield cell(
                    bootstrap.mean(defined[column], defined),
                    rows,
                    dataset=dataset,
                    model=model,
                    composite=composite,
                    intensity=intensity,
                    alpha=f"{rows['alpha'].iloc[0]:.1f}",
                    statistic=statistic,
                )


def draw_curves(table: pd.DataFrame) -> Drawing:
    """Plot separability and each model's IoU against the intensity."""
    shown = table[table["statistic"].isin(["separability", "miou"])]
    panels = shown.groupby(["statistic", "model"], sort=False)
    strongest = shown["alpha"].astype(float).max()
    beyond = f", and the last has {strongest:,.0f}" * int(strongest > STRONGEST_ALPHA)
    figure = new_figure(height=2.3)
    for axes, ((statistic, model), panel) in zip(
        figure.subplots(1, len(panels)), panels, strict=True
    ):
        for marker, (name, curve) in zip(
            MARKERS, panel.groupby("composite", sort=False), strict=False
        ):
            intensity = curve["intensity"].astype(int)
            axes.plot(intensity, curve["value"], marker=marker, markersize=3.5, label=label(name))
            axes.fill_between(intensity, curve["ci_low"], curve["ci_high"], alpha=0.15, linewidth=0)
        # The whole scale, so that noise doesn't look like a trend. Chance separates a half.
        scale = (0 if statistic == "miou" else 0.5, 1.01)
        axes.set(title=label(model), ylabel=label(statistic), xticks=intensity, ylim=scale)
        axes.grid()
    figure.supxlabel("Intensity of style transfer")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    notes = [f"Note: {note}." for note in table["note"].unique() if note] or [
        "Bands are 95% intervals."
    ]
    about = (
        f"Each point is the mean of {table['n'].max()} objects. The style's weight α runs from 1 "
        f"to {STRONGEST_ALPHA}{beyond}."
    )
    return Drawing(figure, table["stand_ins"], " ".join([about, *notes]))
