"""What a measure is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator
from numpy.typing import NDArray

from samscope.core.masks import Mask


@dataclass(frozen=True)
class Specimen:
    """One object, with the config's settings for the measures.

    A measure of texture also gets `texture(rectify)`, which gives the image's texture features.
    """

    mask: Mask
    settings: Mapping[str, Any]
    rng: Generator
    texture: Callable[[bool], NDArray[Any]] | None = None
