"""One background for a whole set of mask images."""

import numpy as np
import pytest
from PIL import Image

import samscope
from samscope.datasets.object_set import Shard, read_object_set, write_object_set
from samscope.datasets.reading import import_shard
from support.encodings import indexed
from support.layouts import HEIGHT, WIDTH, block, grey, noise, save

INNER = [block(10 + n, 20 + n) for n in range(5)]
# These cover a quarter, and more than two thirds, of the border.
TOUCHING, LARGE = block(0, 0, 30, 45), block(0, 0, HEIGHT, 80)
LESIONS = [*INNER, TOUCHING, LARGE]
INVERTED = np.repeat(np.arange(255, -1, -1), 3)


def by_first_pixel(pixels):
    """Save as an optimiser does, which gives index 0 to whatever colour it meets first."""
    is_other = (pixels != pixels[0, 0]).any(axis=2)
    return indexed(is_other, [pixels[0, 0], pixels[is_other][0]])


def coloured(mask, ground, colour):
    return np.uint8([ground, colour])[mask.astype(int)]


SAVED = {
    "white at index 0": lambda mask: indexed(grey(~mask), INVERTED),
    "an inverting lookup table": lambda mask: indexed(grey(mask), INVERTED),
    "two entries": lambda mask: indexed(~mask, [(255,) * 3, (0,) * 3]),
    "sorted in each file": lambda mask: by_first_pixel(coloured(mask, (0,) * 3, (255,) * 3)),
    "sorted, on white": lambda mask: by_first_pixel(coloured(mask, (255,) * 3, (200, 0, 0))),
    "black and red on white": lambda mask: coloured(
        mask, (255,) * 3, (0 if mask is LARGE else 200, 0, 0)
    ),
    "on brown": lambda mask: coloured(mask, (150, 90, 40), (0, 0, 142)),
    "1 and 2": lambda mask: mask + np.uint8(1),
    "grey": grey,
}


def write(folder, files, suffix="png"):
    for number, file in enumerate(files):
        save(folder / f"images/{number}.png", noise())
        save(folder / f"masks/{number}.{suffix}", file)
    return folder / "images", folder / "masks"


def objects(data, **flags):
    return [list(item.masks.values()) for item in samscope.read_dataset(*data, **flags)]


@pytest.mark.parametrize("how", SAVED)
def test_an_object_on_the_frame_is_read_as_the_others_are(tmp_path, how):
    found = objects(write(tmp_path, map(SAVED[how], LESIONS)))
    assert np.array_equal(found, [[mask] for mask in LESIONS])


def test_a_few_palette_files_follow_the_grey_ones_and_get_no_class(tmp_path):
    data = write(tmp_path, [*map(grey, INNER), SAVED["white at index 0"](TOUCHING)])
    *_, last = samscope.read_dataset(*data)
    assert np.array_equal(last.masks["1"], TOUCHING) and last.categories == {"1": ""}


def test_a_lossy_set_on_white_has_one_background_too(tmp_path):
    files = [coloured(mask, (255,) * 3, (255, 0, 0)) for mask in LESIONS]
    for [mask], lesion in zip(objects(write(tmp_path, files, "jpg")), LESIONS, strict=True):
        assert (mask != lesion).mean() < 0.02


def test_a_file_without_the_background_keeps_all_its_objects(tmp_path):
    *_, last = objects(write(tmp_path, [*map(np.uint8, INNER), INNER[0] + np.uint8(1)]))
    assert np.array_equal(last, [~INNER[0], INNER[0]])


def test_each_shard_and_each_limit_finds_the_same_background(tmp_path):
    write(tmp_path, map(SAVED["white at index 0"], LESIONS))
    settings, shards = {"kind": "folder", "images": "images", "masks": "masks"}, 12
    for index in range(shards):
        with write_object_set(tmp_path / f"set/{index}", "set") as writer:
            import_shard(tmp_path, settings, Shard("set", index, shards), 0, writer)
    records = read_object_set(*tmp_path.glob("set/*"))
    assert np.array_equal([record.mask("1") for record in records], LESIONS)

    for seed in range(20):
        with write_object_set(tmp_path / f"limited/{seed}", "set") as writer:
            import_shard(tmp_path, settings | {"limit": 1}, Shard("set"), seed, writer)
    records = read_object_set(*tmp_path.glob("limited/*"))
    assert records[-1].image == "6.png" and np.array_equal(records[-1].mask("1"), LARGE)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_black_on_white_stops_the_run_and_names_the_flag(tmp_path, suffix):
    data = write(tmp_path, [grey(~mask) for mask in LESIONS], suffix)
    with pytest.raises(ValueError, match="255 fills most of the masks' borders.*--background"):
        objects(data)
    assert np.array_equal(objects(data, background=255), [[mask] for mask in LESIONS])
    assert np.array_equal(objects(data, background=0), [[~mask] for mask in LESIONS])


def test_so_does_a_set_with_no_zero_whose_one_class_runs_round_every_image(tmp_path):
    data = write(tmp_path, [np.uint8(2 - mask + block(45, 5, 8, 8)) for mask in INNER])
    with pytest.raises(ValueError, match="2 fills most of the masks' borders"):
        objects(data)
    assert list(map(len, objects(data, background=2))) == [2] * 5


def test_so_does_an_inverted_palette_that_the_borders_cannot_settle(tmp_path):
    halves = [block(0, 0, HEIGHT, WIDTH // 2 + n) for n in range(3)]
    data = write(tmp_path, map(SAVED["white at index 0"], halves))
    with pytest.raises(ValueError, match="either #000000 or #ffffff may be.*--background"):
        objects(data)
    assert np.array_equal(objects(data, background="#000000"), [[mask] for mask in halves])


@pytest.mark.parametrize("how", ["grey", "white at index 0", "an inverting lookup table"])
def test_real_lesions_that_touch_the_frame_are_not_inverted(tmp_path, samples, how):
    folder = samples / "table1/isic_ham10000"
    lesions = {path.name: np.asarray(Image.open(path)) > 0 for path in folder.glob("masks/*.png")}
    for name, lesion in lesions.items():
        save(tmp_path / name, SAVED[how](lesion))
    found = objects((folder / "images", tmp_path))
    assert np.array_equal(found, [[lesions[name]] for name in sorted(lesions)])
