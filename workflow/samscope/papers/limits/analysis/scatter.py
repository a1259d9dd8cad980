"""The scatter plots of the correlations. They stand apart, since a table needs no matplotlib."""

import pandas as pd

from samscope.render.figures import Drawing, scatter_grid


def draw_objects(points: pd.DataFrame) -> Drawing:
    columns = 2 if "iou" in set(points["y_metric"]) else 3
    return Drawing(scatter_grid(points, columns), points["stand_ins"], "Each point is an object.")


def draw_fives(points: pd.DataFrame) -> Drawing:
    note = "Each point averages five objects, in order of the metric."
    return Drawing(scatter_grid(points, 2), points["stand_ins"], note)
