"""With no prompt, `tune` merges classes or objects only when it is asked to."""

import json

import numpy as np
import pytest

import samscope
from samscope.datasets.data_files import DataFiles
from samscope.finetuning.training_set import read_training_set
from support.commands import run, write_lines
from support.layouts import block, noise, save
from support.segmenting import accept_all

PARTS = [block(5, 5 + 16 * n, 10, 10) for n in range(5)]


def write(folder, ids_of, classes=""):
    for number in range(6):
        save(folder / f"images/{number}.png", noise(number))
        ids = sum(value * part for value, part in zip(ids_of(number), PARTS, strict=False))
        save(folder / f"masks/{number}.png", np.uint8(ids))
    if classes:
        (folder / "masks/classes.txt").write_text(classes)
    return folder / "images", folder / "masks"


def read(data, reviewed=(), merge=False, **reading):
    return read_training_set(DataFiles(*data, reading), reviewed, "none", merge).records


@pytest.mark.parametrize(
    ("ids_of", "classes", "found", "flags"),
    [
        (lambda n: [1, 2], "weed\ncrop", "2 classes (weed, crop)", ["--categories weed"]),
        (lambda n: [1 + n % 2], "weed\ncrop", "2 classes (weed, crop)", ["--categories weed"]),
        (lambda n: [1, 2, 3, 4, 5], "", "separate objects in 6 images (5 in 0.png)", []),
    ],
    ids=["classes", "one class in each image", "objects"],
)
def test_the_run_stops_before_any_work_and_names_the_flags(
    tmp_path, small_sam_path, ids_of, classes, found, flags
):
    data, out = write(tmp_path, ids_of, classes), tmp_path / "out/model"
    message = run("tune", *data, "--prompt", "none", "--model", small_sam_path, "--out", out)
    assert all(each in message for each in (found, "--merge", *flags))
    assert not out.parent.exists()


def test_one_class_is_picked_or_all_are_merged(tmp_path, capsys):
    data = write(tmp_path, lambda n: [1, 2], "weed\ncrop")
    assert np.array_equal([x.union() for x in read(data, categories="crop")], [PARTS[1]] * 6)
    for options in ({"merge": True}, {"masks_are": "binary"}):
        assert np.array_equal([x.union() for x in read(data, **options)], [PARTS[0] | PARTS[1]] * 6)
    assert "2 classes (weed, crop). They are merged" in capsys.readouterr().err


def test_the_annotations_of_one_class_are_separate_objects(tmp_path):
    images, _ = write(tmp_path, lambda n: [1])
    shapes = [
        {"label": "cell", "shape_type": "rectangle", "points": [[x, 5], [x + 9, 20]]}
        for x in (5, 40)
    ]
    for photo in list(images.iterdir()):
        photo.with_suffix(".json").write_text(json.dumps({"shapes": shapes}))
    with pytest.raises(ValueError, match="separate objects in 6 images.*--merge"):
        read((images, images))
    assert len(read((images, images), merge=True)) == 6


def test_a_reviewed_folders_classes_are_not_merged_either(tmp_path, small_sam_path):
    labelled, out = write_lines(tmp_path / "labelled", range(5)), tmp_path / "out"
    (labelled[1] / "classes.txt").write_text("weed\ncrop")
    for number, path in enumerate(sorted(labelled[1].glob("*.png"))):
        save(path, np.uint8(PARTS[number]))
    images, masks = write(tmp_path / "new", lambda n: [1, 2], "weed\ncrop")
    samscope.segment(images, out, boxes=masks, model=small_sam_path)
    accept_all(out)
    with pytest.raises(ValueError, match="out has 2 classes"):
        read(labelled, [out])
    added = read(labelled, [out], categories="weed")[5:]
    assert [record.categories for record in added] == [["weed"]] * 6


def test_a_labelled_photo_is_recognised_whatever_bands_the_folder_used(tmp_path, small_sam_path):
    data, out = write(tmp_path, lambda n: [1]), tmp_path / "out"
    samscope.segment(data[0], out, boxes=data[1], model=small_sam_path, bands=[2])
    accept_all(out)
    assert len(read(data, [out])) == 6
