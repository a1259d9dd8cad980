"""Each export of `segment`, as readers that aren't ours read it back."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import supervision
import tifffile
import yaml
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage

import samscope
from samscope.core.masks import encode_rle
from samscope.segmenting.inference import MaskPredictor
from samscope.segmenting.migration import open_folder
from support.layouts import noise, save
from support.segmenting import write_boxes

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
    assert {path.parent.name for path in (tmp_path / "out").rglob("b.*")} == {"masks", "marks"}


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


def add_photo(name, seed):
    save(Path("images", name), noise(seed, SHAPE))
    (boxes := Path("boxes", name).with_suffix(".txt")).parent.mkdir(parents=True, exist_ok=True)
    boxes.write_text("1 0.3 0.5 0.5 0.7")


def yolo_splits():
    """Give each split's photos, each of which must have labels where Ultralytics looks for them."""
    content, splits = yaml.safe_load(Path("out/yolo/data.yaml").read_text()), {}
    for split in content.keys() - {"names"}:
        lines = Path("out/yolo", content[split]).read_text().splitlines()
        splits[split] = {line.removeprefix("./images/") for line in lines}
        for photo in (f"out/yolo/{line.removeprefix('./')}" for line in lines):
            labels = Path("/labels/".join(photo.rsplit("/images/", 1))).with_suffix(".txt")
            assert Path(photo).is_file() and labels.read_text()
    return splits


def test_yolo_keeps_the_users_split_and_its_labels_can_be_found(segment):
    for seed, name in enumerate(["train/images/b.jpg", "valid/images/c.jpg", "test/d.png"], 1):
        add_photo(name, seed)
    segment(format="yolo")
    expected = {"train": {"a.png", "train/b.jpg"}, "val": {"valid/c.jpg"}, "test": {"test/d.png"}}
    assert yolo_splits() == expected


def test_yolo_gets_a_split_in_which_copies_stay_together(segment):
    for number in range(18):
        add_photo(f"{number}.png", 1 + number // 2)
    segment(format="yolo")
    train, val = (yolo_splits()[split] for split in ("train", "val"))
    assert train.isdisjoint(val) and len(train | val) == 19 and len(val) in (3, 4)
    assert all((f"{n}.png" in val) == (f"{n + 1}.png" in val) for n in range(0, 18, 2))


def test_writing_to_an_export_reaches_no_photo_and_the_users_links_stay(segment, tmp_path):
    add_photo("b.jpg", 1)
    photos = {path: path.read_bytes() for path in Path("images").iterdir()}
    segment(format="yolo,labelme")
    assert Path("out/yolo/images/b.jpg").read_bytes() == photos[Path("images/b.jpg")]
    for path in Path("out/yolo/images").iterdir():
        path.write_bytes(b"saved again in place")
    (mine := Path("out/yolo/images/mine.png")).symlink_to(save(tmp_path / "mine.png", noise()))
    segment()
    assert mine.is_symlink() and not Path("out/set_aside").exists()
    shutil.rmtree("out/yolo/images")
    Path("out/yolo/images").symlink_to(tmp_path / "images")
    segment()
    assert photos == {path: path.read_bytes() for path in Path("images").iterdir()}
    assert Path("out/set_aside/yolo/images.1").is_symlink()
    assert not Path("out/yolo/images").is_symlink()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_yolo_gets_a_12_bit_photo_as_the_model_sees_it(segment, name):
    Path("images/a.png").unlink()
    save(Path("images", name), noise(shape=SHAPE)[..., 0].astype(np.uint16) * 16)
    segment(format="yolo")
    seen = open_folder(Path("out")).settings.read_photo(Path("images", name))
    assert np.array_equal(Image.open("out/yolo/images/a.png"), seen) and seen.mean() > 100


def test_coco_has_no_class_0_and_no_empty_mask(segment, small_sam_path):
    write_boxes({"a.png": [(1, 1, 9, 9, "x"), (5, 5, 9, 9, "y")]}, classes="xy", first_id=0)
    samscope.segment("images", "out", model=small_sam_path, boxes="boxes.json")
    (folder := open_folder(Path("out"))).files.save(
        "a.png", 2, encode_rle(RING & False), "unchecked"
    )
    assert len(folder.export().review) == 2
    coco = COCO("out/coco.json")
    assert {key: each["name"] for key, each in coco.cats.items()} == {1: "x", 2: "y"}
    assert [each["category_id"] for each in coco.anns.values()] == [1]


GAUSS_KRUEGER = rasterio.CRS.from_proj4("+proj=tmerc +lon_0=9.5 +x_0=3500000 +ellps=bessel")
TURNED = rasterio.Affine(0.5, 0.1, 35e5, 0.2, -0.5, 52e5)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_crs_keeps_a_name_that_is_not_ascii(segment, encoding):
    Path("images/a.png").unlink()
    name = "Gauß-Krüger|".encode(encoding)
    keys = 1, 1, 0, 3, 1024, 0, 1, 1, 1026, 34737, len(name), 0, 3072, 0, 1, 31467
    tags = [(33550, 12, 3, (1, 1, 0)), (33922, 12, 6, (0, 0, 0, 35e5, 52e5, 0))]
    tags += [(34735, 3, len(keys), keys), (34737, 2, 0, name)]
    tifffile.imwrite("images/a.tif", noise(shape=SHAPE), extratags=tags)
    segment()
    assert name in Path("out/geotiff/a.tif").read_bytes()
    with rasterio.open("images/a.tif") as photo, rasterio.open("out/geotiff/a.tif") as mask:
        assert mask.transform == photo.transform != rasterio.Affine.identity()


@pytest.mark.parametrize("sidecar", ["a.pgw", "a.wld", "a.png.aux.xml"])
def test_a_world_file_places_the_mask(segment, sidecar):
    if sidecar.endswith("xml"):
        place = {"crs": GAUSS_KRUEGER, "transform": TURNED, "dtype": "uint8"}
        with rasterio.open("images/a.png", "w", "PNG", *SHAPE[::-1], 3, **place) as file:
            file.write(noise(shape=SHAPE).transpose(2, 0, 1))
    else:
        numbers = TURNED.a, TURNED.d, TURNED.b, TURNED.e, *rasterio.transform.xy(TURNED, 0, 0)
        Path("images", sidecar).write_text("\r\n".join(map(str, numbers)))
        Path("images/a.prj").write_text(GAUSS_KRUEGER.to_wkt())
    assert segment()["skipped"].empty
    with rasterio.open("images/a.png") as photo, rasterio.open("out/geotiff/a.tif") as mask:
        assert mask.transform.almost_equals(photo.transform) and mask.crs == GAUSS_KRUEGER
        assert mask.transform.almost_equals(TURNED)
