"""Readers for the layouts in which the Limits paper's data sets are published."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from samscope.core.files import walk_files
from samscope.datasets.entries import (
    Entry,
    LeftOut,
    Settings,
    grouped_by_number,
    mask_rules,
    read_mask_files,
    require,
)
from samscope.datasets.folders import is_image_file, pair_files
from samscope.datasets.mask_files import MaskRules

_COPIES_OF_AN_EYE = 4


def read_retina(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    train = require(root, "Data/train")
    rules = mask_rules(settings, masks_are="binary", background=0)
    items = pair_files(train / "image", require(train, "mask"), rules, needs_photo=False)
    # Each eye comes with two flips and a warp, which aren't independent samples.
    return grouped_by_number(items, "eye", lambda number: number // _COPIES_OF_AN_EYE)


def read_deepglobe(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    train = require(root, "train")  # The other splits have no masks.
    rules = mask_rules(settings, masks_are="binary", background=0)
    return pair_files(train, train, rules, needs_photo=False)


def read_massachusetts(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    masks = require(root, "train/map", "masks")
    photos = masks.with_name("sat" if masks.name == "map" else "images")
    return pair_files(
        photos, masks, mask_rules(settings, masks_are="binary", background=0), needs_photo=False
    )


def read_brodatz(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    folder = require(root, "Colored Brodatz")
    for path in sorted(walk_files(folder)):
        relative = path.relative_to(folder)
        name = relative.as_posix()
        if is_image_file(relative):
            yield Entry(name, name, path, annotate=None)
        else:
            yield LeftOut(name, "it is hidden, or not an image file")


def read_dis(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    split = require(root, f"DIS5K/{settings['split']}")
    rules = mask_rules(settings, masks_are="binary", background=0)
    return pair_files(require(split, "im"), require(split, "gt"), rules)


def read_ishape(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    split = require(root, f"ishape_dataset/{settings['subset']}/{settings['split']}")
    rules = MaskRules(masks_are="instances", first_id=1000, as_stored=True)
    return pair_files(require(split, "image"), require(split, "instance_map"), rules)


def read_voc(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    voc = require(root, "VOCdevkit/VOC2012")
    listing = require(voc, f"ImageSets/Segmentation/{settings['split']}.txt")
    rules = MaskRules(masks_are="instances", void=255, as_stored=True)
    for stem in dict.fromkeys(listing.read_text(encoding="utf-8-sig").split()):
        photo, mask = voc / f"JPEGImages/{stem}.jpg", voc / f"SegmentationObject/{stem}.png"
        if photo.exists() and mask.exists():
            yield Entry(photo.name, photo.name, photo, partial(read_mask_files, [mask], rules))
        else:
            yield LeftOut(photo.name, f"{listing.name} names it, but its image or mask is missing")
