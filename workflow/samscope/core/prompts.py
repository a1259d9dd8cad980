"""Points, the prompt that they make with a box, and its columns in a table."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from samscope.core.errors import InputError
from samscope.core.masks import Mask

Points: TypeAlias = NDArray[np.int64]

PROMPT_COLUMNS = ["xs", "ys", "labels", "box"]


@dataclass(frozen=True)
class Prompt:
    """A prompt for SAM: any (n, 2) points as (x, y) with their labels, and any box.

    A label is 1 to include and 0 to exclude. `previous` holds the 256 px logits of an earlier mask,
    for the model to refine.
    """

    points: NDArray[Any] = field(default_factory=lambda: np.empty((0, 2)))
    labels: NDArray[Any] = field(default_factory=lambda: np.empty(0, int))
    box: NDArray[Any] | None = None
    previous: NDArray[Any] | None = None

    @classmethod
    def checked(
        cls, points: ArrayLike | None, labels: ArrayLike | None, box: ArrayLike | None
    ) -> Self:
        """Build a prompt from a user's arguments, or say which of them is wrong."""
        xy = np.asarray([] if points is None else points, float)
        kinds = np.asarray([] if labels is None else labels)
        corners = None if box is None else np.asarray(box, float)
        if xy.size and (xy.ndim != 2 or xy.shape[1] != 2):
            raise InputError(f"points has shape {xy.shape}, but must be (n, 2).")
        if kinds.shape != (len(xy),) or not np.isin(kinds, (0, 1)).all():
            raise InputError("labels must hold 1 (include) or 0 (exclude) for each point.")
        if corners is not None and (corners.shape != (4,) or (corners[:2] > corners[2:]).any()):
            raise InputError("box must be (x0, y0, x1, y1), with x0 <= x1 and y0 <= y1.")
        if corners is None and not xy.size:
            raise InputError("A prompt needs points, a box or both.")
        return cls(xy.reshape(-1, 2), kinds.astype(int), corners)

    @classmethod
    def of(cls, inclusion: NDArray[Any], exclusion: NDArray[Any], box: Any = None) -> Self:
        """Build a prompt from inclusion points, exclusion points and any box."""
        labels = np.repeat([1, 0], [len(inclusion), len(exclusion)])
        corners = None if box is None else np.asarray(box)
        return cls(np.concatenate([inclusion, exclusion]), labels, corners)

    @classmethod
    def from_row(cls, row: Any) -> Self:
        box = np.asarray(row.box) if len(row.box) else None
        return cls(np.column_stack([row.xs, row.ys]).astype(int), np.asarray(row.labels, int), box)

    @property
    def is_empty(self) -> bool:
        return self.box is None and not len(self.points)

    @property
    def inclusion(self) -> NDArray[Any]:
        return self.points[self.labels == 1]

    @property
    def exclusion(self) -> NDArray[Any]:
        return self.points[self.labels == 0]

    def to_row(self) -> dict[str, list[int]]:
        return {
            "xs": self.points[:, 0].tolist(),
            "ys": self.points[:, 1].tolist(),
            "labels": self.labels.tolist(),
            "box": [] if self.box is None else self.box.tolist(),
        }


def draw_points(region: Mask, n: int, rng: Generator) -> Points:
    """Draw `n` distinct (x, y) points from a region at random, or all if it has fewer."""
    pixels = np.flatnonzero(region)
    chosen = rng.choice(pixels, min(n, len(pixels)), replace=False)
    return np.column_stack(np.unravel_index(chosen, region.shape)[::-1])
