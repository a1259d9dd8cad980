"""A tuned model reads photos as it was tuned: with the same bands and the same range."""

from contextlib import nullcontext
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import tifffile

import samscope
from samscope.core.file_io import write_json
from samscope.datasets.object_set import write_object_set
from samscope.datasets.user_data import list_user_data
from samscope.inference.steps import embed_images
from samscope.models import finetuned
from samscope.models.predictor import find_sam_weights
from samscope.workspace import find_model
from support.commands import run
from support.layouts import block, grey, noise, save

OBJECT = block()
BOX = (20, 10, 49, 29)
OPTIONS = {"prompt": "box", "method": "single", "precision": "fp32"}


def bands_of(seed, top):
    """Four bands whose values lie under `top`."""
    return np.dstack([noise(seed), noise(seed + 50)[..., 0]]).astype(np.uint16) * (top // 256)


def write(folder, photos):
    (folder / "images").mkdir(parents=True)
    for number, photo in enumerate(photos):
        options = {"photometric": "minisblack", "planarconfig": "contig"} if photo.ndim > 2 else {}
        tifffile.imwrite(folder / f"images/{number}.tif", photo, **options)
        save(folder / f"masks/{number}.png", grey(OBJECT))
    return folder / "images", folder / "masks"


def shown(photo):
    return np.rint(photo[..., 1] * (255 / 4095)).astype(np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory, small_sam_path):
    """It is tuned on band 2 of 12-bit photos."""
    folder = tmp_path_factory.mktemp("tuned")
    data = samscope.read_dataset(*write(folder, [bands_of(n, 4096) for n in range(5)]), bands=[2])
    samscope.tune(data, folder / "model", model=small_sam_path, **OPTIONS)
    return folder / "model"


@pytest.fixture
def dim(tmp_path):
    """A photo that alone would pass for 10-bit, and the 8-bit copy that the model should see."""
    photo = bands_of(9, 1024)
    return write(tmp_path / "dim", [photo]), write(tmp_path / "copy", [shown(photo)])


def ious(scores):
    return scores.filter(like="iou").to_numpy()


def test_audit_and_evaluate_take_the_models_bands_and_range(model, dim, tmp_path):
    data, copy = (samscope.read_dataset(*each) for each in dim)
    expected = ious(samscope.evaluate(copy, model))
    items = list(samscope.read_dataset(*dim[0], bands=[2]))
    for each, by in ((data, model), (items, model), (data, samscope.load_model(model))):
        assert ious(samscope.evaluate(each, by)) == pytest.approx(expected, abs=1e-5)
    samscope.audit(data, tmp_path / "audit", model=model, prompts=["box"])
    assert ious(pd.read_csv(tmp_path / "audit/scores.csv")) == pytest.approx(expected, abs=1e-5)
    for flags in ({"bands": [3]}, {"range": (0, 1023)}):
        overridden = samscope.evaluate(samscope.read_dataset(*dim[0], **flags), model)
        assert ious(overridden) != pytest.approx(expected, abs=1e-5)


def test_load_model_converts_a_photos_values_once(model, dim):
    loaded, photo = samscope.load_model(model), bands_of(9, 1024)

    def logits(image):
        return loaded.predict(loaded.embed(image), box=BOX).logits

    [item] = samscope.read_dataset(*dim[0], bands=[2])
    in_colour = np.dstack([noise()[..., 0], shown(photo), noise()[..., 1]])
    for image in (photo, item.image, in_colour):
        assert np.array_equal(logits(image), logits(shown(photo)))
    assert not np.array_equal(logits(shown(photo)), logits(np.array(item.image)))


@pytest.mark.parametrize(
    ("reading", "needed"),
    [
        ({}, r"bands: \[2\]"),
        ({"bands": [2]}, r"range: \[0,4095\]"),
        ({"bands": [2], "range": [0, 4095]}, None),
    ],
)
def test_the_workflow_refuses_a_data_set_that_is_read_otherwise(model, tmp_path, reading, needed):
    listing = list_user_data(*write(tmp_path, [bands_of(9, 1024)[..., :3]]), reading)
    with write_object_set(objects := tmp_path / "set/0", "images") as writer:
        listing.read(listing.entries[0], writer)
    write_json(weights := tmp_path / "model.json", asdict(find_model(model)))
    where = {"cache_dir": tmp_path, "device": "cpu", "precision": "fp32"}
    with pytest.raises(ValueError, match=needed) if needed else nullcontext():
        embed_images(objects, weights, tmp_path / "done.json", **where)
    assert (tmp_path / "done.json").exists() == (needed is None)


def save_model(path, sam, **settings):
    base = find_sam_weights(str(sam))
    finetuned.save_finetuned_model(path, {}, base, "box", {}, **settings)
    return path


def test_swapped_bands_are_not_swapped_back(tmp_path, small_sam_path):
    settings = {"bands": [3, 2, 1], "ranges": {"8-bit": [0, 255]}}
    loaded = samscope.load_model(save_model(tmp_path / "bgr", small_sam_path, **settings))
    [item] = samscope.read_dataset(*write(tmp_path, [noise()]), bands=[3, 2, 1])
    first, *others = (
        loaded.embed(each).maps["embedding"] for each in (noise(), item.image, item.image.copy())
    )
    assert all(first.equal(each) for each in others)
    assert first.equal(samscope.load_model(small_sam_path).embed(item.image).maps["embedding"])


def test_an_audit_refuses_models_that_read_photos_differently(model, dim, tmp_path, small_sam_path):
    settings = {"bands": [2], "ranges": {"integers": [0, 1023]}}
    other = save_model(tmp_path / "other", small_sam_path, **settings)
    message = run("audit", *dim[0], "--out", tmp_path / "out", "--model", f"{model},{other}")
    assert "read in different ways" in message and "--range" in message


def test_an_audits_next_steps_keep_its_range(tmp_path, small_sam_path):
    data = write(tmp_path, [bands_of(n, 1024 if n else 4096)[..., 0] for n in range(5)])
    answer = samscope.audit(
        samscope.read_dataset(*data), tmp_path / "out", model=small_sam_path, prompts=["box"]
    )
    commands = [x["code"] for x in answer["next"] if x["code"].startswith("samscope")]
    assert commands and all("--range=0,4095" in each for each in commands)


@pytest.mark.parametrize("version", [2, 3])
def test_an_earlier_format_still_sees_each_photo_by_its_own_range(
    tmp_path, small_sam_path, monkeypatch, version
):
    monkeypatch.setattr(finetuned, "TUNED_FORMAT", version)
    earlier = save_model(tmp_path / "earlier", small_sam_path)
    photos = {top: bands_of(top, top)[..., 0] for top in (1024, 4096)}
    alone = [np.rint(each * (255 / (top - 1))).astype(np.uint8) for top, each in photos.items()]
    deep, copies = write(tmp_path / "deep", photos.values()), write(tmp_path / "copies", alone)
    scores = (samscope.evaluate(samscope.read_dataset(*each), earlier) for each in (deep, copies))
    assert np.array_equal(*map(ious, scores))
