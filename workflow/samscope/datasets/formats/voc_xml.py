"""The parser for Pascal VOC's XML: a file for each image, with a box for each object."""

import math
from xml.etree import ElementTree

from samscope.core.errors import UnusableFileError
from samscope.datasets.entries import Annotation, Box, ImageLabels, LabelFiles, require_few_objects
from samscope.datasets.formats.unsupported import unsupported_export


def parse_voc_xml(files: LabelFiles) -> ImageLabels:
    """Read one image's XML file. The parts of an object, such as its head, are no objects."""
    path = files.path
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, and not <annotation>")
        height, width = (int(float(root.findtext(f"size/{x}") or 0)) for x in ("height", "width"))
    except (ElementTree.ParseError, ValueError, LookupError, OverflowError) as error:
        reason = unsupported_export(path) or f"{path} isn't a Pascal VOC file: {error}"
        raise UnusableFileError(reason) from error
    require_few_objects(path, len(objects := root.findall("object")))
    annotations = []
    for position, element in enumerate(objects, start=1):
        name, category = str(position), (element.findtext("name") or "").strip()
        try:
            annotations.append(Annotation(name, category, box=_box(element)))
        except ValueError:
            annotations.append(Annotation(name, category, problem="it has no box of four numbers"))
    shape = (height, width) if min(height, width) > 0 else None
    return ImageLabels(path, annotations, shape, rules=["a box for each object of Pascal VOC"])


def _box(element: ElementTree.Element) -> Box:
    def numbers(parent: str, names: str) -> list[float]:
        return [float(element.findtext(f"{parent}/{name}") or "") for name in names.split()]

    if element.find("robndbox") is not None:  # roLabelImg's rotated box.
        x, y, width, height, angle = numbers("robndbox", "cx cy w h angle")
        return Box.enclosing([x - width / 2, y - height / 2, width, height], math.degrees(angle))
    x0, y0, x1, y1 = numbers("bndbox", "xmin ymin xmax ymax")
    rotation = element.findtext("attributes/attribute[name='rotation']/value")
    # Pixels are counted from 1, and both corners belong to the box.
    return Box.enclosing([x0 - 1, y0 - 1, x1 - x0 + 1, y1 - y0 + 1], float(rotation or 0))
