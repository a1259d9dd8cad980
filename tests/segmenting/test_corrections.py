"""No correction to a folder of `samscope segment` is lost. The model here fills each box."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import samscope
from samscope.core.errors import InputError
from samscope.core.masks import encode_rle
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.migration import open_folder
from support.layouts import HEIGHT, WIDTH, block, grey, noise, save
from support.segmenting import fill_boxes, filled, write_boxes

# The second lies on the first. The fourth hides the third, which has the same box.
BOXES = {"a.png": [(5, 5, 40, 30), (10, 10, 8, 8), (60, 20, 9, 9), (60, 20, 9, 9)]}
BOXES["b.png"] = [(20, 10, 30, 20)]


PREDICTED = {(name, n): filled(*box) for name in BOXES for n, box in enumerate(BOXES[name], 1)}


@pytest.fixture
def segment(tmp_path, monkeypatch, small_sam_path):
    """It has run once, into `out`, and runs again when called."""

    def segment(images="images", out="out"):
        return samscope.segment(images, out, model=small_sam_path, boxes="boxes.json")

    monkeypatch.setattr(MaskPredictor, "_predict", fill_boxes)
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(BOXES):
        save(tmp_path / "images" / name, noise(seed))
    write_boxes(BOXES)
    segment()
    return segment


@pytest.fixture
def out(segment, tmp_path):
    return tmp_path / "out"


def labels(path):
    return np.array(Image.open(path))


def assert_exports(out, changes, left_out=()):
    """Every export has the predicted masks, but for the `changes`. None is an erased object."""
    expected = {key: mask for key, mask in (PREDICTED | changes).items() if key[0] not in left_out}
    coco = json.loads((out / "coco.json").read_text())
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    found = {(names[each["image_id"]], each["object"]): each for each in coco["annotations"]}
    review = pd.read_csv(out / "review.csv").set_index(["image", "object"])
    assert set(review.index) == set(expected) and set(names.values()).isdisjoint(left_out)
    page = " ".join((out / "review.html").read_text().split())
    for key, mask in expected.items():
        status = "rejected" if mask is None else "edited" if key in changes else "unchecked"
        area = 0 if mask is None else mask.sum()
        assert tuple(review.loc[key, ["status", "area"]]) == (status, area), key
        assert f"{status}</small><br> {key[0]}, object {key[1]} " in page
        assert (key in found) == (mask is not None)
        if key in found:
            assert np.array_equal(coco_mask.decode(found[key]["segmentation"]), mask), key
            assert found[key]["bbox"] == coco_mask.toBbox(found[key]["segmentation"]).tolist()


def trim_first_object(out):
    values = labels(out / "masks/a.png")
    values[30:, :50] = 0
    save(out / "masks/a.png", values)
    return {("a.png", 1): filled(5, 5, 40, 25)}


def test_an_edit_reaches_every_export_and_covered_objects_stay_whole(segment, out):
    changes = trim_first_object(out)
    before = (out / "masks/a.png").read_bytes()
    for _ in range(2):
        assert "your changes: 1 edited." in segment()["summary"]
        assert_exports(out, changes)
    assert (out / "masks/a.png").read_bytes() == before and not (out / "set_aside").exists()


def test_an_erased_object_leaves_the_exports_until_its_file_is_deleted(segment, out):
    values = labels(out / "masks/a.png")
    save(out / "masks/a.png", np.where(values == 1, 0, values))
    segment()
    assert_exports(out, {("a.png", 1): None})
    (out / "masks/a.png").unlink()
    segment()
    assert_exports(out, {})


def erased_with_alpha(mask):
    return Image.fromarray(np.dstack([np.ones_like(mask, np.uint8), grey(mask)]))


@pytest.mark.parametrize(
    "saved",
    [
        grey,
        Image.fromarray,
        lambda mask: mask.astype(np.uint16),
        lambda mask: Image.fromarray(mask.astype(np.uint8)).convert("RGBA"),
        lambda mask: Image.fromarray(grey(mask)).convert("RGB").quantize(2),
        erased_with_alpha,
    ],
    ids=["white", "1 bit", "16 bits", "RGBA", "palette", "transparent"],
)
def test_a_mask_reads_alike_however_an_editor_saves_it(segment, out, saved):
    save(out / "masks/b.png", saved(mask := block(3, 4, 11, 12)))
    segment()
    assert_exports(out, {("b.png", 1): mask})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "can't be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:70]), "can't be read"),
        (lambda path: save(path, np.ones((9, 7), np.uint8)), "has 7x9 pixels"),
        (lambda path: save(path, noise()), "has colours"),
        (lambda path: save(path, grey(block())), "has the value 255"),
    ],
)
def test_an_unusable_mask_file_is_named_kept_and_left_out(segment, out, capsys, spoil, cause):
    spoil(path := out / "masks/a.png")
    before = path.read_bytes()
    [(image, reason, _)] = segment()["skipped"].itertuples(index=False)
    assert image == "a.png" and reason.startswith(f"masks/a.png {cause}")
    assert f"out/masks/a.png {cause}" in capsys.readouterr().err and path.read_bytes() == before
    assert_exports(out, {}, left_out=["a.png"])


def damage_every_file(folder):
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        path.write_bytes(b"\xff\x00 x")


@pytest.mark.parametrize(
    ("harm", "name"),
    [(shutil.rmtree, ""), (shutil.rmtree, "written"), (damage_every_file, "")],
)
def test_it_goes_on_without_its_hidden_folder(segment, out, harm, name):
    changes = trim_first_object(out)
    segment()
    harm(out / ".samscope" / name)
    segment()
    assert_exports(out, changes)
    assert not (out / "set_aside").exists()


def test_a_mask_that_the_user_drew_first_is_theirs(segment, out, tmp_path):
    save(tmp_path / "images/c.png", noise(5))
    write_boxes(BOXES | {"c.png": [(1, 1, 9, 9)]})
    save(out / "masks/c.png", grey(block()))
    segment()
    assert_exports(out, {("c.png", 1): block()})


def test_new_boxes_replace_our_masks_and_set_an_edited_one_aside(segment, out, capsys):
    changes = trim_first_object(out)
    write_boxes({"a.png": [(0, 0, 90, 60), *BOXES["a.png"][1:]], "b.png": [(1, 2, 3, 4)]})
    assert set(segment()["review"]["status"]) == {"unchecked"}
    assert np.array_equal(labels(out / "masks/b.png"), filled(1, 2, 3, 4))
    assert "set aside as out/set_aside/masks/a.1.png" in capsys.readouterr().err
    assert np.array_equal(labels(out / "set_aside/masks/a.1.png"), changes["a.png", 1])


@pytest.mark.parametrize("is_painted", [False, True])
def test_a_box_added_after_an_edit_harms_no_other_object(segment, out, capsys, is_painted):
    changes = trim_first_object(out)
    write_boxes(BOXES | {"a.png": [*BOXES["a.png"], (75, 40, 5, 5)]})
    if not is_painted:
        assert segment()["skipped"].empty
        assert np.array_equal(labels(out / "masks/a.png") == 5, filled(75, 40, 5, 5))
    values = labels(out / "masks/a.png")
    save(out / "masks/a.png", np.where(new := filled(75, 40, 4, 4), 5, values * (values != 5)))
    segment()
    assert_exports(out, changes | {("a.png", 5): new})
    assert "warning" not in capsys.readouterr().err


def test_an_edit_to_a_file_that_is_behind_its_marks_adds_to_them(segment, out):
    open_folder(out).files.save("b.png", 1, encode_rle(filled(20, 10, 30, 25)), "edited")
    save(out / "masks/b.png", filled(25, 10, 25, 20).astype(np.uint8))
    segment()
    assert_exports(out, {("b.png", 1): filled(25, 10, 25, 20) | filled(20, 30, 30, 5)})


def test_a_blank_file_rejects_covered_objects_too(segment, out):
    save(out / "masks/a.png", np.zeros((HEIGHT, WIDTH), np.uint8))
    segment()
    assert_exports(out, {("a.png", number): None for number in range(1, 5)})


def test_no_export_keeps_a_mask_when_every_file_is_unusable(segment, out):
    damage_every_file(out / "masks")
    with pytest.raises(InputError, match="No mask could be made or read"):
        segment()
    assert_exports(out, {}, left_out=list(BOXES))


def move_leaving_the_folder(source, target):
    shutil.move(source, target)
    source.mkdir()


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree, move_leaving_the_folder])
def test_a_moved_or_copied_project_goes_on(segment, out, tmp_path, move):
    changes = trim_first_object(out)
    for name in ("images", "out"):
        move(tmp_path / name, tmp_path / f"new {name}")
    segment("new images", "new out")
    assert_exports(tmp_path / "new out", changes)


def test_other_photos_of_the_same_names_are_refused(segment, tmp_path):
    for name in BOXES:
        save(tmp_path / "others" / name, noise(9))
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(InputError, match=r"from other IMAGES. Name another folder.$"):
        segment("others")


@pytest.mark.parametrize("name", ["review.csv", "coco.json"])
def test_each_edit_to_an_export_is_set_aside(segment, out, capsys, name):
    original = (out / name).read_text()
    for number in (1, 2):
        (out / name).write_text(edited := f"{original}note {number}")
        segment()
        kept = f"set_aside/{name.replace('.', f'.{number}.')}"
        assert (out / kept).read_text() == edited and kept in capsys.readouterr().err
    assert (out / name).read_text() == original


def test_a_mask_whose_photo_is_gone_is_named(segment, out, tmp_path):
    (tmp_path / "images/b.png").unlink()
    write_boxes({"a.png": BOXES["a.png"]})
    assert "as masks/b.png: it is in no export" in segment()["summary"]
    assert (out / "masks/b.png").exists()


def test_photos_in_the_output_folder_are_segmented(segment, tmp_path):
    save(tmp_path / "images/day 2/c.png", noise(5))
    write_boxes(BOXES | {"day 2/c.png": [(1, 1, 9, 9)]})
    for out in ("images/day 2", "images/day 2", "elsewhere"):
        result = segment(out=out)
        assert set(result["review"]["image"]) == {*BOXES, "day 2/c.png"}
        assert result["skipped"].empty


def test_the_longest_name_works(segment, out, tmp_path):
    save(tmp_path / "images" / (name := f"{'é' * 125}x.png"), noise(5))
    write_boxes(BOXES | {name: [(0, 0, WIDTH, HEIGHT)]})
    segment()
    assert labels(out / "masks" / name).all()


def test_a_killed_runs_drafts_go(segment, out):
    for folder in ("masks", "marks", ".samscope/written"):
        (out / folder / ".a.png.draft-0123456789ab.png").touch()
    segment()
    assert not list(out.rglob(".*draft*"))


def test_a_failed_write_names_its_file(segment, out, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (out / "masks/b.png").unlink()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left on device: 'out/masks/b.png'"):
        segment()
