"""What an encoder hands to a decoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from torch import Tensor

from samscope.core.images import RGB
from samscope.core.masks import Shape, fit_longest_side

INPUT_SIDE = 1024
LOGIT_SIDE = 256

# Every model has an `embedding`. The later ones add finer maps.
Maps: TypeAlias = dict[str, Tensor]


@dataclass(frozen=True)
class Features:
    """An encoded image. Its fields are private."""

    maps: Maps
    image_shape: Shape
    # A tuned model may look at the photo itself.
    pixels: Callable[[], RGB] | None = None


def fitted_shape(shape: tuple[int, ...], stretches: bool, side: int = INPUT_SIDE) -> Shape:
    """The part of a model's square that an image fills: SAM pads it, and SAM 2 stretches it."""
    return (side, side) if stretches else fit_longest_side(shape, side)
