"""A set of photos: one range for all of them, their no-data pixels, their formats and names."""

import json

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

import samscope
from samscope.core.paths import IMAGE_SUFFIXES, unread_format
from samscope.datasets import image_files
from samscope.datasets.object_set import Shard, read_object_set, write_object_set
from samscope.datasets.reading import import_shard
from support.commands import run
from support.layouts import HEIGHT, WIDTH, block, grey, noise, save

OBJECT, MARGIN = block(), block(0, 0, HEIGHT, 30)
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def counts(peak, dtype=np.uint16):
    """A field of 200 counts, with a little noise and an object of this brightness."""
    values = np.where(OBJECT, peak, 200) + noise()[..., 0] // 16
    values[0, 0] = 200
    return values.astype(dtype)


def write(folder, photos, suffix="tif"):
    for number, photo in enumerate(photos):
        save(folder / f"images/{number}.{suffix}", photo)
        save(folder / f"masks/{number}.png", grey(OBJECT))
    return folder / "images", folder / "masks"


def greys(data, **flags):
    return [item.image[0, 0, 0] for item in samscope.read_dataset(*data, **flags)]


@pytest.mark.parametrize(
    ("dtype", "suffix", "expected"),
    [(np.uint16, "tif", 12), (np.uint16, "png", 12), (np.float32, "tif", 0)],
)
def test_one_count_is_one_grey_in_every_photo(tmp_path, dtype, suffix, expected):
    data = write(tmp_path, [counts(peak, dtype) for peak in (200, 900, 4000)], suffix)
    assert greys(data) == [expected] * 3 and greys(data, limit=1) == [expected]


def test_one_saturated_photo_does_not_darken_the_others(tmp_path):
    data = write(tmp_path, map(counts, [900] * 5 + [65_000]))
    assert greys(data) == [50] * 6


def test_each_type_of_value_has_its_own_range(tmp_path):
    photos = [noise()[..., 0], noise()[..., 0] * np.uint16(257), noise()[..., 0] / np.float32(255)]
    first, *others = samscope.read_dataset(*write(tmp_path, photos))
    assert np.array_equal([each.image for each in others], [first.image] * 2)


@pytest.mark.parametrize(("given", "expected"), [({}, 12), ({"range": [100, 355]}, 100)])
def test_every_shard_uses_the_sets_range(tmp_path, given, expected):
    write(tmp_path, map(counts, (200, 900, 4000, 300)))
    settings = {"kind": "folder", "images": "images", "masks": "masks", **given}
    for index in range(8):
        with write_object_set(tmp_path / f"set/{index}", "set") as writer:
            import_shard(tmp_path, settings, Shard("set", index, 8), 0, writer)
    records = read_object_set(*tmp_path.glob("set/*"))
    assert [record.pixels()[0, 0, 0] for record in records] == [expected] * 4


def test_a_large_set_is_decided_by_one_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "_MOST_SURVEYED", 2)
    data = write(tmp_path, map(counts, (250, 900, 4000, 16_000, 60_000)))
    assert len({*greys(data), *greys(data, limit=1)}) == 1


def test_a_given_range_holds_for_any_photo_and_inspect_shows_it(tmp_path, capsys):
    data = write(tmp_path, [counts(900), counts(200, np.uint8)])
    assert greys(data, range=(100, 355)) == [100, 100]
    assert run("inspect", *data, "--range", "-1000,150.5", "--out", tmp_path) is None
    printed = capsys.readouterr().out
    assert "2 photos scaled from -1000 (black) to 150.5 (white)" in printed
    assert "the range leaves 2 photos all black or mostly white" in printed


@pytest.mark.parametrize("given", ["4095", (9, 3), (5, 5), "0,inf", "a,b", "0,nan", (1, 2, 3)])
def test_a_bad_range_is_refused(tmp_path, given):
    with pytest.raises(ValueError, match="--range.*a lower and a higher number"):
        samscope.read_dataset(*write(tmp_path, [noise()]), range=given)


def write_geotiff(path, values, nodata=None, mask=None, **options):
    about = {"height": HEIGHT, "width": WIDTH, "count": values.shape[2], "dtype": values.dtype}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 500, 0, -1, 900)}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(path, "w", "GTiff", nodata=nodata, **about, **place, **options) as file,
    ):
        file.write(values.transpose(2, 0, 1))
        if mask is not None:
            file.write_mask(mask)


def with_margin(value, dtype, margin=MARGIN):
    return np.where(margin[..., None], value, noise().clip(1, 254).astype(float)).astype(dtype)


DECLARED = {
    "0": {"values": with_margin(0, np.uint8), "nodata": 0},
    "255": {"values": with_margin(255, np.uint8), "nodata": 255},
    "65535": {"values": with_margin(65535, np.uint16), "nodata": 65535},
    "-9999": {"values": with_margin(-9999, np.int16), "nodata": -9999},
    "NaN in one band": {"values": with_margin([1, np.nan, 1], np.float32), "nodata": np.nan},
    "a mask": {"values": noise(), "mask": ~MARGIN},
    "alpha": {"values": np.dstack([noise(), grey(~MARGIN)]), "photometric": "RGB", "alpha": "YES"},
}


@pytest.mark.parametrize("how", DECLARED)
def test_no_data_is_void_and_in_no_mask(tmp_path, how):
    data = write(tmp_path, [noise()])
    write_geotiff(tmp_path / "images/0.tif", **DECLARED[how])
    save(tmp_path / "masks/0.png", np.uint8(OBJECT + 2 * block(40, 5, 10, 10)))
    [item] = read = samscope.read_dataset(*data)
    assert np.array_equal(item.void, MARGIN)
    assert np.array_equal(list(item.masks.values()), [OBJECT & ~MARGIN])
    assert read.skipped["reason"].tolist() == ["it lies where the photo has no data"]


def test_a_dark_band_or_a_plain_alpha_is_data(tmp_path):
    data = write(tmp_path, [noise(), np.dstack([noise(), grey(~MARGIN)]), noise()])
    write_geotiff(tmp_path / "images/0.tif", with_margin([0, 9, 9], np.uint8), nodata=0)
    write_geotiff(tmp_path / "images/2.tif", np.dstack([noise(), noise(1)[..., 0]]))
    assert [item.void for item in samscope.read_dataset(*data)] == [None] * 3


def test_a_mask_is_not_scored_on_no_data(tmp_path):
    class Spilling:
        def embed(self, image):
            return None

        def predict(self, features, **prompt):
            return OBJECT | MARGIN, [1]

    data = write(tmp_path, [noise()])
    write_geotiff(tmp_path / "images/0.tif", **DECLARED["0"])
    scores = samscope.evaluate(samscope.read_dataset(*data), Spilling())
    assert scores[["iou", "tolerant_f", "cldice"]].to_numpy().tolist() == [[1, 1, 1]]


def test_every_still_image_that_pillow_decodes_has_a_known_suffix():
    needing_more = {"BUFR", "EPS", "FLI", "GRIB", "HDF5", "MPEG", "WMF"}
    formats = Image.registered_extensions()
    decoded = {x for x, name in formats.items() if name in Image.OPEN.keys() - needing_more}
    assert decoded <= set(IMAGE_SUFFIXES)
    assert not any(unread_format(f"a{suffix}") for suffix in IMAGE_SUFFIXES)


@pytest.mark.parametrize("suffix", ["avif", "JFIF", "jp2", "ppm", "tga", "qoi"])
def test_photos_and_masks_of_other_formats_are_read(tmp_path, suffix):
    photo = np.uint8([(30, 60, 90), (200, 120, 40)])[OBJECT.astype(int)]
    save(tmp_path / f"images/a.{suffix}", photo)
    save(tmp_path / f"masks/a.{suffix}", np.dstack([grey(OBJECT)] * 3))
    [item] = samscope.read_dataset(tmp_path / "images", tmp_path / "masks")
    assert np.abs(item.image - photo.astype(int)).mean() < 3
    assert np.array_equal(list(item.masks.values()), [OBJECT])


def test_a_format_that_cannot_be_opened_is_named_and_its_converted_copy_is_read(tmp_path):
    images, masks = write(tmp_path, [noise()] * 3, "jpg")
    (images / "1.jpg").unlink()
    for name in ("0.HEIC", "1.HEIC", "2.jpg"):
        (images / name).write_bytes(HEIC)
    for folder in (images, masks):
        save(folder / "0.tga", noise())
    data = samscope.read_dataset(images, masks)
    assert [item.name for item in data] == ["0.jpg"]
    reasons = data.skipped.groupby("image")["reason"].agg(" ".join)
    assert reasons.pop("0.tga") == "0.jpg is read in its place 0.png is read in its place"
    assert list(reasons.index) == ["0.HEIC", "1.HEIC", "1.png", "2.jpg"]
    assert reasons.str.contains("in HEIC format.*Convert it to JPEG").all()


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("images/a.ome.tif", "masks/a.png"),
        ("images/a.OME.tiff", "masks/a.ome.png"),
        ("images/a.tif", "masks/a.ome.tif"),
        ("images/a_img.ome.tif", "masks/a_mask.ome.tif"),
        ("images/a.jpg.tif", "masks/a.png"),
        ("images/a.ome.tif", "images/a_mask.ome.tif"),
        ("images/a.ome.tif", "images/a_mask.png"),
    ],
)
def test_a_second_suffix_does_not_part_a_pair(tmp_path, photo, mask):
    save(tmp_path / mask, grey(OBJECT))
    (tmp_path / "images").mkdir(exist_ok=True)
    tifffile.imwrite(tmp_path / photo, noise())
    [item] = samscope.read_dataset(tmp_path / "images", (tmp_path / mask).parent)
    assert np.array_equal(item.image, noise()) and np.array_equal(item.masks["1"], OBJECT)


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("annotations.xml", '<?xml version="1.0"?>\n<annotations><image/></annotations>', "CVAT"),
        ("tasks.json", json.dumps([{"annotations": [{"from_name": "a"}]}]), "Label Studio"),
        ("via.json", json.dumps({"a": {"regions": [{"shape_attributes": {}}]}}), "VGG"),
    ],
)
@pytest.mark.parametrize("as_folder", [False, True])
def test_an_export_that_is_not_read_names_the_one_to_choose(
    tmp_path, name, text, advice, as_folder
):
    save(tmp_path / "export/images/a.png", noise())
    (file := tmp_path / "export" / name).write_text(text)
    images, labels = tmp_path / "export/images", file.parent if as_folder else file
    for command in (["inspect", images, labels], ["segment", images, "--boxes", labels]):
        message = run(*command, "--out", tmp_path / "out")
        assert message.startswith(f"samscope: {file} is ") and "Error" not in message
        assert advice in message and "as COCO" in message
