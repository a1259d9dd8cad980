"""Masks as people's tools save them, read through `read_dataset`."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import samscope
from support.encodings import COLOURS, ENCODINGS, indexed, masks_of
from support.layouts import HEIGHT, WIDTH, block, grey, noise, palette, save

DISC = np.hypot(*np.ogrid[-35 : HEIGHT - 35, -62 : WIDTH - 62]) < 15
OVAL = np.hypot(*np.ogrid[-10 : HEIGHT / 2 - 10 : 0.5, -20 : WIDTH - 20]) < 8
IDS = (DISC + 2 * OVAL).astype(np.uint8)
BAND = block(0, 0, 4, WIDTH)


@pytest.fixture
def read(tmp_path):
    save(tmp_path / "images/a.png", noise())
    (tmp_path / "masks").mkdir()

    def read(mask, name="a.png", tiff=None, **flags):
        if tiff is None:
            save(tmp_path / "masks" / name, mask)
        else:
            tifffile.imwrite(tmp_path / "masks/a.tif", mask, **tiff)
        data = samscope.read_dataset(tmp_path / "images", tmp_path / "masks", **flags)
        return next(iter(data), None) or data.skipped["reason"].item()

    return read


def assert_holds(item, *expected):
    assert sorted(mask.tobytes() for mask in item.masks.values()) == sorted(
        mask.tobytes() for mask in expected
    )


@st.composite
def scenes(draw):
    """Up to four ellipses, side by side. They may touch, and may be one pixel thin."""
    ids, (rows, columns) = np.zeros((HEIGHT, WIDTH), np.uint8), np.ogrid[:HEIGHT, :WIDTH]
    for value in range(1, draw(st.integers(1, 4)) + 1):
        y, height, width = (
            draw(st.integers(0, HEIGHT - 1)),
            draw(st.integers(1, 25)),
            draw(st.integers(1, 11)),
        )
        ids[np.hypot((rows - y) / height, (columns - 21 * value + 10) / width) < 1] = value
    return ids


@pytest.mark.parametrize("encoding", ENCODINGS)
@settings(max_examples=12)
@given(scenes())
def test_random_objects_come_back_from_every_encoding(tmp_path_factory, encoding, ids):
    images, masks = tmp_path_factory.mktemp("images"), tmp_path_factory.mktemp("masks")
    save(images / "a.png", noise())
    [item] = samscope.read_dataset(images, ENCODINGS[encoding](masks, ids))
    assert_holds(item, *masks_of(ids))


def test_a_background_that_no_rule_finds_is_asked_for(read):
    left = block(0, 0, HEIGHT, 44)
    colours = np.uint8([(200, 200, 90), (30, 90, 30)])[left.astype(int)]
    with pytest.raises(ValueError, match="either #1e5a1e or #c8c85a.*--background"):
        read(colours)
    assert_holds(read(colours, background=(200, 200, 90)), left)


def test_a_black_object_on_white_is_one_beside_a_coloured_one(read):
    assert_holds(read(np.uint8([(255,) * 3, *COLOURS[:2]])[IDS]), DISC, OVAL)


@pytest.mark.parametrize("masks_are", ["auto", "binary", "instances"])
@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [(np.uint16, 65535), (np.uint8, 3), (np.int16, -9999), (np.float32, np.nan)],
)
def test_no_data_is_void(read, masks_are, dtype, nodata):
    item = read(
        np.where(BAND, nodata, DISC).astype(dtype),
        tiff={"extratags": [(42113, "s", 0, str(nodata))]},
        masks_are=masks_are,
    )
    assert_holds(item, DISC)
    assert np.array_equal(item.void, BAND)


def test_a_background_that_is_called_no_data_is_still_scored(read):
    assert read(grey(DISC), tiff={"extratags": [(42113, "s", 0, "0")]}).void is None


def test_a_palette_that_holds_only_void_has_no_object(read):
    assert read(indexed(grey(BAND), [(0, 0, 0)] * 255 + [(224, 224, 192)])) == "it has no object"


@pytest.mark.parametrize(("masks_are", "value"), [("auto", 1), ("binary", 2)])
def test_255_beside_small_ids_is_asked_about(read, masks_are, value):
    mask = np.uint8(value) * DISC + grey(BAND)
    with pytest.raises(ValueError, match="--void"):
        read(mask, masks_are=masks_are)
    assert_holds(read(mask, masks_are=masks_are, void=255), DISC)


def test_a_white_brush_on_a_binary_mask_of_ones_adds_to_its_object(read):
    assert_holds(read(DISC + grey(BAND), masks_are="binary"), DISC | BAND)


def test_one_grey_round_an_object_is_no_anti_aliasing(read):
    rim = ndimage.binary_dilation(DISC) & ~DISC
    with pytest.raises(ValueError, match="--void"):
        read(mask := grey(DISC) + np.uint8(128) * rim)
    assert np.array_equal(read(mask, void=128).void, rim)
    assert np.array_equal(
        read(np.dstack([grey(DISC), grey(rim), grey(rim)]), void="0,255,255").void, rim
    )


@pytest.mark.parametrize(
    "colours",
    [
        noise(),
        noise() // 32,
        np.tile(np.arange(90, 180, dtype=np.uint8) // 4 * 4, (HEIGHT, 1)),
        noise() * DISC[..., None],
    ],
    ids=["photo", "dark photo", "gradient", "cleared"],
)
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_in_a_cut_out_alpha_alone_is_the_mask(read, colours, suffix):
    assert_holds(read(np.dstack([colours, grey(DISC)]), f"a.{suffix}"), DISC)


@pytest.mark.parametrize(
    "resample", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]
)
@pytest.mark.parametrize("scale", [1 / 3, 2.5])
@pytest.mark.parametrize(
    "values",
    [COLOURS, np.uint8([0, 7, 12]), np.uint8([0, 100, 200])],
    ids=["colours", "ids", "greys"],
)
def test_blended_edges_never_become_objects(read, resample, scale, values):
    ids = np.asarray(
        Image.fromarray(IDS).resize(
            (int(WIDTH * scale), int(HEIGHT * scale)), Image.Resampling.NEAREST
        )
    )
    item = read(
        Image.fromarray(values[ids]).resize((WIDTH, HEIGHT), resample),
        masks_are="instances" if values.max() == 200 else "auto",
    )
    if isinstance(item, str):  # Lanczos's ripples, once enlarged, may leave the oval no core.
        assert "was resized" in item and resample == Image.Resampling.LANCZOS and scale < 1
        return
    areas = sorted(mask.sum() for mask in item.masks.values())
    assert areas == pytest.approx([OVAL.sum(), DISC.sum()], rel=0.1)


@pytest.mark.parametrize(
    "options", [{}, {"photometric": "minisblack"}, {"compression": "packbits"}]
)
def test_a_boolean_tiff_is_read_by_its_values(read, options):
    assert_holds(read(DISC, tiff=options), DISC)


def test_a_stack_of_masks_is_refused(read):
    assert "has 3 planes" in read(np.stack([IDS] * 3), tiff={"photometric": "minisblack"})


@pytest.mark.parametrize(
    ("name", "text", "mask"),
    [
        ("classes.txt", "cat\ndog", IDS),
        ("class_names.txt", "\ufeff_background_\r\ncat\r\ndog\r\n", palette(IDS)),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\ndog:0,0,142::\ncat:220,20,60::\n",
            COLOURS[IDS],
        ),
    ],
)
def test_a_class_mask_keeps_its_names(read, tmp_path, name, text, mask):
    (tmp_path / name).write_text(text)
    assert list(read(mask).categories.values()) in (["cat", "dog"], ["dog", "cat"])
    assert_holds(read(mask, categories=["dog"]), OVAL)


def test_pieces_keep_their_class(read):
    item = read(np.uint8(15) * (IDS > 0), split_components=True, categories=[15])
    assert_holds(item, DISC, OVAL)
    assert item.categories == {"1.1": "15", "1.2": "15"}


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_a_sorted_palette_keeps_black_as_its_background(read, name):
    road = block(35, 0, 25, WIDTH)
    assert_holds(read(Image.fromarray(grey(road)).quantize(), name), road)


def test_on_a_void_ground_every_value_is_an_object(read):
    assert_holds(read(IDS + grey(IDS == 0), void=255), DISC, OVAL)


def test_a_wall_round_a_cell_is_no_blend(read):
    wall = ndimage.binary_dilation(DISC, iterations=2) & ~DISC
    assert_holds(read(np.uint8(2) * DISC + wall), DISC, wall)


@pytest.mark.parametrize("ground", [(0, 0, 0), (68, 1, 84), (255, 255, 255)])
def test_a_clear_margin_leaves_the_ground_as_it_was(read, ground):
    colours = np.uint8([ground, (220, 20, 60)])[DISC.astype(int)]
    assert_holds(read(np.dstack([colours, grey(block(0, 40, HEIGHT, 50))])), DISC)


def test_resized_colours_on_a_clear_ground_stay_two_objects(read):
    ids = np.uint8(block(10, 10, 30, 30) + 2 * block(10, 40, 30, 30))[::2, ::2]
    item = read(
        Image.fromarray(np.dstack([COLOURS[ids], grey(ids > 0)])).resize(
            (WIDTH, HEIGHT), Image.Resampling.BILINEAR
        )
    )
    assert [mask.sum() for mask in item.masks.values()] == pytest.approx([900, 900], rel=0.05)


@pytest.mark.parametrize(
    ("name", "colours"),
    [
        ("a.webp", [(0,) * 3, (255,) * 3, (255,) * 3]),
        ("a.jpg", [(0,) * 3, (255, 0, 0), (0, 128, 0)]),
        ("a.jpg", [(255,) * 3, (255, 0, 0), (255, 0, 0)]),
    ],
)
def test_a_lossy_mask_is_one_object(read, name, colours):
    [mask] = read(np.uint8(colours)[IDS], name).masks.values()
    assert (mask != (IDS > 0)).sum() < 0.1 * mask.sum()
