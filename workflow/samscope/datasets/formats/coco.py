"""The parser for COCO: one JSON file that labels a whole folder of images."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pycocotools import mask as coco_mask

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.masks import Mask, Shape, decode_rle, encode_rle, fill_polygons
from samscope.core.paths import is_image_file, normalise_name, printable, walk_files
from samscope.datasets.entries import (
    MAX_OBJECTS,
    Annotation,
    Box,
    Entry,
    ImageLabels,
    Settings,
    Skipped,
    require,
)
from samscope.datasets.formats.unsupported import unsupported_export
from samscope.datasets.image_files import MAX_PIXELS, decode
from samscope.datasets.registry import describe_formats

# Label Studio puts this before the name of an uploaded file.
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")


class CocoFile:
    """A parsed COCO file. Its `images`, `file_names` and annotation `records` are by image id.

    Ids are held as text, since some tools write one as a number here and as text there.
    `categories` names every class by a number, which is its id unless some id isn't a number.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, list[dict[str, Any]]] = defaultdict(list)
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, list) and content:
                content = _from_results(content)
            self.images = {str(image["id"]): image for image in content["images"]}
            self.file_names = {key: str(image["file_name"]) for key, image in self.images.items()}
            names = {str(each["id"]): str(each["name"]) for each in content.get("categories") or ()}
            for record in content["annotations"]:
                names.setdefault(_class_id(record), _class_id(record))
                self.records[str(record["image_id"])].append(record)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(unsupported_export(path) or _not_coco(path, error)) from error
        for key, count in Counter(str(image["id"]) for image in content["images"]).most_common(1):
            if count > 1:
                raise InputError(f"{path} gives the id {key} to {count} images.")
        if all(key.isdecimal() for key in names):
            self._numbers = {key: int(key) for key in sorted(names, key=int)}
        else:
            self._numbers = {key: number for number, key in enumerate(sorted(names), start=1)}
        self._names = names
        self.categories = {number: names[key] for key, number in self._numbers.items()}

    def keep_categories(self, wanted: list[str]) -> None:
        """Drop the annotations of all other classes."""
        if unknown := [name for name in wanted if name not in self._names.values()]:
            raise InputError(
                f"{setting('categories')} names {unknown[0]!r}, which {self.path} doesn't have."
            )
        for key, records in self.records.items():
            self.records[key] = [each for each in records if self._names[_class_id(each)] in wanted]

    def labels(self, key: str, with_crowds: bool = True) -> ImageLabels:
        """Return the annotations of the image with this id, in the file's order."""
        image, records = self.images[key], self.records[key]
        try:
            shape = int(float(image.get("height") or 0)), int(float(image.get("width") or 0))
        except (ValueError, TypeError, OverflowError) as error:
            raise UnusableFileError(f"{self.path} gives it a size that isn't a number.") from error
        if len(records) > MAX_OBJECTS or shape[0] * shape[1] > MAX_PIXELS:
            raise UnusableFileError(
                f"{self.path} gives it {len(records):,} objects on {shape[1]}x{shape[0]} pixels. "
                f"The limits are {MAX_OBJECTS:,} objects and {MAX_PIXELS:,} pixels."
            )
        annotations, taken = [], set()
        for position, record in enumerate(records, start=1):
            name, kind = str(record.get("id", position)), _class_id(record)
            name = f"{name}.{position}" if name in taken else name
            box = _box(record) if record.get("bbox") else None
            annotation = Annotation(name, self._names[kind], None, box, self._numbers[kind])
            if _is_crowd(record) and not with_crowds:
                problem = f"it is marked as a crowd. {setting('include_crowds')} reads those too"
                annotation = replace(annotation, problem=problem)
            elif segmentation := record.get("segmentation"):
                annotation = replace(annotation, mask=partial(_draw, segmentation))
                taken.add(name)
            elif box is None:
                annotation = replace(annotation, problem="it has no box and no mask")
            annotations.append(annotation)
        return ImageLabels(self.path, annotations, shape if min(shape) > 0 else None)


def _not_coco(path: Path, error: Exception) -> str:
    """Say that a file isn't COCO. The decoder's error only helps with a file that looks like it."""
    cause = f" It has no {error}." if isinstance(error, KeyError) else f" The cause: {error}."
    is_json = path.suffix.lower() == ".json"
    return f"{path} isn't a COCO annotation file.{cause * is_json} {describe_formats()}."


def _from_results(detections: list[dict[str, Any]]) -> dict[str, Any]:
    """Complete a detector's results, which list no images. An image's id is its file's stem."""
    names = {each["image_id"]: each.get("file_name", each["image_id"]) for each in detections}
    images = [{"id": key, "file_name": name} for key, name in names.items()]
    return {"images": images, "annotations": detections}


def _box(record: Mapping[str, Any]) -> Box:
    """Return an annotation's box. CVAT gives a rotated one as it was before it was turned."""
    try:
        return Box.enclosing(record["bbox"], float(record["attributes"]["rotation"]))
    except (KeyError, TypeError, ValueError):
        return Box(record["bbox"])


def _class_id(record: Mapping[str, Any]) -> str:
    return str(record.get("category_id", ""))


def _is_crowd(record: Mapping[str, Any]) -> bool:
    return record.get("iscrowd") in (1, "1", "true")


def _draw(segmentation: Any, shape: Shape) -> Mask:
    """Decode an annotation's polygons or run lengths."""
    try:
        if isinstance(segmentation, list):
            # One polygon may come bare: as its numbers, or as its points.
            is_bare = all(not isinstance(each, list) or len(each) == 2 for each in segmentation)
            return fill_polygons([segmentation] if is_bare else segmentation, shape)
        if tuple(segmentation["size"]) != shape:
            raise ValueError(f"its mask has size {segmentation['size']}, unlike its image")
        if isinstance(segmentation["counts"], list):
            segmentation = coco_mask.frPyObjects(segmentation, *shape)
        return decode_rle(segmentation["counts"], shape)
    except (TypeError, KeyError) as error:
        raise ValueError(str(error)) from error


def read_coco(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read a data set of the kind `coco`, and list the photos that its files don't name."""
    for split in settings["splits"]:
        file, folder = require(root, split["annotations"]), require(root, split["images"])
        # Two splits may number their images alike.
        prefix = f"{split['images']}/" if len(settings["splits"]) > 1 else ""
        items = list(read_coco_file(file, folder, settings, prefix))
        yield from items
        named = {item.image.replace("\\", "/") for item in items}
        used = {item.photo for item in items if isinstance(item, Entry)}
        for path in sorted(path.relative_to(folder) for path in set(walk_files(folder)) - used):
            if is_image_file(path) and (name := prefix + path.as_posix()) not in named:
                yield Skipped(printable(name), f"{file.name} doesn't name it")


def read_coco_file(
    file: Path, folder: Path, settings: Settings, prefix: str = ""
) -> Iterator[Entry | Skipped]:
    """Yield an entry for each image of one COCO file, with `prefix` before its name."""
    coco = CocoFile(file)
    # A brush tool marks every mask as a crowd.
    all_crowds = all(map(_is_crowd, chain(*coco.records.values())))
    with_crowds = all_crowds or settings.get("include_crowds", False)
    merges = settings.get("merge_categories", False)
    if wanted := settings.get("categories"):
        coco.keep_categories(list(map(str, wanted)))
    rule = f"an object for each {'category' if merges else 'annotation'} of COCO"
    rule += ", crowds included" if with_crowds else ""

    def annotate(key: str, photo: Path) -> ImageLabels:
        labels = replace(coco.labels(key, with_crowds), rules=[rule])
        return _merge_categories(labels, coco.records[key], photo) if merges else labels

    for key in coco.records.keys() - coco.images.keys():
        yield Skipped(f"image id {key}", f"{file.name} annotates it, but doesn't list it")
    found = find_photos(coco.file_names, folder)
    for key, written in coco.file_names.items():
        name = prefix + found.get(key, written)
        if key not in found:
            yield Skipped(name, f"{file.name} names it, but the image is missing, or several fit")
        elif not (coco.records[key] or settings.get("keeps_empty")):
            yield Skipped(name, "it has no object")
        else:
            photo = folder / found[key].replace("\\", "/")
            how = "by file_name" if found[key] == written else "by the end of file_name"
            yield Entry(name, name, photo, partial(annotate, key, photo), None, how, written)


def _merge_categories(labels: ImageLabels, records: list[Any], photo: Path) -> ImageLabels:
    """Join all annotations of one class into one object."""
    shape = labels.shape or decode(photo).shape
    rles: dict[str, str] = {}
    merged, left_out = {}, []
    for annotation, record in zip(labels.annotations, records, strict=True):
        try:
            mask = annotation.draw(shape)
        except ValueError as error:
            left_out.append((annotation.name, str(error)))
            continue
        name = f"category {record.get('category_id')}"
        rles[name] = encode_rle(mask | decode_rle(rles[name], shape) if name in rles else mask)
        merged[name] = Annotation(name, annotation.category, partial(decode_rle, rles[name]))
    return replace(labels, annotations=list(merged.values()), left_out=left_out)


def find_photos(file_names: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Find each image's path below `folder`, even if a tool wrote a path from its own disk."""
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
            for name in {path.name, path.stem, path.stem.lstrip("0") or "0"}:
                by_name[normalise_name(name)].append(path)
    # For each photo, the images that may mean it, by how many folders their paths have in common.
    claims: dict[Path, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key in file_names.keys() - found.keys():
        if match := _best_match(file_names[key], by_name, folder):
            path, shared = match
            claims[path][shared].append(key)
    for path, keys in claims.items():
        if len(closest := keys[max(keys)]) == 1:
            found[closest[0]] = path.relative_to(folder).as_posix()
    return found


def _best_match(
    file_name: str, by_name: Mapping[str, list[Path]], folder: Path
) -> tuple[Path, int] | None:
    """Find the one photo whose path ends most like `file_name`, and count their shared folders."""
    *parents, last = re.split(r"[\\/]", normalise_name(file_name))
    spellings = [last, normalise_name(unquote(last))]
    if "upload" in parents or not last[:8].isdecimal():  # Eight digits are more likely a date.
        spellings.append(_UPLOAD_PREFIX.sub("", last))
    fits = defaultdict(list)
    for path in next(filter(None, map(by_name.get, spellings)), ()):
        pairs = zip(parents[::-1], map(normalise_name, path.absolute().parts[-2::-1]), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        if shared >= min(len(parents), len(path.relative_to(folder).parts) - 1):
            fits[shared].append(path)
    if fits and len(best := fits[max(fits)]) == 1:
        return best[0], max(fits)
    return None
