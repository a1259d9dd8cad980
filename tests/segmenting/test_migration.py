"""Folders that earlier code wrote, and that users then corrected, open with every mask and mark.

Each is written here by that commit's own code, with a model that fills each box. Today's model then
predicts other masks, since it leaves each box's top row empty.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import samscope
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.migration import migrate, open_folder
from support.layouts import noise, save
from support.releases import run_in_release
from support.segmenting import (
    NODATA,
    Reviewer,
    exported,
    fill_boxes,
    filled,
    save_with_nodata,
    write_boxes,
)

pytestmark = [pytest.mark.slow, pytest.mark.in_ci]

CLASSES = "cat", "dog", "fox"
# The fox lies on the cat.
CAT, DOG, FOX = (5, 5, 30, 30, "cat"), (45, 5, 20, 20, "dog"), (10, 10, 8, 8, "fox")
BOXES = {name: [CAT, DOG, FOX] for name in ("page.png", "early.png", "late.png", "plain.png")}
# In an editor, early.png is changed before the last run of `segment`, and late.png after it.
BY_HAND = {
    ("early.png", 1): ("edited", filled(5, 5, 30, 25)),
    ("early.png", 2): ("rejected", None),
    ("late.png", 2): ("edited", filled(45, 5, 20, 25)),
}
ON_THE_PAGE = {
    ("page.png", 1): ("accepted", filled(*CAT[:4])),
    ("page.png", 2): ("edited", filled(47, 7, 9, 9)),
    ("page.png", 3): ("rejected", None),
}
# It runs under the earlier commit, so it has that commit's names.
WRITE_FOLDER = """
import os, sys, numpy as np
from pathlib import Path
from PIL import Image
from samscope.cli.main import main
from samscope.core.masks import encode_rle

def filled(x0, y0, x1, y1):
    mask = np.zeros((60, 90), bool)
    mask[int(y0) : int(y1) + 1, int(x0) : int(x1) + 1] = True
    return mask

def fill_boxes(_, image, prompts):
    for key, prompt in prompts.items() if isinstance(prompts, dict) else enumerate(prompts):
        mask = filled(*prompt.box)
        row = {"mask": encode_rle(mask), "area": int(mask.sum()), "predicted_iou": 0.75}
        yield key, row | {"risk": prompt.box[0] / 100}

def segment(*flags):
    sys.argv[1:] = [*"segment images --out out --boxes boxes.json --model sam.pth".split(), *flags]
    main()

def edit(name, *changes):
    labels = np.array(Image.open(f"out/masks/{name}"))
    for box, value in changes:
        labels[filled(*box)] = value
    Image.fromarray(labels).save(f"out/masks/{name}")

try:
    from samscope.segmenting.folder import SegmentFolder
    from samscope.segmenting.inference import MaskPredictor
except ImportError:
    from samscope.tuning.applying import Segmenter
    Segmenter._outcomes = fill_boxes
    segment()
else:
    MaskPredictor._predict = fill_boxes
    segment("--format", "yolo")
    folder, _ = SegmentFolder.open(Path("out"))
    [page] = (each for each in folder.batch.images if each.name == "page.png")
    folder.files.save(page, 1, encode_rle(filled(5, 5, 34, 34)), "accepted")
    folder.files.save(page, 2, encode_rle(filled(47, 7, 55, 15)), "edited")
    folder.files.save(page, 3, encode_rle(filled(10, 10, 17, 17)), "rejected")
    from samscope.reviewing.spot_check import SpotCheck
    SpotCheck.draw(Path("out"), {("plain.png", n): "unchecked" for n in (1, 2, 3)}, 2)
edit("early.png", ((5, 30, 34, 34), 0), ((45, 5, 64, 24), 0))
segment()
edit("late.png", ((45, 25, 64, 29), 2))

os.chdir("map")
segment()
edit("a.png", ((5, 35, 34, 39), 1))
"""


@pytest.fixture(scope="module", params=["16bd2d1", "f5e9210", "d35df71"])
def written(request, tmp_path_factory, small_sam_path):
    folder = tmp_path_factory.mktemp("written")
    for seed, name in enumerate(BOXES):
        save(folder / "images" / name, noise(seed))
    write_boxes(BOXES, folder / "boxes.json", CLASSES)
    (folder / "map").mkdir()
    save_with_nodata(folder / "map/images/a.tif", noise())
    write_boxes({"a.tif": [CAT, DOG]}, folder / "map/boxes.json", CLASSES)
    for each in (folder, folder / "map"):
        shutil.copy(small_sam_path, each / "sam.pth")
    run_in_release(request.param, WRITE_FOLDER, folder, tmp_path_factory.mktemp("release"))
    return folder


@pytest.fixture
def work(written, tmp_path, monkeypatch):
    """The test runs in a copy of the folder. This gives the corrections that it holds."""
    monkeypatch.chdir(shutil.copytree(written, tmp_path / "copy", symlinks=True))
    monkeypatch.setattr(MaskPredictor, "_predict", fill_boxes)
    return BY_HAND | (ON_THE_PAGE if Path("out/marks").exists() else {})


def segment():
    return samscope.segment("images", "out", model="sam.pth", boxes="boxes.json", threshold=0.6)


def assert_holds(work, is_predicted_again, boxes=BOXES):
    found, review = exported("out"), pd.read_csv("out/review.csv").set_index(["image", "object"])
    assert len(review) == sum(map(len, boxes.values()))
    for (name, number), row in review.iterrows():
        x, y, width, height, kind = box = boxes[name][number - 1]
        predicted = filled(x, y + is_predicted_again, width, height - is_predicted_again)
        status, mask = work.get((name, BOXES[name].index(box) + 1), ("unchecked", predicted))
        assert (row["category"], row["status"]) == (kind, status), (name, number)
        if mask is None:
            assert (name, number) not in found
        else:
            assert np.array_equal(found[name, number][2], mask), (name, number)


def lose(name):
    """Delete a file or a folder of `out`, or give each cached prediction another key."""
    if name == "the cache's keys":
        cached = list(Path("out/.samscope/masks").glob("*.json.gz"))
        assert cached
        for number, path in enumerate(cached):
            path.rename(path.with_name(f"{number:016x}.json.gz"))
    elif name:
        shutil.rmtree(path) if (path := Path("out", name)).is_dir() else path.unlink()


@pytest.mark.parametrize("lost", [None, ".samscope/masks", "the cache's keys"])
def test_it_opens_for_review_and_export_with_no_model(work, monkeypatch, lost):
    lose(lost)
    Path("sam.pth").unlink()
    monkeypatch.delattr(MaskPredictor, "_predict")
    reviewer = Reviewer("out")
    assert len(reviewer.queue) == 12 and reviewer.queue.listed()[0]["category"] == "dog"
    if Path("out/spot_check.json").exists():
        assert len(reviewer.queue.progress()["spot_check"]["positions"]) == 2
    open_folder(Path("out")).export()
    assert_holds(work, is_predicted_again=False)


@pytest.mark.parametrize(
    "lost", [None, ".samscope/masks", "the cache's keys", ".samscope", "coco.json"]
)
def test_new_predictions_replace_only_unchecked_masks(work, lost):
    lose(lost)
    for _ in range(2):
        segment()
        assert_holds(work, is_predicted_again=True)
    assert not [path for path in Path("out").rglob("*") if path.is_symlink()]


@pytest.mark.parametrize("lost", [None, ".samscope"])
def test_a_kill_at_any_step_of_the_upgrade_loses_nothing(work, monkeypatch, lost):
    """A kill leaves what a copy has that is taken just before a file is renamed or deleted."""
    left = []

    def copy_first(function):
        def call(path, *arguments, **options):
            if options or os.path.lexists(path):
                left.append(shutil.copytree("out", f"killed {len(left)}", symlinks=True))
            return function(path, *arguments, **options)

        return call

    lose(lost)
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, copy_first(getattr(os, name)))
        migrate(Path("out"))
    assert len(left) >= len(BOXES)
    for folder in left:
        shutil.rmtree("out")
        Path(folder).rename("out")
        segment()
        assert_holds(work, is_predicted_again=True)


def test_no_data_leaves_the_exports_and_a_checked_mask_is_first_set_aside(work, monkeypatch):
    monkeypatch.chdir("map")
    open_folder(Path("out")).export()
    drawn, found = filled(5, 5, 30, 35), exported("out")
    assert np.array_equal(Image.open("out/set_aside/masks/a.1.png"), drawn)
    for number, status, mask in ((1, "edited", drawn), (2, "unchecked", filled(*DOG[:4]))):
        assert found["a.tif", number][1] == status and mask[NODATA].any()
        assert np.array_equal(found["a.tif", number][2], mask & ~NODATA)


def test_marks_find_boxes_that_were_reordered_before_the_upgrade(work):
    write_boxes(boxes := {name: [DOG, FOX, CAT] for name in BOXES}, classes=CLASSES)
    segment()
    assert_holds(work, True, boxes)


def test_masks_and_marks_alone_keep_every_pixel_and_mark(work):
    if not Path("out/marks").exists():
        pytest.skip("this release had no marks")
    for path in [x for x in Path("out").iterdir() if x.name not in ("masks", "marks")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    write_boxes(BOXES | {"page.png": [FOX, DOG, CAT]}, classes=CLASSES)
    review, found = segment()["review"].set_index(["image", "object"]), exported("out")
    for (name, number), (status, mask) in work.items():
        key = name, 4 - number if name == "page.png" else number
        assert review.loc[key, "status"] == status
        # With no marks, nothing records what a mask file hides under the fox.
        shows = ~filled(*FOX[:4]) | (name == "page.png")
        assert key not in found if mask is None else (found[key][2] == mask)[shows].all()
