"""The leaderboard's suite: generated images, each with three objects of each of five kinds.

Every CPU must draw the same pixels. So the random numbers come from a hash, arrays hold integers,
and the geometry uses only Python's +, -, * and /, which IEEE 754 fixes to the last bit.
"""

import hashlib
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import InputError
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.datasets.object_set import ImageRecord, Shard, write_object_set

Integers: TypeAlias = NDArray[np.int64]
Point: TypeAlias = tuple[float, float]

# The start of each image's SHA-256, with its masks. Any change to the drawing is a new version.
DIGESTS = {
    1: "7f584088 958a870f 19e106a8 bf4b3db2 41e37737 0f97d324 079426e9 dea15e3a efdca634 0862a7d2"
}
_SIDE, _CELL, _MARGIN = 1024, 256, 10
_OF_EACH_KIND = 3
# Shapes are laid out in quarters of a pixel.
_FINE = 4
_Y, _X = _FINE * np.mgrid[:_CELL, :_CELL].astype(np.int64)


class _Draws:
    """Random numbers that depend on a key alone, and not on NumPy's version."""

    def __init__(self, *key: str | int) -> None:
        self._key, self._count = key, 0

    def _next(self) -> int:
        self._count += 1
        return stable_hash(*self._key, self._count)

    def integer(self, low: int, high: int) -> int:
        """Draw an integer from `low` to `high`, inclusive."""
        return low + self._next() % (high - low + 1)

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.integer(0, 1024) / 1024

    def grid(self, side: int) -> Integers:
        """Draw a square of integers from -128 to 127."""
        content = hashlib.shake_128(self._next().to_bytes(8)).digest(side * side)
        return np.frombuffer(content, np.int8).reshape(side, side).astype(np.int64)

    def heading(self) -> Point:
        return _turned(_turned((1, 0), self.uniform(-1, 1)), self.uniform(-1, 1))


def _turned(heading: Point, turn: float) -> Point:
    """Rotate a unit vector by the angle whose half has the tangent `turn`."""
    cos, sin = (1 - turn * turn) / (1 + turn * turn), 2 * turn / (1 + turn * turn)
    return heading[0] * cos - heading[1] * sin, heading[0] * sin + heading[1] * cos


def _moved(point: Point, heading: Point, distance: float) -> Point:
    return point[0] + heading[0] * distance, point[1] + heading[1] * distance


def _is_inside(point: Point) -> bool:
    return all(_MARGIN <= value < _CELL - _MARGIN for value in point)


def _stroke(mask: Mask, start: Point, end: Point, width: float) -> None:
    """Add the pixels within half of `width` of a segment."""
    x0, y0, x1, y1, radius = (round(_FINE * value) for value in (*start, *end, width / 2))
    dx, dy = x1 - x0, y1 - y0
    length = max(dx * dx + dy * dy, 1)
    near = tuple(
        slice(max((min(ends) - radius) // _FINE, 0), (max(ends) + radius) // _FINE + 1)
        for ends in ((y0, y1), (x0, x1))
    )
    x, y = _X[near] - x0, _Y[near] - y0
    along = np.clip(x * dx + y * dy, 0, length)
    mask[near] |= (x * length - along * dx) ** 2 + (y * length - along * dy) ** 2 <= (
        radius * length
    ) ** 2


def _thin_line(draws: _Draws, level: int) -> Mask:
    """Draw a line that winds across the cell, 2, 4 or 6 px wide."""
    mask, heading = np.zeros((_CELL, _CELL), bool), draws.heading()
    path, bend = [_moved((_CELL / 2, _CELL / 2), heading, -110)], 0.0
    for _ in range(45):
        bend = 0.6 * bend + draws.uniform(-0.16, 0.16)
        heading = _turned(heading, bend)
        while not _is_inside(_moved(path[-1], heading, 8)):
            heading = _turned(heading, 0.3)
        path.append(_moved(path[-1], heading, 8))
    for start, end in pairwise(path):
        _stroke(mask, start, end, 2 + 2 * level)
    return mask


def _dense_branches(draws: _Draws, level: int) -> Mask:
    """Draw a tree that forks 6, 5 or 4 times, and tapers to twigs of 3 px."""
    mask = np.zeros((_CELL, _CELL), bool)

    def grow(start: Point, heading: Point, length: float, forks: int) -> None:
        for _ in range(3):
            heading = _turned(heading, draws.uniform(-0.1, 0.1))
            if not _is_inside(end := _moved(start, heading, length / 3)):
                return
            _stroke(mask, start, end, 3 + 0.8 * forks)
            start = end
        for side in (-1, 1) if forks else ():
            turned = _turned(heading, side * draws.uniform(0.2, 0.45))
            grow(start, turned, length * draws.uniform(0.72, 0.86), forks - 1)

    heading = draws.heading()
    grow(_moved((_CELL / 2, _CELL / 2), heading, -100), heading, 52, 6 - level)
    return mask


def _blob(draws: _Draws, reach: float) -> Mask:
    """Draw a body with five lobes, all within `reach` pixels of its centre."""
    mask, slack = np.zeros((_CELL, _CELL), bool), _CELL / 2 - _MARGIN - reach
    centre = _CELL / 2 + draws.uniform(-slack, slack), _CELL / 2 + draws.uniform(-slack, slack)
    _stroke(mask, centre, centre, reach * 0.9)
    for _ in range(5):
        radius = reach * draws.uniform(0.14, 0.34)
        tip = _moved(centre, draws.heading(), (reach - radius) * draws.uniform(0.6, 1))
        _stroke(mask, centre, tip, 2 * radius)
    return mask


def _large_blob(draws: _Draws, level: int) -> Mask:
    return _blob(draws, draws.uniform(75, 110))


def _small_blob(draws: _Draws, level: int) -> Mask:
    return _blob(draws, 5 + 3 * level)


# Each kind's shape, and at each level its step in colour from the background, in grey levels.
# A kind differs from `ordinary` in its shape or in its contrast, but never in both.
_PLAIN = 50, 50, 50
KINDS: dict[str, tuple[Callable[[_Draws, int], Mask], tuple[int, int, int]]] = {
    "thin_lines": (_thin_line, _PLAIN),
    "dense_branches": (_dense_branches, _PLAIN),
    "low_contrast": (_large_blob, (10, 16, 22)),
    "small": (_small_blob, _PLAIN),
    "ordinary": (_large_blob, _PLAIN),
}


def _noise(draws: _Draws, side: int, period: int) -> Integers:
    """Interpolate a grid of random values that lie `period` pixels apart."""
    values = draws.grid(side // period + 1)
    index, part = np.divmod(np.arange(side), period)
    for _ in range(2):
        values = (values[:, index] * (period - part) + values[:, index + 1] * part).T
    return values // period**2


def _texture(draws: _Draws, side: int, grain: int, strength: int) -> Integers:
    """Draw three channels of noise around zero, which vary mostly in brightness."""
    grey = sum(_noise(draws, side, grain * scale) for scale in (1, 2, 4))
    tints = np.stack([_noise(draws, side, grain * 4) for _ in range(3)], axis=-1)
    return (np.asarray(grey)[..., None] + tints) * strength // 100


def _colour_step(draws: _Draws, size: int) -> Integers:
    """Draw a lighter or darker tint, whose largest change to a channel is `size`."""
    shares = np.array([draws.integer(20, 100) for _ in range(3)])
    return shares * size // shares.max() * (2 * draws.integer(0, 1) - 1)


def draw_image(version: int, number: int) -> tuple[RGB, dict[str, Mask]]:
    """Draw one image of the suite. Each object is named for its kind and its level, from 1."""
    draws = _Draws("suite", version, number)
    grain, strength = 2 << number % 3, draws.integer(10, 16)
    ground = draws.integer(105, 150) + np.array([draws.integer(-25, 25) for _ in range(3)])
    ground = ground + _texture(draws, _SIDE, 64, 10)
    scene = ground + _texture(draws, _SIDE, grain, strength)
    cells = sorted(np.ndindex(4, 4), key=lambda _: draws.integer(0, 2**32))
    masks = {}
    for kind, (shape, steps) in KINDS.items():
        for level in range(_OF_EACH_KIND):
            cell = tuple(slice(_CELL * at, _CELL * (at + 1)) for at in cells.pop())
            mask = np.zeros((_SIDE, _SIDE), bool)
            mask[cell] = inside = shape(draws, level)
            # SAM finds any object that breaks the background's texture, so a faint one doesn't.
            if steps == _PLAIN:
                own_grain = grain * (1, 4)[draws.integer(0, 1)] // 2
                own = ground[cell] + _texture(draws, _CELL, own_grain, strength)
                scene[cell][inside] = own[inside]
            scene[cell][inside] += _colour_step(draws, steps[level])
            masks[f"{kind}_{level + 1}"] = mask
    for _ in range(2):  # A slight blur, as from a lens.
        padded = np.concatenate([scene[:1], scene, scene[-1:]])
        scene = ((padded[:-2] + 4 * scene + padded[2:] + 3) // 6).swapaxes(0, 1)
    return np.ascontiguousarray(scene.clip(0, 255), np.uint8), masks


def digest_image(pixels: RGB, masks: dict[str, Mask]) -> str:
    content = b"".join(each.tobytes() for each in (pixels, *masks.values()))
    return hashlib.sha256(content).hexdigest()[:8]


def _images(version: int, shard: Shard) -> Iterator[tuple[str, RGB, dict[str, Mask]]]:
    for number, expected in enumerate(DIGESTS[version].split()):
        if shard.holds(name := f"{number:02d}"):
            pixels, masks = draw_image(version, number)
            if digest_image(pixels, masks) != expected:
                raise InputError(
                    f"Image {name} of the suite came out differently from version {version}, so "
                    "its scores couldn't be compared with anyone's. Was suite.py edited?"
                )
            yield name, pixels, masks


def draw_suite(out: Path, *, shard: dict[str, Any], dataset: dict[str, Any]) -> None:
    """Draw one shard of the suite, and check each image against its version's digest."""
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        for name, pixels, masks in _images(dataset["version"], part):
            record = ImageRecord(part.dataset, name, name, _SIDE, _SIDE)
            writer.add(record, pixels, masks.items(), category_of=lambda x: x.rpartition("_")[0])
