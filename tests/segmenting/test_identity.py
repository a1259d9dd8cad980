"""Corrections follow their objects, whatever happens to boxes, photos, the model and its code."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from itertools import count, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, PngImagePlugin

import samscope
from samscope.core.masks import encode_rle
from samscope.core.paths import PACKAGE
from samscope.models.finetuned import save_finetuned_model
from samscope.models.predictor import find_sam_weights
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.marks import MarkedObject, Marks
from samscope.segmenting.migration import open_folder
from samscope.segmenting.object_identity import match_objects
from support.layouts import HEIGHT, WIDTH, block, noise, save
from support.segmenting import Reviewer, exported, fill_boxes, filled, write_boxes

CLASSES = "cat", "dog", "fox"
CAT, DOG, FOX = (5, 5, 20, 20, "cat"), (40, 5, 20, 20, "dog"), (5, 35, 20, 20, "fox")
DRAWN = filled(42, 8, 9, 9)


@pytest.fixture
def segment(tmp_path, monkeypatch, small_sam_path):
    def segment(boxes, model=small_sam_path, **options):
        write_boxes(boxes, classes=CLASSES)
        return samscope.segment("images", "out", model=model, boxes="boxes.json", **options)

    monkeypatch.setattr(MaskPredictor, "_predict", fill_boxes)
    monkeypatch.chdir(tmp_path)
    return segment


@pytest.fixture
def corrected(segment):
    """Two photos have a cat and a dog each, and the dog of a.png is drawn by hand."""
    for seed, name in enumerate("ab"):
        save(Path(f"images/{name}.png"), noise(seed))
    segment(boxes := {"a.png": [CAT, DOG], "b.png": [CAT, DOG]})
    open_folder(Path("out")).files.save("a.png", 2, encode_rle(DRAWN), "edited")
    segment(boxes)
    return boxes


def checked():
    found = exported("out").items()
    return {key: (kind, mask.sum()) for key, (kind, status, mask) in found if status != "unchecked"}


def swap(first, second):
    Path(first).rename("spare")
    Path(second).rename(first)
    Path("spare").rename(second)


@dataclass(eq=False)
class Photo:
    """A photo's boxes, and the status and mask that the user has given some, even if now gone."""

    boxes: list
    work: dict = field(default_factory=dict)


class User:
    """Corrects objects and rearranges a project at random, and knows what should be exported."""

    # Every photo has its boxes in the same few places, so a mix-up would go unnoticed by position.
    PLACES = tuple((x, y, 12, 12) for x, y in product((2, 24, 46, 68), (4, 34)))

    def __init__(self, seed):
        self.rng, self.photos, self.numbers = np.random.default_rng(seed), {}, count()
        for _ in range(3):
            self.add_photo()

    def pick(self, items):
        return list(items)[self.rng.integers(len(items))]

    def add_photo(self, name=None):
        number = next(self.numbers)
        save(Path("images", name := name or f"{number}.png"), noise(number))
        self.photos[name] = photo = Photo([])
        for _ in range(3):
            self.add_box(photo)

    def replace_photo(self):
        self.add_photo(self.pick(self.photos))

    def add_box(self, photo=None):
        photo = photo or self.pick(self.photos.values())
        if free := [x for x in self.PLACES if x not in [box[:4] for box in photo.boxes]]:
            place = self.pick(free)
            box = (*place, CLASSES[self.PLACES.index(place) % 3])
            photo.boxes.insert(self.rng.integers(len(photo.boxes) + 1), box)

    def remove_box(self):
        if len(boxes := self.pick(self.photos.values()).boxes) > 1:
            boxes.remove(self.pick(boxes))

    def reorder_boxes(self):
        self.rng.shuffle(self.pick(self.photos.values()).boxes)

    def rename_photo(self):
        old, new = self.pick(self.photos), f"{self.pick(['', 'day/'])}{next(self.numbers)}.png"
        Path("images", new).parent.mkdir(exist_ok=True)
        Path("images", old).rename(Path("images", new))
        self.photos[new] = self.photos.pop(old)

    def swap_photos(self):
        first, second = map(str, self.rng.permutation(list(self.photos))[:2])
        swap(f"images/{first}", f"images/{second}")
        self.photos[first], self.photos[second] = self.photos[second], self.photos[first]

    def correct(self):
        """Change one object, on the page or in an image editor."""
        photo = self.photos[name := self.pick(self.photos)]
        number = photo.boxes.index(box := self.pick(photo.boxes)) + 1
        files, status = (
            open_folder(Path("out")).files,
            self.pick(["accepted", "edited", "rejected"]),
        )
        [now] = (each for each in files.read(name).objects if each.number == number)
        mask = filled(box[0] + 1, box[1] + 2, *self.rng.integers(3, 18, size=2))
        if status == "edited" and self.rng.random() < 0.5:
            files.synchronise(name)
            labels = np.array(Image.open(files.path(name)))
            save(files.path(name), np.where(mask, np.uint8(number), labels * (labels != number)))
        else:
            files.save(name, number, now.mask if status == "rejected" else encode_rle(mask), status)
        photo.work[box] = status, mask

    def worked_on(self):
        return {(x, box) for x in self.photos.values() for box in x.boxes if box in x.work}

    def expected(self, is_trimmed):
        """Give each object's class, status and mask."""
        return {
            (name, number): (kind, *photo.work.get((x, y, w, h, kind), ("unchecked", predicted)))
            for name, photo in self.photos.items()
            for number, (x, y, w, h, kind) in enumerate(photo.boxes, 1)
            if (predicted := filled(x, y + is_trimmed, w, h - is_trimmed)).any()
        }


def assert_every_export_has(expected):
    review = pd.read_csv("out/review.csv").set_index(["image", "object"])
    assert {key: (x.category, x.status) for key, x in review.iterrows()} == {
        key: each[:2] for key, each in expected.items()
    }
    kept, coco = {key: x for key, x in expected.items() if x[1] != "rejected"}, exported("out")
    assert coco.keys() == kept.keys()
    for (name, number), (kind, status, mask) in kept.items():
        assert coco[name, number][:2] == (kind, status)
        assert np.array_equal(coco[name, number][2], mask)
        assert np.array_equal(np.array(Image.open(f"out/masks/{name}")) == number, mask)
    for name in {name for name, _ in expected}:
        boxes = [
            (
                key[1],
                kind,
                *np.argwhere(mask).min(axis=0)[::-1],
                *np.argwhere(mask).max(axis=0)[::-1],
            )
            for key, (kind, _, mask) in kept.items()
            if key[0] == name
        ]
        shapes = json.loads(Path("out/labelme", name).with_suffix(".json").read_text())["shapes"]
        assert boxes == [
            (x["group_id"], x["label"], *np.min(x["points"], 0), *np.max(x["points"], 0))
            for x in shapes
        ]
        lines = Path("out/yolo/labels", name).with_suffix(".txt").read_text().splitlines()
        for (_, kind, *box), (number, *shares) in zip(boxes, map(str.split, lines), strict=True):
            points = (np.array(shares, float).reshape(-1, 2) * (WIDTH, HEIGHT)).round()
            assert (CLASSES[int(number)], [*points.min(0), *points.max(0) - 1]) == (kind, box)
        assert Path("out/yolo/images", name).read_bytes() == Path("images", name).read_bytes()


@pytest.mark.parametrize("seed", range(8))
def test_each_correction_stays_with_its_object_or_is_set_aside(segment, capsys, seed):
    user = User(seed)
    moves = [user.add_box, user.remove_box, user.reorder_boxes, user.rename_photo, user.swap_photos]
    moves = [*moves, *moves, user.add_photo, user.replace_photo]
    segment({name: photo.boxes for name, photo in user.photos.items()}, format="yolo,labelme")
    for _ in range(5):
        for _ in range(3):
            user.correct()
        before = user.worked_on()
        capsys.readouterr()
        for _ in range(4):
            user.pick(moves)()
        threshold = user.pick([None, 0.6])
        segment({name: photo.boxes for name, photo in user.photos.items()}, threshold=threshold)
        assert_every_export_has(user.expected(is_trimmed=threshold is not None))
        assert "Your work" in capsys.readouterr().err or not before - user.worked_on()


def test_a_correction_whose_box_is_deleted_is_set_aside_until_that_returns(
    segment, corrected, capsys
):
    result = segment(corrected | {"a.png": [CAT]})
    assert checked() == {} and ("a.png", 1) in exported("out")
    assert (
        "object 2 (dog, edited)" in capsys.readouterr().err and "lost its box" in result["summary"]
    )
    assert np.array_equal(np.array(Image.open("out/set_aside/masks/a.1.png")) == 2, DRAWN)
    segment(corrected | {"a.png": [CAT, (*DOG[:4], "fox")]})
    assert checked() == {}
    segment(corrected | {"a.png": [DOG, CAT]})
    assert checked() == {("a.png", 1): ("dog", DRAWN.sum())}


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([CAT, (40.4, 4.6, 20, 20, "dog")], {("a.png", 2): ("dog", 81)}),
        ([CAT, (*DOG[:4], "fox")], {("a.png", 2): ("fox", 81)}),
        ([(*DOG[:4], "fox"), DOG], {("a.png", 2): ("dog", 81)}),
        ([(*DOG[:4], "fox"), (*DOG[:4], "cat")], {}),
        ([CAT, (43, 5, 20, 20, "dog")], {}),
    ],
    ids=["rounded", "another class", "two classes in one box", "ambiguous", "moved"],
)
def test_a_box_is_the_same_only_where_that_is_plain(segment, corrected, boxes, expected):
    segment(corrected | {"a.png": boxes})
    assert checked() == expected


@pytest.mark.parametrize("folders", [["images"], ["images", "out/masks"]])
def test_swapped_names_swap_the_masks_and_run_no_model(segment, corrected, monkeypatch, folders):
    monkeypatch.delattr(MaskPredictor, "_predict")
    for folder in folders:
        swap(f"{folder}/a.png", f"{folder}/b.png")
    segment(corrected)
    assert checked() == {("b.png", 2): ("dog", 81)} and not Path("out/set_aside").exists()
    for folder in folders:
        Path(folder, "b.png").rename(f"{folder}/c.png")
    assert segment({"a.png": [CAT, DOG], "c.png": [CAT, DOG]})["skipped"].empty
    assert checked() == {("c.png", 2): ("dog", 81)}


def test_review_exports_no_mask_for_a_photo_that_was_swapped_since(corrected, capsys):
    swap("images/a.png", "images/b.png")
    assert open_folder(Path("out")).export().review.empty and exported("out") == {}
    assert "a.png has changed since its masks were made" in capsys.readouterr().err


def test_a_photo_is_the_same_with_new_tags_and_its_work_returns_with_it(segment, corrected):
    (tags := PngImagePlugin.PngInfo()).add_text("Author", "me")
    for seed, expected in ((0, 1), (7, 0), (0, 1)):
        save(Path("images/a.png"), noise(seed), pnginfo=tags)
        segment(corrected)
        assert len(checked()) == expected


def test_a_kill_at_any_step_of_a_rearrangement_loses_nothing(segment, corrected, monkeypatch):
    swap("images/a.png", "images/b.png")
    shutil.copytree("out", "before")
    boxes, move = {"a.png": [CAT, DOG], "b.png": [DOG, FOX, CAT]}, Path.replace
    for allowed in count():
        steps = count()

        def move_or_die(source, target, steps=steps, allowed=allowed):
            if Path(target).parts[1] in ("masks", "marks") and next(steps) == allowed:
                raise KeyboardInterrupt
            return move(source, target)

        shutil.rmtree("out")
        shutil.copytree("before", "out")
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", move_or_die)
            try:
                segment(boxes)
                break
            except KeyboardInterrupt:
                pass
        segment(boxes)
        assert checked() == {("b.png", 1): ("dog", 81)}, allowed
    assert allowed > 10


def test_a_new_threshold_reaches_the_unchecked_neighbours(segment, corrected):
    segment(corrected, threshold=0.7)
    assert exported("out")["a.png", 1][2].sum() == 19 * 20
    assert checked() == {("a.png", 2): ("dog", 81)}


def test_masks_and_marks_are_all_that_review_export_and_segment_need(
    segment, corrected, monkeypatch
):
    before = Path("out/coco.json").read_bytes()
    monkeypatch.delattr(MaskPredictor, "_predict")
    for run in (lambda: open_folder(Path("out")).export(), lambda: segment(corrected)):
        for path in [x for x in Path("out").iterdir() if x.name not in ("masks", "marks")]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        assert Reviewer("out").queue.progress()["counts"]["edited"] == 1
        run()
        assert Path("out/coco.json").read_bytes() == before


def test_a_model_may_be_deleted_or_tuned_again_into_its_file(segment, small_sam_path):
    def tune(name, prompt):
        save_finetuned_model(Path(name), {}, find_sam_weights(str(small_sam_path)), prompt, {})

    save(Path("images/a.png"), noise())
    tune("model", "box")
    segment(boxes := {"a.png": [CAT, DOG]}, "model")
    Path("model").unlink()
    reviewer = Reviewer("out")
    assert [reviewer.change(n, "accept")["status"] for n in (0, 1)] == ["accepted"] * 2
    assert [each.objects for each in reviewer.folder.checked_records("box")] == [["1", "2"]]
    for name in ("model", "other"):
        tune(name, "none")
    with pytest.raises(ValueError, match="from another --model"):
        segment(boxes, "other")
    assert list(segment(boxes, "model")["review"]["status"]) == ["accepted"] * 2


def test_objects_with_no_box_are_known_by_their_class_and_pixels():
    def found(number, kind, left):
        return MarkedObject(number, encode_rle(block(5, left, 9, 9)), class_name=kind)

    earlier = [
        found(1, "cell", 0),
        found(2, "cell", 20),
        found(3, "road", 40),
        found(4, "cell", 60),
    ]
    now = [found(1, "road", 70), found(2, "cell", 21), found(3, "cell", 1), found(4, "cell", 40)]
    matches = match_objects(Marks((HEIGHT, WIDTH), earlier), now)
    assert {number: each.number for number, each in matches.items()} == {1: 3, 2: 2, 3: 1}
    renamed = replace(now[0], class_name="street")
    assert match_objects(Marks((HEIGHT, WIDTH), earlier[2:3]), [renamed]) == {1: earlier[2]}


def test_an_edit_to_the_predicting_code_changes_only_unchecked_masks(tmp_path, small_sam_path):
    images, out, boxes = tmp_path / "images", tmp_path / "out", tmp_path / "boxes.json"
    for seed, name in enumerate(names := ["a.png", "b.png"]):
        save(images / name, noise(seed))
    write_boxes({names[0]: [CAT, DOG, FOX], names[1]: [CAT]}, boxes, CLASSES)
    samscope.segment(images, out, model=small_sam_path, boxes=boxes, precision="fp32")
    reviewer = Reviewer(out)
    reviewer.change(reviewer.position("a.png", 1), "accept")
    reviewer.folder.files.save("a.png", 2, encode_rle(DRAWN), "edited")
    reviewer.folder.export()
    before = exported(out)

    ignored = shutil.ignore_patterns("__pycache__")
    source = shutil.copytree(PACKAGE, tmp_path / "edited/samscope", ignore=ignored)
    text = (path := source / "segmenting/inference.py").read_text()
    path.write_text(edited := text.replace("_part(masks[output],", "_part(~masks[output],"))
    command = [
        sys.executable,
        "-c",
        "from samscope.cli.main import main; main()",
        "segment",
        images,
    ]
    flags = ["--out", out, "--model", small_sam_path, "--boxes", boxes, "--precision", "fp32"]
    subprocess.run([*command, *flags], env=os.environ | {"PYTHONPATH": source.parent}, check=True)
    assert edited != text and (after := exported(out)).keys() == before.keys() and len(after) == 4
    for key, (_, status, mask) in before.items():
        assert after[key][1] == status
        assert np.array_equal(after[key][2], ~mask if status == "unchecked" else mask)
