"""Putting an object back on its background in three ways."""

import numpy as np

from samscope.core.images import RGB
from samscope.core.masks import Mask


def compose(
    background: RGB, photo: RGB, mask: Mask, warped: RGB, warped_mask: Mask
) -> dict[str, tuple[RGB, Mask]]:
    """Each composite with its true mask. `mixed` has the original shape and the warped texture."""
    controlled = np.where(mask[..., None], photo, background)
    return {
        "controlled": (controlled, mask),
        "altered": (np.where(warped_mask[..., None], warped, background), warped_mask),
        "mixed": (np.where((mask & warped_mask)[..., None], warped, controlled), mask),
    }
