"""The photos and the split of a YOLO data set, laid out as Ultralytics looks for them."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
import yaml
from PIL import Image, ImageOps, UnidentifiedImageError

from samscope.core.file_io import write_text
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB
from samscope.core.paths import normalised_stem
from samscope.segmenting.exports import Exports
from samscope.segmenting.inference import Settings

_SPLIT_FOLDERS = {"train": "train(ing)?", "val": "val(id|idation)?", "test": "test(ing)?"}
_VALIDATION_SHARE = 0.2
_COPIED_FORMATS = {".jpg": ("JPEG",), ".jpeg": ("JPEG",), ".png": ("PNG",)}


class YoloDataset:
    """Writes each photo and its labels to `yolo/`, and at last the lists that name them."""

    def __init__(self, exports: Exports, root: Path, settings: Settings) -> None:
        self._exports, self._root, self._settings = exports, root, settings
        self._stems: set[str] = set()
        # The digest of each photo, by its name in yolo/images.
        self._photos: dict[str, str] = {}

    def add(self, name: str, digest: str, labels: str) -> None:
        # Ultralytics finds labels by replacing the last /images/ of a path, which must be ours.
        *folders, file = PurePosixPath(name).parts
        path = PurePosixPath(*(each for each in folders if each != "images"), file)
        while normalised_stem(str(path)) in self._stems:
            path = path.with_stem(f"{path.stem}_")
        self._stems.add(normalised_stem(str(path)))
        with self._exports.replacing(f"yolo/labels/{path.with_suffix('.txt')}") as draft:
            write_text(draft, labels)
        self._photos[self._write_photo(name, digest, path)] = digest

    def finish(self, class_names: Mapping[int, str]) -> None:
        splits = _split(self._photos)
        for split, names in splits.items():
            with self._exports.replacing(f"yolo/{split}.txt") as path:
                write_text(path, "".join(f"./images/{name}\n" for name in names))
        numbers = range(max(class_names) + 1)
        content = {split: f"{split}.txt" for split in splits}
        classes = {"names": {number: class_names.get(number, str(number)) for number in numbers}}
        with self._exports.replacing("yolo/data.yaml") as path:
            write_text(path, yaml.safe_dump(content | classes, allow_unicode=True, sort_keys=False))

    def _write_photo(self, name: str, digest: str, path: PurePosixPath) -> str:
        """Write a photo as the model sees it, and return the name that it got.

        It is a copy and no link, since Ultralytics saves some JPEGs again in place.
        """
        photo, made_from = self._root / name, stable_hash(digest, self._settings.fingerprint)
        for each in (name, path, converted := path.with_suffix(".png")):
            self._exports.clear_links_to(f"yolo/images/{each}", photo)
        for each in (path, converted):
            if self._exports.keep(f"yolo/images/{each}", made_from):
                return str(each)
        pixels = self._settings.read_photo(photo)
        path = path if (is_plain := _shows(photo, pixels)) else converted
        with self._exports.replacing(f"yolo/images/{path}", made_from) as draft:
            if is_plain:
                shutil.copyfile(photo, draft)
            else:
                Image.fromarray(pixels).save(draft, compress_level=1)
        return str(path)


def _shows(photo: Path, pixels: RGB) -> bool:
    """Tell whether a plain reader of 8-bit photos gets these pixels from a file."""
    formats = _COPIED_FORMATS.get(photo.suffix.lower(), ())
    with suppress(UnidentifiedImageError), Image.open(photo, formats=formats) as image:
        if image.mode in ("RGB", "L") and ";16" not in str(image.tile):
            upright = image if image.format == "PNG" else ImageOps.exif_transpose(image)
            return np.array_equal(np.asarray(upright.convert("RGB")), pixels)
    return False


def _split(photos: Mapping[str, str]) -> dict[str, list[str]]:
    """Split photos as their folders' names do. Without such a `val`, set a fifth aside for it."""
    splits = {name: _named_split(name) for name in photos}
    if "train" not in splits.values():
        splits = dict.fromkeys(photos, "train")
    if "val" not in splits.values():
        # By their digests, so that copies stay together and new names change nothing.
        digests = sorted({photos[name] for name in photos if splits[name] == "train"})
        count = min(max(round(_VALIDATION_SHARE * len(digests)), 1), len(digests) - 1)
        chosen = set(digests[:count])
        splits |= {x: "val" for x in photos if splits[x] == "train" and photos[x] in chosen}
    lists = {split: [x for x in photos if splits[x] == split] for split in _SPLIT_FOLDERS}
    return {split: names for split, names in lists.items() if names or split != "test"}


def _named_split(name: str) -> str:
    for folder in PurePosixPath(name).parts[:-1]:
        for split, pattern in _SPLIT_FOLDERS.items():
            if re.fullmatch(rf"{pattern}[\d_-]*", folder, re.IGNORECASE):
                return split
    return "train"
