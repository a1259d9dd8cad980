"""Which image a mask belongs to, going by the two files' names."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.files import walk_files
from samscope.core.paths import IMAGE_SUFFIXES, is_hidden, printable
from samscope.datasets.entries import (
    Annotation,
    Entry,
    Settings,
    Skipped,
    mask_rules,
    read_mask_files,
    require,
)
from samscope.datasets.formats.class_names import read_class_names
from samscope.datasets.formats.mask_images import MaskRules
from samscope.datasets.formats.outlines import read_labelme, read_yolo

_KEPT_SUFFIX = re.compile(rf"\.({'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})$")
_MASK_WORDS = "cp_masks|masks?|gt|ground_?truth|segmentation|seg|labels?|annotation|anno|manual"
MASK_ENDING = re.compile(rf"[ _.-]({_MASK_WORDS})([_-]?\d+)?$")
_PHOTO_ENDING = re.compile(r"[ _.-](image|img|sat|raw|rgb|orig|original|0000)$")

FORMATS = (
    f"samscope reads masks as images ({', '.join(IMAGE_SUFFIXES)}), YOLO's .txt, "
    "labelme's .json, or one COCO .json given in place of the folder"
)
# Stray text files are common, so only the kind that labels the most photos is read.
_LABEL_SUFFIXES = (IMAGE_SUFFIXES, (".json",), (".txt",))


def plain(name: str) -> str:
    """Names match whatever their case, and however their accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


class Pattern:
    """A path in which `{id}` stands for an image's id, and `*` for any part of one name."""

    def __init__(self, key: str, text: str) -> None:
        if "{id}" not in text or re.search("[{}]", text.replace("{id}", "")):
            raise InputError(
                f"{setting(key)} is {text!r}, but must hold {{id}}, and no other braces."
            )
        self.text = text
        escaped = re.escape(plain(text).removeprefix("./")).replace(r"\*", "[^/]*")
        before, *after = escaped.split(re.escape("{id}"))
        self._expressions = [
            re.compile(before + id_ + "(?P=id)".join(after), re.DOTALL)
            for id_ in ("(?P<id>.+)", "(?P<id>.+?)")
        ]
        self.fixed_length = len(text.replace("{id}", "").replace("*", ""))

    def ids(self, name: str) -> list[str]:
        """The longest id that fits and the shortest, which differ only beside a `*`."""
        return [match["id"] for each in self._expressions if (match := each.fullmatch(plain(name)))]


def photo_aliases(ids: Collection[str]) -> dict[str, str]:
    """Each photo's id by itself, and without its usual ending where that is still unique."""
    shortened = Counter(_PHOTO_ENDING.sub("", each) for each in ids)
    unique = {short: each for each in ids if shortened[short := _PHOTO_ENDING.sub("", each)] == 1}
    return unique | {each: each for each in ids}


def mask_ids(stem: str) -> Iterator[tuple[str, str]]:
    """The ids that a mask of this name may belong to, the likeliest first, each with the reason."""
    yield stem, "by the same name"
    bare = MASK_ENDING.sub("", stem)
    yield bare, "by the same name, but for the mask's ending"
    yield _KEPT_SUFFIX.sub("", bare), "by the photo's whole name, suffix included"
    yield MASK_ENDING.sub("", stem.rpartition("/")[0]), "by a folder of masks with the photo's name"


def read_folders(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    images, masks = require(root, settings["images"]), require(root, settings["masks"])
    patterns: dict[str, Any] = {
        key: Pattern(key, settings[key]) for key in ("image_names", "mask_names") if key in settings
    }
    return pair_files(images, masks, mask_rules(settings), **patterns)


def pair_files(
    images: Path,
    masks: Path,
    rules: MaskRules,
    *,
    image_names: Pattern | None = None,
    mask_names: Pattern | None = None,
    needs_photo: bool = True,
) -> Iterator[Entry | Skipped]:
    photos: dict[str, list[Path]] = defaultdict(list)
    candidates = []
    for path in sorted({*walk_files(images), *walk_files(masks)}):
        side, name, why_not = _sort_file(path, images, masks, image_names, mask_names)
        if why_not:
            yield Skipped(name, why_not)
        elif side == "mask":
            candidates.append(path)
        else:
            photos[image_names.ids(name)[0] if image_names else _stem(name)].append(path)

    if images == masks and not (image_names or mask_names):
        for path in _photos_named_like_masks(candidates, photos, masks):
            candidates.remove(path)
            photos[_stem(_name(path, images))].append(path)
    aliases = photo_aliases(photos)
    owners = {path: _owner(_name(path, masks), mask_names, aliases) for path in candidates}

    def count_paired(kind: Sequence[str]) -> int:
        return len(
            {key for path, (key, why) in owners.items() if why and path.suffix.lower() in kind}
        )

    suffixes = max(_LABEL_SUFFIXES, key=count_paired) if needs_photo else IMAGE_SUFFIXES
    kind = "an image file" if suffixes == IMAGE_SUFFIXES else f"a {suffixes[0]} file"
    why_not = (
        f"it is not {kind}, as the masks here are"
        if count_paired(suffixes)
        else f"it isn't a mask: {FORMATS}"
    )
    masks_of = defaultdict(list)
    for path, (key, _) in owners.items():
        if path.suffix.lower() in suffixes:
            masks_of[key].append(path)
        else:
            yield Skipped(_name(path, masks), why_not)

    # A list of classes doesn't name the ids of instances.
    has_classes = suffixes == (".txt",) or (
        rules.masks_are == "auto" and not re.search("object|instance", plain(masks.name))
    )
    class_names = read_class_names(masks, suffixes == (".txt",)) if has_classes else {}
    for key in sorted({*photos, *masks_of}):
        names = [_name(path, images) for path in photos[key]]
        others = [_name(path, masks) for path in masks_of[key]]
        if len(names) > 1:
            cause = f"have the same id, {key}" if image_names else "differ only in suffix or case"
            yield from (
                Skipped(name, f"{' and '.join(names)} {cause}, so no mask fits one")
                for name in names + others
            )
        elif not others:
            yield Skipped(names[0], "no mask has its name")
        elif not names and needs_photo:
            yield from (Skipped(name, "no image has its name") for name in others)
        else:
            name, photo = (names or others)[0], next(iter(photos[key]), None)
            annotate = partial(_annotate, masks_of[key], photo, rules, class_names)
            yield Entry(
                name, name, photo, annotate, pairing=owners[masks_of[key][0]][1], example=others[0]
            )


def is_image_file(relative: Path) -> bool:
    return relative.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(relative)


def _owner(name: str, pattern: Pattern | None, aliases: Mapping[str, str]) -> tuple[str, str]:
    """The id of a mask's photo, and how it was found. With no such photo, that is empty."""
    ids = (
        [(each, "by the name patterns") for each in pattern.ids(name)]
        if pattern
        else list(mask_ids(_stem(name)))
    )
    unpaired = ids[0][0] if pattern else MASK_ENDING.sub("", _stem(name)), ""
    return next(((aliases[each], why) for each, why in ids if each in aliases), unpaired)


def _photos_named_like_masks(
    files: Sequence[Path], photos: Collection[str], folder: Path
) -> list[Path]:
    """Such as face_mask_01.jpg, which shows itself by having a mask of its own and no photo."""
    stems = {path: _stem(_name(path, folder)) for path in files}
    images = [path for path in files if is_image_file(Path(path.name))]
    labelled = {MASK_ENDING.sub("", stems[path]) for path in images} | {
        stems[path] for path in stems.keys() - images
    }
    return [
        path
        for path in images
        if stems[path] in labelled and MASK_ENDING.sub("", stems[path]) not in photos
    ]


def _sort_file(
    path: Path, images: Path, masks: Path, image_names: Pattern | None, mask_names: Pattern | None
) -> tuple[str, str, str]:
    """A file's side (`photo` or `mask`), its name below that folder, and any reason to skip it."""
    sides = {"photo": (images, image_names), "mask": (masks, mask_names)}
    inside = {
        side: _name(path, folder)
        for side, (folder, _) in sides.items()
        if path.is_relative_to(folder)
    }
    shortest = min(inside.values(), key=len)
    if is_hidden(Path(shortest)):
        return "", shortest, "it is hidden"
    if printable(str(path)) != str(path):
        return "", shortest, "its path isn't valid UTF-8"

    def claim(side: str) -> float:
        """A pattern that fits beats all else, and the longer of two. Then the inner folder wins."""
        if pattern := sides[side][1]:
            return 1 + pattern.fixed_length if pattern.ids(inside[side]) else -math.inf
        looks_like_mask = MASK_ENDING.search(_stem(shortest)) or not is_image_file(Path(shortest))
        return -len(inside[side]) + 0.5 * (bool(looks_like_mask) == (side == "mask"))

    side = max(inside, key=claim)
    if claim(side) == -math.inf:
        return "", shortest, "it fits no name pattern"
    if side == "photo" and not is_image_file(Path(shortest)):
        return "", shortest, "it is not an image file"
    return side, inside[side], ""


def _annotate(
    paths: Sequence[Path], photo: Path | None, rules: MaskRules, class_names: Mapping[str, str]
) -> Annotation:
    suffix = paths[0].suffix.lower()
    if suffix in IMAGE_SUFFIXES or photo is None:
        return read_mask_files(paths, rules, class_names)
    if len(paths) > 1:
        raise UnusableFileError(f"{paths[0]} and {paths[1]} both label it.")
    return (
        read_labelme(paths[0], photo)
        if suffix == ".json"
        else read_yolo(paths[0], photo, class_names)
    )


def _name(path: Path, folder: Path) -> str:
    return unicodedata.normalize("NFC", printable(path.relative_to(folder).as_posix()))


def _stem(name: str) -> str:
    return plain(name.removesuffix(Path(name).suffix))
