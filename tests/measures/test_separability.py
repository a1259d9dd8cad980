import math

import numpy as np
import pytest

import samscope
from samscope.datasets.image_files import read_photo
from samscope.measures.registry import SEPARABILITY
from samscope.measures.separability import RECIPES, sweep_separability
from support.reference import read_reference_mask, reference_rows


def centred_square(side, frame=128):
    return np.pad(np.ones((side, side), bool), (frame - side) // 2)


def on_noise(side, recipe="code"):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(128, 128, 64))
    return sweep_separability(features, centred_square(side), RECIPES[recipe], rng, [SEPARABILITY])


def test_small_objects_score_high_on_noise_but_not_when_held_out():
    small, large = on_noise(4), on_noise(100)
    assert small["separability_logistic_2"] == 1
    assert small["separability_samples"] == 16 + 16
    assert small["separability_cv"] < 0.8
    assert large["separability_logistic_2"] < 0.66
    assert large["separability_samples"] == 1000


def test_a_thin_ring_does_not_let_the_larger_class_win():
    features, mask = np.zeros((128, 128, 64)), centred_square(22)
    scores = sweep_separability(
        features, mask, RECIPES["code"], np.random.default_rng(0), [SEPARABILITY]
    )
    assert scores["separability_logistic_2"] == 0.5


def test_the_papers_recipe_takes_every_pixel_and_is_not_fooled_by_their_imbalance():
    scores = on_noise(100, "paper")
    assert scores["separability_samples"] > 100**2
    assert scores["separability_logistic_2"] < 0.6


def test_every_classifier_finds_a_distinct_object():
    rng = np.random.default_rng(0)
    mask = centred_square(40)
    features = rng.normal(size=(128, 128, 64)) + 5 * mask[..., None]
    scores = sweep_separability(features, mask, RECIPES["code"], rng)
    del scores["separability_samples"]
    assert len(scores) == 8
    assert min(scores.values()) > 0.98


@pytest.mark.parametrize("side", [0, 2, 128], ids=["empty", "tiny", "no ring"])
def test_degenerate_objects_give_nan(side):
    assert math.isnan(on_noise(side)["separability_logistic_2"])


def test_stripes_of_equal_mean_are_told_apart(random_resnet_path):
    vertical = np.tile(np.arange(512) // 2 % 2 * 255, (512, 1)).astype(np.uint8)
    mask = centred_square(200, 512)
    image = np.dstack([np.where(mask, vertical, vertical.T)] * 3)
    score = samscope.separability(image, mask, weights=random_resnet_path)
    assert score > 0.9
    assert score == samscope.separability(image, mask, weights=random_resnet_path)


def test_a_mask_of_another_size_is_refused():
    with pytest.raises(ValueError, match="the mask has"):
        samscope.separability(np.zeros((8, 9, 3), np.uint8), np.ones((9, 8)))


def test_the_authors_values(samples):
    errors = [
        samscope.separability(
            read_photo(samples / row["image"]), read_reference_mask(samples / row["mask"])
        )
        - row["separability_mean"]
        for row in reference_rows("box_vit_b.csv")
    ]
    print(f"Mean absolute difference: {np.abs(errors).mean():.4f}")
    assert np.abs(errors).mean() < 0.02
