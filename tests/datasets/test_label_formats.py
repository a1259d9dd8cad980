"""COCO, YOLO and labelme as their tools write them, and the pairing of files by name."""

import json
import unicodedata

import numpy as np
import pytest

import samscope
from samscope.core.masks import bounding_box, encode_rle
from samscope.datasets.unlabelled import check_against, list_unlabelled
from support.encodings import labelme_mask
from support.layouts import HEIGHT, WIDTH, block, corner, grey, noise, save, square, write_coco


def read(images, masks, **flags):
    data = samscope.read_dataset(images, masks, **flags)
    found = {
        item.name: [(item.categories[name], int(mask.sum())) for name, mask in item.masks.items()]
        for item in data
    }
    return found, " | ".join(data.skipped["reason"])


@pytest.mark.parametrize("names", ["names: [cat, 'no']", "names:\n  0: cat\n  1: no"])
def test_yolo_with_its_class_names(tmp_path, names):
    outline = " ".join(map(str, np.divide(square(9, 6, 30), [WIDTH, HEIGHT] * 4)))
    (labels := tmp_path / "labels/train").mkdir(parents=True)
    lines = {
        "a": f"1 {outline}\r\n\r\n0 {outline} 0.93\r\n0 0.5 0.5 0.1 0.1 0.9 1",
        "b": "",
        "c": "0 9 6 39 6 39 36",
    }
    for name, text in lines.items():
        save(tmp_path / f"images/train/{name}.jpg", noise())
        (labels / f"{name}.txt").write_text(text)
    (tmp_path / "data.yaml").write_text(names)
    found, skipped = read(tmp_path / "images/train", labels)
    assert found == {"a.jpg": [("no", 900), ("cat", 900)]}
    assert "a box but no mask" in skipped and "aren't shares" in skipped


def boxes_of(images, labels):
    """Give what `segment` takes from the labels: each object's class and corners, or a reason."""
    batch = list_unlabelled(images, labels, images / "out")

    def describe(box):
        try:
            return box.category, batch.categories[box.category], box.corners((HEIGHT, WIDTH))
        except ValueError as error:
            return str(error)

    return {image.name: list(map(describe, image.boxes)) for image in batch.images}


@pytest.mark.parametrize(
    ("line", "is_polygon", "corners"),
    [
        ("0.2 0.2 1.02 0.2 0.5 1.0", True, [18, 12, 89, 59]),
        ("0.2 0.2 0.8 0.2 0.5 1.02", True, [18, 12, 71, 59]),
        ("0.1 0.1 0.5 0.1 0.3 0.5", True, [9, 6, 44, 29]),
        ("0.1 0.1 0.5 0.1 0.3 0.5 17", True, [9, 6, 44, 29]),
        ("0.6 0.5 0.9 0.5 0.9 1 0.6 1", True, [54, 30, 80, 59]),
        ("0.5 0.5 0.2 0.2", False, [36, 24, 53, 35]),
        ("0.5 0.5 0.2 0.2 0.9", False, [36, 24, 53, 35]),
        ("0.5 0.5 0.2 0.2 0.9 1", False, [36, 24, 53, 35]),
        ("0.5 0.5 0.2 0.2 0.9 17", False, [36, 24, 53, 35]),
        ("0.5 0.5 0.2 0.2 0.4 0.4 2", False, [36, 24, 53, 35]),
        ("0.5 0.5 0.2 0.2 0.4 0.4 2 0.5 0.5 0", False, [36, 24, 53, 35]),
        ("40 30 10 10", False, "aren't shares"),
        ("0.1 0.1 0.5 0.1 1.7 0.5", False, "aren't shares"),
        ("0.5 0.5", False, "too few numbers"),
    ],
)
def test_a_yolo_line_means_the_same_to_audit_and_segment(tmp_path, line, is_polygon, corners):
    save(tmp_path / "a.png", noise())
    (tmp_path / "a.txt").write_text(f"0 {line}")
    [box] = boxes_of(tmp_path, tmp_path)["a.png"]
    data = samscope.read_dataset(tmp_path, tmp_path)
    masks, skipped = [item.masks["1"] for item in data], " ".join(data.skipped["reason"])
    if isinstance(corners, str):
        assert corners in box and corners in skipped and not masks
    elif is_polygon:
        assert box == (0, "0", corners)
        # A sharp tip covers no pixel's centre.
        assert bounding_box(masks[0]) == pytest.approx(corners, abs=1)
    else:
        assert box == (0, "0", corners) and "a box but no mask" in skipped and not masks


def test_coco_gives_boxes_masks_or_both(tmp_path):
    save(tmp_path / "a.png", noise())
    annotations = [
        {"bbox": [-5, 10, 200, 0.5], "segmentation": [square(5, 5, 10)]},
        {"bbox": [9, 6, 27, 18], "category_id": 13},
        {},
        {"segmentation": {"size": [HEIGHT, WIDTH], "counts": encode_rle(block())}},
        {"bbox": [1, 1, float("nan"), 5]},
        {"bbox": [1, 1, 5]},
    ]
    write_coco(path := tmp_path / "a.json", ["a.png"], annotations)
    assert boxes_of(tmp_path, path)["a.png"] == [
        (1, "animal", [0, 10, 89, 10]),
        (13, "stop sign", [9, 6, 35, 23]),
        "it has no box and no mask",
        (1, "animal", [20, 10, 49, 29]),
        "its box is empty, or lies outside the image",
        "it has no box of four numbers",
    ]
    found, skipped = read(tmp_path, path)
    assert found == {"a.png": [("animal", 100), ("animal", 600)]} and "a box but no mask" in skipped


def test_boxes_keep_the_keys_under_which_earlier_runs_cached_their_masks(tmp_path):
    save(tmp_path / "im/a.png", noise())
    save(tmp_path / "yolo/a.png", noise())  # A copy of the photo is no mask.
    (tmp_path / "yolo/a.txt").write_text("3 0.5 0.5 0.25 0.25 0.9")
    write_coco(tmp_path / "a.json", ["a.png"], [{"bbox": [9, 6, 27.5, 18], "category_id": 13}])
    keys = {
        "yolo": "[[[[0.5, 0.5, 0.25, 0.25, 0.9], 3, true]], null]",
        "a.json": "[[[[9, 6, 27.5, 18], 13, false]], [60, 90]]",
    }
    for labels, key in keys.items():
        [image] = list_unlabelled(tmp_path / "im", tmp_path / labels, tmp_path / "out").images
        assert json.dumps([image.boxes, image.shape]) == key


@pytest.mark.parametrize("masks", ["masks", "."])
def test_mask_images_give_the_boxes_around_their_objects(tmp_path, masks):
    for name in ("a", "b", "out/masks/a"):
        save(tmp_path / f"{name}.png", noise())
    save(tmp_path / masks / "a_mask.png", (2 * block() + block(40, 5, 8, 8)).astype(np.uint8))
    save(tmp_path / masks / "b_mask.png", grey(corner(3)))
    (tmp_path / "classes.txt").write_text("wire\nplug")
    assert boxes_of(tmp_path, tmp_path / masks) == {
        "a.png": [(1, "wire", [5, 40, 12, 47]), (2, "plug", [20, 10, 49, 29])],
        "b.png": [(3, "object", [25, 5, 64, 44])],
    }
    batch = list_unlabelled(tmp_path, tmp_path / masks, tmp_path / "out")
    assert not batch.left_out
    with pytest.raises(ValueError, match="for 90x60 pixels, but it has 60x90"):
        check_against(batch.images[0], (WIDTH, HEIGHT))
    save(tmp_path / masks / "b_mask.png", grey(block()) + block(40, 5, 8, 8))
    with pytest.raises(ValueError, match="unclear which values of b_mask.png are objects"):
        boxes_of(tmp_path, tmp_path / masks)


def test_labelme_beside_its_photos(tmp_path):
    shapes = [
        {"label": "cat", "points": [[5, 5], [14, 5], [14, 14], [5, 14]], "group_id": 1},
        {"label": "cat", "points": [[29, 9], [20, 5]], "shape_type": "rectangle", "group_id": 1},
        {"label": "_background_", "points": [[6, 6], [7, 7]], "shape_type": "rectangle"},
        {"label": "ball", "points": [[60, 30], [60, 40]], "shape_type": "circle", "group_id": None},
        {"label": "brush", **labelme_mask(np.eye(4, dtype=bool)), "points": [[3, 50], [6, 53]]},
        {"label": "edge", "points": [[0, 0], [9, 9]], "shape_type": "line"},
        {"label": "__ignore__", "points": [[80, 0], [89, 1]], "shape_type": "rectangle"},
    ]
    save(tmp_path / "a.jpg", noise())
    (tmp_path / "a.json").write_text(
        json.dumps({"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH})
    )
    (tmp_path / "a.txt").write_text("A caption.")
    found, skipped = read(tmp_path, tmp_path)
    assert found == {
        "a.jpg": [("cat", 146), ("ball", pytest.approx(np.pi * 10.5**2, rel=0.03)), ("brush", 4)]
    }
    assert "a line of 2 points encloses nothing" in skipped
    [item] = samscope.read_dataset(tmp_path, tmp_path)
    assert item.void.sum() == 20 and item.masks["5"][53, 6]
    assert boxes_of(tmp_path, tmp_path)["a.jpg"] == [
        (3, "cat", [5, 5, 29, 14]),
        (1, "ball", [50, 20, 70, 40]),
        (2, "brush", [3, 50, 6, 53]),
        "a line of 2 points encloses nothing",
    ]


def test_a_crowd_is_skipped_with_the_flag_that_reads_it(tmp_path):
    save(tmp_path / "a.png", noise())
    points = np.reshape(square(5, 5, 10), (4, 2)).tolist()
    write_coco(
        path := tmp_path / "a.json",
        ["a.png"],
        [{"segmentation": points}, {"segmentation": [points], "iscrowd": True, "category_id": 13}],
    )
    found, skipped = read(tmp_path, path)
    assert found == {"a.png": [("animal", 100)]} and "--include-crowds" in skipped
    assert read(tmp_path, path, include_crowds=True, categories=["stop sign"])[0] == {
        "a.png": [("stop sign", 100)]
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("/srv/export/val/a.png", "val/a.png"),
        ("D:\\set\\train\\a.png", "train/a.png"),
        ("http://localhost:8080/data/upload/3/0a1b2c3d-b.png", "b.png"),
        ("images/my%20photo.png", "my photo.png"),
        (unicodedata.normalize("NFD", "café.png"), "café.png"),
        ("a.png", None),
        ("test/a.png", None),
    ],
)
def test_a_tools_own_path_finds_the_photo_unless_it_could_mean_another(tmp_path, written, meant):
    for name in ("train/a.png", "val/a.png", "b.png", "my photo.png", "café.png", "z.png"):
        save(tmp_path / name, noise())
    outlines = [{"segmentation": square(5, 5, 10), "image_id": number} for number in (0, 1)]
    write_coco(tmp_path / "set.json", [written, "z.png"], outlines)
    assert set(read(tmp_path, tmp_path / "set.json")[0]) == {meant, "z.png"} - {None}


@pytest.mark.parametrize(
    ("photo", "masks", "flags"),
    [
        ("x_img.tif", ["x_cp_masks.png"], {}),
        ("im/x_0000.png", ["gt/x.png"], {}),
        ("im/x.jpg", ["gt/x.jpg_mask.png"], {}),
        ("im/x.jpg", ["gt/x/cat.png", "gt/x/dog.png"], {}),
        ("im/21_test.tif", ["gt/21_manual1.gif"], {"image_names": "{id}_test.tif"}),
        (
            "im/img_7.png",
            ["gt/mask_7.png"],
            {"image_names": "img_{id}.png", "mask_names": "MASK_{id}.png"},
        ),
        (
            "x/images/x.png",
            ["x/masks/1.png", "x/masks/2.png"],
            {"image_names": "{id}/images/{id}.png", "mask_names": "{id}/masks/*.png"},
        ),
        ("x_1.png", ["x_1-cat_a.png", "x_1-dog-b.png"], {"mask_names": "{id}-*.png"}),
        ("face_mask_01.jpg", ["face_mask_01_mask.png"], {}),
        ("x (a).png", ["x.png"], {"image_names": "{id} (a).png"}),
    ],
)
def test_files_are_paired(tmp_path, photo, masks, flags):
    save(tmp_path / photo, noise())
    for number, name in enumerate(masks):
        save(tmp_path / name, grey(block(left=40 * number)))
    folders = [tmp_path / "im", tmp_path / "gt"] if photo.startswith("im/") else [tmp_path] * 2
    assert read(*folders, **flags) == ({photo.removeprefix("im/"): [("", 600)] * len(masks)}, "")


def test_the_union_of_an_images_masks_is_no_further_object(tmp_path):
    save(tmp_path / "a.jpg", noise())
    for name, mask in {"0": block(), "1": corner(3), "all": block() | corner(3)}.items():
        save(tmp_path / f"a_mask_{name}.png", grey(mask))
    found, skipped = read(tmp_path, tmp_path, mask_names="{id}_mask_*.png")
    assert len(found["a.jpg"]) == 2 and "union" in skipped


@pytest.mark.parametrize(
    ("masks", "flags", "message"),
    [
        ("gt", {}, "a.mat: it isn't a mask: samscope reads .*png.*labelme.*YOLO.*COCO"),
        ("gt/a.mat", {}, "isn't a COCO annotation file.*YOLO"),
        ("gt/a.mat", {"void": 3}, "--void.* is for a folder"),
        ("gt", {"mask_names": "*.mat"}, "--mask-names.* must hold {id}"),
        ("gt", {"void": "grey"}, "--void.* must be a value"),
        ("gt", {"bands": [1, 2]}, "one band or three"),
        ("other", {}, "b.png: no image has its name.*--image-names"),
    ],
)
def test_what_cannot_be_read_is_explained(tmp_path, masks, flags, message):
    save(tmp_path / "im/a.jpg", noise())
    save(tmp_path / "other/b.png", grey(block()))
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/a.mat").write_bytes(b"MATLAB 5.0")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "im", tmp_path / masks, **flags)


BOX = [36, 24, 53, 35]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,0.5,0.5,0.2,0.2", BOX),
        ("0, 0.5, 0.5, 0.2, 0.2", BOX),
        ("0 0,5 0,5 0,2 0,2", BOX),
        ("0 0.4 0.4 0.6 0.4 0.6 0.6 0.4 0.6 0.93 7", BOX),
        ("0 0.4 0.4 0.6 0.4 0.6 0.6 0.4 0.6 0.93 1\n0 0.1 0.1 0.1 0.1 0.9 2", BOX),
        ("0 0.4 0.4 0.6 0.4 0.6 0.6 0.4 0.6 0.93 1", "or a confidence and a track's id"),
        ("0 0.4 0.4 0.6 0.4 0.6 0.6 0.4 1.0", [36, 24, 53, 59]),
        ("0 0.4 0.4 0.6 0.6 0.5 1.000000", [36, 24, 53, 59]),
        ("0 0.5 0.5 0.2 0.2 0.45 0.45 1 0.55 0.5 1 0.5 0.55 1", BOX),
        ("0 0.5 0.5 0.2 0.2 0.45 0.55 0.55 0.55 0.45 0.42", "a box with keypoints"),
    ],
)
def test_yolo_lines_that_are_more_than_a_box_or_a_polygon(tmp_path, text, expected):
    save(tmp_path / "a.png", noise())
    (tmp_path / "a.txt").write_text(text)
    box = boxes_of(tmp_path, tmp_path)["a.png"][0]
    assert expected in box if isinstance(expected, str) else box[2] == expected


@pytest.mark.parametrize(
    ("file", "text"),
    [("obj.names", "nut\nbolt"), ("hands.yml", "kpt_shape: [2, 2]\nnames: [nut, bolt]"), ("", "")],
)
def test_yolo_folders_pair_at_any_depth_and_find_their_names(tmp_path, capsys, file, text):
    for split in ("train/images/deep", "images/val"):
        save(tmp_path / split / "a.png", noise())
        (labels := tmp_path / split.replace("images", "labels")).mkdir(parents=True)
        keypoints = " 0.45 0.45 0.55 0.5" * ("kpt" in text)
        (labels / "a.txt").write_text(f"1 0.5 0.5 0.2 0.2{keypoints}")
    if file:
        (tmp_path / file).write_text(text)
    assert list(boxes_of(tmp_path, tmp_path).values()) == [[(1, "bolt" if file else "1", BOX)]] * 2
    assert ("go by number" in capsys.readouterr().err) == (not file)


def test_voc_xml_gives_its_objects_but_not_their_parts(tmp_path):
    save(tmp_path / "a.png", noise())
    box = "<bndbox><xmin>37</xmin><ymin>25.0</ymin><xmax>54</xmax><ymax>36</ymax></bndbox>"
    objects = f"<object><name> cat </name><part><name>ear</name>{box}</part>{box}</object><object/>"
    (tmp_path / "a.xml").write_text(f"<annotation>{objects}</annotation>", encoding="utf-16")
    assert boxes_of(tmp_path, tmp_path)["a.png"] == [
        (1, "cat", BOX),
        "it has no box of four numbers",
    ]


def test_a_detectors_results_and_a_rotated_box(tmp_path):
    for name in ("000042.jpg", "b.png"):
        save(tmp_path / name, noise())
    results = [
        {"image_id": 42, "category_id": 3, "bbox": [36, 24, 18, 12], "score": 0.9},
        {
            "image_id": "b",
            "category_id": 3,
            "bbox": [39, 21, 12, 18],
            "attributes": {"rotation": 90},
        },
    ]
    (path := tmp_path / "results.json").write_text(json.dumps(results))
    assert boxes_of(tmp_path, path) == {"000042.jpg": [(3, "3", BOX)], "b.png": [(3, "3", BOX)]}


@pytest.mark.parametrize("count", [6, 255])
def test_values_that_number_an_images_objects_are_ids_and_not_classes(tmp_path, count):
    ids = np.pad(np.arange(1, count + 1), (0, 15 * 22 - count)).reshape(15, 22)
    labels = np.pad(np.kron(ids, np.pad(np.ones((3, 3), int), (0, 1))), ((0, 0), (0, 2)))
    save(tmp_path / "images/a.png", noise())
    save(tmp_path / "masks/a.png", labels.astype(np.uint8))
    assert read(tmp_path / "images", tmp_path / "masks")[0] == {"a.png": [("", 9)] * count}
    assert read(tmp_path / "images", tmp_path / "masks", categories=[2])[0] == {"a.png": [("2", 9)]}
