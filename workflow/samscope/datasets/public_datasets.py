"""Readers for the layouts in which the Limits paper's data sets are published."""

import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.files import walk_files
from samscope.core.prompts import Points
from samscope.datasets.entries import (
    Annotation,
    Entry,
    Settings,
    Skipped,
    grouped_by_number,
    mask_rules,
    read_mask_files,
    require,
)
from samscope.datasets.formats.mask_images import MaskRules
from samscope.datasets.pairing import is_image_file, pair_files

_COPIES_OF_AN_EYE = 4

_CRACK = 2

# The files don't name their videos. These are the frames at which the scene changes.
_FIRST_FRAMES = """0 8 16 24 31 39 47 53 55 61 69 77 85 93 99 107 114 121 129 135 139 146 155 159
    167 172 181 187 193 200 208 213 221 229 238 246 250 260 269 275 280 285 294 299 304 309 313
    321 331 335"""

# One worker clicked every instance of a class. Two others clicked the class once each.
EVERY_INSTANCE, ONCE = "every_instance", ("once_1", "once_2")


def read_retina(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    train = require(root, "Data/train")
    rules = mask_rules(settings, masks_are="binary", background=0)
    items = pair_files(train / "image", require(train, "mask"), rules, needs_photo=False)
    # Each eye comes with two flips and a warp, which aren't independent samples.
    return grouped_by_number(items, "eye", lambda number: number // _COPIES_OF_AN_EYE)


def read_deepglobe(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    train = require(root, "train")  # The other splits have no masks.
    rules = mask_rules(settings, masks_are="binary", background=0)
    return pair_files(train, train, rules, needs_photo=False)


def read_massachusetts(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    masks = require(root, "train/map", "masks")
    photos = masks.with_name("sat" if masks.name == "map" else "images")
    return pair_files(
        photos, masks, mask_rules(settings, masks_are="binary", background=0), needs_photo=False
    )


def read_brodatz(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    folder = require(root, "Colored Brodatz")
    for path in sorted(walk_files(folder)):
        relative = path.relative_to(folder)
        name = relative.as_posix()
        if is_image_file(relative):
            yield Entry(name, name, path, annotate=None)
        else:
            yield Skipped(name, "it is hidden, or not an image file")


def read_dis(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    split = require(root, f"DIS5K/{settings['split']}")
    rules = mask_rules(settings, masks_are="binary", background=0)
    return pair_files(require(split, "im"), require(split, "gt"), rules)


def read_ishape(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    split = require(root, f"ishape_dataset/{settings['subset']}/{settings['split']}")
    rules = MaskRules(masks_are="instances", first_id=1000, as_stored=True)
    return pair_files(require(split, "image"), require(split, "instance_map"), rules)


def read_voc(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    voc = require(root, "VOCdevkit/VOC2012")
    listing = require(voc, f"ImageSets/Segmentation/{settings['split']}.txt")
    rules = MaskRules(masks_are="instances", void=255, as_stored=True)
    for stem in dict.fromkeys(listing.read_text(encoding="utf-8-sig").split()):
        photo, mask = voc / f"JPEGImages/{stem}.jpg", voc / f"SegmentationObject/{stem}.png"
        if photo.exists() and mask.exists():
            yield Entry(photo.name, photo.name, photo, partial(read_mask_files, [mask], rules))
        else:
            yield Skipped(photo.name, f"{listing.name} names it, but its image or mask is missing")


def read_crackforest(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    labels = require(root, "groundTruth")
    for photo in sorted(require(root, "image").glob("[!.]*.jpg")):
        if (label := labels / f"{photo.stem}.mat").exists():
            yield Entry(photo.name, photo.name, photo, partial(_read_crack, label))
        else:
            yield Skipped(photo.name, "no mask has its name")


def _read_crack(path: Path) -> Annotation:
    try:
        segments = loadmat(path, simplify_cells=True)["groundTruth"]["Segmentation"]
    except (OSError, ValueError, LookupError, MatReadError) as error:
        raise UnusableFileError(f"{path} holds no groundTruth.Segmentation: {error}") from error
    return Annotation(path, segments.shape, [("1", segments == _CRACK)])


def read_davis(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Frames of one video aren't independent samples, so they form a group."""
    starts, rules = list(map(int, _FIRST_FRAMES.split())), MaskRules("binary", background=0)
    items = pair_files(require(root, "img"), require(root, "gt"), rules)
    return grouped_by_number(items, "video", lambda number: bisect(starts, number))


def read_photos(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """An object is all of one class, named by its number."""
    photos, masks = (
        require(root, f"VOC2012/{name}") for name in ("JPEGImages", "SegmentationClass")
    )
    return pair_files(photos, masks, MaskRules(masks_are="instances", void=255, as_stored=True))


def read_clicks(root: Path) -> dict[tuple[str, str], dict[str, Points]]:
    """Each worker's (x, y) points, by the photo's stem and the object. Misses are kept."""
    clicks: dict[tuple[str, str], dict[str, Points]] = defaultdict(dict)
    for key, points in _by_class(require(root, "pascal2012_trainval_main.json")).items():
        clicks[key][EVERY_INSTANCE] = points
    for key, points in _by_class(require(root, "pascal2012_trainval_supp.json")).items():
        clicks[key].update(zip(ONCE, points[:, None], strict=False))
    return dict(clicks)


def _by_class(path: Path) -> dict[tuple[str, str], Points]:
    found = defaultdict(list)
    try:
        for stem, clicks in json.loads(path.read_bytes()).items():
            for click in clicks:
                found[stem, str(click["cls"])].append((float(click["x"]), float(click["y"])))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} doesn't list clicks with x, y and cls: {error!r}") from error
    return {key: np.floor(points).astype(int) for key, points in found.items()}
