"""Recognising the exports of labelling tools that we don't read, to name the export to choose."""

import re
from contextlib import suppress
from pathlib import Path

_HEAD_BYTES = 20_000
# What the start of a file holds, by its suffix, with the file's kind and what to do.
_EXPORTS = (
    (
        ".xml",
        rb"<annotations>",
        "CVAT's own XML",
        "In CVAT, export the data set as COCO 1.0, and give its instances_*.json",
    ),
    (
        ".json",
        rb'(?s)\A\W*\[.*"from_name"',
        "Label Studio's own JSON",
        "In Label Studio, export the project as COCO, or export brush labels as PNG",
    ),
    (
        ".json",
        rb'"_via_settings"|"shape_attributes"',
        "the VGG Image Annotator's own JSON",
        "In that tool, export the annotations as COCO",
    ),
)


def unsupported_export(path: Path) -> str:
    """Say which tool's export a file is and which to choose instead, or return "" for any other."""
    for suffix, pattern, kind, advice in _EXPORTS:
        if path.suffix.lower() == suffix:
            with suppress(OSError), path.open("rb") as file:
                if re.search(pattern, file.read(_HEAD_BYTES)):
                    return f"{path} is {kind}, which samscope doesn't read. {advice}."
    return ""
