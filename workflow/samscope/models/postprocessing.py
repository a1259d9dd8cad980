"""From logits to a clean mask: a threshold, and the removal of small pieces."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np

from samscope.core.errors import InputError, setting
from samscope.core.masks import Mask, bounding_box, box_slices, label_components


@dataclass(frozen=True)
class Postprocessing:
    """The probability from which a pixel is in a mask, and the fewest pixels that a piece needs.

    `block_share` is the block head's share of the logits, for a model that has one.
    """

    threshold: float = 0.5
    min_area: int = 0
    block_share: float = 0

    def overridden(self, threshold: object, min_area: object) -> Self:
        """Return a copy with a user's values, where those aren't None."""
        threshold = self.threshold if threshold is None else threshold
        min_area = self.min_area if min_area is None else min_area
        if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
            raise InputError(f"{setting('threshold')} must be a probability between 0 and 1.")
        if not (isinstance(min_area, Integral) and int(min_area) >= 0):
            raise InputError(f"{setting('min_area')} must be a whole number of pixels, at least 0.")
        return replace(self, threshold=float(threshold), min_area=int(min_area))

    @property
    def logit(self) -> float:
        """Return the threshold as a logit."""
        return math.log(self.threshold / (1 - self.threshold))

    def kept_pieces(self, areas: np.ndarray, is_prompted: bool) -> Mask:
        """Mark the pieces to keep. A prompt says that there is an object, so its largest stays."""
        return (areas >= self.min_area) | (is_prompted & (areas == areas.max(initial=0)))

    def remove_small_pieces(self, mask: Mask, is_prompted: bool) -> None:
        """Clear a mask's small pieces, in place."""
        if self.min_area > 1 and mask.any():
            part = mask[box_slices(bounding_box(mask))]
            labels, areas = label_components(part)
            is_kept = np.append(False, self.kept_pieces(areas, is_prompted))
            for start in range(0, len(part), 1024):  # Indexing widens all its labels to 64 bits.
                part[start : start + 1024] = is_kept[labels[start : start + 1024]]
