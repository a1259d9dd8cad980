"""`samscope segment`, on a small random SAM."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from pycocotools.coco import COCO

import samscope
from samscope.models.finetuned import save_finetuned_model
from samscope.models.predictor import find_sam_weights
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.risk import quality_features
from support.browser import chromium, opened
from support.commands import run
from support.layouts import block, noise, save

NAMES = ["a.jpg", "deep/=<b>.png", "none.png"]
BOXES = [(0, [9, 6, 27, 18], 7), (0, [45, 30, 18, 24], 3), (1, [0, 0, 45, 60], 3)]


def write_input(folder):
    for seed, name in enumerate([*NAMES, "twin.png", "twin.jpg"]):
        save(folder / "images" / name, noise(seed))
    (folder / "images/broken.png").write_bytes(b"no image")
    listed = enumerate([*NAMES, "broken.png", "gone.png"], start=40)
    boxes = [*BOXES, (1, [200, 0, 5, 5], 3), (3, [1, 1, 5, 5], 3)]
    content = {
        "images": [
            {"id": key, "file_name": name, "width": 90, "height": 60} for key, name in listed
        ],
        "annotations": [
            {"image_id": 40 + n, "bbox": box, "category_id": kind} for n, box, kind in boxes
        ],
        "categories": [{"id": 3, "name": "wire"}, {"id": 7, "name": "plug"}],
    }
    (folder / "boxes.json").write_text(json.dumps(content))


def segment(folder, sam, *flags, boxes="boxes.json", out="images/out"):
    given = ["--boxes", folder / boxes] if boxes else []
    return run("segment", folder / "images", "--out", folder / out, "--model", sam, *given, *flags)


def labels(path):
    return np.array(Image.open(path))


@pytest.fixture
def done(tmp_path, small_sam_path):
    """The output lies among the images."""
    write_input(tmp_path)
    assert segment(tmp_path, small_sam_path) is None
    return tmp_path / "images/out"


def test_masks_coco_and_review_agree_with_the_library(done, small_sam_path):
    coco, model = COCO(done / "coco.json"), samscope.load_model(small_sam_path)
    review = pd.read_csv(done / "review.csv").set_index(["image", "object"])
    assert review["risk"].is_monotonic_decreasing and len(review) == 3
    assert [(key, each["file_name"]) for key, each in coco.imgs.items()] == list(
        enumerate(NAMES, 40)
    )
    for (index, (x, y, width, height), kind), record in zip(BOXES, coco.anns.values(), strict=True):
        image = np.array(Image.open(done.parent / NAMES[index]))
        masks, predicted_iou = model.predict(
            model.embed(image), box=(x, y, x + width - 1, y + height - 1)
        )
        assert np.array_equal(coco.annToMask(record), mask := masks[1 + predicted_iou[1:].argmax()])
        assert (record["category_id"], record["area"]) == (kind, mask.sum()) and mask.any()
        predicted = review.loc[(NAMES[index], record["object"]), "predicted_iou"]
        assert predicted == pytest.approx(predicted_iou[1:].max(), abs=1e-4)
    larger, smaller = sorted(coco.imgToAnns[40], key=lambda record: -record["area"])
    expected = np.where(
        coco.annToMask(smaller), smaller["object"], coco.annToMask(larger) * larger["object"]
    )
    assert np.array_equal(labels(done / "masks/a.png"), expected)
    assert (
        labels(done / "masks/deep/=<b>.png").max() == 1
        and not labels(done / "masks/none.png").any()
    )


def test_what_is_skipped_is_listed(done):
    reasons = pd.read_csv(done / "skipped.csv").set_index("image")["reason"]
    expected = {
        "broken.png": "can't be read",
        NAMES[1]: "lies outside the image",
        "gone.png": "IMAGES doesn't",
        "twin.jpg": "would clash",
        "twin.png": "would clash",
    }
    assert list(reasons.index) == list(expected)
    assert all(text in reasons[name] for name, text in expected.items())


def test_it_resumes_and_makes_a_deleted_mask_again(done, tmp_path, small_sam_path, monkeypatch):
    before = {
        name: (done / name).read_bytes() for name in ("coco.json", "skipped.csv", "masks/none.png")
    }
    (done / "masks/none.png").unlink()
    monkeypatch.delattr(MaskPredictor, "_predict")
    assert segment(tmp_path, small_sam_path) is None
    assert before == {name: (done / name).read_bytes() for name in before}


def test_boxes_that_are_all_bad_replace_no_mask(done, tmp_path, small_sam_path):
    before = (other := done / "masks" / NAMES[1]).read_bytes()
    (tmp_path / "labels/deep").mkdir(parents=True)
    (tmp_path / "labels/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "labels/deep/=<b>.txt").write_text("0 40 30 10 10")
    assert segment(tmp_path, small_sam_path, boxes="labels") is None
    assert other.read_bytes() == before


def test_coco_may_give_whole_paths_and_earlier_masks_are_no_photos(done, tmp_path, small_sam_path):
    text = (tmp_path / "boxes.json").read_text().replace("a.jpg", f"{tmp_path}/images/a.jpg")
    (tmp_path / "boxes.json").write_text(text.replace("none.png", "../images/none.png"))
    assert segment(tmp_path, small_sam_path, out="images/again") is None
    for name in ("coco.json", "skipped.csv"):
        assert (done.with_name("again") / name).read_text() == (done / name).read_text()


def test_yolo_boxes_give_the_same_masks(done, tmp_path, small_sam_path):
    (folder := tmp_path / "labels").mkdir()
    (folder / "classes.txt").write_text("wire\nplug\n")
    text = "\ufeff1 0.25 0.25 0.3 0.3\r\n\r\n0 0.6 0.7 0.2 0.4 0.93\r\n"
    (folder / "a.txt").write_text(text, encoding="utf-8")
    assert segment(tmp_path, small_sam_path, boxes="labels", out="yolo") is None
    assert np.array_equal(labels(tmp_path / "yolo/masks/a.png"), labels(done / "masks/a.png"))
    assert set(pd.read_csv(tmp_path / "yolo/review.csv")["category"]) == {"wire", "plug"}


def test_with_no_prompt_it_needs_a_model_tuned_for_that(tmp_path, small_sam_path):
    write_input(tmp_path)
    assert "needs a prompt" in segment(tmp_path, small_sam_path, boxes=None)
    save_finetuned_model(
        model := tmp_path / "all", {}, find_sam_weights(str(small_sam_path)), "none", {}
    )
    assert segment(tmp_path, model, boxes=None) is None
    assert sorted(pd.read_csv(tmp_path / "images/out/review.csv")["image"]) == NAMES


def test_no_earlier_output_is_lost(done, tmp_path, small_sam_path):
    save(tmp_path / "mine/masks/a.png", noise())
    before = (done / "coco.json").read_bytes()
    assert "mine/masks exists, and would be lost" in segment(tmp_path, small_sam_path, out="mine")
    assert "from another --mask" in segment(tmp_path, small_sam_path, "--mask", "single")
    assert "a folder of its own" in segment(tmp_path, small_sam_path, out="images")
    assert "`samscope segment` made" in run("audit", done.parent, done / "masks", "--out", done)
    (tmp_path / "boxes.json").write_text("[]")
    assert "isn't a COCO annotation file" in segment(tmp_path, small_sam_path)
    assert "has no box for any image" in segment(tmp_path, small_sam_path, boxes="mine")
    assert (done / "coco.json").read_bytes() == before


def test_the_review_page_lists_the_riskiest_first(done):
    review = pd.read_csv(done / "review.csv")
    with chromium() as browser, opened(browser, done / "review.html", width=360) as page:
        captions = page.locator("figcaption").all_inner_texts()
        for caption, row in zip(captions, review.itertuples(), strict=True):
            assert f"{row.image}, object {row.object}" in caption and f"{row.risk:.2f}" in caption
        expect(page.locator(".photo").first).to_be_hidden()
        page.get_by_label("Show the masks").uncheck()
        expect(page.locator(".photo").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_each_sign_of_a_poor_mask_raises_its_risk():
    box, sure = np.array([20, 10, 49, 29]), np.full(4, 0.95)

    def risk(mask, others=None, predicted_iou=sure):
        masks = np.stack([mask, *[mask if others is None else others] * 3])
        return quality_features(masks, predicted_iou, 0, box).risk()

    good, ring = risk(block()), block() & ~block(11, 21, 18, 28)
    assert good < 0.15 and risk(block() & False) == 1
    for worse in (
        risk(block(), ring),
        risk(block(), None, sure / 2),
        risk(block(width=9)),
        risk(ring),
    ):
        assert good + 0.1 < worse < 1
