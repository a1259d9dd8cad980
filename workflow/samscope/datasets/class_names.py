"""The lists of class names that labelling tools leave beside their labels."""

import re
from pathlib import Path

import yaml

from samscope.core.errors import InputError

_LISTS = ("data.yaml", "dataset.yaml", "classes.txt", "class_names.txt", "labelmap.txt")


def class_list(labels: Path) -> Path | None:
    """The nearest, in the labels' folder or up to two above, as from `labels/train`."""
    places = (folder / name for folder in (labels, *labels.parents[:2]) for name in _LISTS)
    return next((path for path in places if path.is_file()), None)


def read_class_names(labels: Path) -> dict[str, str]:
    """By the class's number, and by its colour as #rrggbb where the list gives one."""
    if (path := class_list(labels)) is None:
        return {}
    try:
        if path.suffix == ".yaml":
            names = yaml.load(path.read_bytes(), yaml.BaseLoader).get("names", [])
            return (
                dict(names)
                if isinstance(names, dict)
                else {str(n): name for n, name in enumerate(names)}
            )
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except (ValueError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"{path} can't be read as a list of class names: {error}") from error
    found = {}
    # labelme numbers its ignore class −1, and CVAT writes `name:r,g,b::`.
    for number, line in enumerate(
        line for line in lines if line and line != "__ignore__" and line[0] != "#"
    ):
        coloured = re.fullmatch(r"(.*):(\d+),(\d+),(\d+):.*", line)
        found[str(number)] = coloured[1] if coloured else line
        if coloured:
            found["#{:02x}{:02x}{:02x}".format(*map(int, coloured.groups()[1:]))] = coloured[1]
    return found
