"""A user's images and masks, as the commands and the library are given them."""

import re
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from samscope.core.errors import InputError, setting
from samscope.datasets.importing import Listing, NothingPairedError, list_images

OWN_DATASET = "images"
_FOR_COCO = ("categories", "split_components", "limit", "bands", "include_crowds")


def list_own(images: Path, masks: Path, reading: Mapping[str, Any]) -> Listing:
    """`reading` has the reading flags. The listing's settings serve as a data set of a config."""
    if not images.is_dir():
        raise InputError(f"IMAGES: {images} is not a folder.")
    if not masks.exists():
        raise InputError(f"MASKS: {masks} doesn't exist.")
    given = checked_reading(reading)
    if masks.is_dir():
        given.pop("include_crowds", None)
        settings: dict[str, Any] = {"kind": "folder", "images": ".", "masks": str(masks.resolve())}
    else:
        given.pop("masks_are", None)
        for key in given.keys() - _FOR_COCO:
            raise InputError(f"{setting(key)} is for a folder of masks, but {masks} is a file.")
        settings = {
            "kind": "coco",
            "splits": [{"annotations": str(masks.resolve()), "images": "."}],
        }
    try:
        return list_images(
            images.resolve(),
            {"path": str(images.resolve()), **settings, **given},
            OWN_DATASET,
            seed=0,
        )
    except NothingPairedError as error:
        raise InputError(f"No image in {images} has a mask in {masks}.{error.advice}") from error


def checked_reading(reading: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that are set, in the form that a config has them."""
    given = {
        key: value for key, value in reading.items() if value is not None and value is not False
    }
    if given.get("masks_are", "auto") not in ("auto", "binary", "instances"):
        raise InputError(f"{setting('masks_are')} must be auto, binary or instances.")
    if "limit" in given and not (isinstance(given["limit"], Integral) and int(given["limit"]) > 0):
        raise InputError(f"{setting('limit')} must be a whole number, at least 1.")
    for key in given.keys() & {"void", "background"}:
        given[key] = _mask_value(key, given[key])
    for key in given.keys() & {"categories", "bands"}:
        parts = (
            given[key].split(",")
            if isinstance(given[key], str)
            else np.atleast_1d(list(given[key]) if isinstance(given[key], set) else given[key])
        )
        given[key] = [text for part in parts if (text := str(part).strip())]
    if given.get("categories") == []:
        raise InputError(f"{setting('categories')} names nothing.")
    if "bands" in given:
        if len(given["bands"]) not in (1, 3) or not all(
            each.isdecimal() and int(each) for each in given["bands"]
        ):
            raise InputError(f"{setting('bands')} must be one band or three, counted from 1.")
        given["bands"] = list(map(int, given["bands"]))
    return given


def _mask_value(key: str, value: Any) -> int | str:
    text = (
        ",".join(map(str, value))
        if isinstance(value, list | tuple)
        else str(value).replace(" ", "")
    )
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"\d+,\d+,\d+", text):
        text = "#{:02x}{:02x}{:02x}".format(*map(int, text.split(",")))
    if not re.fullmatch("#[0-9a-fA-F]{6}", text):
        raise InputError(
            f"{setting(key)} is {value!r}, but must be a value, or a colour as R,G,B or #rrggbb."
        )
    return text
