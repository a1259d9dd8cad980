"""A folder of images and masks as people really keep them."""

import struct
import zlib

import numpy as np
from PIL import Image, ImageFilter

from support.layouts import HEIGHT, WIDTH, block, grey, noise, palette, save

PHOTO = noise()[..., 0]
OBJECT = block()
# Each holds PHOTO or OBJECT in another way, so all must score as `plain.png` does.
SAME_PHOTO = [
    "grey.png",
    "rgba.png",
    "palette.png",
    "cmyk.tif",
    "deep.png",
    "float.tif",
    "turned.png",
]
SAME_MASK = ["zero_one.png", "one_bit.png", "rgb_mask_file.png", "rgba_mask_file.png", "soft.png"]
ODD_NAMES = ["benign (1).png", "a#b.png", "café.png", "sub/UPPER.PNG", "<b>&_%.png", "=1+1.png"]


def write_messy(folder):
    def pair(name, photo=None, mask=None, ending="_mask.png", **options):
        save(folder / name, np.dstack([PHOTO] * 3) if photo is None else photo, **options)
        stem = name.rpartition(".")[0]
        return save(folder / f"{stem}{ending}", grey(OBJECT) if mask is None else mask)

    pair("plain.png")
    image = Image.fromarray(PHOTO)
    orientation = Image.Exif()
    orientation[0x0112] = 6
    photos = [image, image.convert("RGBA"), image.convert("P"), image.convert("CMYK")]
    photos += [PHOTO.astype(np.uint16) * 257, (PHOTO / 255).astype(np.float32)]
    for name, photo in zip(SAME_PHOTO, photos, strict=False):
        pair(name, photo)
    pair("turned.png", image.rotate(90, expand=True), exif=orientation)

    soft = np.array(Image.fromarray(grey(OBJECT)).filter(ImageFilter.GaussianBlur(0.5)))
    masks = [OBJECT.astype(np.uint8), Image.fromarray(OBJECT)]
    masks += [np.dstack([grey(OBJECT)] * 3), np.dstack([grey(OBJECT)] * 4), soft]
    for name, mask in zip(SAME_MASK, masks, strict=True):
        pair(name, mask=mask)
    pair("lossy.png", ending="_mask.jpg")

    for name, ending in zip(ODD_NAMES, ["_mask", "_gt", "_segmentation"] * 2, strict=True):
        pair(name, ending=f"{ending}.png")

    ids = np.zeros((HEIGHT, WIDTH), np.uint16)
    ids[OBJECT], ids[block(40, 5, 10, 10)] = 1, 2
    pair("voc.png", mask=palette(np.where(ids == 0, 255, ids)))
    pair("ids.png", mask=ids * 256 + 1001 * (ids > 0).astype(np.uint16))
    pair("colours.png", mask=np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.uint8)[ids])

    pair("pixel.png", mask=grey(block(5, 5, 1, 1)))
    pair("speck.png", noise(3, (400, 400)), np.pad(np.uint8([[255]]), ((99, 300),)))
    pair("line.png", mask=grey(block(5, 5, 1, 60)))
    pair("wide.png", noise(1, (100, 300)), np.pad(grey(OBJECT), ((40, 0), (210, 0))))

    pair("empty.png", mask=grey(OBJECT) * 0)
    pair("full.png", mask=grey(OBJECT | True))
    pair("other_size.png", mask=grey(OBJECT)[1:])
    pair("nan.tif", np.full((HEIGHT, WIDTH), np.nan, np.float32))
    pair("crowded.png", noise(2, (101, 101)), np.arange(101**2, dtype=np.uint16).reshape(101, 101))
    pair("cut.jpg")
    (folder / "cut.jpg").write_bytes((folder / "cut.jpg").read_bytes()[:900])
    pair("huge.png")
    _claim_size(folder / "huge.png", 20_000, 10_001)
    save(folder / "<i>lonely.png", image)
    for junk in ("._plain.png", "Thumbs.db"):
        (folder / junk).write_bytes(b"junk")
    return folder


def _claim_size(png, width, height):
    content = png.read_bytes()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    png.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
