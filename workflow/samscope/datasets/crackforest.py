"""CrackForest: photos of roads, with their cracks in MATLAB files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from samscope.core.errors import UnusableFileError
from samscope.datasets.entries import Annotation, Entry, LeftOut, Settings, require

_CRACK = 2


def read_crackforest(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    labels = require(root, "groundTruth")
    for photo in sorted(require(root, "image").glob("[!.]*.jpg")):
        if (label := labels / f"{photo.stem}.mat").exists():
            yield Entry(photo.name, photo.name, photo, partial(_read_crack, label))
        else:
            yield LeftOut(photo.name, "no mask has its name")


def _read_crack(path: Path) -> Annotation:
    try:
        segments = loadmat(path, simplify_cells=True)["groundTruth"]["Segmentation"]
    except (OSError, ValueError, LookupError, MatReadError) as error:
        raise UnusableFileError(f"{path} holds no groundTruth.Segmentation: {error}") from error
    return Annotation(path, segments.shape, [("1", segments == _CRACK)])
