import numpy as np
import pytest
import torch
from scipy import ndimage

from samscope.core.masks import bounding_box, label_components
from samscope.datasets.object_set import (
    ImageRecord,
    Shard,
    read_object_set,
    read_skipped,
    write_object_set,
)
from samscope.models.stable_diffusion import DiffusionInpainter
from samscope.models.weights import fetch_weights, find_weights
from samscope.papers.limits.experiments import composites as warp
from samscope.papers.limits.experiments.composites import choose_objects, compose
from samscope.papers.limits.experiments.inpainting import (
    biharmonic,
    hole_around,
    inpaint_backgrounds,
    remove_object,
)
from support.layouts import HEIGHT, WIDTH, block, noise
from support.networks import save_small_inpainter


def disc(side, x, y, radius):
    return np.hypot(*np.ogrid[-y : side - y, -x : side - x]) < radius


PHOTO, MASK = noise(shape=(64, 64)), disc(64, 25, 35, 12)


def select(folder, count):
    objects = {
        "tiny": block(10, 30, 10, 20),
        "fits": block(10, 30, 20, 30),
        "also fits": block(35, 30, 20, 30),
        "huge": block(5, 20, 50, 50),
        "cropped away": block(0, 0, 60, 15),
    }
    with write_object_set(folder / "source", "source") as writer:
        for name in "ab":
            writer.add(ImageRecord("source", name, name, HEIGHT, WIDTH), noise(), objects.items())
    with write_object_set(folder / "selected", "styled") as writer:
        sources = read_object_set(folder / "source")
        choose_objects(sources, Shard("styled"), writer, count=count, side=120, seed=0)
    return read_object_set(folder / "selected")


def test_objects_of_5_to_25_percent_are_selected_and_centre_cropped(tmp_path):
    records = {record.image: record for record in select(tmp_path, count=484)}
    assert set(records) == {f"source/{i}:{name}" for i in "ab" for name in ("fits", "also fits")}
    record = records["source/a:fits"]
    assert bounding_box(record.mask(record.image)) == (30, 20, 89, 59)
    assert record.stand_ins == "120 px for the paper's 512; 4 objects for the paper's 484"


def test_every_photo_gives_one_object_before_any_gives_two(tmp_path):
    assert [record.group for record in select(tmp_path, count=2)] == ["source/a", "source/b"]


@pytest.mark.parametrize("kind", ["biharmonic", "diffusion"])
def test_only_the_hole_is_inpainted(tmp_path, kind):
    inpaint = biharmonic
    if kind == "diffusion":
        source = str(save_small_inpainter(tmp_path))
        weights = find_weights("sd", source, pipeline=True, variant="fp16")
        inpaint = DiffusionInpainter(weights, torch.device("cpu"))
    first, again = (remove_object(PHOTO, MASK, inpaint, np.random.default_rng(0)) for _ in "12")
    hole = hole_around(MASK)
    assert hole[MASK].all() and hole.sum() > MASK.sum()
    assert np.array_equal(first[~hole], PHOTO[~hole])
    assert (first[hole] != PHOTO[hole]).mean() > 0.95
    assert np.array_equal(first, again)


def test_a_flagged_fill_is_tried_again_with_another_seed():
    seeds = []

    def flags_the_first(photo, hole, seed):
        seeds.append(seed)
        return np.full_like(photo, 7) if len(seeds) > 1 else None

    assert (remove_object(PHOTO, MASK, flags_the_first, np.random.default_rng(0))[MASK] == 7).all()
    assert len(set(seeds)) == 2


def test_an_object_that_is_always_flagged_is_left_out_and_listed(tmp_path):
    pipeline = str(save_small_inpainter(tmp_path / "sd", flags_everything=True))
    entry = {"weights": pipeline, "pipeline": True, "variant": "fp16"}
    fetch_weights(tmp_path / "sd.json", model="sd", entry=entry)
    with write_object_set(tmp_path / "selected", "styled") as writer:
        writer.add(ImageRecord("styled", "a", "a", 64, 64), PHOTO, [("a", MASK)])
    paths = tmp_path / "selected", tmp_path / "out"
    inpaint_backgrounds(
        *paths,
        weights=[tmp_path / "sd.json"],
        shard={"dataset": "styled"},
        cache_dir=tmp_path,
        seed=0,
        device="cpu",
    )
    assert read_object_set(tmp_path / "out") == []
    assert "safety filter" in read_skipped(tmp_path / "out")["reason"].item()


@pytest.mark.parametrize(("side", "expected"), [(512, 17), (256, 8.5)])
def test_the_elastic_warp_moves_pixels_as_far_as_the_papers(side, expected):
    rows, columns = np.indices((side, side))
    moves = []
    for seed in range(8):
        elastic = warp.elastic(side)
        elastic.set_random_seed(seed)
        maps = elastic.get_params_dependent_on_data({"shape": (side, side, 3)}, {})
        moves += [maps["map_x"] - columns, maps["map_y"] - rows]
    # The blur repeats the border's noise, which moves pixels there much further.
    inner = slice(side // 6, -side // 6)
    assert np.std(np.array(moves)[:, inner, inner]) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_image_and_mask_warp_together_and_stay_where_they_were(seed):
    mask = disc(256, 110, 140, 45)
    photo = np.dstack([mask.astype(np.uint8) * 255] * 3)
    warped, shape = warp.alter_shape(photo, mask, np.random.default_rng(seed))
    bright = warped[..., 0] > 127
    assert bright[shape].mean() > 0.98
    assert (shape & mask).sum() / (shape | mask).sum() < 0.9
    x0, y0, x1, y1 = bounding_box(shape)
    assert ((x0 + x1) // 2, (y0 + y1) // 2) == (110, 140)
    areas = label_components(shape)[1]
    assert areas.min() >= areas.sum() / 8


@pytest.mark.parametrize("seed", range(5))
def test_an_object_at_the_edge_does_not_wrap_round(seed):
    mask = disc(256, 5, 128, 50)
    _, shape = warp.alter_shape(noise(shape=(256, 256)), mask, np.random.default_rng(seed))
    assert shape[:, :64].any() and not shape[:, 160:].any()


def test_a_warp_that_empties_the_mask_is_drawn_again_but_not_for_ever(monkeypatch):
    assert warp.alter_shape(PHOTO, disc(64, 30, 30, 1), np.random.default_rng(0)) is None
    outcomes = iter([MASK & False, MASK])
    monkeypatch.setattr(warp, "_clean", lambda mask: next(outcomes))
    assert np.array_equal(warp.alter_shape(PHOTO, MASK, np.random.default_rng(0))[1], MASK)


def test_each_composite_takes_the_right_pixels_and_mask():
    background, photo, warped = (np.full((1, 4, 3), value, np.uint8) for value in (0, 1, 2))
    mask = np.array([[1, 1, 0, 0]], bool)
    composites = compose(background, photo, mask, warped, ndimage.shift(mask, (0, 1), order=0))
    assert {name: (p[0, :, 0].tolist(), m[0].tolist()) for name, (p, m) in composites.items()} == {
        "controlled": ([1, 1, 0, 0], [1, 1, 0, 0]),
        "altered": ([0, 2, 2, 0], [0, 1, 1, 0]),
        "mixed": ([1, 2, 0, 0], [1, 1, 0, 0]),
    }
