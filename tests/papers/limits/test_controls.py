"""The masks that need no model, the contours' scores, and the branching shapes."""

import numpy as np
import pandas as pd
import pytest
from skimage.morphology import skeletonize

from samscope.core.masks import encode_rle, label_components
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import ImageRecord, Shard, read_object_set, write_object_set
from samscope.methods.boundary_metrics import contour_scores, distance_to
from samscope.methods.controls import convex_hull, filled_box, grown_truth
from samscope.papers.limits.analysis.branching import by_shape
from samscope.papers.limits.analysis.correlations import beside_controls, sensitivity
from samscope.papers.limits.analysis.mean_iou import by_kind
from samscope.papers.limits.experiments.branching_shapes import draw_shapes, paint_shapes
from samscope.papers.limits.experiments.controls import score_controls
from samscope.papers.limits.results import Results
from samscope.stats.estimates import Bootstrap
from support.worlds import limits_world


def bar(width, shift=0):
    mask = np.zeros((200, 1024), bool)
    mask[50 + shift : 50 + shift + width, 12:-12] = True
    return mask


def test_the_controls_of_a_corner():
    corner = np.zeros((30, 1024), bool)
    corner[5:16, 5] = corner[15, 5:16] = True
    assert filled_box(corner).sum() == 11 * 11
    assert convex_hull(np.asfortranarray(corner)).sum() == 11 * 12 // 2
    assert grown_truth(corner)[10].nonzero()[0].tolist() == list(range(2, 9))
    halved = corner[:, :512]
    assert grown_truth(halved)[10].nonzero()[0].tolist() == [4, 5, 6]


@pytest.mark.parametrize(("shift", "contour_f"), [(2, 1), (5, 0)])
def test_contour_scores_treat_a_thin_bar_like_a_thick_one(shift, contour_f):
    for width in (12, 60):
        scores = contour_scores(bar(width, shift), bar(width))
        assert scores["wrong_per_contour"] == pytest.approx(shift, rel=0.06)
        assert scores["contour_f"] == pytest.approx(contour_f, abs=0.06)


def test_contour_scores_of_an_empty_mask_and_of_errors_in_the_void():
    assert contour_scores(bar(0), bar(12))["contour_f"] == 0
    assert contour_scores(bar(30), bar(12), ~bar(12)) == {"wrong_per_contour": 0, "contour_f": 1}


def test_a_model_that_gives_the_hull_scores_as_that_control(tmp_path):
    ground_truth = bar(4) | bar(4, 40)
    with write_object_set(tmp_path / "set", "d") as writer:
        for name in "ab":
            writer.add(
                ImageRecord("d", name, name, *ground_truth.shape), None, [("1", ground_truth)]
            )
    row = {"dataset": "d", "image": "a", "object": "1", "model": "m", "stand_ins": ""}
    write_table(
        tmp_path / "scores", pd.DataFrame([row | {"mask": encode_rle(convex_hull(ground_truth))}])
    )
    score_controls(tmp_path / "set", [tmp_path / "scores"], tmp_path / "out")
    scores = read_table(tmp_path / "out").set_index("model")
    assert len(scores) == 4 and scores.loc["m"].equals(scores.loc["convex_hull"])
    assert scores["iou"]["m"] == pytest.approx(8 / 44)


def table_of(folder, query, role, world, change=lambda tables: None):
    settings, tables = limits_world(role, world, np.random.default_rng(0))
    change(tables)
    tables["controls"]["wrong_per_contour"] = 1 - tables["controls"]["iou"]
    for name, table in tables.items():
        write_table(folder / name, table)
    results = Results(**settings, **{name: [folder / name] for name in tables})
    return pd.DataFrame(query(results, Bootstrap(30)))


def test_the_table_of_controls_has_paired_differences(tmp_path):
    table = table_of(tmp_path, beside_controls, "instances", "hull")
    assert set(table["metric"]) == {"cpr", "dogd", "separability", "separability_cv"}
    gaps = table.query("metric == 'cpr' and statistic == 'spearman_rho_ungrouped_difference'")
    gaps = gaps.set_index(["control", "score"])
    assert gaps.loc[("convex_hull", "iou"), ["value", "ci_low", "ci_high"]].tolist() == [0, 0, 0]
    assert (
        gaps["ci_high"]["filled_box", "iou"] < 0 < gaps["ci_low"]["filled_box", "wrong_per_contour"]
    )


def test_the_table_of_shapes_finds_only_the_effect_that_is_there(tmp_path):
    table = table_of(tmp_path, by_shape, "branching", "true")
    effects = table.query("statistic == 'miou_change'").set_index("effect")["value"]
    assert effects.pop("tree_for_winding") == pytest.approx(-0.36, abs=0.04)
    assert len(effects) == 4 and effects.abs().max() < 0.05


def ends_of(mask):
    """Skeleton pixels from which the shape leads away in one direction only."""
    ring = np.abs(np.hypot(*np.ogrid[-20:21, -20:21]) - 18) < 1.5
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(mask, 20), ring.shape)
    tips = np.zeros_like(mask)
    for at in map(tuple, np.argwhere(skeletonize(mask))):
        tips[at] = len(label_components(windows[at] & ring)[1]) == 1
    return len(label_components(tips)[1])


@pytest.mark.parametrize("seed", range(2))
def test_shapes_differ_only_as_their_names_say(seed):
    shapes = dict(draw_shapes(np.random.default_rng(seed)))
    assert len(shapes) == 15
    for name, mask in shapes.items():
        shape, width, length = name.split("/")
        assert label_components(mask)[1].tolist() == [int(width) * int(length)]
        assert not (mask[[0, -1]].any() or mask[:, [0, -1]].any())
        depth = np.median(distance_to(~mask)[skeletonize(mask)])
        assert 2 * depth == pytest.approx(int(width), rel=0.1, abs=1)
        if width == "4":
            assert ends_of(mask) >= 3 if shape == "tree" else ends_of(mask) == 2


def test_a_draw_paints_all_its_shapes_in_one_pair_of_textures(tmp_path):
    with write_object_set(tmp_path / "textures", "textures") as writer:
        for colour in (10, 20, 30):
            writer.add(
                ImageRecord("t", str(colour), "", 4, 4), np.full((4, 4, 3), colour, np.uint8), None
            )
    with write_object_set(tmp_path / "shapes", "shapes") as writer:
        paint_shapes(read_object_set(tmp_path / "textures"), Shard("s"), writer, seed=0, draws=1)
    inside, outside, names = set(), set(), []
    for record in read_object_set(tmp_path / "shapes"):
        layers, red = sum(mask.astype(int) for _, mask in record.masks()), record.pixels()[..., 0]
        assert layers.max() == 1
        inside, outside = inside | set(red[layers == 1]), outside | set(np.unique(red[layers == 0]))
        names.extend(record.objects)
    assert len(inside) == len(outside) == 1 and inside != outside and len(set(names)) == 15


def test_the_table_of_kinds_parts_tree_like_objects_from_ordinary_ones(tmp_path):
    def high_contrast(tables):
        tables["textures"]["separability_logistic_2"] = 1.0

    table = table_of(tmp_path, by_kind, "instances", "true", high_contrast)
    rows = table.query("statistic == 'miou' and model == 'vit_b'").set_index("objects")
    assert rows["value"]["tree_like"] < 0.4 < 0.6 < rows["value"]["ordinary"]
    assert (rows["n"]["small"], rows["n"]["all"]) == (0, 40)
    gap = table.query("statistic == 'miou_gap' and objects == 'tree_like'").iloc[0]
    assert gap["value"] == pytest.approx(rows["value"]["tree_like"] - rows["value"]["ordinary"])
    baseline = table.query("model == 'grown_truth'").set_index("statistic")["value"]
    assert baseline["miou"].dropna().between(0.4, 0.6).all() and abs(baseline["miou_gap"]) < 0.1


def test_the_sensitivity_table_parts_specks_from_the_rest_and_marks_a_flat_metric(tmp_path):
    def specks_below_a_half(tables):
        shapes = tables["shapes"]
        is_speck = shapes["cpr_5"] < 0.5
        shapes["category"] = np.where(is_speck, "speck", "component")
        shapes.loc[is_speck, "cpr_5"] /= 10

    table = table_of(tmp_path, sensitivity, "synthetic", "true", specks_below_a_half)
    cells = table.set_index(["statistic", "objects"])
    assert cells["value"]["speck_share", "all"] == cells["n"]["miou", "specks"] / 40
    notes = cells["note"]["rho_with_cpr"]
    assert "barely varies" in notes["specks"] and notes["all"] == notes["without_specks"] == ""
