"""The 345 frames of DAVIS on which interactive segmentation is benchmarked."""

from bisect import bisect
from collections.abc import Iterator
from pathlib import Path

from samscope.datasets.entries import Entry, LeftOut, Settings, grouped_by_number, require
from samscope.datasets.folders import pair_files
from samscope.datasets.mask_files import MaskRules

# The files don't name their videos. These are the frames at which the scene changes.
_FIRST_FRAMES = """0 8 16 24 31 39 47 53 55 61 69 77 85 93 99 107 114 121 129 135 139 146 155 159
    167 172 181 187 193 200 208 213 221 229 238 246 250 260 269 275 280 285 294 299 304 309 313
    321 331 335"""


def read_davis(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    """Frames of one video aren't independent samples, so they form a group."""
    starts, rules = list(map(int, _FIRST_FRAMES.split())), MaskRules("binary", background=0)
    items = pair_files(require(root, "img"), require(root, "gt"), rules)
    return grouped_by_number(items, "video", lambda number: bisect(starts, number))
