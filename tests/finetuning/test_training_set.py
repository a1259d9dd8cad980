"""With no prompt, how `tune` reads labels as classes or as separate objects."""

import json

import numpy as np
import pytest

import samscope
from samscope.datasets.data_files import DataFiles
from samscope.finetuning.training_set import read_training_set
from samscope.models.unet import Labelling
from support.commands import write_lines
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


def read(data, reviewed=(), learn="auto", **reading):
    return read_training_set(DataFiles(*data, reading), reviewed, "none", learn)


@pytest.mark.parametrize(
    ("ids_of", "names", "learn", "classes", "finds_objects"),
    [
        (lambda n: [1, 2], "weed\ncrop", "auto", ["weed", "crop"], False),
        (lambda n: [1 + n % 2], "weed\ncrop", "auto", ["weed", "crop"], False),
        (lambda n: [1, 2], "weed\ncrop", "objects", ["weed", "crop"], True),
        (lambda n: [1, 2], "weed\ncrop", "merged", ["object"], False),
        (lambda n: [1, 2, 3, 4, 5], "", "auto", ["object"], True),
        (lambda n: [1, 2, 3, 4, 5], "", "classes", list("12345"), False),
        (lambda n: [1, 2], "", "objects", ["object"], True),
        (lambda n: [7, 2][: 1 + n % 2], "", "objects", ["object"], True),
        (lambda n: [1, 2, 1, 2], "", "objects", ["1", "2"], True),
    ],
)
def test_it_says_how_it_read_the_labels_and_a_flag_settles_it(
    tmp_path, capsys, ids_of, names, learn, classes, finds_objects
):
    found = read(write(tmp_path, ids_of, names), learn=learn)
    assert found.labelling == Labelling(classes, finds_objects)
    assert np.array_equal(found.records[0].union(), np.any(PARTS[: len(ids_of(0))], axis=0))
    said = " ".join(capsys.readouterr().err.split())
    assert f"({', '.join(classes)})" in said and "--learn" in said
    assert ("read as separate objects" in said) == finds_objects


def test_one_class_is_picked(tmp_path):
    found = read(write(tmp_path, lambda n: [1, 2], "weed\ncrop"), categories="crop")
    assert np.array_equal([x.union() for x in found.records], [PARTS[1]] * 6)


def test_the_pieces_of_a_binary_mask_are_objects_if_asked(tmp_path):
    data = write(tmp_path, lambda n: [1, 1, 1])
    assert [len(read(data, learn=x).records[0].objects) for x in ("auto", "objects")] == [1, 3]


@pytest.mark.parametrize(("second", "left"), [("cell", 40), ("nucleus", 8)])
def test_annotations_are_separate_objects_or_classes_that_overlap(tmp_path, second, left):
    images, _ = write(tmp_path, lambda n: [1])
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [[x, 5], [x + 9, 20]]}
        for label, x in (("cell", 5), (second, left))
    ]
    for photo in list(images.iterdir()):
        photo.with_suffix(".json").write_text(json.dumps({"shapes": shapes}))
    labelling = read((images, images)).labelling
    assert (labelling.finds_objects, labelling.classes_overlap) == (left == 40, left == 8)


def test_a_reviewed_folders_classes_join_those_of_the_same_name(tmp_path, small_sam_path):
    labelled, out = write_lines(tmp_path / "labelled", range(5)), tmp_path / "out"
    (labelled[1] / "classes.txt").write_text("weed\nrock")
    for number, path in enumerate(sorted(labelled[1].glob("*.png"))):
        save(path, np.uint8(PARTS[number] + 2 * PARTS[number - 1]))
    images, masks = write(tmp_path / "new", lambda n: [1, 2], "weed\ncrop")
    samscope.segment(images, out, boxes=masks, model=small_sam_path)
    accept_all(out)
    with pytest.raises(ValueError, match="has the classes crop, weed, and no rock"):
        read(labelled, [out])
    added = read(labelled, [out], categories="weed").records[5:]
    assert [record.categories for record in added] == [["weed"]] * 6


def test_a_labelled_photo_is_recognised_whatever_bands_the_folder_used(tmp_path, small_sam_path):
    data, out = write(tmp_path, lambda n: [1]), tmp_path / "out"
    samscope.segment(data[0], out, boxes=data[1], model=small_sam_path, bands=[2])
    accept_all(out)
    assert len(read(data, [out]).records) == 6
