"""Readers for COCO-style JSON."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from pycocotools import mask as coco_mask

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.files import walk_files
from samscope.core.masks import Shape, decode_rle
from samscope.core.paths import printable
from samscope.datasets.entries import Annotation, Entry, Settings, Skipped, require
from samscope.datasets.formats.mask_images import MAX_OBJECTS
from samscope.datasets.formats.outlines import polygon_runs
from samscope.datasets.image_files import MAX_PIXELS, decode
from samscope.datasets.pairing import FORMATS, is_image_file, plain

# Label Studio puts this before the name of an uploaded file.
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")


def read_coco(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    for split in settings["splits"]:
        file, folder = require(root, split["annotations"]), require(root, split["images"])
        # Two splits may number their images alike.
        prefix = f"{split['images']}/" if len(settings["splits"]) > 1 else ""
        items = list(_read_file(file, folder, prefix, settings))
        yield from items
        named = {item.image.replace("\\", "/") for item in items}
        used = {item.photo for item in items if isinstance(item, Entry)}
        for path in sorted(path.relative_to(folder) for path in set(walk_files(folder)) - used):
            if is_image_file(path) and (name := prefix + path.as_posix()) not in named:
                yield Skipped(printable(name), f"{file.name} doesn't name it")


def read_plittersdorf(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    folder = require(root, "plittersdorf_instance_segmentation_coco")
    for file in sorted(folder.glob("[!.]*.json")):
        for item in _read_file(file, require(folder, "images"), "", settings):
            # Frames are named <video>_<frame>, and those of one video are much alike.
            video = item.image.rpartition("_")[0] or item.image
            yield replace(item, group=video) if isinstance(item, Entry) else item


class Coco(NamedTuple):
    """Each by its id as text. An image's `records` are its annotations, each with a `category`."""

    images: dict[str, Any]
    file_names: dict[str, str]
    classes: dict[str, str]
    records: dict[str, list[dict[str, Any]]]


def parse_coco(file: Path, hint: str) -> Coco:
    """`hint` says what else the file could have been."""
    try:
        content = json.loads(file.read_bytes())
        # Some tools write an id as a number in one place and as text in another.
        images = {str(image["id"]): image for image in content["images"]}
        file_names = {key: str(image["file_name"]) for key, image in images.items()}
        classes = {str(each["id"]): str(each["name"]) for each in content.get("categories") or ()}
        records = defaultdict(list)
        for record in content["annotations"]:
            kind = str(record.get("category_id", ""))
            records[str(record["image_id"])].append(record | {"category": classes.get(kind, kind)})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{file} isn't a COCO annotation file ({cause}). {hint}.") from error
    for key, count in Counter(str(image["id"]) for image in content["images"]).most_common(1):
        if count > 1:
            raise InputError(f"{file} gives the id {key} to {count} images.")
    return Coco(images, file_names, classes, records)


def _read_file(
    file: Path, folder: Path, prefix: str, settings: Settings
) -> Iterator[Entry | Skipped]:
    images, file_names, classes, records = parse_coco(file, FORMATS)
    # A brush tool marks every mask as a crowd.
    all_crowds = all(map(_is_crowd, chain(*records.values())))
    if wanted := settings.get("categories"):
        known = {*classes.values(), *(each["category"] for each in chain(*records.values()))}
        if unknown := [name for name in wanted if str(name) not in known]:
            raise InputError(
                f"{setting('categories')} names {unknown[0]!r}, which {file} doesn't have."
            )
        for key in records:
            records[key] = [each for each in records[key] if each["category"] in map(str, wanted)]
    for key in records.keys() - images.keys():
        yield Skipped(f"image id {key}", f"{file.name} annotates it, but doesn't list it")
    found = find_photos(file_names, folder)
    options = (
        all_crowds or settings.get("include_crowds", False),
        settings.get("merge_categories", False),
    )
    for key, image in images.items():
        name = prefix + found.get(key, file_names[key])
        if key not in found:
            yield Skipped(name, f"{file.name} names it, but the image is missing, or several fit")
        elif not records[key]:
            yield Skipped(name, "it has no object")
        else:
            photo = folder / found[key].replace("\\", "/")
            annotate = partial(_annotate, file, photo, image, records[key], *options)
            pairing = "by file_name" if found[key] == file_names[key] else "by the end of file_name"
            yield Entry(name, name, photo, annotate, pairing=pairing, example=file_names[key])


def find_photos(file_names: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Each image's path below the folder. A tool may have written one from its own disk."""
    found = {
        key: name
        for key, name in file_names.items()
        if (folder / name.replace("\\", "/")).is_file()
    }
    if len(found) == len(file_names):
        return found
    taken = {folder / name.replace("\\", "/") for name in found.values()}
    by_name = defaultdict(list)
    for path in walk_files(folder):
        if (
            path not in taken
            and printable(str(path)) == str(path)
            and is_image_file(path.relative_to(folder))
        ):
            by_name[plain(path.name)].append(path)
    # For each photo, the images that may mean it, by how many names end both paths alike.
    claims: dict[Path, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key in file_names.keys() - found.keys():
        *parents, last = re.split(r"[\\/]", plain(file_names[key]))
        spellings = (
            last,
            plain(unquote(last)),
            _UPLOAD_PREFIX.sub("", last)
            if "upload" in parents or not last[:8].isdecimal()
            else last,
        )
        fits = defaultdict(list)
        for path in next(filter(None, map(by_name.get, spellings)), ()):
            pairs = zip(parents[::-1], map(plain, path.absolute().parts[-2::-1]), strict=False)
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            if shared >= min(len(parents), len(path.relative_to(folder).parts) - 1):
                fits[shared].append(path)
        if fits and len(best := fits[max(fits)]) == 1:
            claims[best[0]][max(fits)].append(key)
    for path, keys in claims.items():
        if len(closest := keys[max(keys)]) == 1:
            found[closest[0]] = path.relative_to(folder).as_posix()
    return found


def _annotate(
    file: Path,
    photo: Path,
    image: Mapping[str, Any],
    records: list[dict[str, Any]],
    with_crowds: bool,
    merges: bool,
) -> Annotation:
    try:
        shape = int(float(image.get("height") or 0)), int(float(image.get("width") or 0))
    except (ValueError, TypeError, OverflowError) as error:
        raise UnusableFileError(f"{file} gives it a size that isn't a number.") from error
    shape = shape if min(shape) > 0 else decode(photo).shape
    if len(records) > MAX_OBJECTS or shape[0] * shape[1] > MAX_PIXELS:
        raise UnusableFileError(
            f"{file} gives it {len(records):,} objects on {shape[1]}x{shape[0]} pixels. "
            f"The limits are {MAX_OBJECTS:,} objects and {MAX_PIXELS:,} pixels."
        )
    rles: dict[str, list[Any]] = {}
    categories, left_out = {}, []
    for position, record in enumerate(records, start=1):
        name = str(record.get("id", position))
        name = f"{name}.{position}" if name in rles else name
        try:
            if _is_crowd(record) and not with_crowds:
                raise ValueError(
                    f"it is marked as a crowd. {setting('include_crowds')} reads those too"
                )
            rle = {
                "size": list(shape),
                "counts": _run_lengths(record.get("segmentation") or [], shape),
            }
        except (ValueError, TypeError, KeyError) as error:
            left_out.append((name, str(error)))
            continue
        name = f"category {record.get('category_id')}" if merges else name
        rles.setdefault(name, []).append(rle)
        categories[name] = record["category"]
    objects = (
        (name, decode_rle(coco_mask.merge(parts)["counts"], shape)) for name, parts in rles.items()
    )
    rule = f"an object for each {'category' if merges else 'annotation'} of COCO"
    return Annotation(
        file, shape, objects, None, left_out, categories, [rule + ", crowds included" * with_crowds]
    )


def _is_crowd(record: Mapping[str, Any]) -> bool:
    return record.get("iscrowd") in (1, "1", "true")


def _run_lengths(outline: Any, shape: Shape) -> Any:
    if isinstance(outline, list):
        # One polygon may come bare: as its numbers, or as its points.
        is_bare = all(not isinstance(each, list) or len(each) == 2 for each in outline)
        return polygon_runs([outline] if is_bare else outline, shape)
    if tuple(outline["size"]) != shape:
        raise ValueError(f"its mask has size {outline['size']}, unlike its image")
    if isinstance(outline["counts"], list):
        outline = coco_mask.frPyObjects(outline, *shape)
    decode_rle(outline["counts"], shape)  # Raises if the runs overflow the image.
    return outline["counts"]
