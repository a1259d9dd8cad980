"""The lists of class names that labelling tools leave beside their labels."""

import re
from pathlib import Path

import yaml

from samscope.core.errors import InputError
from samscope.core.messages import warn

_BACKGROUND = re.compile(r"_*(background|bg|unlabell?ed|void|none|other)(?![a-z])", re.IGNORECASE)
_LISTS = ("data.yaml", "dataset.yaml", "classes.txt", "class_names.txt", "labelmap.txt")


def class_list(labels: Path) -> Path | None:
    """The nearest, in the labels' folder or up to two above, as from `labels/train`."""
    places = (folder / name for folder in (labels, *labels.parents[:2]) for name in _LISTS)
    return next((path for path in places if path.is_file()), None)


def read_class_names(labels: Path, of_outlines: bool) -> dict[str, str]:
    """By the class's number, and by its colour as #rrggbb where the list gives one."""
    if (path := class_list(labels)) is None:
        return {}
    try:
        if path.suffix == ".yaml":
            content = dict(yaml.load(path.read_bytes(), yaml.BaseLoader) or {})
        else:
            content = {
                "lines": [
                    line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()
                ]
            }
    except (ValueError, TypeError, yaml.YAMLError) as error:
        warn(f"Classes go by their numbers, since {path} can't be read: {error}")
        return {}
    if of_outlines and "kpt_shape" in content:
        raise InputError(f"{path} has `kpt_shape`, so these labels are poses and not outlines.")
    if "lines" not in content:
        names = content.get("names", [])
        return (
            dict(names)
            if isinstance(names, dict)
            else {str(n): name for n, name in enumerate(names)}
        )
    # labelme numbers its ignore class −1.
    lines = [line for line in content["lines"] if line and line != "__ignore__" and line[0] != "#"]
    # In a mask, 0 is the background, whether or not the list starts with it.
    first = int(not of_outlines and not _BACKGROUND.match("".join(lines[:1])))
    found = {}
    for number, line in enumerate(lines, first):
        # CVAT writes `name:r,g,b::`.
        coloured = re.fullmatch(r"(.*):(\d+),(\d+),(\d+):.*", line)
        found[str(number)] = coloured[1] if coloured else line
        if coloured:
            found["#{:02x}{:02x}{:02x}".format(*map(int, coloured.groups()[1:]))] = coloured[1]
    return found
