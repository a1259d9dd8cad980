"""How cells are laid out, and what a figure says of its stand-ins."""

import pandas as pd
import pytest

from samscope.render.figures import Drawing, new_figure, save_figure, scatter_grid, series_styles
from samscope.render.grids import lay_out
from samscope.render.labels import Layout, Panel, using_names
from samscope.render.latex import table_float
from samscope.render.tables import to_markdown
from samscope.stats.estimates import to_table


def grid_of(cells, columns, *panels):
    table = to_table({"n": 30, "note": "", "stand_ins": "", **cell} for cell in cells)
    with using_names({"mine": "My SAM"}):
        return lay_out(table, Layout("A table.", ["dataset"], columns, panels), None)[0]


def test_a_mean_has_its_deviation_and_the_best_of_a_row_is_bold():
    values = {"kmedoids": (0.701, 0.2), "mine": (0.699, 0.1), "max_distance": (0.5, 0.3)}
    cells = [
        {"dataset": "aerial_roads", "strategy": name, "statistic": statistic, "value": value}
        for name, pair in values.items()
        for statistic, value in zip(("miou", "iou_std"), pair, strict=True)
    ]
    panel = Panel("", ["miou"], attached=["iou_std"], best="row")
    text = to_markdown([grid_of(cells, ["strategy"], panel)])
    assert "| Data set | K-medoids | My SAM | Max distance |" in text
    assert "| Aerial roads | **0.70** ± 0.20 | **0.70** ± 0.10 | 0.50 ± 0.30 |" in text


def test_further_strategies_still_fit_one_band():
    cells = [
        {"dataset": "baseball_bat", "strategy": str(number), "statistic": name, "value": value}
        for number in range(9)
        for name, value in {"miou": 0.74, "pct_change": 112.34}.items()
    ]
    latex = table_float(
        grid_of(cells, ["strategy"], Panel("", ["miou"], attached=["pct_change"])), "a"
    )
    assert latex.count(r"\toprule") == 1 and latex.count(r"& .74 $\uparrow$112\%") == 9


def test_a_published_value_that_every_row_shares_is_printed_once():
    cells = [{"dataset": x, "statistic": "miou", "value": 0.5, "published": 0.75} for x in "abc"]
    text = to_markdown([grid_of(cells, ["statistic"])])
    assert "| c | 0.50 |\n| Published | 0.75 |" in text and text.count("0.75") == 1


def test_a_data_set_with_no_value_is_left_out_with_the_reason():
    cells = [
        {"dataset": "coco", "statistic": "kendall_tau", "value": 0.5},
        {"dataset": "drive", "statistic": "kendall_tau", "note": "too few objects"},
    ]
    text = to_markdown([grid_of(cells, ["statistic"])])
    assert "n/a" not in text and "Left out: DRIVE (too few objects)." in text


@pytest.mark.parametrize(("columns", "shown"), [(2, "{[}$-$1,$-$.20]"), (16, r"^\dagger")])
def test_a_correlation_with_a_wide_interval_never_looks_sure(columns, shown):
    loose = {"statistic": "kendall_tau", "value": -1, "ci_low": -1, "ci_high": -0.2}
    cells = [{"dataset": "coco", "R": radius, **loose} for radius in range(columns)]
    grid = grid_of(cells, ["R"])
    assert table_float(grid, "a").count(shown) == columns
    assert to_markdown([grid]).count("[−1.00, −0.20]") == columns


@pytest.mark.parametrize(
    ("stand_ins", "marks"),
    [
        ("", []),
        ("drive; voc (10 of 20 images)", ["Stand-ins: DRIVE; VOC2012"]),
        ("clutter (generated); voc", ["Generated data"]),
    ],
)
def test_a_figure_marks_its_stand_ins_and_leaves_its_note_to_the_caption(
    tmp_path, stand_ins, marks
):
    figure = new_figure(1, 1)
    figure.add_subplot()
    with using_names({}):
        save_figure(Drawing(figure, [stand_ins], "A note."), "A plot.", tmp_path / "a.png")
    assert [text.get_text() for text in figure.texts] == marks
    caption = (tmp_path / "a.txt").read_text()
    assert caption.startswith("A plot. A note.") and ("VOC2012" in caption) == bool(marks)
    assert r"\begin{figure}" in (tmp_path / "a.tex").read_text()


def test_a_metrics_panels_share_their_axes_and_fit_a_page():
    panels = [f"{role}, Model {model}" for model in range(7) for role in ("Real", "Synthetic")]
    points = pd.MultiIndex.from_product([panels, ["cpr", "dogd"]], names=["panel", "x_metric"])
    points = points.to_frame(index=False).assign(series="a", y_metric="iou", y=0.5)
    figure = scatter_grid(points.assign(x=points.index))
    shown = [axes for axes in figure.axes if axes.axison]
    assert len(shown) == 28 and figure.get_figheight() <= 6.5
    assert len({(axes.get_xlabel(), axes.get_xlim(), axes.get_ylim()) for axes in shown}) == 2


def test_sixteen_series_look_different():
    assert len({tuple(x.values()) for x in series_styles(map(str, range(16))).values()}) == 16
