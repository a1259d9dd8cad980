"""A mask that lies where its photo does on a map, from the photo's tags or the files beside it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from xml.etree import ElementTree

import tifffile

from samscope.core.messages import warn

# As tifffile writes it: the code, type, count and value, and that it is for the first page.
Tag: TypeAlias = tuple[int, int, int, Any, bool]

# The tags that place a GeoTIFF are its scale, tie points and matrix. The others give its CRS.
_PLACE_TAGS, _CRS_TAGS, _MATRIX = (33550, 33922, 34264), (34735, 34736, 34737), 34264


class Georeferencing(NamedTuple):
    """The `tags` for a photo's mask, and any `crs` that they lack, with the `sidecars` read."""

    tags: list[Tag]
    crs: str
    sidecars: list[Path]


def read_georeferencing(photo: Path) -> Georeferencing | None:
    """Read where a photo lies, from its own tags, a world file or GDAL's .aux.xml."""
    tags, crs, matrix, sidecars = _geo_tags(photo), "", None, []
    if path := _beside(photo, f"{photo.suffix}.aux.xml"):
        try:
            about = ElementTree.parse(path).getroot()
            crs, sidecars = about.findtext("SRS", ""), [path]
            if numbers := about.findtext("GeoTransform"):
                left, a, b, top, d, e = map(float, numbers.split(","))
                matrix = _matrix(a, b, left, d, e, top)
        except (ElementTree.ParseError, ValueError) as error:
            warn(f"{path} can't be read, so the mask of {photo.name} lacks what it says: {error}")
    is_placed = any(code in _PLACE_TAGS for code, *_ in tags)
    if not (is_placed or matrix) and (world := _world_file(photo)):
        try:
            a, d, b, e, x, y = map(float, world.read_text("utf-8-sig").replace(",", ".").split())
            # A world file places the first pixel's centre, and a GeoTIFF places its corner.
            matrix = _matrix(a, b, x - (a + b) / 2, d, e, y - (d + e) / 2)
            sidecars.append(world)
        except ValueError:
            warn(f"{world} doesn't hold six numbers, so {photo.name} gets no mask in geotiff/.")
    if matrix:
        tags = [*(tag for tag in tags if tag[0] in _CRS_TAGS), matrix]
    if not tags:
        return None
    if not (crs or any(code in _CRS_TAGS for code, *_ in tags)) and (prj := _beside(photo, ".prj")):
        crs = prj.read_text("utf-8-sig", "replace").strip()
        sidecars.append(prj)
    return Georeferencing(tags, crs, sidecars)


def write_crs(path: Path, crs: str) -> None:
    """Write the .aux.xml file from which GDAL, QGIS and ArcGIS take a CRS that is given as text."""
    about = ElementTree.Element("PAMDataset")
    ElementTree.SubElement(about, "SRS").text = crs
    ElementTree.ElementTree(about).write(path, "utf-8", xml_declaration=False)


def _geo_tags(photo: Path) -> list[Tag]:
    tags: list[Tag] = []
    if photo.suffix.lower() in (".tif", ".tiff"):
        # The error means that it is another kind of image, under a TIFF's suffix.
        with suppress(tifffile.TiffFileError), tifffile.TiffFile(photo) as file:
            for tag in (x for x in file.pages.first.tags if x.code in (*_PLACE_TAGS, *_CRS_TAGS)):
                value = tag.value
                if tag.dtype == tifffile.DATATYPE.ASCII:  # Names needn't be ASCII, so copy bytes.
                    file.filehandle.seek(tag.valueoffset)
                    value = file.filehandle.read(tag.count)
                tags.append((tag.code, tag.dtype, tag.count, value, True))
    return tags


def _world_file(photo: Path) -> Path | None:
    suffix = photo.suffix.lower()
    return _beside(photo, f".{suffix[1]}{suffix[-1]}w", f"{suffix}w", ".wld")


def _beside(photo: Path, *suffixes: str) -> Path | None:
    paths = (photo.with_suffix(case) for suffix in suffixes for case in (suffix, suffix.upper()))
    return next(filter(os.path.isfile, paths), None)  # Unlike `is_file`, it takes too long a name.


def _matrix(a: float, b: float, left: float, d: float, e: float, top: float) -> Tag:
    values = a, b, 0, left, d, e, 0, top, 0, 0, 0, 0, 0, 0, 0, 1
    return _MATRIX, tifffile.DATATYPE.DOUBLE, len(values), values, True
