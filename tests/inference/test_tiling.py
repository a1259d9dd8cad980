"""Tiles and crops of large images, and the cleaning of masks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import samscope
from samscope.core.masks import label_components
from samscope.core.prompts import Prompt
from samscope.datasets.user_data import Item, record_of
from samscope.finetuning.postprocessing import choose_postprocessing
from samscope.inference.cached_sam import CachedSam
from samscope.inference.tiling import TiledSam, Tiling, Window
from samscope.models.encoder import Features
from samscope.models.finetuned import TrainedDecoder, warn_of_scale
from samscope.models.postprocessing import Postprocessing
from samscope.models.predictor import find_sam_weights, load_decoder
from support.commands import few_steps, line_scene, run, write_lines
from support.layouts import block, grey, noise, save

sides = st.integers(1, 5000)


@given(sides, sides, st.integers(100, 1500))
def test_tiles_cover_an_image_and_overlap(height, width, side):
    tiles = Tiling(side).tiles((height, width))
    for starts, length in (({x.top for x in tiles}, height), ({x.left for x in tiles}, width)):
        assert min(starts) == 0 and max(starts) + min(side, length) == length
        assert np.diff(sorted(starts)).max(initial=0) <= 0.75 * side + 1


@given(sides, sides, st.data())
def test_a_crop_holds_its_box_and_auto_leaves_a_small_image_whole(height, width, data):
    (x0, x1), (y0, y1) = (
        sorted(data.draw(st.integers(0, length - 1)) for _ in "ab") for length in (width, height)
    )
    window = Tiling().crop((height, width), Prompt(box=np.array([x0, y0, x1, y1])))
    assert window.left <= x0 <= x1 < window.left + window.width <= width
    assert window.top <= y0 <= y1 < window.top + window.height <= height
    if max(height, width) <= 1024:
        assert [window] == Tiling(trained_at=100).tiles((height, width)) == [(0, 0, height, width)]


def test_small_boxes_are_magnified_and_near_ones_share_a_crop():
    def crop(x, y, size, tile="auto"):
        return Tiling(tile).crop((3000, 4000), Prompt(box=np.array([x, y, x + size, y + size])))

    assert crop(20, 30, 24) == crop(200, 150, 30) == Window(0, 0, 512, 512) != crop(900, 30, 24)
    assert crop(20, 30, 400) == crop(20, 30, 24, "off") == Window(0, 0, 3000, 4000)
    assert crop(20, 30, 24, tile=128).width == 128


def test_a_box_in_a_large_image_gets_the_mask_of_its_crop(small_sam_path):
    photo, truth = noise(shape=(512, 512)), np.pad(np.ones((20, 24), bool), ((90, 402), (60, 428)))
    pad = (0, 700), (0, 900)
    alone = Item("a", photo, {"1": truth}, {}, None)
    framed = Item("a", np.pad(photo, (*pad, (0, 0))), {"1": np.pad(truth, pad)}, {}, None)
    first, second, whole = (
        samscope.evaluate([item], small_sam_path, tile=tile)[["iou", "predicted_iou"]]
        for item, tile in ((alone, "auto"), (framed, "auto"), (framed, "off"))
    )
    assert first.equals(second) and not first.equals(whole)


class Redness(TrainedDecoder):
    """Draws what is red, but is wrong along the edge of whatever it is shown."""

    def _draw(self, features, prompt):
        logits = torch.tensor(features.pixels()[None, None, ..., 0] / 32 - 4).float()
        for edge in (logits[..., :2], logits[..., -2:], logits[..., :2, :], logits[..., -2:, :]):
            edge *= -1
        return logits, logits

    def _enlarge(self, drawn, shape):
        return drawn


def test_a_model_that_learned_from_tiles_cuts_a_small_image_too():
    assert Tiling("auto", 256, True).tiles((900, 1000)) == Tiling(256).tiles((900, 1000))
    assert len(Tiling("auto", 256).tiles((900, 1000))) == 1


def test_tiles_leave_no_seams(small_sam_path, monkeypatch):
    weights = find_sam_weights(str(small_sam_path))
    monkeypatch.setattr(CachedSam, "embed", lambda _, x: Features({}, x.shape[:2], lambda: x))
    decoder = Redness(load_decoder(weights, torch.device("cpu")), {}, needs_prompt=False)
    truth = np.random.default_rng(0).random((150, 230)) < 0.5
    record = record_of("a", np.dstack([grey(truth)] * 3))
    [decoded] = TiledSam(CachedSam(decoder, weights), Tiling(64)).predict(record, [Prompt()])
    assert np.array_equal(decoded.masks[0, 0, 2:-2, 2:-2], truth[2:-2, 2:-2])


def test_a_size_far_from_the_training_images_is_warned_of(small_sam_path, capsys):
    old = find_sam_weights(str(small_sam_path))
    new = replace(old, image_side=400, trained_at=400)
    assert not warn_of_scale(new, (450, 300), True) and not warn_of_scale(old, (900, 900), True)
    for weights, side, advice in ((new, 900, "--tile 400"), (new, 4000, "tiles of 400 px")):
        assert warn_of_scale(weights, (side, side), True) and advice in capsys.readouterr().err
    assert warn_of_scale(old, (4000, 10), True) and "--tile 1024" in capsys.readouterr().err


def test_small_pieces_go_but_a_prompted_object_never_vanishes():
    speck, piece = block(0, 0, 2, 2), block(10, 10, 5, 5)
    for min_area, is_prompted, left in (
        (10, False, piece),
        (99, False, ~piece & piece),
        (99, True, piece),
    ):
        mask = speck | piece
        Postprocessing(min_area=min_area).remove_small_pieces(mask, is_prompted)
        assert np.array_equal(mask, left)


def test_the_postprocessing_is_the_best_that_the_images_show():
    ious, shares = np.full((3, 5, 7, 6), 0.5), (0, 0.25, 0.5, 0.75, 1)
    assert choose_postprocessing(ious, shares)[0] == Postprocessing(0.5, 0, 0.5)
    ious[:, 3, 1, 2:5] = 0.6
    chosen, under_it = choose_postprocessing(ious, shares)
    assert chosen == Postprocessing(0.3, 30, 0.75) and list(under_it) == [0.6] * 3


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, small_sam_path):
    """Two of its six images have nothing in them."""
    folder = tmp_path_factory.mktemp("tiled")
    images, masks = write_lines(folder, range(4))
    for seed in (4, 5):
        save(images / f"{seed}.png", noise(seed) // 3)
        save(masks / f"{seed}.png", grey(block() & False))
    with few_steps():
        data, options = samscope.read_dataset(images, masks), {"prompt": "none", "method": "head"}
        return folder / "model", samscope.tune(
            data, folder / "model", model=small_sam_path, **options
        )


def test_empty_masks_count_and_a_named_method_is_the_only_one_tried(tuned):
    result = tuned[1]
    assert result["held_out"]["tuned"]["n"] == 6 and result["held_out"]["tuned"]["value"] > 0.7
    assert not {"decoder", "single", "unet"} & set(result["held_out"])
    assert "clDice" in result["summary"] and f"probability of {result['threshold']}" in " ".join(
        result["summary"].split()
    )


def test_a_scene_is_segmented_at_the_scale_of_the_training_images(tuned, tmp_path, capsys):
    image, truth = (np.hstack(each) for each in zip(*map(line_scene, range(10, 22)), strict=True))
    save(tmp_path / "images/scene.png", image)
    samscope.segment(tmp_path / "images", tmp_path / "out", model=tuned[0])
    mask = np.array(Image.open(tmp_path / "out/masks/scene.png")) > 0
    assert (mask & truth).sum() / (mask | truth).sum() > 0.7
    printed = capsys.readouterr().err
    assert "--tile 180" in printed and "parts of scene.png: 0 of 16" in printed


def test_flags_override_the_threshold_and_the_minimum_area(tuned, tmp_path):
    save(tmp_path / "images/a.png", line_scene(7)[0])

    def pieces(*flags):
        given = tmp_path / "images", "--out", tmp_path / "out", "--model", tuned[0]
        assert run("segment", *given, *flags) is None
        return label_components(np.array(Image.open(tmp_path / "out/masks/a.png")) > 0)[1]

    assert (
        pieces("--threshold", "1e-9").sum() > pieces().sum() > 0 == pieces("--min-area", 999).sum()
    )
    for flag, value in (
        ("--threshold", 1),
        ("--min-area", -1),
        ("--tile", "big"),
        ("--format", "x"),
    ):
        assert flag in run("segment", tmp_path / "images", "--out", tmp_path / "out", flag, value)


def test_a_damaged_tuned_model_is_refused(tuned, tmp_path):
    content = tuned[0].read_bytes()
    half = len(content) // 2
    for damaged in (content[:half] + bytes(len(content) - half), content.replace(b": 90", b": 80")):
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(ValueError, match="doesn't match its checksum"):
            samscope.load_model(tmp_path / "model")
