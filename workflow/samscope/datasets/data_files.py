"""The paths of a user's images and masks, with the flags that say how to read them."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError, setting
from samscope.core.hashing import fingerprint
from samscope.datasets.formats.class_names import class_list


@dataclass(frozen=True)
class DataFiles:
    """A folder of images, a folder or file of masks, and the reading flags. It opens no file."""

    images: Path
    masks: Path
    reading: Mapping[str, Any] = field(default_factory=dict)

    def arguments(self) -> list[str]:
        """Return the arguments that make another command read the same data, from any folder."""
        words = [str(path.resolve()) for path in (self.images, self.masks)]
        for key, value in checked_reading(self.reading).items():
            flag = f"--{key.replace('_', '-')}"
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            if (key, value) != ("masks_are", "auto"):
                words.append(flag if value is True else f"{flag}={text}")
        return words

    def state(self) -> str:
        """Return a text that changes when the files do, or the way that they are read."""
        paths = [path.resolve() for path in (self.images, self.masks)]
        paths += filter(None, [class_list(paths[1])])
        return repr([paths, sorted(self.arguments()), fingerprint(*paths)])


def files_of(data: Any) -> DataFiles:
    """Return the files behind a data set. Reports and later commands refer to them by path."""
    if not isinstance(files := getattr(data, "files", data), DataFiles):
        raise InputError(
            f"data is a {type(data).__name__}, but must come from samscope.read_dataset."
        )
    return files


def checked_reading(reading: Mapping[str, Any]) -> dict[str, Any]:
    """Check the reading flags, and return those that are set, in the form that a config has."""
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
        given[key] = _as_words(given[key])
    if given.get("categories") == []:
        raise InputError(f"{setting('categories')} names nothing.")
    if "bands" in given:
        are_numbers = all(each.isdecimal() and int(each) for each in given["bands"])
        if len(given["bands"]) not in (1, 3) or not are_numbers:
            raise InputError(f"{setting('bands')} must be one band or three, counted from 1.")
        given["bands"] = list(map(int, given["bands"]))
    if "range" in given:
        given["range"] = checked_range(given["range"])
    return given


def checked_range(value: Any) -> list[float]:
    """Check the two values of a photo that are to become black and white."""
    with suppress(ValueError):
        low, high = map(float, _as_words(value))
        if -math.inf < low < high < math.inf:
            return [int(each) if each.is_integer() else each for each in (low, high)]
    raise InputError(
        f"{setting('range')} is {value!r}, but must be a lower and a higher number, as in 0,4095."
    )


def _as_words(value: Any) -> list[str]:
    """Turn a list, a lone value or a text with commas into a list of texts."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    parts = value if is_list else str(value).split(",")
    return [text for part in parts if (text := str(part).strip())]


def _mask_value(key: str, value: Any) -> int | str:
    """Turn a flag's value into a stored value, or into a colour as #rrggbb."""
    text = ",".join(_as_words(value)).replace(" ", "")
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"\d+,\d+,\d+", text):
        text = "#{:02x}{:02x}{:02x}".format(*map(int, text.split(",")))
    if not re.fullmatch("#[0-9a-fA-F]{6}", text):
        raise InputError(
            f"{setting(key)} is {value!r}, but must be a value, or a colour as R,G,B or #rrggbb."
        )
    return text
