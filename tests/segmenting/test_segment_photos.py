"""`segment` reads its photos as one set, and their no-data pixels are in no mask."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import samscope
from samscope.core.masks import decode_rle, encode_rle
from samscope.core.photo_values import PhotoRules
from samscope.inference.cached_sam import CachedSam
from samscope.models.decoder import Decoded
from samscope.models.finetuned import save_finetuned_model
from samscope.models.predictor import find_sam_weights
from samscope.segmenting.migration import open_folder
from support.commands import run
from support.layouts import HEIGHT, WIDTH, block, noise, save
from support.segmenting import NODATA, Reviewer, exported, save_with_nodata, write_boxes

BOX = 0, 0, WIDTH, HEIGHT


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """SAM draws the whole frame for any prompt. This lists the photos that it was given."""
    photos = []

    def predict(*arguments):
        for index in range(len(arguments[-1])):
            masks = torch.ones((1, 4, HEIGHT, WIDTH), dtype=torch.bool)
            yield Decoded([index], masks, torch.ones(1, 4), None)

    monkeypatch.setattr(CachedSam, "embed", lambda _, pixels: photos.append(pixels))
    monkeypatch.setattr(CachedSam, "predict", predict)
    monkeypatch.chdir(tmp_path)
    return photos


@pytest.fixture
def segment(seen, small_sam_path):
    def segment(*flags, model=small_sam_path):
        write_boxes({path.name: [BOX] for path in sorted(Path("images").iterdir())})
        given = ["--model", model, "--boxes", "boxes.json", "--format", "yolo,labelme"]
        assert run("segment", "images", "--out", "out", *given, *flags) is None

    return segment


def write_12_bit_photos():
    """The field has 200 counts in each. Only one photo has an object that needs all 12 bits."""
    for name, peak in (("a.png", 250), ("b.png", 4000)):
        save(Path("images", name), np.where(block(), peak, 200).astype(np.uint16))


def greys_in_yolo():
    return [np.array(Image.open(f"out/yolo/images/{x}.png"))[0, 0, 0] for x in "ab"]


def test_the_model_the_page_and_yolo_get_one_range_for_all_photos(segment, seen):
    write_12_bit_photos()
    segment()
    assert [photo[0, 0, 0] for photo in seen] == greys_in_yolo() == [12, 12]
    assert Reviewer("out").queue.photo(0)[0, 0, 0] == 12
    segment("--range", "100,355")
    assert [photo[0, 0, 0] for photo in seen[2:]] == greys_in_yolo() == [100, 100]


def test_a_tuned_model_brings_its_bands_and_its_range(segment, seen, small_sam_path, capsys):
    Path("images").mkdir()
    for name, value in (("a.tif", 200), ("b.tif", 9000)):
        bands = np.full((HEIGHT, WIDTH, 3), (0, value, 60_000), np.uint16)
        tifffile.imwrite(f"images/{name}", bands)
    settings = {"bands": [2], "ranges": {"integers": [100, 355]}}
    base = find_sam_weights(str(small_sam_path))
    save_finetuned_model(Path("tuned"), {}, base, "box", {}, **settings)
    segment(model="tuned")
    assert (seen[0] == 100).all() and greys_in_yolo() == [100, 255]
    assert "leaves 1 photo all black or mostly white, as b.tif" in capsys.readouterr().err


def test_checked_photos_are_tuned_on_in_the_range_of_the_set_that_they_join(segment):
    write_12_bit_photos()
    segment()
    (reviewer := Reviewer("out")).change(0, "accept")
    for rules, grey in ((PhotoRules(), 12), (PhotoRules((), {"integers": [100, 355]}), 100)):
        [record] = reviewer.folder.checked_records("box", rules)
        assert record.pixels()[0, 0, 0] == grey


def assert_no_export_has_nodata(expected):
    open_folder(Path("out")).export()
    assert np.array_equal(exported("out")["a.tif", 1][2], expected)
    assert np.array_equal(Image.open("out/masks/a.png"), expected)
    for labels in ("out/yolo/labels", "out/labelme"):  # This copy of the photo has no void.
        [item] = samscope.read_dataset("out/yolo/images", labels)
        [mask] = item.masks.values()
        assert not mask[NODATA].any() and mask[expected].mean() > 0.97


def test_neither_the_model_nor_a_person_puts_no_data_in_a_mask(segment):
    save_with_nodata(Path("images/a.tif"), noise())
    segment()
    assert_no_export_has_nodata(~NODATA)
    reviewer, stroke = Reviewer("out"), {"points": [[0, 0]], "radius": 200}
    for action, details in (
        ("brush", stroke | {"erases": False}),
        ("click", {"x": 80, "y": 50, "includes": True}),
    ):
        reviewer.change(0, "brush", **stroke, erases=True)
        mask = reviewer.change(0, action, **details)["mask"]
        assert np.array_equal(decode_rle(mask, (HEIGHT, WIDTH)), ~NODATA)
    assert_no_export_has_nodata(~NODATA)
    save(Path("out/masks/a.png"), np.uint8(block(0, 0, 40, 60)))
    assert_no_export_has_nodata(block(0, 0, 40, 60) & ~NODATA)
    [record] = reviewer.folder.checked_records("none")
    assert np.array_equal(record.void(), NODATA)


def test_a_mask_is_set_aside_when_its_photo_comes_to_declare_no_data(segment, capsys):
    path = save_with_nodata(Path("images/a.tif"), noise())
    tifffile.imwrite(path, tifffile.imread(path))
    segment()
    open_folder(Path("out")).files.save("a.tif", 1, encode_rle(block()), "edited")
    save_with_nodata(path, noise())
    for _ in range(2):
        segment()
        assert_no_export_has_nodata(block() & ~NODATA)
    assert capsys.readouterr().err.count("earlier state is in out/set_aside/masks/a.1.png") == 1
    assert np.array_equal(Image.open("out/set_aside/masks/a.1.png"), block())
