"""Ways to save ids from 0 to 4 that are read with no flag. Each gives the path of its masks."""

import base64
import io
import json

import matplotlib
import numpy as np
import tifffile
from PIL import Image

from samscope.core.masks import encode_rle
from support.layouts import grey, palette, save

COLOURS = np.uint8([(0, 0, 0), (220, 20, 60), (0, 0, 142), (107, 142, 35), (250, 170, 30)])


def masks_of(ids):
    return [ids == value for value in np.unique(ids[ids > 0])]


def indexed(ids, colours):
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette(np.uint8(colours).tobytes())
    return image


def as_file(name, convert):
    def write(folder, ids):
        save(folder / name, convert(ids))
        return folder

    return write


def as_tiff(convert, **options):
    def write(folder, ids):
        tifffile.imwrite(folder / "a.tif", convert(ids), **options)
        return folder

    return write


def as_files(pattern):
    def write(folder, ids):
        for number, mask in enumerate(masks_of(ids)):
            save(folder / pattern.format(number), grey(mask))
        return folder

    return write


def as_coco(folder, ids):
    outlines = [{"size": ids.shape, "counts": encode_rle(mask)} for mask in masks_of(ids)]
    content = {
        "images": [{"id": "7", "file_name": "C:\\data\\a.png", "width": 0}],
        "annotations": [{"image_id": 7, "segmentation": each, "iscrowd": 1} for each in outlines],
    }
    (folder / "set.json").write_text(json.dumps(content))
    return folder / "set.json"


def as_yolo(folder, ids):
    """Down each object's left side and up its right. It must have one run in each row."""
    lines = []
    for mask in masks_of(ids):
        runs = {y: np.flatnonzero(row) for y, row in enumerate(mask) if row.any()}
        path = [(xs[0], y + down) for y, xs in runs.items() for down in (0, 1)]
        path += [(xs[-1] + 1, y + down) for y, xs in runs.items() for down in (0, 1)][::-1]
        lines.append(" ".join(map(str, [0, *(np.array(path) / ids.shape[::-1]).ravel()])))
    (folder / "a.txt").write_text("\n".join(lines))
    return folder


def labelme_mask(mask):
    Image.fromarray(mask).save(buffer := io.BytesIO(), "png")
    corners = [[0, 0], [mask.shape[1] - 1, mask.shape[0] - 1]]
    return {
        "shape_type": "mask",
        "points": corners,
        "mask": base64.b64encode(buffer.getvalue()).decode(),
    }


def as_labelme(folder, ids):
    shapes = [labelme_mask(mask) | {"label": "thing"} for mask in masks_of(ids)]
    (folder / "a.json").write_text(json.dumps({"shapes": shapes}))
    return folder


ENCODINGS = {
    "8-bit": as_file("a.png", lambda ids: ids),
    "16-bit": as_file("a_masks.png", lambda ids: ids.astype(np.uint16) * 1001),
    "palette": as_file("a.png.png", palette),
    "gif": as_file("a_gt.gif", lambda ids: indexed(ids, COLOURS)),
    "white palette": as_file("a.bmp", lambda ids: indexed(ids, [(255,) * 3, *COLOURS[:4]])),
    "colours": as_file("a.png", lambda ids: COLOURS[ids]),
    "on white": as_file("a.png", lambda ids: np.uint8([(255,) * 3, *COLOURS[1:]])[ids]),
    "on brown": as_file("a.png", lambda ids: np.uint8([(150, 90, 40), *COLOURS[1:]])[ids]),
    "on clear": as_file("a.png", lambda ids: np.dstack([COLOURS[ids], grey(ids > 0)])),
    "colour map": as_file(
        "a.png", lambda ids: matplotlib.colormaps["viridis"](ids / 4, bytes=True)
    ),
    "uint32": as_tiff(lambda ids: ids.astype(np.uint32) * 70_000, compression="zlib"),
    "int64": as_tiff(lambda ids: ids.astype(np.int64), compression="lzw", tile=(16, 16)),
    "float": as_tiff(lambda ids: ids.astype(np.float64), byteorder=">"),
    "tiff palette": as_tiff(
        lambda ids: ids, colormap=np.resize(COLOURS[::-1], (256, 3)).T.astype(np.uint16) * 257
    ),
    "numbered files": as_files("a_mask_{}.png"),
    "folder": as_files("a/{}.png"),
    "coco": as_coco,
    "yolo": as_yolo,
    "labelme": as_labelme,
}
