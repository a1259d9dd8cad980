from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import shannon_entropy

import samscope
from samscope.core.prompts import Prompt
from samscope.datasets.user_data import Item, to_records
from samscope.inference.custom_model import CustomModel
from samscope.methods.evaluation import Counts, Options, combine_methods, evaluate
from samscope.methods.point_strategies import (
    SaliencySampler,
    _patch_entropies,
    entropy,
    max_distance,
)
from samscope.methods.registry import STRATEGIES
from samscope.methods.simulated_clicks import add_click
from samscope.models.saliency import SaliencyNetwork
from samscope.models.weights import find_weights
from samscope.papers.prompting.experiments.point_search import search_counts
from support.layouts import HEIGHT, WIDTH, block, grey, noise
from support.networks import save_exported_saliency

MASK_STRATEGIES = [name for name, strategy in STRATEGIES.items() if strategy.sample]
FLAT = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
regions = arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 60))).filter(np.any)


def inside(points, region):
    return region[points[:, 1], points[:, 0]]


@pytest.mark.parametrize("strategy", MASK_STRATEGIES)
@given(region=regions, turned=st.booleans(), flat=st.booleans(), data=st.data())
def test_exactly_n_distinct_points_in_any_region_that_has_n(strategy, region, turned, flat, data):
    region = region.T if turned else region
    n = data.draw(st.integers(0, min(int(region.sum()), 20)))
    points = samscope.sample_points(strategy, noise(shape=region.shape) * (not flat), region, n)
    assert points.shape == np.unique(points, axis=0).shape == (n, 2)
    assert inside(points, region).all()


@pytest.mark.parametrize("strategy", MASK_STRATEGIES)
def test_a_seed_gives_the_same_points_again(strategy):
    first, again = (samscope.sample_points(strategy, noise(), ~block(), 5, seed=3) for _ in "12")
    assert np.array_equal(first, again)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("corners", FLAT, block(), 1), "must be one of random, saliency, kmedoids"),
        (("random", FLAT, block(), 601), "the region's 600 pixels"),
        (("random", FLAT, block().T, 1), "but the region has"),
        (("saliency", FLAT, block(), 1), "needs `model`"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        samscope.sample_points(*arguments)


def test_medoids_are_the_centres_of_two_squares():
    points = samscope.sample_points("kmedoids", FLAT, block(5, 5, 9, 9) | block(40, 70, 9, 9), 2)
    assert sorted(points.tolist()) == [[9, 9], [74, 44]]


def test_shi_tomasi_finds_a_patchs_corners():
    image = np.dstack([grey(block(15, 20, 31, 51))] * 3)
    points = samscope.sample_points("shi_tomasi", image, block(2, 2, 56, 86), 4)
    assert sorted(points.tolist()) == [[20, 15], [20, 45], [70, 15], [70, 45]]


def test_patch_entropy_is_shannons():
    levels = noise()[..., 0] // 32
    expected = [shannon_entropy(levels[6:15, 66:75]), 0]
    assert _patch_entropies(levels, np.array([[70, 10], [10, 70]])) == pytest.approx(expected)


def test_entropy_goes_to_the_texture_that_the_seed_is_not_on():
    is_busy = block(0, 45, HEIGHT, 45)
    region = block(0, 0, HEIGHT, 30) | block(0, 60, HEIGHT, 30)
    points = entropy(noise() * is_busy[..., None], region, 6, np.random.default_rng(0))
    on_texture = inside(points, is_busy)
    assert (on_texture[1:] != on_texture[0]).all()


def test_swapped_entropy_still_reads_the_seeds_patch_in_its_place():
    # Every swapped patch is off this wide image, but for those of its first columns.
    image, region = noise(shape=(20, 400)), np.ones((20, 400), bool)
    image[:, :40] = 0
    image[:12, :40] = noise(shape=(12, 40))
    seed, *others = entropy(image, region, 4, np.random.default_rng(0), swapped=True)
    assert seed[0] > 40 and all(x >= 16 for x, _ in others)  # Flat, as the busy seed isn't.


def test_max_distance_reaches_the_far_end_unless_its_axes_are_swapped():
    bar = np.pad(np.ones((4, 400), bool), ((10, 0), (0, 0)))
    seed = next(
        seed
        for seed in range(99)
        if max_distance(FLAT, bar, 2, np.random.default_rng(seed))[0, 0] > 300
    )
    right, swapped = (max_distance(FLAT, bar, 4, np.random.default_rng(seed), s) for s in (0, 1))
    assert (right[1:, 0] < 20).all()
    assert (swapped[1:, 0] > 380).all()


def test_saliency_includes_around_the_first_mask_and_excludes_outside_it(tmp_path):
    weights = find_weights("vst", str(save_exported_saliency(tmp_path / "vst.pt2")))
    spot, distraction = block(15, 35, 6, 10), block(45, 75, 10, 10)
    image = FLAT + np.uint8([255, 0, 0]) * (spot | distraction)[..., None]
    saliency = SaliencyNetwork(weights, torch.device("cpu"))
    sampler = SaliencySampler(
        image, block(), 9, np.random.default_rng(0), lambda _: block(), saliency
    )
    points = sampler.inclusion(5)
    assert inside(points, block())[0] and inside(points, spot)[1:].all()
    assert inside(sampler.exclusion(3), distraction).tolist() == [True] * 3
    assert not inside(sampler.inclusion(5, swapped=True), spot)[1:].any()


def test_swapped_saliency_is_mirrored_within_its_crop():
    first = block(25, 10, 6, 70)
    sampler = SaliencySampler(
        FLAT, first, 9, np.random.default_rng(0), lambda _: first, lambda x: np.ones(x.shape[:2])
    )
    assert inside(sampler.inclusion(9, swapped=True), block(15, 0, 26, 90)).all()


def test_saliency_gives_up_after_three_empty_masks():
    seeds = []

    def finds_nothing(point):
        seeds.append(point)
        return block() & False

    sampler = SaliencySampler(FLAT, block(), 9, np.random.default_rng(0), finds_nothing, None)
    assert (len(seeds), len(sampler.inclusion(5)), len(sampler.exclusion(5))) == (3, 0, 0)


def test_dinov2_finds_an_object_on_a_plain_ground():
    saliency = SaliencyNetwork(find_weights("dinov2", "facebook/dinov2-small"), torch.device("cpu"))
    values = saliency(np.where(block()[..., None], noise(), 128).astype(np.uint8))
    assert values[block()].mean() > 0.5 > values[~block()].mean()


def test_the_clicker_goes_to_the_centre_of_the_largest_error():
    ground_truth, spill = block(10, 20, 21, 21), block(40, 60, 11, 11)
    first = add_click(Prompt(), ground_truth & False, ground_truth, None)
    second = add_click(first, (ground_truth & ~block(10, 20, 3, 3)) | spill, ground_truth, None)
    assert (second.points.tolist(), second.labels.tolist()) == ([[30, 20], [65, 45]], [1, 0])
    assert add_click(second, ground_truth | spill, ground_truth, void=spill) is None


def test_the_search_alternates_until_nothing_changes():
    def ridge(counts):
        return -((counts.inclusion - 3 * counts.exclusion) ** 2) - 20 * (counts.exclusion - 3) ** 2

    def score(attempts):
        return {(name, counts): ridge(counts) * (name == "ridge") for name, counts in attempts}

    best = search_counts(
        score, ["ridge", "flat"], Counts(5, 1), inclusion=range(1, 12), exclusion=range(1, 5)
    )
    assert best == {"ridge": Counts(9, 3), "flat": Counts(5, 1)}


def test_attempts_share_a_batch_and_no_prompt_is_decoded_twice():
    batches = []

    class Recorder(CustomModel):
        def segment(self, features, prompts, *rest):
            batches.append(len(prompts))
            return super().segment(features, prompts, *rest)

    model = Recorder(SimpleNamespace(embed=np.shape, predict=lambda *_, **__: (block(), [1])), "")
    record = next(to_records([Item("a", noise(), {"1": block()}, {}, None)]))
    options = Options(Counts(2, 1))
    for names in (["random", "kmedoids", "random"], ["kmedoids", "entropy"]):
        method = combine_methods([(STRATEGIES[name], options) for name in names])
        assert evaluate([record], method, model, options)["prompt"].tolist() == names
    assert batches == [2, 1]
