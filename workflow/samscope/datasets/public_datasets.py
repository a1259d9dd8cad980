"""Readers for public data sets, each in the layout in which it is published."""

import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.paths import is_image_file, walk_files, why_not_image
from samscope.core.prompts import Points
from samscope.datasets.entries import (
    Annotation,
    Entry,
    ImageLabels,
    LabelFiles,
    MaskRules,
    Settings,
    Skipped,
    mask_rules,
    require,
)
from samscope.datasets.formats.coco import read_coco_file
from samscope.datasets.formats.mask_images import parse_mask_images
from samscope.datasets.pairing import pair_files

_COPIES_OF_AN_EYE = 4

_CRACK = 2  # Its value in CrackForest's segmentations.

# DAVIS's files don't name their videos. These are the frames at which the scene changes.
_FIRST_FRAMES = """0 8 16 24 31 39 47 53 55 61 69 77 85 93 99 107 114 121 129 135 139 146 155 159
    167 172 181 187 193 200 208 213 221 229 238 246 250 260 269 275 280 285 294 299 304 309 313
    321 331 335"""

# In What's the Point, one worker clicked every instance of a class, and two others clicked once.
EVERY_INSTANCE, ONCE = "every_instance", ("once_1", "once_2")


def read_retina(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read the Retina Blood Vessel data set, grouped by eye."""
    train = require(root, "Data/train")
    rules = mask_rules(settings, masks_are="binary", background=0)
    items = pair_files(train / "image", require(train, "mask"), rules, needs_photo=False)
    # Each eye comes with two flips and a warp, which aren't independent samples.
    return _grouped_by_number(items, "eye", lambda number: number // _COPIES_OF_AN_EYE)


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
    """Read the Colored Brodatz textures, which have no masks."""
    folder = require(root, "Colored Brodatz")
    for path in sorted(walk_files(folder)):
        relative = path.relative_to(folder)
        name = relative.as_posix()
        if is_image_file(relative):
            yield Entry(name, name, path, annotate=None)
        else:
            yield Skipped(name, why_not_image(relative))


def read_dis(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    split = require(root, f"DIS5K/{settings['split']}")
    rules = mask_rules(settings, masks_are="binary", background=0)
    return pair_files(require(split, "im"), require(split, "gt"), rules)


def read_ishape(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    split = require(root, f"ishape_dataset/{settings['subset']}/{settings['split']}")
    rules = MaskRules(masks_are="instances", first_id=1000, as_stored=True)
    return pair_files(require(split, "image"), require(split, "instance_map"), rules)


def read_plittersdorf(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read Plittersdorf's camera-trap frames, pooled over its splits and grouped by video."""
    folder = require(root, "plittersdorf_instance_segmentation_coco")
    for file in sorted(folder.glob("[!.]*.json")):
        for item in read_coco_file(file, require(folder, "images"), settings):
            # Frames are named <video>_<frame>, and those of one video are much alike.
            video = item.image.rpartition("_")[0] or item.image
            yield replace(item, group=video) if isinstance(item, Entry) else item


def read_voc(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    voc = require(root, "VOCdevkit/VOC2012")
    listing = require(voc, f"ImageSets/Segmentation/{settings['split']}.txt")
    rules = MaskRules(masks_are="instances", void=255, as_stored=True)
    for stem in dict.fromkeys(listing.read_text(encoding="utf-8-sig").split()):
        photo, mask = voc / f"JPEGImages/{stem}.jpg", voc / f"SegmentationObject/{stem}.png"
        if photo.exists() and mask.exists():
            annotate = partial(parse_mask_images, LabelFiles([mask], photo, rules))
            yield Entry(photo.name, photo.name, photo, annotate)
        else:
            yield Skipped(photo.name, f"{listing.name} names it, but its image or mask is missing")


def read_crackforest(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read CrackForest: photos of roads, with their cracks in MATLAB files."""
    labels = require(root, "groundTruth")
    for photo in sorted(require(root, "image").glob("[!.]*.jpg")):
        if (label := labels / f"{photo.stem}.mat").exists():
            yield Entry(photo.name, photo.name, photo, partial(_read_crack, label))
        else:
            yield Skipped(photo.name, "no mask has its name")


def _read_crack(path: Path) -> ImageLabels:
    try:
        segments = loadmat(path, simplify_cells=True)["groundTruth"]["Segmentation"]
    except (OSError, ValueError, LookupError, MatReadError) as error:
        raise UnusableFileError(f"{path} holds no groundTruth.Segmentation: {error}") from error
    return ImageLabels(path, [Annotation("1", mask=lambda _: segments == _CRACK)], segments.shape)


def read_davis(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read the 345 DAVIS frames of interactive-segmentation benchmarks, grouped by video."""
    starts, rules = list(map(int, _FIRST_FRAMES.split())), MaskRules("binary", background=0)
    items = pair_files(require(root, "img"), require(root, "gt"), rules)
    return _grouped_by_number(items, "video", lambda number: bisect(starts, number))


def read_whats_the_point(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read the VOC2012 photos of What's the Point. Each class is an object, named by number."""
    photos, masks = (
        require(root, f"VOC2012/{name}") for name in ("JPEGImages", "SegmentationClass")
    )
    return pair_files(photos, masks, MaskRules(masks_are="instances", void=255, as_stored=True))


def _grouped_by_number(
    items: Iterable[Entry | Skipped], unit: str, group_of: Callable[[int], int]
) -> Iterator[Entry | Skipped]:
    """Group images whose names are numbers by the eye or video that each number belongs to."""
    for item in items:
        number = Path(item.image).stem
        if isinstance(item, Skipped):
            yield item
        elif number.isdecimal():
            yield replace(item, group=f"{unit} {group_of(int(number))}")
        else:
            yield Skipped(item.image, f"its name isn't a number, so its {unit} is unknown")


def read_clicks(root: Path) -> dict[tuple[str, str], dict[str, Points]]:
    """Read the crowd workers' (x, y) clicks of What's the Point, by photo stem and object.

    The workers saw no mask, and clicks that miss the object are kept.
    """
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
