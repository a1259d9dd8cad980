"""The experiment's conditions, and how an image's variant names them."""

import numpy as np

PAPER_SIDE = 512
STRONGEST_ALPHA = 4000
COMPOSITES = ("controlled", "altered", "mixed")


def alphas(intensities: int, extra: float | None = None) -> list[float]:
    """The ratio of style weight to content weight at intensity 1, 2, and so on."""
    papers = [float(alpha) for alpha in np.linspace(1, STRONGEST_ALPHA, intensities)]
    return papers if extra is None else [*papers, float(extra)]


def variant_name(composite: str, intensity: int) -> str:
    return f"{composite}/{intensity}"
