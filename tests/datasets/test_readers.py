import json
import os
import unicodedata

import numpy as np
import pytest
from scipy.io import savemat

from samscope.core.errors import InputError
from samscope.core.masks import encode_rle
from samscope.datasets.object_set import Shard, read_object_set, read_skipped, write_object_set
from samscope.datasets.reading import DatasetSummary, import_shard, list_images
from support import layouts
from support.layouts import HEIGHT, WIDTH, block, corner, grey, noise, palette, save, square


@pytest.fixture
def root(tmp_path):
    return tmp_path / "raw data"


@pytest.fixture
def read(tmp_path_factory):
    """Import a folder, and give its pictures by name and its reasons by (image, object)."""

    def read(root, shards=1, **settings):
        folder = tmp_path_factory.mktemp("set")
        for index in range(shards):
            with write_object_set(folder / str(index), "set") as writer:
                import_shard(root, settings, Shard("set", index, shards), 0, writer)
        skipped = read_skipped(*folder.iterdir()).set_index(["image", "object"])["reason"]
        return {p.image: p for p in read_object_set(*folder.iterdir())}, skipped.to_dict()

    return read


def areas(record):
    return {name: int(mask.sum()) for name, mask in record.masks()}


def test_retina_groups_the_four_copies_of_an_eye(root, read):
    layouts.write_retina(root)
    records, _ = read(root, kind="retina")
    assert [p.group for p in records.values()] == ["eye 0"] * 4 + ["eye 1"] * 4
    assert np.array_equal(records["0.png"].mask("1"), corner(2))
    assert records["0.png"].stand_ins == "set (8 images for the paper's 80)"


def test_a_limit_draws_the_same_images_in_any_number_of_shards(root, read):
    layouts.write_retina(root)
    records, skipped = read(root, kind="retina", limit=3)
    in_five, skipped_in_five = read(root, shards=5, kind="retina", limit=3)
    assert len(records) == 3
    assert list(skipped.values()) == ["`limit` is 3"] * 5
    assert (list(in_five), skipped_in_five) == (list(records), skipped)


def test_the_papers_own_data_is_no_stand_in(root, read):
    layouts.write_brodatz(root, count=112)
    records, _ = read(root, kind="brodatz")
    assert [record.stand_ins for record in records.values()] == [""] * 112


def test_deepglobe_pairs_files_that_lie_side_by_side(root, read):
    layouts.write_deepglobe(root)
    records, skipped = read(root, kind="deepglobe")
    assert (list(records), skipped) == (["98_sat.jpg", "99_sat.jpg"], {})
    assert np.array_equal(records["99_sat.jpg"].mask("1"), corner(13))


def test_massachusetts_in_its_native_layout(root, read):
    save(root / "train/map/1_15.tif", np.dstack([grey(block()), *[grey(block()) * 0] * 2]))
    save(root / "train/sat/1_15.tiff", noise())
    [record] = read(root, kind="massachusetts")[0].values()
    assert (record.image, areas(record), record.stand_ins) == ("1_15.tiff", {"1": 600}, "set")


def test_dis_has_hashes_in_names_and_its_own_threshold(root, read):
    layouts.write_dis(root)
    records, _ = read(root, kind="dis", split="DIS-VD", threshold=128)
    assert np.array_equal(records["2#Aircraft#4#Helicopter#0_o.jpg"].mask("1"), corner(3))


def test_components_become_objects_on_request(root, read):
    layouts.write_dis(root, count=1)
    [record] = read(root, kind="dis", split="DIS-VD", split_components=True)[0].values()
    assert areas(record) == {"1.1": corner(3).sum(), "1.2": 5}


def test_ishape_has_16_bit_ids_from_1000(root, read):
    layouts.write_ishape(root)
    records, skipped = read(root, kind="ishape", subset="log", split="val")
    assert areas(records["0.jpg"]) == {"1001": corner(4).sum(), "1257": 400}
    assert skipped == {("0.jpg", "7"): "ids under 1000 aren't objects"}


def test_plittersdorf_pools_its_splits_by_video_and_fills_holes(root, read):
    layouts.write_plittersdorf(root)
    records, _ = read(root, kind="plittersdorf")
    assert [(p.group, areas(p)) for p in records.values()] == [("2021_07", {"1": 900})] * 2


def test_voc_reads_indices_and_void(root, read):
    layouts.write_voc(root)
    records, skipped = read(root, kind="voc", split="val")
    assert areas(records["2007_1.jpg"]) == {"1": 600, "2": 64}
    assert records["2007_1.jpg"].void().sum() == 24 * 34 - 600
    assert list(skipped) == [("2007_absent.jpg", "")]


@pytest.mark.parametrize("wild", [None, float("nan"), float("inf"), 1e9])
def test_coco_leaves_out_a_polygon_with_a_wild_point(root, read, wild):
    outlines = [[str(value) for value in square(5, 5, 10)], [wild, *square(5, 5, 10)[1:]]]
    annotations = [{"segmentation": [outline], "iscrowd": "0"} for outline in outlines]
    layouts.write_coco(root / "a.json", ["a.jpg"], annotations)
    save(root / "images/a.jpg", noise())
    splits = [{"annotations": "a.json", "images": "images"}]
    records, skipped = read(root, kind="coco", splits=splits)
    assert areas(records["a.jpg"]) == {"1": 100}
    assert "missing, or far outside" in skipped["a.jpg", "2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_takes_polygons_and_both_kinds_of_run_lengths(root, read, encoding):
    size = [HEIGHT, WIDTH]
    annotations = [
        {"segmentation": [square(5, 5, 10), [1, 1, 2, 2]], "category_id": 13},
        {"segmentation": {"size": size, "counts": encode_rle(block())}},
        {"segmentation": {"size": size, "counts": [61, 3, HEIGHT * WIDTH - 64]}},
        {"segmentation": [square(0, 0, 50)], "iscrowd": 1},
        {"segmentation": []},
        {"segmentation": {"size": size[::-1], "counts": encode_rle(block().T)}},
    ]
    layouts.write_coco(root / "a.json", ["a.jpg", "absent.jpg"], annotations, encoding)
    save(root / "images/a.jpg", noise())
    splits = [{"annotations": "a.json", "images": "images"}]
    records, skipped = read(root, kind="coco", splits=splits)
    assert areas(records["a.jpg"]) == {"1": 100, "2": 600, "3": 3}
    assert np.argwhere(records["a.jpg"].mask("3")).tolist() == [[1, 1], [2, 1], [3, 1]]
    assert list(skipped) == [("a.jpg", "4"), ("a.jpg", "5"), ("a.jpg", "6"), ("absent.jpg", "")]
    signs, _ = read(root, kind="coco", splits=splits, categories=["stop sign"])
    assert areas(signs["a.jpg"]) == {"1": 100}
    with pytest.raises(InputError, match="names 'stopsign'"):
        read(root, kind="coco", splits=splits, categories=["stopsign"])


def test_other_json_is_refused(root, read):
    save(root / "a.jpg", noise())
    (root / "a.json").write_text('{"shapes": []}')
    with pytest.raises(InputError, match="a.json isn't a COCO annotation file"):
        read(root, kind="coco", splits=[{"annotations": "a.json", "images": "."}])


@pytest.mark.parametrize(("images", "masks"), [(".", "."), ("im", "gt"), (".", "masks")])
def test_names_as_people_give_them_are_paired(root, read, images, masks):
    pairs = {
        "benign (1).png": "benign (1)_mask.png",
        "a#1.JPG": "A#1_gt.png",
        "café.jpeg": unicodedata.normalize("NFD", "café_segmentation.png"),
        "sub/=1+1.v2.png": "sub/=1+1.v2_mask.png",
    }
    for number, (image, mask) in enumerate(pairs.items()):
        save(root / images / image, noise())
        save(root / masks / mask, grey(block(height=number + 1)))
    save(root / images / "alone.png", noise())
    save(root / masks / "orphan_mask.png", grey(block()))
    for junk in ("._a#1.JPG", "Thumbs.db"):
        (root / images / junk).write_bytes(b"\0")
    records, skipped = read(root, kind="folder", images=images, masks=masks)
    assert [areas(records[image])["1"] for image in pairs] == [30, 60, 90, 120]
    left_out = {image for image, _ in skipped}
    assert left_out == {"alone.png", "orphan_mask.png", "._a#1.JPG", "Thumbs.db"}


def test_each_unusable_file_is_listed_and_the_rest_are_read(root, read):
    masks = {"good": block(), "empty": block() & False, "full": block() | True, "turned": block().T}
    for name, mask in (masks | {"cut": block(), "twin": block()}).items():
        save(root / f"images/{name}.png", noise())
        save(root / f"masks/{name}.png", grey(mask))
    save(root / "images/twin.jpg", noise())
    (root / "images/cut.png").write_bytes(b"\x89PNG")
    records, skipped = read(root, kind="folder", images="images", masks="masks")
    assert list(records) == ["good.png"]
    assert skipped["empty.png", ""] == "it has no object"
    assert skipped["full.png", "1"] == "the mask fills the whole image"
    assert "can't be read" in skipped["cut.png", ""]
    assert "differ only in suffix" in skipped["twin.jpg", ""]
    assert "images/turned.png is 90x60" in skipped["turned.png", ""]
    assert "masks/turned.png is 60x90" in skipped["turned.png", ""]


def test_a_name_in_another_encoding_is_listed_and_an_audits_folder_keeps_its_images(root, read):
    for name in ("out/a", os.fsdecode(b"caf\xe9")):
        save(root / f"{name}.png", noise())
        save(root / f"{name}_mask.png", grey(block()))
    save(root / "out/.samscope/b.png", noise())
    (root / "out/report.html").touch()
    records, skipped = read(root, kind="folder", images=".", masks=".")
    assert list(records) == ["out/a.png"]
    names = (r"caf\xe9.png", r"caf\xe9_mask.png")
    assert skipped == {(name, ""): "its path isn't valid UTF-8" for name in names}


def test_coco_images_that_share_an_id_are_refused(root, read):
    root.mkdir()
    images = [{"id": 1, "file_name": name, "height": 9, "width": 9} for name in "ab"]
    (root / "set.json").write_text(json.dumps({"images": images, "annotations": []}))
    with pytest.raises(InputError, match="gives the id 1 to 2 images"):
        read(root, kind="coco", splits=[{"annotations": "set.json", "images": "."}])


def test_a_wrong_layout_is_an_error(root, read):
    save(root / "images/a.png", noise())
    with pytest.raises(InputError, match="should hold DIS5K/DIS-VD"):
        read(root, kind="dis", split="DIS-VD")
    with pytest.raises(InputError, match="finds nothing to use.* a.png: no mask has its name"):
        read(root, kind="folder", images="images", masks="images")


def test_real_busi_and_kvasir_need_only_config(samples, read):
    busi = samples / "busi/Dataset_BUSI_with_GT"
    records, skipped = read(busi, kind="folder", images=".", masks=".")
    assert len(records["benign/benign (100).png"].objects) == 2
    assert skipped == {("normal/normal (50).png", ""): "it has no object"}
    kvasir = samples / "kvasir_seg/Kvasir-SEG"
    records, skipped = read(kvasir, kind="folder", images="images", masks="masks")
    assert ({len(record.objects) for record in records.values()}, skipped) == ({1}, {})


def test_real_retina_and_voc_masks_are_recognised_unaided(samples, read):
    retina = samples / "retina_blood_vessel/Data/train"
    records, _ = read(retina, kind="folder", images="image", masks="mask")
    assert {len(record.objects) for record in records.values()} == {1}
    voc = samples / "voc2012/VOCdevkit/VOC2012"
    guessed, _ = read(voc, kind="folder", images="JPEGImages", masks="SegmentationObject")
    native, _ = read(samples / "voc2012", kind="voc", split="trainval")
    assert [(areas(p), p.void_rle) for p in guessed.values()] == [
        (areas(p), p.void_rle) for p in native.values()
    ]


def test_crackforest_has_its_cracks_in_matlab_files(tmp_path):
    for name in "abc":
        save(tmp_path / f"image/{name}.jpg", noise())
    (tmp_path / "groundTruth").mkdir()
    segments = (1 + block() + 2 * block(40, 5, 3, 3)).astype(np.uint8)
    savemat(tmp_path / "groundTruth/a.mat", {"groundTruth": {"Segmentation": segments}})
    (tmp_path / "groundTruth/b.mat").write_text("damaged")
    survey = DatasetSummary(list_images(tmp_path, {"kind": "crackforest"}, "cracks", 0))
    assert [np.array_equal(each.mask("1"), block()) for each in survey.records] == [True]
    assert sorted(row[1] for row in survey.skipped) == ["b.jpg", "c.jpg"]


def test_davis_frames_have_one_object_and_are_grouped_by_video(tmp_path):
    for name in ("000", "007", "008", "344"):
        save(tmp_path / f"img/{name}.jpg", noise())
        save(tmp_path / f"gt/{name}.png", palette(block() + 2 * block(40, 5, 9, 9)))
    records = DatasetSummary(list_images(tmp_path, {"kind": "davis345"}, "davis", 0)).records
    assert sorted(each.group[6:] for each in records) == ["1", "1", "2", "50"]
    assert [mask.sum() for _, mask in records[0].masks()] == [681]
