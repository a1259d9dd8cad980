"""`samscope inspect`, and real data sets as they are published."""

import numpy as np
import pytest
from PIL import Image

import samscope
from support.commands import run
from support.layouts import block, noise, palette, save


def test_it_says_what_was_read_and_draws_it(tmp_path, monkeypatch, capsys):
    def inspect(*flags):
        assert run("inspect", ".", ".", *flags) is None
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    ids = (
        15 * (block(5, 5, 10, 10) | block(40, 5, 10, 10))
        + 3 * block(20, 40, 30, 30)
        + 255 * block(0, 80, 2, 2)
    )
    for name in ("a", "lonely"):
        save(tmp_path / f"{name}.jpg", noise() // 8)
    save(tmp_path / "a_gt.png", palette(ids))
    first, again = inspect(), inspect()
    assert first == again
    for text in (
        "Read 2 objects in 1 image.",
        "but for the mask's ending, as a.jpg with a_gt.png",
        "an object for each value; 0 is background; index 255 of a palette is void",
        "15: 1 object",
        "0 small, 0 medium, 2 large",
        "1 file, as lonely.jpg: no mask has its name",
        "separate pieces in 1 object, as in a.jpg. If each piece is an object, add "
        "--split-components",
    ):
        assert text in first
    sheet = np.asarray(Image.open(tmp_path / "contact_sheet.png"))
    assert (sheet == (255, 225, 25)).all(axis=2).any() and (sheet == (0, 200, 255)).all(
        axis=2
    ).any()
    flags = ["--split-components", "--categories", "15", "--out", "../sheets"]
    split = inspect(*flags)
    assert (
        "15: 2 objects" in split
        and "pieces" not in split
        and "../sheets/contact_sheet.png" in split
    )


@pytest.mark.parametrize(
    ("folder", "images", "masks", "mask_files"),
    [
        (
            "drive/DRIVE/training",
            "images/{id}_training.tif",
            "1st_manual/{id}_manual1.gif",
            "1st_manual/*",
        ),
        ("dsb2018/stage1_train", "{id}/images/*.png", "{id}/masks/*.png", "*/masks/*"),
        ("cables/cable_dataset_simple", "{id}.jpg", "{id}_mask_*.png", "*_mask_[0-9].png"),
    ],
)
def test_real_sets_need_only_name_patterns(samples, folder, images, masks, mask_files):
    data = samscope.read_dataset(
        root := samples / folder, root, image_names=images, mask_names=masks
    )
    areas = [np.count_nonzero(Image.open(path)) for path in root.glob(mask_files)]
    assert sorted(mask.sum() for item in data for mask in item.masks.values()) == sorted(
        filter(None, areas)
    )


def test_grabcut_leaves_out_its_unknown_band(samples):
    items = list(
        samscope.read_dataset(
            samples / "grabcut/data_GT", samples / "grabcut/boundary_GT", void=128
        )
    )
    assert len(items) == len(list((samples / "grabcut/data_GT").iterdir()))
    for item in items:
        stored = np.asarray(
            Image.open(
                next((samples / "grabcut/boundary_GT").glob(f"{item.name.partition('.')[0]}.*"))
            ).convert("L")
        )
        assert np.array_equal(list(item.masks.values()), [stored == 255])
        assert np.array_equal(
            np.broadcast_to(False if item.void is None else item.void, stored.shape), stored == 128
        )
