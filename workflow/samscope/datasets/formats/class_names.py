"""The lists of class names that labelling tools leave beside their labels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from samscope.core.messages import warn

_BACKGROUND = re.compile(r"_*(background|bg|unlabell?ed|void|none|other)(?![a-z])", re.IGNORECASE)
CLASS_LISTS = (
    *("data.yaml", "dataset.yaml", "classes.txt", "class_names.txt", "labelmap.txt"),
    *("obj.names", "_darknet.labels"),
)
_YAML = (".yaml", ".yml")


def class_list(labels: Path) -> Path | None:
    """Find the nearest list of classes, in the labels' folder or up to two folders above it."""
    folders = labels, *labels.parents[:2]
    usual = (folder / name for folder in folders for name in CLASS_LISTS)
    others = (path for folder in folders for path in _other_lists(folder))
    return next((path for path in chain(usual, others) if path.is_file()), None)


def _other_lists(folder: Path) -> Iterator[Path]:
    """Yield a folder's lists that are named after their data set, such as coco8.yaml."""
    yield from sorted(folder.glob("[!.]*.names"))
    for path in sorted(folder.glob("[!.]*.y*ml")):
        with suppress(OSError):
            if re.search(rb"^(names|kpt_shape):", path.read_bytes(), re.MULTILINE):
                yield path


def survey_yolo(labels: Path, *_: object) -> dict[str, Any]:
    """Find the names of YOLO's classes, which count from 0, and whether the labels are poses."""
    path = class_list(labels)
    has_keypoints = path and path.suffix in _YAML and b"kpt_shape:" in path.read_bytes()
    names = _read_class_names(labels, of_yolo=True)
    return {"class_names": names, "has_keypoints": bool(has_keypoints)}


def mask_class_names(labels: Path, masks_are: str) -> dict[str, str]:
    """Return the names of a mask's values, unless those values are the ids of instances."""
    if masks_are != "auto" or re.search("object|instance", labels.name.casefold()):
        return {}
    return _read_class_names(labels, of_yolo=False)


def _read_class_names(labels: Path, of_yolo: bool) -> dict[str, str]:
    """Return each name by its number, and by its colour as #rrggbb where the list gives one."""
    if (path := class_list(labels)) is None:
        return {}
    try:
        if path.suffix not in _YAML:
            return _numbered_lines(path.read_text(encoding="utf-8-sig"), of_yolo)
        content = dict(yaml.load(path.read_bytes(), yaml.BaseLoader) or {})
    except (ValueError, TypeError, yaml.YAMLError) as error:
        warn(f"Classes go by their numbers, since {path} can't be read: {error}")
        return {}
    names = content.get("names", [])
    return names if isinstance(names, dict) else {str(n): name for n, name in enumerate(names)}


def _numbered_lines(text: str, of_yolo: bool) -> dict[str, str]:
    lines = [line.strip() for line in text.splitlines()]
    # labelme numbers its ignore class −1.
    lines = [line for line in lines if line and line != "__ignore__" and line[0] != "#"]
    # In a mask, 0 is the background, whether or not the list starts with it.
    first = 0 if of_yolo or (lines and _BACKGROUND.match(lines[0])) else 1
    found = {}
    for number, line in enumerate(lines, first):
        # CVAT writes `name:r,g,b::`.
        coloured = re.fullmatch(r"(.*):(\d+),(\d+),(\d+):.*", line)
        found[str(number)] = coloured[1] if coloured else line
        if coloured:
            found["#{:02x}{:02x}{:02x}".format(*map(int, coloured.groups()[1:]))] = coloured[1]
    return found
