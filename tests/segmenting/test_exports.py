"""Each export of `segment`, as readers that aren't ours read it back."""

import json
import shutil

import numpy as np
import pytest
import rasterio
import supervision
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage

import samscope
from samscope.core.masks import encode_rle
from samscope.segmenting.inference import MaskPredictor
from support.layouts import noise, save

SHAPE = 200, 300
RADIUS = np.hypot(*np.ogrid[-100:100, -90:210])
RING, BARS = (RADIUS > 30) & (RADIUS < 70), np.zeros(SHAPE, bool)
BARS[20:80, 200:290] = BARS[120:190, 210:280] = True
NAMES = ["unused", "nut: M6", "bolt"]


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture
def segment(tmp_path, monkeypatch, small_sam_path):
    """The first box gets a ring, and the second two bars."""

    def draw(_, record, prompts):
        for index, mask in zip(range(len(prompts)), (RING, BARS), strict=False):
            figures = {"area": int(mask.sum()), "predicted_iou": 0.9, "risk": 0.25}
            yield index, {"mask": encode_rle(mask), **figures}

    monkeypatch.setattr(MaskPredictor, "_predict", draw)
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "images/a.png", noise(shape=SHAPE))
    (tmp_path / "boxes").mkdir()
    (tmp_path / "boxes/a.txt").write_text("2 0.3 0.5 0.5 0.7\n1 0.8 0.5 0.3 0.8")
    (tmp_path / "boxes/classes.txt").write_text("\n".join(NAMES))
    return lambda **options: samscope.segment(
        "images", "out", model=small_sam_path, boxes="boxes", **options
    )


def test_pycocotools_reads_coco_whose_ids_start_at_1(segment):
    segment()
    coco = COCO("out/coco.json")
    assert {key: each["name"] for key, each in coco.cats.items()} == dict(enumerate(NAMES, 1))
    for record, mask, name in zip(coco.anns.values(), (RING, BARS), NAMES[:0:-1], strict=True):
        assert np.array_equal(coco.annToMask(record), mask)
        assert coco.cats[record["category_id"]]["name"] == name


def test_supervision_reads_yolo_with_its_own_numbers_and_the_hole(segment):
    summary = segment(format="yolo")["summary"]
    data = supervision.DetectionDataset.from_yolo(
        "out/yolo/images", "out/yolo/labels", "out/yolo/data.yaml"
    )
    [(_, photo, found)] = data
    assert data.classes == NAMES and found.class_id.tolist() == [2, 1] and photo.shape[:2] == SHAPE
    # It paints the outline's own pixels too, which pycocotools and our reader don't.
    assert iou(found.mask[0], RING) > 0.95 and iou(found.mask[1], BARS) > 0.95
    [item] = samscope.read_dataset("out/yolo", "out/yolo")
    lowest = min(iou(item.masks["1"], RING), iou(item.masks["2"], BARS))
    assert lowest >= 0.98 and f"The lowest is {lowest:.3f}" in summary


def test_supervision_reads_labelme(segment):
    segment(format=["labelme"])
    [(_, _, found)] = data = supervision.DetectionDataset.from_labelme("images", "out/labelme")
    names = np.array(data.classes)[found.class_id]
    for name, mask in (("bolt", RING), ("nut: M6", BARS)):
        assert iou(found.mask[names == name].any(axis=0), mask) >= 0.98
    with open("out/labelme/a.json") as file:  # noqa: PTH123
        assert json.load(file)["imagePath"] == "../../images/a.png"


@pytest.mark.parametrize("seed", range(3))
def test_thin_and_ragged_masks_come_back_from_both_formats(segment, tmp_path, seed):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 4)
    lines = np.abs(smooth) < 0.012
    segment(format="yolo,labelme")
    save(tmp_path / "out/masks/a.png", lines.astype(np.uint8))
    segment()  # It remembers the formats, and the edit reaches them.
    for images, labels in (("out/yolo", "out/yolo"), ("images", "out/labelme")):
        [item] = samscope.read_dataset(images, labels)
        [mask] = item.masks.values()
        assert iou(mask, lines) > 0.95 and list(item.categories.values()) == ["bolt"]


def test_an_edited_export_is_set_aside_and_one_of_a_gone_photo_removed(segment, tmp_path):
    for folder, name in (("images", "a.png"), ("boxes", "a.txt")):
        shutil.copy(path := tmp_path / folder / name, path.with_stem("b"))
    segment(format="yolo,labelme")
    (tmp_path / "out/labelme/a.json").write_text("mine")
    (tmp_path / "images/b.png").unlink()
    segment()
    assert (tmp_path / "out/set_aside/labelme/a.1.json").read_text() == "mine"
    assert [path.name for path in (tmp_path / "out").rglob("b.*")] == ["b.png"]


def test_a_geotiffs_mask_keeps_its_place(segment, tmp_path):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 4e5, 0, -0.5, 52e5)}
    (tmp_path / "images/a.png").unlink()
    with rasterio.open(
        "images/a.tif", "w", "GTiff", *SHAPE[::-1], 3, dtype="uint8", **place
    ) as file:
        file.write(noise(shape=SHAPE).transpose(2, 0, 1))
    segment()
    with rasterio.open("out/geotiff/a.tif") as file:
        assert {"crs": file.crs.to_string(), "transform": file.transform} == place
        assert np.array_equal(file.read(1), np.array(Image.open("out/masks/a.png")))


def test_class_name_names_the_objects_that_have_no_class(segment, tmp_path, small_sam_path):
    save(tmp_path / "plain/a.png", RING.astype(np.uint8) * 255)
    result = samscope.segment("images", "x", model=small_sam_path, boxes="plain", class_name="road")
    assert list(result["review"]["category"]) == ["road"]
