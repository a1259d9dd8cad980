"""The scatter plots of the correlations. They stand apart, since a table needs no matplotlib."""

import pandas as pd

from samscope.render.figures import Drawing, scatter_grid


def draw_objects(points: pd.DataFrame) -> Drawing:
    """Draw Figure 4, with the two metrics side by side where there is room, or Figure 13."""
    is_across = points["x_metric"].nunique() > 1 and points["panel"].nunique() <= 3
    return Drawing(scatter_grid(points, is_across), points["stand_ins"], "Each point is an object.")


def draw_fives(points: pd.DataFrame) -> Drawing:
    """Draw Figure 5 or 10."""
    note = "Each point is the mean of five objects that are neighbours in the order of the metric."
    return Drawing(scatter_grid(points), points["stand_ins"], note)
