"""Photos from microscopes, satellites and scanners."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from samscope.core.errors import UnusableFileError
from samscope.datasets.image_files import read_photo
from support.layouts import noise, save

PHOTO = noise()
GREY = PHOTO[..., [0, 0, 0]]


def tiff(folder, values, **options):
    tifffile.imwrite(folder / "a.tif", values, **options)
    return folder / "a.tif"


@pytest.mark.parametrize(
    ("scale", "dtype", "outlier"),
    [(4095 / 255, np.uint16, 65535), (1, np.int16, -32768), (1 / 255, np.float64, 40)],
)
def test_a_few_outliers_do_not_set_the_range(tmp_path, scale, dtype, outlier):
    values = PHOTO[..., 0] * float(scale)
    values = (values if dtype is np.float64 else np.rint(values)).astype(dtype)
    values[0, :9] = outlier
    assert np.array_equal(read_photo(tiff(tmp_path, values))[1:], GREY[1:])


@pytest.mark.parametrize("nodata", [-9999, np.nan])
def test_nor_does_a_no_data_margin(tmp_path, nodata):
    values = PHOTO[..., 0] / np.float32(255)
    values[:20] = nodata
    photo = read_photo(tiff(tmp_path, values, extratags=[(42113, "s", 0, str(nodata))]))
    assert np.array_equal(photo[20:], GREY[20:]) and not photo[:20].any()


def test_a_narrow_range_is_stretched(tmp_path):
    assert np.abs(read_photo(tiff(tmp_path, PHOTO[..., 0] / 85)).astype(int) - GREY).max() <= 3


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ((0, 1, 2), {"planarconfig": "contig"}),
        ((2, 0, 1), {"planarconfig": "separate", "compression": "lzw"}),
        ((2, 0, 1), {}),
        ((0, 1, 2), {}),
        ((2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_bands_may_come_first_or_last_and_a_setting_picks_them(tmp_path, axes, options):
    bands = np.dstack([noise(1), PHOTO[..., ::-1]]).transpose(axes)
    path = tiff(tmp_path, bands, photometric="minisblack", **options)
    with pytest.raises(ValueError, match="has 6 .*--bands"):
        read_photo(path)
    with pytest.raises(ValueError, match="names band 7"):
        read_photo(path, [7])
    assert np.array_equal(read_photo(path, [6, 5, 4]), PHOTO)
    assert np.array_equal(read_photo(path, [6]), GREY)


def test_three_bands_first_are_colours(tmp_path):
    assert np.array_equal(
        read_photo(tiff(tmp_path, PHOTO.transpose(2, 0, 1), photometric="minisblack")), PHOTO
    )


def test_a_scan_whose_zero_is_white_looks_as_it_is_shown(tmp_path):
    assert np.array_equal(
        read_photo(tiff(tmp_path, ~PHOTO[..., 0], photometric="miniswhite")), GREY
    )


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, suffix, orientation):
    image = Image.fromarray(PHOTO)
    image.getexif()[274] = orientation
    path = save(tmp_path / f"a.{suffix}", image, exif=image.getexif())
    assert np.array_equal(read_photo(path), ImageOps.exif_transpose(image))


def test_a_stack_is_never_read_as_its_first_page(tmp_path):
    frames = [Image.fromarray(noise(seed)) for seed in range(3)]
    paths = [
        save(tmp_path / name, frames[0], save_all=True, append_images=frames[1:])
        for name in ("b.tif", "b.gif", "b.png")
    ]
    paths.append(tiff(tmp_path, PHOTO.transpose(2, 0, 1), imagej=True, metadata={"axes": "ZYX"}))
    for path in paths:
        with pytest.raises(UnusableFileError, match="3 (pages|frames). Save each"):
            read_photo(path)


def test_a_sparse_signal_is_no_outlier(tmp_path):
    values = 100 + PHOTO[..., 0].astype(np.uint16) // 32
    values[5:10, 5:10] = 4000
    photo = read_photo(tiff(tmp_path, values))
    assert (photo[20:].max(), photo[7, 7, 0]) == (7, 249)


@pytest.mark.parametrize("mode", ["YCbCr", "CMYK"])
def test_other_colour_spaces_are_converted(tmp_path, mode):
    path = save(tmp_path / "a.tif", Image.fromarray(PHOTO).convert(mode), compression="tiff_lzw")
    assert np.abs(read_photo(path).astype(int) - PHOTO).max() <= 4


def test_three_pages_are_not_taken_for_colours(tmp_path):
    first, *rest = Image.fromarray(PHOTO).split()
    with pytest.raises(ValueError, match="has 3 pages"):
        read_photo(save(tmp_path / "a.tif", first, save_all=True, append_images=rest))
