"""PointPrompt's image sets, its annotators' logs and its authors' object counts."""

import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy_format

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.images import RGB
from samscope.core.photo_values import to_rgb
from samscope.core.prompts import Prompt
from samscope.datasets.entries import Annotation, Entry, ImageLabels, Settings, Skipped

SEISMIC = ("salt_dome", "chalk_group")
CONVERTED_TWICE = "converted_twice"

_ALLOWED = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


@dataclass(frozen=True)
class Log:
    """One annotator's work on one image: the whole prompt at each step, and the IoU it got."""

    image: str
    annotator: str
    prompts: list[Prompt]
    ious: list[float]


def read_pointprompt(root: Path, settings: Settings) -> Iterator[Entry | Skipped]:
    """Read one of PointPrompt's image sets. Its images are named by their index."""
    folder = _child(_child(root, "Image datasets"), settings["subset"])
    samples, labels = (read_npy(folder / f"{name}.npy") for name in ("samples", "labels"))
    if len(samples) != len(labels):
        raise InputError(f"{folder} has {len(samples)} samples but {len(labels)} labels.")
    for index, (sample, label) in enumerate(zip(samples, labels, strict=True)):
        annotate = partial(_annotate, folder / "labels.npy", label)
        yield Entry(str(index), str(index), None, annotate, partial(_render, sample))


def read_logs(root: Path, subset: str) -> Iterator[Log | Skipped]:
    """Read every annotator's log for one image set."""
    for folder in sorted(_child(_child(root, "Prompting results"), subset).glob("st*/")):
        for path in sorted(folder.glob("points/[0-9]*_green.npy")):
            image = path.name.removesuffix("_green.npy")
            try:
                yield _read_log(folder, image)
            except ValueError as error:
                yield Skipped(image, f"{folder.name}: {error}")


def read_object_counts(path: Path, subset: str) -> dict[str, int]:
    """Read the authors' count of the objects in each image of one set.

    The file also has a set that the paper doesn't use, and a row too many.
    """
    try:
        table = pd.read_csv(path, usecols=["Sample_Index", "Objects Count", "Dataset"]).dropna()
        rows = table[table["Dataset"].map(_plain) == _plain(subset)]
        images = rows["Sample_Index"].astype(int).astype(str)
        return dict(zip(images, rows["Objects Count"].astype(int), strict=True))
    except ValueError as error:
        raise InputError(f"prompting.object_counts: {path} can't be read: {error}") from error


def _read_log(folder: Path, image: str) -> Log:
    green, red = (read_npy(folder / f"points/{image}_{kind}.npy") for kind in ("green", "red"))
    ious = read_npy(folder / f"scores/{image}score.npy")
    if not len(green) == len(red) == len(ious):
        raise ValueError(f"{len(green)} green steps, {len(red)} red ones and {len(ious)} scores")
    if not len(ious):
        raise ValueError("the annotator skipped this image")
    prompts = [
        Prompt.of(*(np.array(points, int).reshape(-1, 2) for points in step))
        for step in zip(green, red, strict=True)
    ]
    return Log(image, folder.name, prompts, [float(iou) for iou in ious])


def _render(sample: Any) -> dict[str, RGB]:
    """Convert a stored sample to RGB as the authors' tool does, and return it by variant."""
    values = _numbers(sample)
    if not np.isfinite(values).all():
        raise UnusableFileError("it holds NaN or infinite values")
    if values.ndim == 3 and values.dtype.kind == "f" and values.max() < 2:
        values = values.clip(0, 1)  # Resizing may have overshot a little.
    if values.ndim == 3 or values.dtype.kind != "f":
        return {"": to_rgb(values[..., :3] if values.ndim == 3 else values)}

    def as_the_tool_shows(amplitudes: np.ndarray) -> RGB:
        return to_rgb(_wrap_to_8_bits((amplitudes + 1) / 2 * 255))

    # The authors' automated runs cast a seismic section to 8 bits before they convert it.
    twice = as_the_tool_shows(_wrap_to_8_bits(values * 255))
    return {"": as_the_tool_shows(values), CONVERTED_TWICE: twice}


def _annotate(file: Path, label: Any) -> ImageLabels:
    values = _numbers(label)
    values = values[..., :3].max(axis=2) if values.ndim == 3 else values
    mask = (values == values.max()) & (values > 0)
    return ImageLabels(file, [Annotation("1", mask=lambda _: mask)], mask.shape)


def _numbers(array: Any) -> np.ndarray:
    """Convert an array of Python objects to a numeric one."""
    values = np.asarray(array)
    return np.array(values.tolist()) if values.dtype == object else values


def _wrap_to_8_bits(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64).astype(np.uint8)


def _child(folder: Path, name: str) -> Path:
    """Find a subfolder by name, which the release spells in several ways."""
    for child in sorted(folder.iterdir()):
        if _plain(child.name) == _plain(name):
            return child
    raise InputError(f"{folder} should hold a folder named {name!r}, but doesn't.")


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.casefold())


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler that admits only arrays, and the lists, tuples and dicts that need no class."""

    def find_class(self, module: str, name: str) -> Any:
        current = module.replace("numpy.core.", "numpy._core.")  # NumPy 1's name.
        if (current, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and only arrays are allowed")
        return super().find_class(current, name)


def read_npy(path: Path) -> Any:
    """Read a .npy file that may hold a pickle, without running what the pickle may name."""
    try:
        with path.open("rb") as file:
            if npy_format.read_magic(file) == (1, 0):
                dtype = npy_format.read_array_header_1_0(file)[2]
            else:
                dtype = npy_format.read_array_header_2_0(file)[2]
            return _ArrayUnpickler(file).load() if dtype.hasobject else np.load(path)
    except (OSError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise UnusableFileError(f"{path} can't be read: {error}") from error
