"""With no prompt, `tune` keeps classes and objects apart, and so does all that follows it."""

import json
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from PIL import Image

import samscope
from samscope.core.masks import bounding_box, encode_rle
from samscope.datasets.data_files import DataFiles
from samscope.finetuning import unet_trainer
from samscope.finetuning.training_set import read_training_set
from samscope.inference.tiling import Tiling
from samscope.segmenting.marks import MarkedObject
from samscope.segmenting.migration import open_folder
from samscope.segmenting.object_identity import around_users_objects
from support.commands import few_steps, run
from support.layouts import block, save
from support.segmenting import accept_all

RED, GREEN = (220, 40, 40), (40, 220, 40)


def cells(seed, across=2):
    """Rows of three shaded discs, of which the first two touch, and a number for each disc."""
    rng = np.random.default_rng(seed)
    ids = np.zeros((32 * across, 32 * across + 16), np.uint8)
    image = rng.integers(0, 30, (*ids.shape, 3)).astype(np.uint8)
    rows, columns = np.indices(ids.shape)
    starts = [(y, x) for y in range(16, len(ids), 32) for x in range(0, ids.shape[1] - 79, 80)]
    for y, x in np.add(starts, rng.integers(-4, 5, (len(starts), 2))):
        for shift in (15, 31, 60):
            distance = np.hypot(rows - y, columns - x - shift)
            ids[distance < 9] = ids.max() + 1
            image[distance < 9] = (250 - 16 * distance[distance < 9])[:, None]
    return image, ids


def field(seed):
    """A red square of class 1, and a green one of class 2."""
    rng = np.random.default_rng(seed)
    image, ids = rng.integers(60, 120, (64, 80, 3)).astype(np.uint8), np.zeros((64, 80), np.uint8)
    for value, colour, left in zip((1, 2), (RED, GREEN), rng.permutation([5, 45]), strict=True):
        top = int(rng.integers(5, 35))
        for canvas, paint in ((image, colour), (ids, value)):
            cv2.rectangle(canvas, (left, top), (left + 22, top + 22), paint, -1)
    return image, ids


def write(folder, scene, seeds):
    for seed in seeds:
        for kind, values in zip(("images", "masks"), scene(seed), strict=True):
            save(folder / f"{kind}/{seed}.png", values)
    if scene is field:
        (folder / "masks/classes.txt").write_text("weed\ncrop")
    return folder / "images", folder / "masks"


def tuned(folder, scene):
    data = samscope.read_dataset(*write(folder, scene, range(6)))
    with few_steps(), patch.object(unet_trainer, "UNET_STEPS", (45, 20)):
        return folder / "model", samscope.tune(data, folder / "model", prompt="none", method="unet")


@pytest.fixture(scope="module", autouse=True)
def no_sam():
    """Nothing here may look for SAM, or load it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(samscope.workspace.HUB_NAMES, "vit_b", "/nowhere/sam")
        patch.delattr("samscope.models.predictor.load_encoder")
        yield


@pytest.fixture(scope="module")
def of_cells(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("cells"), cells)


@pytest.fixture(scope="module")
def of_classes(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("field"), field)


def labels_in(out, name):
    return np.array(Image.open(out / "masks" / name))


def matched(labels, ids):
    """Count the true objects that some predicted one covers with an IoU above 0.5."""
    pairs = ((labels == a, ids == b) for a in np.unique(labels)[1:] for b in np.unique(ids)[1:])
    return sum(2 * (x & y).sum() > (x | y).sum() for x, y in pairs)


def test_each_class_has_its_mask_its_name_and_its_score(of_classes, tmp_path):
    model, result = of_classes
    assert list(result["held_out"]["classes"]) == ["weed", "crop"]
    assert result["held_out"]["miou"]["value"] > 0.7 and "Mean of the classes" in result["summary"]
    images, out = write(tmp_path, field, [50])[0], tmp_path / "out"
    samscope.segment(images, out, model=model, format="yolo")
    (image, ids), labels = field(50), labels_in(out, "50.png")
    assert (labels == ids).mean() > 0.95
    coco = json.loads((out / "coco.json").read_text())
    assert coco["categories"] == [{"id": 1, "name": "weed"}, {"id": 2, "name": "crop"}]
    assert [each["category_id"] for each in coco["annotations"]] == [1, 2]
    assert {x[0] for x in next(out.glob("yolo/labels/**/*.txt")).read_text().splitlines()} == {
        *"01"
    }

    loaded = samscope.load_model(model)
    weed, crop = loaded.predict_objects(features := loaded.embed(image))
    assert (weed.class_name, crop.class_name) == ("weed", "crop")
    assert np.array_equal(weed.mask + 2 * crop.mask, labels)
    assert np.array_equal(loaded.predict(features).masks[0], labels > 0)


def test_touching_objects_are_found_one_by_one_also_across_tiles(of_cells, tmp_path):
    model, result = of_cells
    assert result["held_out"]["f1"]["value"] > 0.8 and "Error in the count" in result["summary"]
    image, ids = cells(50, across=7)
    save(tmp_path / "images/wide.png", image)
    review = samscope.segment(tmp_path / "images", tmp_path / "out", model=model, tile=80)["review"]
    assert len(review) == matched(labels_in(tmp_path / "out", "wide.png"), ids) == ids.max() == 63


def test_checked_and_added_objects_outlive_a_new_prediction_and_are_tuned_on(of_cells, tmp_path):
    model, images, out = of_cells[0], write(tmp_path, cells, [50])[0], tmp_path / "out"
    samscope.segment(images, out, model=model)
    labels = labels_in(out, "50.png")
    labels[:4, :4], labels[labels == 2] = 7, 0
    labels[-2:, -2:] = 1
    save(out / "masks/50.png", labels)
    for threshold in (None, 0.4):
        review = samscope.segment(images, out, model=model, threshold=threshold)["review"]
        statuses = review.set_index("object")["status"]
        assert len(statuses) == 7
        assert list(statuses[[1, 2, 7]]) == ["edited", "rejected", "edited"]
        now = labels_in(out, "50.png")
        assert all(np.array_equal(now == n, labels == n) for n in (1, 2, 7))
    assert not (out / "set_aside").exists()

    files = open_folder(out).files
    for each in files.read("50.png").objects[2:6]:
        files.save("50.png", each.number, each.mask, "rejected" if each.number == 3 else "accepted")
    labelled = DataFiles(model.parent / "images", model.parent / "masks", {})
    added = read_training_set(labelled, [out], "none", "auto").records[-1]
    assert len(added.objects) == 5 and 100 < added.void().sum() < 400


def test_a_box_gets_only_the_object_or_class_that_fits_it(of_cells, of_classes):
    for (path, _), (image, ids) in ((of_cells, cells(50)), (of_classes, field(50))):
        model, x0, y0, x1, y1 = samscope.load_model(path), *bounding_box(ids == 1)
        box = max(x0 - 30, 0), max(y0 - 30, 0), x1 + 30, y1 + 30
        box = (x0, y0, x1 + 6, y1) if ids.max() > 2 else box
        mask = model.predict(model.embed(image), box=box).masks[0]
        assert matched(mask, ids == 1) == 1 and (mask & (ids == 2)).sum() < 15


def test_a_tile_twice_as_long_halves_any_image():
    assert {Tiling(2048, 1024).zoom((side, side)) for side in (512, 1600, 2048)} == {0.5}


def test_checked_objects_replace_only_the_new_ones_that_repeat_them():
    def marked(number, left, width, category=1, **more):
        return MarkedObject(
            number, encode_rle(block(5, left, 10, width)), category=category, **more
        )

    clump = marked(1, 0, 20).mask
    users = [
        marked(1, 0, 10, status="edited", predicted=clump),
        marked(3, 40, 9, status="rejected"),
    ]
    again, other_half, inner = marked(0, 1, 9), marked(0, 10, 10), marked(0, 2, 3, category=2)
    found = [again, marked(0, 0, 20), other_half, inner, marked(0, 40, 10)]
    objects = around_users_objects(users, found, block().shape)
    assert [x.mask for x in objects] == [x.mask for x in (users[0], other_half, users[1], inner)]


def test_an_image_with_no_object_exports_none(of_cells, tmp_path):
    save(tmp_path / "images/dark.png", cells(0)[0].clip(0, 30))
    result = samscope.segment(tmp_path / "images", tmp_path / "out", model=of_cells[0])
    assert result["review"]["risk"][0] < 1 and "has 0 objects in 1 image" in result["summary"]
    assert json.loads((tmp_path / "out/coco.json").read_text())["annotations"] == []


def test_an_unlike_image_is_named_and_comes_first(of_classes, tmp_path, capsys):
    images, _ = write(tmp_path, field, range(50, 53))
    save(images / "other.png", np.where(field(60)[1][..., None] > 0, field(60)[0], 255))
    review = samscope.segment(images, tmp_path / "out", model=of_classes[0])["review"]
    assert list(review["image"][:2]) == ["other.png"] * 2
    assert "unlike 1 photo, such as other.png" in " ".join(capsys.readouterr().err.split())


def test_a_folder_that_lacks_what_is_learned_is_refused(of_cells, of_classes, tmp_path):
    samscope.segment(write(tmp_path, field, [50])[0], out := tmp_path / "out", model=of_classes[0])
    accept_all(out)
    data = [of_cells[0].parent / name for name in ("images", "masks")]
    message = run(
        "tune", *data, "--prompt=none", "--method=unet", "--reviewed", out, "--out", tmp_path / "m"
    )
    assert "one mask for each class, but the labels have separate objects" in message
