import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from samscope.core.errors import InputError, UnusableFileError
from samscope.datasets.entries import LabelFiles, MaskRules
from samscope.datasets.formats.mask_images import parse_mask_images, read_labels
from samscope.datasets.image_files import read_photo
from support.layouts import block, grey, noise, palette, save

MASK = block()
OTHER = block(40, 5, 10, 12)


def objects_in(path, **rules):
    labels = parse_mask_images(LabelFiles([path], rules=MaskRules(**rules)))
    return {each.name: each.draw(labels.shape) for each in labels.annotations}


def painted(*layers, dtype=np.uint8):
    """From (mask, value or colour) pairs."""
    canvas = np.zeros((*MASK.shape, *np.shape(layers[0][1])), dtype)
    for mask, value in layers:
        canvas[mask] = value
    return canvas


def soft(pixels):
    return Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(0.5))


def inverted_palette():
    image = Image.fromarray((~MASK).astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P", "CMYK", "1"])
def test_a_photo_in_any_mode_equals_its_rgb_copy(tmp_path, mode):
    image = Image.fromarray(noise(shape=(32, 48))).convert(mode)
    copy = save(tmp_path / "copy.png", image.convert("RGB"))
    assert np.array_equal(read_photo(save(tmp_path / "a.tif", image)), read_photo(copy))


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([10, 300, 4000], np.uint16, [1, 19, 249]),
        ([0, 100 * 257, 200 * 257], np.uint16, [0, 100, 200]),
        ([0, 0.2, 1], np.float32, [0, 51, 255]),
        ([-1, -0.6, 1], np.float32, [0, 51, 255]),
        ([3, 51, 200], np.float32, [3, 51, 200]),
        ([-1000, -600, 1000], np.int32, [0, 51, 255]),
    ],
)
def test_deep_values_are_scaled_once(tmp_path, values, dtype, expected):
    photo = read_photo(save(tmp_path / "deep.tif", np.array([values], dtype)))
    assert photo.tolist() == [[[value] * 3 for value in expected]]


def test_nan_is_refused(tmp_path):
    with pytest.raises(UnusableFileError, match="nan.tif holds NaN"):
        read_photo(save(tmp_path / "nan.tif", np.array([[0, np.nan]], np.float32)))


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = read_photo(save(tmp_path / "a.jpg", grey(MASK), exif=exif))
    assert np.array_equal(photo[..., 0] > 127, np.rot90(MASK, -1))


def test_damaged_and_huge_files_are_refused_by_name(tmp_path):
    whole = save(tmp_path / "cut.jpg", noise())
    whole.write_bytes(whole.read_bytes()[:1500])
    with pytest.raises(UnusableFileError, match="cut.jpg can't be read"):
        read_photo(whole)

    png = bytearray(save(tmp_path / "huge.png", noise()).read_bytes())
    png[16:24] = struct.pack(">II", 20_000, 10_001)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(UnusableFileError, match="huge.png.*20000x10001"):
        read_photo(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("name", "pixels"),
    {
        "0_1.png": MASK.astype(np.uint8),
        "0_255.png": grey(MASK),
        "one_bit.png": MASK,
        "sixteen_bit.png": painted((MASK, 65535), dtype=np.uint16),
        "float.tif": MASK.astype(np.float32),
        "rgb.png": painted((MASK, (255, 255, 255))),
        "dark_red.png": painted((MASK, (100, 0, 0))),
        "rgba.png": painted((~MASK, (0, 0, 0, 255)), (MASK, (255, 255, 255, 255))),
        "on_transparent_white.png": painted((~MASK, (255, 255, 255, 0)), (MASK, (0, 0, 0, 255))),
        "palette.png": palette(MASK),
        "inverted_palette.png": inverted_palette(),
        "anti_aliased.png": soft(grey(MASK)),
        "anti_aliased_red.png": soft(painted((MASK, (255, 0, 0)))),
        "anti_aliased_palette.png": soft(grey(MASK)).quantize(),
        "anti_aliased_dark_red.png": soft(painted((MASK, (128, 0, 0)))),
        "viridis.png": painted((~MASK, (68, 1, 84)), (MASK, (253, 231, 36))),
        "lossy.jpg": painted((MASK, (255, 255, 255))),
    }.items(),
)
def test_a_binary_mask_is_one_object_however_it_was_saved(tmp_path, name, pixels):
    [(object_name, mask)] = objects_in(save(tmp_path / name, pixels)).items()
    assert object_name == "1"
    assert np.array_equal(mask, MASK)


def test_a_jpeg_mask_saved_again_as_png_is_one_object(tmp_path):
    lossy = Image.open(save(tmp_path / "a.jpg", grey(MASK)))
    [mask] = objects_in(save(tmp_path / "a.png", lossy)).values()
    assert np.array_equal(mask, MASK)


@pytest.mark.parametrize(
    ("pixels", "names"),
    [
        (painted((MASK, 1), (OTHER, 2)), ["1", "2"]),
        (painted((MASK, 1001), (OTHER, 1257), dtype=np.uint16), ["1001", "1257"]),
        (palette(painted((MASK, 3), (OTHER, 9))), ["3", "9"]),
        (painted((MASK, (0, 0, 255)), (OTHER, (0, 255, 0))), ["255", "65280"]),
    ],
)
def test_instances_keep_their_ids(tmp_path, pixels, names):
    objects = objects_in(save(tmp_path / "a.png", pixels))
    assert list(objects) == names
    assert np.array_equal(list(objects.values()), [MASK, OTHER])


def test_thin_objects_are_not_taken_for_soft_edges(tmp_path):
    wires = block(2, 0, 2, 80), block(50, 0, 2, 80)
    colours = painted((MASK, (255, 0, 0)), (wires[0], (0, 128, 0)), (wires[1], (0, 0, 100)))
    assert len(objects_in(save(tmp_path / "colours.png", colours))) == 3
    for pixels in (painted((MASK, 255), (wires[0], 170)), soft(grey(block(height=1)))):
        with pytest.raises(InputError, match="masks_are"):
            objects_in(save(tmp_path / "greys.png", pixels))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_colour_keeps_its_values(tmp_path, suffix, bits):
    deep = np.rint(noise() * ((2**bits - 1) / 255)).astype(np.uint16)
    cv2.imwrite(path := tmp_path / f"a.{suffix}", deep[..., ::-1])
    assert np.array_equal(read_photo(path), noise())


def test_index_255_of_a_palette_is_void(tmp_path):
    path = save(tmp_path / "a.png", palette(painted((MASK, 1), (OTHER, 255))))
    labels = read_labels(path, MaskRules())
    assert labels.object_ids == [1]
    assert np.array_equal(labels.void, OTHER)


def test_an_ambiguous_mask_asks_for_the_setting_that_settles_it(tmp_path):
    path = save(tmp_path / "two greys.png", painted((MASK, 255), (OTHER, 128)))
    with pytest.raises(InputError, match="two greys.png.*masks_are") as raised:
        objects_in(path)
    assert not isinstance(raised.value, UnusableFileError)
    assert list(objects_in(path, masks_are="instances")) == ["128", "255"]
    assert np.array_equal(objects_in(path, masks_are="binary")["1"], MASK | OTHER)
    assert np.array_equal(objects_in(path, masks_are="binary", threshold=128)["1"], MASK)


@pytest.mark.parametrize("masks_are", ["auto", "binary", "instances"])
def test_a_void_value_is_never_an_object(tmp_path, masks_are):
    path = save(tmp_path / "a.png", painted((MASK, 1), (OTHER, 255)))
    labels = read_labels(path, MaskRules(masks_are, void=255))
    assert np.array_equal([labels.ids == value for value in labels.object_ids], [MASK])
    assert np.array_equal(labels.void, OTHER)


def test_colours_of_any_brightness_merge_into_one_object_on_request(tmp_path):
    path = save(tmp_path / "a.png", painted((MASK, (255, 0, 0)), (OTHER, (0, 64, 0))))
    assert np.array_equal(objects_in(path, masks_are="binary")["1"], MASK | OTHER)


def test_too_many_objects_are_refused(tmp_path):
    ids = np.arange(101 * 101, dtype=np.uint16).reshape(101, 101)
    with pytest.raises(UnusableFileError, match="10,200 objects"):
        objects_in(save(tmp_path / "a.png", ids))
