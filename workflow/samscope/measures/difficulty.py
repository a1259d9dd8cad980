"""The kinds of hard object. The thresholds are ours, not the papers'."""

import pandas as pd

from samscope.measures.settings import TREE_LIKE_CPR

# Halfway from what noise scores to what a distinct object does.
LOW_SEPARABILITY = 0.8
# Pixels at the size SAM sees. Below this even a disc has a tree's CPR.
SMALL_SIZE = 32 * 32


def size_as_seen(objects: pd.DataFrame) -> pd.Series:
    """The area once the image is 1024 pixels across."""
    return objects["area"] * (1024 / objects[["height", "width"]].max(axis=1)) ** 2


def kinds_of(size: pd.Series, cpr: pd.Series, separability: pd.Series) -> dict[str, pd.Series]:
    """Which objects are of each kind. One may be both tree-like and of low contrast."""
    small = size < SMALL_SIZE
    tree_like, faint = (cpr >= TREE_LIKE_CPR) & ~small, (separability < LOW_SEPARABILITY) & ~small
    ordinary = ~(small | tree_like | faint)
    return {"tree_like": tree_like, "low_contrast": faint, "small": small, "ordinary": ordinary}
