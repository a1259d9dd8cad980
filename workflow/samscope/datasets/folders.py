"""Pairing a folder of images with a folder of masks, which may be the same one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from samscope.core.files import is_hidden, printable, walk_files
from samscope.datasets.entries import Entry, LeftOut, Settings, mask_rules, read_mask_files, require
from samscope.datasets.pixels import MaskRules

_IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_MASK_ENDING = re.compile(r"[_.-](mask|gt|segmentation|seg|label)([_-]?\d+)?$")


def read_folders(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    images, masks = require(root, settings["images"]), require(root, settings["masks"])
    return pair_files(images, masks, mask_rules(settings))


def pair_files(
    images: Path,
    masks: Path,
    rules: MaskRules,
    *,
    photo_ending: str = "",
    needs_photo: bool = True,
) -> Iterator[Entry | LeftOut]:
    """Match files by relative path, whatever their case, accents' encoding and suffix."""
    photos: dict[str, list[Path]] = defaultdict(list)
    mask_files = []
    # Where one folder lies inside the other, a file belongs to the inner one.
    inner_first = sorted({images, masks}, key=lambda folder: -len(folder.parts))
    for path in sorted({*walk_files(images), *walk_files(masks)}):
        folder = next(folder for folder in inner_first if path.is_relative_to(folder))
        if not is_image_file(path.relative_to(folder)):
            yield LeftOut(_name(path, folder), "it is hidden, or not an image file")
        elif printable(str(path)) != str(path):
            yield LeftOut(_name(path, folder), "its path isn't valid UTF-8")
        elif folder != images or (folder == masks and _MASK_ENDING.search(_key(path, masks))):
            mask_files.append(path)
        else:
            photos[_key(path, images).removesuffix(photo_ending)].append(path)

    masks_of = defaultdict(list)
    for path in mask_files:
        key = _key(path, masks)
        masks_of[key if key in photos else _MASK_ENDING.sub("", key)].append(path)

    for key in sorted({*photos, *masks_of}):
        names = [_name(path, images) for path in photos[key]]
        mask_names = [_name(path, masks) for path in masks_of[key]]
        if len(names) > 1:
            reason = f"{' and '.join(names)} differ only in suffix or case, so no mask fits one"
            yield from (LeftOut(name, reason) for name in names + mask_names)
        elif not mask_names:
            yield LeftOut(names[0], "no mask has its name")
        elif not names and needs_photo:
            yield from (LeftOut(name, "no image has its name") for name in mask_names)
        else:
            name = (names or mask_names)[0]
            annotate = partial(read_mask_files, masks_of[key], rules)
            yield Entry(name, name, photos[key][0] if names else None, annotate)


def is_image_file(relative: Path) -> bool:
    return relative.suffix.lower() in _IMAGE_SUFFIXES and not is_hidden(relative)


def _name(path: Path, folder: Path) -> str:
    return unicodedata.normalize("NFC", printable(path.relative_to(folder).as_posix()))


def _key(path: Path, folder: Path) -> str:
    return _name(path.with_suffix(""), folder).casefold()
