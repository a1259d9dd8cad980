"""Random shapes with exact masks, for the demo. Each fills a square of the side given."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from samscope.core.masks import Mask


def vessels(side: int, rng: Generator) -> Mask:
    """A tree whose branches fork and taper, from a stout fork to a fine thicket."""
    canvas = np.zeros((side, side), np.uint8)
    depth = int(rng.integers(2, 8))

    def grow(start: complex, heading: float, length: float, width: float, level: int) -> None:
        for _ in range(3):
            heading += rng.normal(0, 0.15)
            end = start + length / 3 * np.exp(1j * heading)
            _stroke(canvas, start, end, width)
            start = end
        if level < depth:
            for turn in (-1, 1):
                fork = heading + turn * rng.uniform(0.3, 0.8)
                grow(start, fork, length * rng.uniform(0.62, 0.8), width * 0.72, level + 1)

    grow(complex(side / 2, side * 0.95), -np.pi / 2, side * 0.27, side * 0.3 / depth**1.8, level=1)
    return canvas.astype(bool)


def roads(side: int, rng: Generator) -> Mask:
    """Crossing streets of one width, from a single junction to a town's grid."""
    canvas = np.zeros((side, side), np.uint8)
    count = int(rng.integers(1, 6))
    width = side * rng.uniform(0.08, 0.16) / count**2
    for _ in range(count):
        x_start, x_end, y_start, y_end = rng.uniform(0.12, 0.88, 4) * side
        _stroke(canvas, complex(x_start, 0.08 * side), complex(x_end, 0.92 * side), width)
        _stroke(canvas, complex(0.08 * side, y_start), complex(0.92 * side, y_end), width)
    return canvas.astype(bool)


def blob(side: int, rng: Generator) -> Mask:
    """A smooth, lobed patch."""
    return _radius(side) < _outline(side, rng)


def ring(side: int, rng: Generator) -> Mask:
    """A blob's rim, thick or thin."""
    relative = _radius(side) / _outline(side, rng)
    return np.asarray((relative < 1) & (relative > rng.uniform(0.4, 0.9)))


SHAPES: dict[str, Callable[[int, Generator], Mask]] = {
    "blob": blob,
    "ring": ring,
    "roads": roads,
    "vessels": vessels,
}


def _stroke(canvas: np.ndarray, start: complex, end: complex, width: float) -> None:
    first, second = ((round(point.real), round(point.imag)) for point in (start, end))
    cv2.line(canvas, first, second, 1, max(round(width), 2))


def _plane(side: int) -> np.ndarray:
    axis = np.linspace(-1, 1, side)
    return np.add.outer(1j * axis, axis)


def _radius(side: int) -> np.ndarray:
    return np.asarray(np.abs(_plane(side)))


def _outline(side: int, rng: Generator) -> np.ndarray:
    angle = np.angle(_plane(side))
    waves = [rng.uniform(0, 0.1) * np.cos(n * angle + rng.uniform(0, 7)) for n in (2, 3, 5)]
    return np.asarray(rng.uniform(0.55, 0.78) * (1 + np.sum(waves, axis=0)))
