"""What's the Point: crowd workers' clicks on VOC2012's photos, made with no mask in sight."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from samscope.core.errors import InputError
from samscope.core.points import Points
from samscope.datasets.entries import Entry, LeftOut, Settings, require
from samscope.datasets.folders import pair_files
from samscope.datasets.mask_files import MaskRules

# One worker clicked every instance of a class. Two others clicked the class once each.
EVERY_INSTANCE, ONCE = "every_instance", ("once_1", "once_2")


def read_photos(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    """An object is all of one class, named by its number."""
    photos, masks = (
        require(root, f"VOC2012/{name}") for name in ("JPEGImages", "SegmentationClass")
    )
    return pair_files(photos, masks, MaskRules(masks_are="instances", void=255, as_stored=True))


def read_clicks(root: Path) -> dict[tuple[str, str], dict[str, Points]]:
    """Each worker's (x, y) points, by the photo's stem and the object. Misses are kept."""
    clicks: dict[tuple[str, str], dict[str, Points]] = defaultdict(dict)
    for key, points in _by_class(require(root, "pascal2012_trainval_main.json")).items():
        clicks[key][EVERY_INSTANCE] = points
    for key, points in _by_class(require(root, "pascal2012_trainval_supp.json")).items():
        clicks[key].update(zip(ONCE, points[:, None], strict=False))
    return dict(clicks)


def _by_class(path: Path) -> dict[tuple[str, str], Points]:
    found = defaultdict(list)
    try:
        for stem, clicks in json.loads(path.read_bytes()).items():
            for click in clicks:
                found[stem, str(click["cls"])].append((float(click["x"]), float(click["y"])))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} doesn't list clicks with x, y and cls: {error!r}") from error
    return {key: np.floor(points).astype(int) for key, points in found.items()}
