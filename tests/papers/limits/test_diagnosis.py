"""`limits_stages` and `limits_density`: that their tests are fair, and that they can fail."""

from itertools import product

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from samscope.core.masks import encode_rle, label_components
from samscope.datasets.demo_scenes import roads
from samscope.datasets.object_set import ImageRecord
from samscope.methods.controls import convex_hull, filled_box
from samscope.models.predictor import find_sam_weights, load_encoder, load_random_encoder
from samscope.papers.limits.analysis.density import fit_onset
from samscope.papers.limits.analysis.stages import stage_losses
from samscope.papers.limits.experiments import stages
from samscope.papers.limits.experiments.dense_shapes import draw_crop, draw_lattice
from samscope.papers.limits.experiments.gaps import filled_share
from samscope.papers.limits.experiments.linear_probe import LinearProbe, pixel_tokens, through_grid
from samscope.stats.estimates import read_cells
from support.workflow import run_in_process, small_config, snakemake


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def painted_roads():
    rng = np.random.default_rng(0)
    masks = [cv2.dilate(roads(256, rng).astype("uint8"), np.ones((5, 5))) > 0 for _ in range(6)]
    # One channel of every fourth pixel is enough, and keeps the fit quick.
    return [pixel_tokens(stages.paint_plainly(x, rng), False)[:, :256:4] for x in masks], masks


def held_out_iou(probe, tokens, masks):
    pairs = zip(tokens[4:], masks[4:], strict=True)
    return np.mean([iou(probe.segment(each, filled_box(mask)), mask) for each, mask in pairs])


def test_a_probe_finds_what_its_tokens_show(painted_roads):
    tokens, masks = painted_roads
    assert held_out_iou(LinearProbe(tokens[:4], masks[:4], False), tokens, masks) > 0.8


def test_a_probe_that_is_trained_on_shuffled_masks_finds_nothing(painted_roads):
    tokens, masks = painted_roads
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation(mask.ravel()).reshape(mask.shape) for mask in masks[:4]]
    chance = np.mean([iou(filled_box(mask), mask) for mask in masks[4:]])
    assert chance < 0.5
    assert held_out_iou(LinearProbe(tokens[:4], shuffled, False), tokens, masks) < chance + 0.05


def test_copies_of_one_eye_are_never_on_both_sides_of_the_split():
    masks = {"objects": ["1"], "object_rles": [encode_rle(np.eye(4, dtype=bool))]}
    records = [ImageRecord("eyes", str(n), f"eye {n // 4}", 4, 4, **masks) for n in range(24)]
    training, held_out = stages.split_images(records, 3, seed=0)
    assert len({record.group for record in (*training, *held_out)}) == 6
    with pytest.raises(ValueError, match="needs 8 independent images, but eyes has 6"):
        stages.split_images(records, 4, seed=0)


def test_the_grid_keeps_a_wide_line_and_loses_a_fine_one():
    wide, fine = np.zeros((2, 1024, 1024), bool)
    wide[100:116], fine[101] = True, True
    assert iou(through_grid(wide, False), wide) == 1
    assert not through_grid(fine, False).any()


def test_a_random_encoder_keeps_none_of_the_weights(small_sam_path):
    weights, cpu = find_sam_weights(str(small_sam_path)), torch.device("cpu")
    image = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="uint8")
    trained = load_encoder(weights, cpu, "fp32", [1])(image).maps["block_1"]
    random = load_random_encoder(weights, cpu, "fp32", [1], seed=1)(image).maps["block_1"]
    assert abs(np.corrcoef(trained.ravel(), random.ravel())[0, 1]) < 0.5


def test_the_losses_add_up_to_the_shortfall_of_the_box():
    ious = {"grid": 0.9, "probe_embedding": 0.5, "tuned_decoder": 0.6, "prompt_tokens": 0.3}
    ious |= {"many_points": 0.2, "box": 0.1, "probe_block": 0.8}
    assert stage_losses(ious) == pytest.approx([0.1, 0.3, 0.3, 0.2])


@pytest.mark.parametrize(("width", "gap"), [(4, 8), (16, 4), (8, 64)])
def test_the_patterns_share_their_lines_and_differ_in_how_they_connect(width, gap):
    lines, tree, mesh = (
        draw_lattice(name, width, gap, np.random.default_rng(0))
        for name in ("lines", "tree", "mesh")
    )

    def pieces(mask):
        return (label_components(mask)[1] > 3).sum()

    def holes(mask):
        return cv2.connectedComponents((~mask).astype("uint8"), connectivity=4)[0] - 2

    assert pieces(lines) > 2 and pieces(tree) == pieces(mesh) == 1
    assert holes(tree) == 0 and holes(mesh) > 3
    depth = cv2.distanceTransform(lines.astype("uint8"), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    assert depth.max() == pytest.approx(width / 2, abs=1)
    assert filled_share(mesh, mesh) == 0 and filled_share(convex_hull(mesh), mesh) == 1


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_the_onset_tells_a_fixed_gap_from_a_fixed_ratio(exponent):
    width, gap = np.array(list(product([4, 8, 16], [4, 8, 16, 32, 64])), float).T
    filled = 1 / (1 + (gap / (12 * (width / 8) ** exponent)) ** 3)
    assert fit_onset(width, gap, filled) == pytest.approx((12, exponent), rel=0.03, abs=0.03)


@pytest.mark.parametrize("share", [0.02, 0.98])
def test_there_is_no_onset_where_every_gap_fares_alike(share):
    width, gap = np.array(list(product([4, 8], [4, 16, 64])), float).T
    assert np.isnan(fit_onset(width, gap, share - gap / 1e4)).all()


def test_a_crop_holds_all_of_its_window_even_in_a_corner():
    for seed, corner in enumerate([(0, 0), (50, 80), (99, 149)]):
        mask = np.zeros((100, 150), bool)
        mask[corner] = True
        crop, window = draw_crop(mask, 3, np.random.default_rng(seed))
        assert window[corner] and window[crop].sum() == window.sum() == 40**2
        assert mask[crop].shape == (50, 50)


@pytest.fixture(scope="module")
def run(tmp_path_factory, small_sam_path):
    """A run of both targets, and every photo and mask from which something was fitted."""
    folder, config = tmp_path_factory.mktemp("diagnosis"), small_config(small_sam_path, count=4)
    config["datasets"] |= {
        "textures": {"kind": "demo_textures", "count": 2},
        "grids": {"kind": "lattices", "textures": "textures", "draws": 1},
        "crops": {"kind": "magnified_crops", "objects": ["scenes"], "count": 2},
    }
    config["datasets"]["grids"] |= {"widths": [4, 8], "gaps": [8, 32]}
    config["limits"] = {"models": ["sam"], "lattices": "grids", "magnified": "crops"}
    config["limits"] |= {"stages": {"scenes": ["sam"]}, "stage_fitting": {"images": 2, "steps": 2}}
    fitted_on = []

    def spy(function, masks_of):
        def call(*arguments):
            fitted_on.append({encode_rle(mask) for mask in masks_of(*arguments)})
            return function(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("samscope.papers.limits.experiments.linear_probe._ITERATIONS", 2)
        patch.setattr(stages, "LinearProbe", spy(LinearProbe, lambda _, masks, __: masks))
        for name in ("train_mask_decoder", "train_prompt_tokens"):
            train = spy(getattr(stages, name), lambda xs, *_: [x.record.union() for x in xs])
            patch.setattr(stages, name, train)
        snakemake(folder, config, "limits_stages", "limits_density", "bundle")
    return folder / "out", fitted_on


def test_no_held_out_image_reaches_a_probe_its_threshold_or_any_training(run):
    out, fitted_on = run
    records = stages.read_object_set(out / "object_sets/scenes/0")
    scored = set(pd.read_parquet(out / "stages/sam/scenes.parquet")["image"])
    others = {encode_rle(record.union()) for record in records if record.image not in scored}
    assert len(scored) == len(others) == 2
    assert fitted_on == [others] * 6  # Four probes, the decoder and the tokens.


def test_both_tables_have_every_condition(run):
    table = read_cells(run[0] / "tables/limits_stages.csv")
    ious = table.query("statistic == 'miou'").set_index("condition")["value"]
    assert len(ious) == 11 and ious["grid"] > 0.9
    assert table.query("statistic == 'loss'")["value"].sum() == pytest.approx(1 - ious["box"], 1e-4)
    density = pd.read_csv(run[0] / "tables/limits_density.csv").query("selection == 'oracle'")
    assert (density["statistic"] == "filled_share").sum() == 3 * 2 * 2 * 2
    assert list(density.query("statistic == 'crop_miou'")["zoom"]) == [1, 3]


def test_both_rebuild_from_a_bundle(run, tmp_path):
    targets = "limits_stages", "limits_density"
    run_in_process(tmp_path, *targets, "--config", f"bundle={run[0]}/bundle.zip", "results_dir=new")
    for name in targets:
        table = f"tables/{name}.csv"
        assert (tmp_path / "new" / table).read_text() == (run[0] / table).read_text()
        assert Image.open(tmp_path / f"new/figures/{name}.png").width > 1000
