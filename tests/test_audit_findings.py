"""The report's statistics and words, on scores whose pattern is known."""

import base64
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import samscope
from samscope.audit.answer import answer
from samscope.audit.findings import Findings
from samscope.audit.page import render_page
from samscope.audit.pictures import thumbnails
from samscope.core.masks import encode_rle
from samscope.core.project import PACKAGE
from samscope.datasets.items import Item
from samscope.datasets.object_set import Picture
from samscope.datasets.photos import read_photo
from samscope.methods.boundary import boundary_iou
from samscope.stats.estimates import Bootstrap
from support.layouts import block, noise, save

PROMPTS = ["box", "random", "kmedoids", "feedback"]


def findings(images, per_image=1, iou=lambda rows, rng: 1 - rows["cpr"], mask=""):
    """By default IoU falls with CPR, K-medoids is best for trees, and random points elsewhere."""
    rng, count = np.random.default_rng(0), images * per_image
    names = np.arange(count)
    objects = pd.DataFrame({name: rng.random(count) for name in ("cpr", "dogd", "separability")})
    objects = objects.assign(
        dataset="images",
        image=(names // per_image).astype(str),
        object=(names % per_image).astype(str),
        group=lambda rows: rows["image"],
        area=2000,
        size=rng.uniform(2000, 9000, count),
        stand_ins="",
    )
    base, is_tree = iou(objects, rng), objects["cpr"] >= 0.5
    ious = {"box": base, "random": 0.4, "kmedoids": np.where(is_tree, 0.5, 0.1), "feedback": 0.9}
    fixed = {"model": "vit_b", "fp": 2, "fn": 1, "note": "", "stand_ins": "", "mask": mask}
    clicks = {"clicks_85": np.where(names % 2, 2, 4), "clicks_90": np.where(names % 2, 4, np.nan)}
    scores = pd.concat(
        objects[["dataset", "image", "object"]].assign(
            prompt=prompt, iou=value, iou_oracle=value, boundary_iou=value, **fixed, **clicks
        )
        for prompt, value in ious.items()
    )
    return Findings(objects, scores, ["vit_b"], PROMPTS, Bootstrap(50))


def test_the_answer_names_the_cause_and_the_best_prompt():
    headline, _, why, how = answer(findings(200))
    assert headline == "Given a box, ViT-B does poorly on images like these."
    assert "thinner or more branched: IoU follows CPR with a rank correlation of −1.00" in why
    assert "Feedback (simulated) is best, ahead of Box" in how
    assert "needs 3.0 clicks" in how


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
        rng, found = np.random.default_rng(seed), findings(40)
        drawn = discs.sample(40, replace=True, random_state=rng, ignore_index=True)
        drawn["separability"] = 0.6 + 0.4 * drawn["cpr"] + rng.normal(0, 0.05, 40)
        iou = drawn["size"] / (drawn["size"] + 300) + rng.normal(0, 0.03, 40)
        scores = found.scores.query("prompt == 'box'").assign(iou=iou)
        objects = found.objects.assign(**drawn)
        found = Findings(objects, scores, ["vit_b"], ["box"], Bootstrap(200, student=True))
        causes += found.causes("vit_b")
    print(Counter(causes))
    assert causes.count("size") == 20 and len(causes) <= 22
    assert "objects that are smaller" in answer(found)[2]


def test_shape_is_named_where_it_matters_beyond_size():
    found = findings(60)
    size = 2000 + 4000 * (found.objects["dogd"] + 1 - found.objects["cpr"])
    found = replace(found, objects=found.objects.assign(size=size))
    assert "cpr" in found.causes("vit_b") and "size" not in found.causes("vit_b")


def test_each_kind_of_object_has_its_own_best_strategy():
    found = findings(200)
    for kind, best, lead in (("Tree-like", "kmedoids", 0.1), ("Ordinary", "random", 0.3)):
        ranking = found.rank(found.ious("vit_b", ["random", "kmedoids"]), found.kinds[kind])
        assert (next(iter(ranking.means)), ranking.lead.value) == (best, pytest.approx(lead))


def test_a_goal_that_is_missed_counts_as_twenty_clicks():
    clicks, missed = findings(10).clicks("vit_b", "feedback")[0.9]
    assert (clicks.value, missed) == (12, 5)


def test_noise_is_not_predicted_on_held_out_images():
    real, unrelated = findings(100), findings(100, iou=lambda rows, rng: rng.random(len(rows)))
    assert real.held_out_r_squared("vit_b", ["cpr"]).value > 0.95
    assert unrelated.held_out_r_squared("vit_b", ["cpr", "dogd", "size"]).value < 0.05


def test_an_interval_from_few_images_is_as_wide_as_students():
    frame = pd.DataFrame({"dataset": "", "group": range(8)})
    sample = np.random.default_rng(0).normal(size=8)
    expected = np.ptp(scipy.stats.ttest_1samp(sample, 0).confidence_interval())
    plain, widened = (Bootstrap(4000, student=s).mean(sample, frame) for s in (False, True))
    assert plain.ci_high - plain.ci_low < 0.85 * expected
    assert widened.ci_high - widened.ci_low == pytest.approx(expected, rel=0.1)


def test_many_objects_in_few_images_support_no_claim():
    headline, how_well = answer(findings(4, per_image=50))
    assert headline.startswith("Too few images") and "interval" not in how_well
    assert "too few objects to say what makes one hard" in answer(findings(9, per_image=50))[2]


def test_the_report_stays_small_at_10000_objects(tmp_path):
    truth = np.pad(np.ones((200, 200), bool), 28)
    photo = save(tmp_path / "noise.png", noise(shape=truth.shape))  # The worst case for a JPEG.
    objects = {"objects": list("0123456789"), "object_rles": [encode_rle(truth)] * 10}
    pictures = [Picture("", str(n), "", 256, 256, photo=str(photo), **objects) for n in range(1000)]
    found = findings(1000, per_image=10, mask=encode_rle(np.roll(truth, 9, axis=0)))
    skipped = pd.DataFrame({"image": ["a" * 200] * 10_000, "object": "", "reason": "b" * 200})
    about = {"title": "", "points": [5, 2], "run": {"precision": "fp32", "device": "cpu"}}
    template = PACKAGE / "audit/report.html.jinja"
    page = render_page(template, found, answer(found), pictures, skipped, about)
    assert page.count("data:image/jpeg") == 2 * 60
    assert len(page.encode()) < 20e6


def test_an_overlay_paints_what_was_added_orange_and_what_was_missed_blue(tmp_path):
    photo = save(tmp_path / "black.png", noise() * 0)
    objects = {"objects": ["1"], "object_rles": [encode_rle(block(left=10))]}
    picture = Picture("", "", "", 60, 90, photo=str(photo), **objects)
    _, overlay = thumbnails(picture, "1", encode_rle(block(left=30)))
    (tmp_path / "overlay.jpg").write_bytes(base64.b64decode(overlay.partition(",")[2]))
    pixels = read_photo(tmp_path / "overlay.jpg").astype(int)
    left, middle, right = pixels[len(pixels) // 2, [64, 128, 192]]
    assert left[2] > left[0] + 100 and right[0] > right[2] + 100 and np.ptp(middle) < 10


def test_boundary_iou_ignores_the_inside_and_the_void():
    truth = block(10, 10, 40, 40)
    assert boundary_iou(truth, truth) == 1
    assert boundary_iou(np.zeros_like(truth), truth) == 0
    # The edges are 2 px wide here, so a mask that is 2 px short all round shares none of them.
    assert boundary_iou(block(12, 12, 36, 36), truth) == 0
    swollen = block(6, 6, 48, 48)
    assert boundary_iou(swollen, truth, void=swollen & ~truth) == 1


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
