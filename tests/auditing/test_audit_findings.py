"""The report's statistics and words, on scores whose pattern is known."""

import shlex
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import samscope
from samscope.auditing.causes import Causes
from samscope.auditing.next_steps import next_steps, python_for
from samscope.auditing.recommendation import Setting, recommend
from samscope.cli.main import _parser
from samscope.datasets.user_data import Item
from samscope.methods.boundary_metrics import boundary_iou
from samscope.methods.registry import METHODS
from samscope.methods.scores import CHOICES
from samscope.stats.estimates import Bootstrap
from support.audits import REQUEST, TRUTH, findings, words
from support.layouts import block, noise

PROMPTS = ("feedback", "kmedoids", "box")
SETTINGS = [Setting(m, p, c) for m in ("vit_h", "vit_b") for p in PROMPTS for c in CHOICES]


def around(level, bonus=lambda setting: 0):
    return lambda objects, setting, rng: level + bonus(setting) + rng.normal(0, 0.03, len(objects))


def test_a_free_gain_from_the_mask_is_found_and_held_out():
    found = findings(
        30, iou=around(0.66, lambda s: 0.09 * (s[1:] == ("box", "single"))), prompts=PROMPTS
    )
    choice = found.recommended
    assert choice.setting == ("vit_b", "box", "single") and choice.is_winner
    assert choice.gain.ci_low < 0.09 < choice.gain.ci_high
    assert 'ViT-B with the prompt "box" and the mask "single"' in words(found)
    assert "the column iou_single" in words(found)
    assert f"is {found.ious(choice.setting).mean():.2f} (95% interval" in words(found)
    assert "needs 3.0 clicks" in words(found)


def test_a_costlier_setting_is_recommended_where_it_is_clearly_better():
    better = around(0.6, lambda setting: 0.25 * (setting[:2] == ("vit_h", "feedback")))
    found = findings(20, iou=better, models=("vit_b", "vit_h"), prompts=PROMPTS)
    assert found.recommended.setting[:2] == ("vit_h", "feedback")
    assert {each[:2] for each in found.recommended.ties} == {("vit_h", "feedback")}
    assert words(found).startswith("SAM ViT-H works well") and 'prompt "feedback"' in words(found)
    assert "It ties with 2 other settings" in words(found)


@pytest.mark.parametrize(("images", "count"), [(8, 2), (20, 2), (20, 18), (60, 18)])
def test_among_equal_settings_a_winner_is_rare_and_the_cheapest_is_recommended(images, count):
    groups = np.repeat(np.arange(images), 3)
    objects, choices = pd.DataFrame({"dataset": "", "group": groups}), []
    settings = SETTINGS if count > 2 else [SETTINGS[0], SETTINGS[-1]]
    for seed in range(100):
        rng = np.random.default_rng(seed)
        # An image's objects share much of their luck under each setting.
        ious = {
            each: rng.beta(4, 2, images)[groups] + rng.normal(0, 0.03, 3 * images)
            for each in settings
        }
        choices.append(recommend(ious, objects, Bootstrap(100, seed, student=True)))
    winners = sum(each.is_winner for each in choices)
    costlier = sum(each.setting[:2] != ("vit_b", "box") for each in choices)
    print(f"{images} images, {count} settings: {winners}% winners, {costlier}% not the cheapest")
    assert winners <= 5 and costlier <= 10
    flattery = np.mean([each.held_out.value for each in choices]) - 4 / 6
    assert abs(flattery) < 0.015


def test_an_erratic_setting_is_out_once_a_better_one_is():
    levels = {"confident": 0.85, "first": np.where(np.arange(12) < 3, 0.1, 0.92), "single": 0.85}
    found = findings(
        12,
        iou=lambda _, s, rng: levels[s[2]] if s[1] == "box" else 0.92,
        prompts=("box", "feedback"),
    )
    assert found.recommended.setting.prompt == "feedback"


def test_five_images_can_show_a_better_setting_but_not_check_it():
    found = findings(
        5, iou=around(0.4, lambda setting: 0.5 * ("feedback" in setting)), prompts=PROMPTS
    )
    assert found.recommended.setting.prompt == "feedback" and "no part in" not in words(found)


def test_no_cause_is_named_where_the_single_mask_does_well():
    found = findings(30, iou=around(0.6, lambda setting: 0.3 * ("single" in setting)), cpr=0.9)
    assert "works well" in words(found) and Causes(found).named == []


def test_a_trend_with_shape_is_named():
    found = findings(200)
    assert Causes(found).named == ["tree_like"]
    assert words(found).startswith("SAM ViT-B does poorly on images like these.")
    assert "thinner or more branched, at equal size (a rank correlation of 1.00)" in words(found)


@pytest.mark.parametrize(
    ("measures", "level", "causes"),
    [
        ({"cpr": 0.99, "separability": 0.95}, 0.4, ["tree_like"]),
        ({"cpr": 0.99, "separability": 0.7}, 0.4, ["tree_like"]),
        ({"cpr": 0.99, "separability": 0.95}, 0.9, []),
        ({"cpr": 0.1, "separability": 0.7}, 0.4, ["low_contrast"]),
        ({"cpr": 0.99, "size": 200.0}, 0.4, ["small"]),
        ({"cpr": 0.1, "separability": 0.95}, 0.4, []),
        ({"cpr": [0.99, 0.99, 0.1] * 10, "separability": 0.95}, 0.4, []),
    ],
)
def test_a_cause_that_objects_share_is_named_if_they_alone_do_badly(measures, level, causes):
    found = findings(30, iou=around(level), **measures)
    assert Causes(found).named == causes
    assert ("On our reference photos" in words(found)) == bool(causes)


def test_a_trend_among_compact_objects_does_not_make_them_tree_like():
    found = findings(60, cpr=np.linspace(0.02, 0.3, 60))
    assert Causes(found).named == [] and "but too few are tree-like" in words(found)


@pytest.fixture(scope="module")
def discs():
    rows = []
    for radius in np.geomspace(3, 120, 80):
        mask = np.hypot(*np.ogrid[-256:256, -256:256]) < radius
        rows.append({"size": mask.sum(), "cpr": samscope.cpr(mask), "dogd": samscope.dogd(mask)})
    return pd.DataFrame(rows)


def test_discs_that_fail_by_being_small_are_not_blamed_on_their_shape(discs):
    causes = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        drawn = discs.sample(40, replace=True, random_state=rng, ignore_index=True)
        drawn["separability"] = 0.6 + 0.4 * drawn["cpr"] + rng.normal(0, 0.05, 40)
        iou = drawn["size"] / (drawn["size"] + 300) + rng.normal(0, 0.03, 40)
        causes += Causes(findings(40, iou=lambda *_, iou=iou: iou, **drawn)).named
    print(Counter(causes))
    assert causes.count("small") == 20 and len(causes) <= 22


def test_shape_is_named_where_it_matters_beyond_size():
    found = findings(60)
    size = 2000 + 4000 * (found.objects["dogd"] + 1 - found.objects["cpr"])
    trends = Causes(replace(found, objects=found.objects.assign(size=size))).trends
    assert "cpr" in trends and "size" not in trends


@pytest.mark.parametrize(("shift", "is_near"), [(1, True), (20, False)])
def test_masks_that_are_a_few_pixels_off_are_told_from_wrong_ones(shift, is_near):
    line = block(10, 10, 2, 40).T[:60, :60]
    found = findings(
        8, iou=around(0.4), ground_truth=line, mask=lambda _: np.roll(line, (shift, shift), (0, 1))
    )
    assert ("8 are only off by a few pixels" in words(found)) == is_near


def test_the_predicted_iou_is_trusted_only_where_it_finds_the_poor_masks():
    cpr = np.linspace(0, 1, 40)
    assert "can help you find" in words(findings(40, cpr=cpr, predicted_iou=1 - cpr))
    blind = words(findings(40, cpr=cpr, predicted_iou=0.95))
    assert "can't be relied on" in blind and "For 28 poor masks, it predicts 0.9" in blind


def test_classes_run_from_the_worst():
    found = findings(20, cpr=[0.1, 0.7] * 10, category=["ball", "wire"] * 10)
    assert "IoU runs from 0.30 for wire to 0.90 for ball" in words(found)


@pytest.mark.parametrize(
    ("level", "per_image", "expected"),
    [
        (0.9, 1, [("segment", None)]),
        (0.2, 1, [("tune", "none"), ("segment", None)]),
        (0.2, 3, [("tune", "box"), ("segment", None)]),
    ],
)
def test_the_next_commands_are_ones_that_the_command_line_takes(level, per_image, expected):
    found = findings(8, per_image, iou=around(level), cpr=0.9)
    steps = next_steps(found, REQUEST, {})
    commands = [step.code for step in steps if step.code.startswith("samscope ")]
    parsed = [_parser().parse_args(shlex.split(command)[1:]) for command in commands]
    assert [(each.command, getattr(each, "prompt", None)) for each in parsed] == expected
    assert (parsed[-1].boxes is None) == (expected[0][1] == "none")


def test_a_wide_road_across_the_frame_is_tuned_with_no_prompt():
    found = findings(8, iou=around(0.3), cpr=0.1, ground_truth=block(20, 0, 12, 90))
    assert "--prompt none --out" in next_steps(found, REQUEST, {})[0].code


def test_a_clear_but_trivial_correlation_is_no_cause():
    found = findings(400, iou=lambda it, _, rng: 0.9 - 0.06 * it["cpr"] + rng.normal(0, 0.08, 400))
    assert Causes(found).correlation("cpr").ci_high < -0.05 and Causes(found).named == []


@pytest.mark.parametrize("prompt", sorted(set(METHODS) - {"saliency"}))
def test_the_python_for_a_setting_runs(small_sam_path, prompt):
    given = {"image": noise(), "rough": TRUTH, "last_mask": TRUTH, "box": (10, 10, 49, 49)}
    scope = given | {"points": [(20, 20)], "labels": [1]}
    exec(python_for(Setting(str(small_sam_path), prompt, "confident"), [5, 2]), scope)
    best = scope["predicted_iou"][1:].max() == scope["predicted_iou"]
    assert np.array_equal(scope["mask"], scope["masks"][best][0])


def test_a_goal_that_is_missed_counts_as_twenty_clicks():
    clicks, missed = findings(10, prompts=PROMPTS).clicks("vit_b", "feedback")[0.9]
    assert (clicks.value, missed) == (12, 5)


def test_noise_is_not_predicted_on_held_out_images():
    real, unrelated = Causes(findings(100)), Causes(findings(100, iou=around(0.5)))
    assert real.held_out_r_squared(["cpr"]).value > 0.95
    assert unrelated.held_out_r_squared(["cpr", "dogd", "size"]).value < 0.05


def test_an_interval_from_few_images_is_as_wide_as_students():
    frame = pd.DataFrame({"dataset": "", "group": range(8)})
    sample = np.random.default_rng(0).normal(size=8)
    expected = np.ptp(scipy.stats.ttest_1samp(sample, 0).confidence_interval())
    plain, widened = (Bootstrap(4000, student=s).mean(sample, frame) for s in (False, True))
    assert plain.ci_high - plain.ci_low < 0.85 * expected
    assert widened.ci_high - widened.ci_low == pytest.approx(expected, rel=0.1)


def test_many_objects_in_few_images_support_no_claim():
    few = words(findings(4, per_image=50))
    assert few.startswith("Too few images") and "interval" not in few
    unclear = findings(9, per_image=50, cpr=np.linspace(0, 0.4, 450), separability=0.9)
    assert "too few images or objects to say what makes one hard" in words(unclear)


def test_boundary_iou_ignores_the_inside_and_the_void():
    ground_truth = block(10, 10, 40, 40)
    assert boundary_iou(ground_truth, ground_truth) == 1
    assert boundary_iou(np.zeros_like(ground_truth), ground_truth) == 0
    # The edges are 2 px wide here, so a mask that is 2 px short all round shares none of them.
    assert boundary_iou(block(12, 12, 36, 36), ground_truth) == 0
    swollen = block(6, 6, 48, 48)
    assert boundary_iou(swollen, ground_truth, void=swollen & ~ground_truth) == 1


class _Steady:
    """Its single mask gains 0.04 in IoU with each click, and its other masks are empty."""

    def embed(self, image):
        return None

    def predict(self, features, points, labels, box):
        masks = np.zeros((4, 60, 90), bool)
        masks[0].flat[np.flatnonzero(block())[: 6 * (71 + 4 * len(points))]] = True
        return masks, np.zeros(4)


def test_clicks_refuses_a_model_that_cannot_refine_a_mask():
    with pytest.raises(ValueError, match="`clicks` needs a model whose `predict` gives `logits`"):
        samscope.evaluate([Item("a", noise(), {"1": block()}, {}, None)], _Steady(), ["clicks"])


def test_the_clicker_is_scored_at_the_budget_and_goes_on_to_its_goals():
    item = Item("a", noise(), {"1": block()}, {}, None)
    [row] = samscope.evaluate([item], _Steady(), ["feedback"], (1, 1)).itertuples()
    assert (row.points, row.iou, row.clicks_85, row.clicks_90) == (2, 0.79, 4, 5)
