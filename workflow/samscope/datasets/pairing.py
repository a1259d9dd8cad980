"""Pairing photos with their label files by name. The two may share a folder."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError, setting
from samscope.core.paths import (
    IMAGE_SUFFIXES,
    is_hidden,
    is_image_file,
    normalise_name,
    normalised_stem,
    printable,
    superseded,
    unread_format,
    walk_files,
    why_not_image,
)
from samscope.datasets.entries import (
    Entry,
    LabelFiles,
    MaskRules,
    Settings,
    Skipped,
    mask_rules,
    require,
)
from samscope.datasets.formats.unsupported import unsupported_export
from samscope.datasets.registry import LABEL_FORMATS, LabelFormat, describe_formats

# What may stand before a file's last suffix: a kind of TIFF, or the suffix of an image's original.
_INNER_SUFFIX = re.compile(rf"(\.(ome|cog|geo|{'|'.join(x[1:] for x in IMAGE_SUFFIXES)}))+$")
_MASK_WORDS = "cp_masks|masks?|gt|ground_?truth|segmentation|seg|labels?|annotation|anno|manual"
_MASK_ENDING = re.compile(rf"[ _.-]({_MASK_WORDS})([_-]?\d+)?$")
_PHOTO_ENDING = re.compile(r"[ _.-](image|img|sat|raw|rgb|orig|original|0000)$")

NO_LABELS = "no mask has its name"


class Pattern:
    """A path in which `{id}` stands for an image's id, and `*` for any part of one name."""

    def __init__(self, key: str, text: str) -> None:
        if "{id}" not in text or re.search("[{}]", text.replace("{id}", "")):
            raise InputError(
                f"{setting(key)} is {text!r}, but must hold {{id}}, and no other braces."
            )
        self.text = text
        escaped = re.escape(normalise_name(text).removeprefix("./")).replace(r"\*", "[^/]*")
        before, *after = escaped.split(re.escape("{id}"))
        self._expressions = [
            re.compile(before + id_ + "(?P=id)".join(after), re.DOTALL)
            for id_ in ("(?P<id>.+)", "(?P<id>.+?)")
        ]
        self.fixed_length = len(text.replace("{id}", "").replace("*", ""))

    def ids(self, name: str) -> list[str]:
        """Return the longest id that fits and the shortest, which differ only beside a `*`."""
        return [
            match["id"]
            for each in self._expressions
            if (match := each.fullmatch(normalise_name(name)))
        ]


def _photo_aliases(ids: Collection[str]) -> dict[str, str]:
    """Map each photo's id to itself, and so too its id without `.ome` or an ending like `_img`."""
    shorter = {}
    for each in ids:
        bare = _INNER_SUFFIX.sub("", each)
        shorter[each] = {bare, _PHOTO_ENDING.sub("", each), _PHOTO_ENDING.sub("", bare)}
    counts = Counter(chain(*shorter.values()))
    unique = {short: each for each in ids for short in shorter[each] if counts[short] == 1}
    return unique | {each: each for each in ids}


def _has_mask_ending(name: str) -> bool:
    return bool(_MASK_ENDING.search(_INNER_SUFFIX.sub("", normalised_stem(name))))


def _mask_ids(stem: str) -> Iterator[tuple[str, str]]:
    """Yield the ids of the photos that a mask may belong to, likeliest first, with the reasons."""
    yield stem, "by the same name"
    bare = _MASK_ENDING.sub("", stem)
    yield bare, "by the same name, but for the mask's ending"
    yield _INNER_SUFFIX.sub("", bare), "by the same name, but for a second suffix"
    yield (
        _MASK_ENDING.sub("", _INNER_SUFFIX.sub("", stem)),
        "by the same name, but for the mask's ending and a second suffix",
    )
    yield (
        _MASK_ENDING.sub("", stem.rpartition("/")[0]),
        "by a folder of masks with the photo's name",
    )


def read_folders(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read a data set of the kind `folder`: a folder of photos and a folder of label files."""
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
    ignore: Callable[[Path], bool] = lambda path: False,
) -> Iterator[Entry | Skipped]:
    """Yield an entry for each photo that has labels, and a reason for each other file.

    Unless it `needs_photo`, a mask with no photo gets an entry too. Files to `ignore` aren't
    listed.
    """
    photos: dict[str, list[Path]] = defaultdict(list)
    candidates = []
    unread: dict[str, str] = {}
    for path in sorted({*walk_files(images), *walk_files(masks)}):
        if ignore(path):
            continue
        side, name, why_not = _sort_file(path, images, masks, image_names, mask_names)
        if why_not:
            yield Skipped(name, why_not)
            if why_not == unread_format(name):
                unread[normalised_stem(name)] = f"its photo is {name}, and {why_not}"
        elif side == "mask":
            candidates.append(path)
        else:
            photos[image_names.ids(name)[0] if image_names else normalised_stem(name)].append(path)

    if images == masks and not (image_names or mask_names):
        for path in _photos_named_like_masks(candidates, photos, masks):
            candidates.remove(path)
            photos[normalised_stem(_name(path, images))].append(path)
    for key, paths in photos.items():
        copies = superseded(paths)
        yield from (Skipped(_name(path, images), why) for path, why in copies.items())
        photos[key] = [path for path in paths if path not in copies]
    aliases = _photo_aliases(photos)
    owners = {}
    for path in candidates:
        owners[path] = _owner(_name(path, masks), mask_names, aliases)
        twin = _among_images(path)
        if not owners[path][1] and twin != path and twin.is_relative_to(images):
            key, how = _owner(_name(twin, images), mask_names, aliases)
            owners[path] = (key, "by labels/ beside images/") if how else owners[path]

    def count_paired(label_format: LabelFormat) -> int:
        suffixes = label_format.suffixes
        return len(
            {key for path, (key, how) in owners.items() if how and path.suffix.lower() in suffixes}
        )

    # Stray text files are common, so only the format that labels the most photos is read.
    chosen = LABEL_FORMATS["mask_images"]
    if needs_photo:
        chosen = max(chosen, *LABEL_FORMATS.values(), key=count_paired)
    kind = "an image file" if chosen.suffixes == IMAGE_SUFFIXES else f"a {chosen.suffixes[0]} file"
    why_not = f"it is not {kind}, as the masks here are"
    if not count_paired(chosen):
        for export in filter(None, map(unsupported_export, candidates)):
            raise InputError(export)
        why_not = f"it isn't a mask: {describe_formats()}"
    masks_of = defaultdict(list)
    copies = superseded([path for path in owners if path.suffix.lower() in chosen.suffixes])
    for path, (key, _) in owners.items():
        if path.suffix.lower() in chosen.suffixes and path not in copies:
            masks_of[key].append(path)
        else:
            yield Skipped(_name(path, masks), copies.get(path, why_not))

    paired = [path for key in sorted(masks_of) for path in masks_of[key] if owners[path][1]]
    known = chosen.survey(masks, paired, rules) if chosen.survey else {}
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
            yield Skipped(names[0], NO_LABELS)
        elif not names and needs_photo:
            yield from (Skipped(name, unread.get(key, "no image has its name")) for name in others)
        else:
            name, photo = (names or others)[0], next(iter(photos[key]), None)
            files = LabelFiles(masks_of[key], photo, rules, **known)
            how = owners[masks_of[key][0]][1]
            yield Entry(name, name, photo, partial(chosen.parse, files), None, how, others[0])


def _owner(name: str, pattern: Pattern | None, aliases: Mapping[str, str]) -> tuple[str, str]:
    """Return the id of a mask's photo and how it was found, or "" if there is no such photo."""
    ids = (
        [(each, "by the name patterns") for each in pattern.ids(name)]
        if pattern
        else list(_mask_ids(normalised_stem(name)))
    )
    unpaired = ids[0][0] if pattern else _MASK_ENDING.sub("", normalised_stem(name)), ""
    return next(((aliases[each], why) for each, why in ids if each in aliases), unpaired)


def _among_images(label: Path) -> Path:
    """Replace the last `labels` in a path with `images`, as YOLO does to find a label's photo."""
    before, found, after = label.as_posix().rpartition("/labels/")
    return Path(f"{before}/images/{after}") if found else label


def _photos_named_like_masks(
    files: Sequence[Path], photos: Collection[str], folder: Path
) -> list[Path]:
    """Find photos such as face_mask_01.jpg, which have a mask and are no other photo's mask."""
    stems = {path: _INNER_SUFFIX.sub("", normalised_stem(_name(path, folder))) for path in files}
    images = [path for path in files if is_image_file(Path(path.name))]
    labelled = {_MASK_ENDING.sub("", stems[path]) for path in images} | {
        stems[path] for path in stems.keys() - images
    }
    return [
        path
        for path in images
        if stems[path] in labelled and _MASK_ENDING.sub("", stems[path]) not in photos
    ]


def _sort_file(
    path: Path, images: Path, masks: Path, image_names: Pattern | None, mask_names: Pattern | None
) -> tuple[str, str, str]:
    """Return a file's side (`photo` or `mask`), its name there, and any reason to skip it."""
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
    if reason := unread_format(shortest):
        return "", shortest, reason

    def claim(side: str) -> float:
        """Rank a side: a pattern that fits wins, the longer of two first, then the inner folder."""
        if pattern := sides[side][1]:
            return 1 + pattern.fixed_length if pattern.ids(inside[side]) else -math.inf
        looks_like_mask = _has_mask_ending(shortest) or not is_image_file(Path(shortest))
        return -len(inside[side]) + 0.5 * (looks_like_mask == (side == "mask"))

    side = max(inside, key=claim)
    if claim(side) == -math.inf:
        return "", shortest, "it fits no name pattern"
    if side == "photo" and not is_image_file(Path(shortest)):
        return "", shortest, why_not_image(Path(shortest))
    return side, inside[side], ""


def _name(path: Path, folder: Path) -> str:
    return unicodedata.normalize("NFC", printable(path.relative_to(folder).as_posix()))
