"""The experiment's conditions, and how an image's variant names them."""

import numpy as np

PAPER_SIDE = 512
COMPOSITES = ("controlled", "altered", "mixed")


def alphas(intensities: int) -> list[float]:
    """The ratio of style weight to content weight at intensity 1, 2, and so on."""
    return [float(alpha) for alpha in np.linspace(1, 4000, intensities)]


def variant_name(composite: str, intensity: int) -> str:
    return f"{composite}/{intensity}"
