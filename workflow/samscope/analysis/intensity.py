"""Figure 8's numbers: how separability and IoU move with the intensity of style transfer."""

from collections.abc import Iterator

import pandas as pd

from samscope.analysis.cells import Cell, cell
from samscope.analysis.estimates import Bootstrap
from samscope.analysis.limits_tables import SEPARABILITY_MEANS
from samscope.analysis.results import Results
from samscope.datasets.object_set import OBJECT_KEY
from samscope.styling.design import COMPOSITES

_OF_IMAGES = {
    **SEPARABILITY_MEANS,
    "pixel_change": "pixel_change",
    "iterations": "iterations",
    "balancing_alpha": "balancing_alpha",
}


def by_intensity(results: Results, transfers: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Cell]:
    [dataset] = results.datasets
    series = [("", name, column, results.objects) for name, column in _OF_IMAGES.items()]
    series += [
        (model, "miou", "iou", results.outcomes_of(dataset, model)) for model in results.models
    ]
    for model, statistic, column, frame in series:
        joined = frame.merge(transfers, on=OBJECT_KEY)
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
