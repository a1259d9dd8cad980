"""Deciding once, for a whole set of mask images, which value is the background."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.masks import Mask, border_of
from samscope.datasets.entries import MaskRules
from samscope.datasets.formats.label_maps import ZERO_COLOURS, LabelMap, find_void
from samscope.datasets.image_files import DecodedImage, survey_files

# A stored value, or a colour as #rrggbb. Palettes may give one colour another index in each file.
Value: TypeAlias = int | str
BLACK, WHITE = "#000000", "#ffffff"

# Shares of a file's border.
_MOST, _CLEARLY_MOST, _NEARLY_ALL = 2 / 3, 0.75, 0.9
# A lossy file's values are black or white up to this far from either.
_LOSSY_NOISE = 48


def find_value(label_map: LabelMap, value: Value | None) -> int | None:
    """Return the id that a value has in one file, if the file holds it."""
    present = label_map.values
    if value is None or (value != 0 and isinstance(value, int) and label_map.kind == "colour"):
        return None
    if isinstance(value, int) and label_map.kind != "colour":
        return value if value in present else None
    colours: Sequence[Any] = ZERO_COLOURS
    if isinstance(value, str) and value != BLACK:
        colours = [list(bytes.fromhex(value[1:])), *[2**16 - 1] * (value == WHITE)]
    shown = label_map.colour_of(present)
    return next((int(x) for each in colours for x in present[(shown == each).all(axis=1)]), None)


def _value_of(label_map: LabelMap, id_: int) -> Value:
    """Name one of a file's ids in the way that other files of its set are likely to share."""
    colour = np.resize(label_map.colour_of(id_), 3).tolist()
    if colour in ([255] * 3, [2**16 - 1] * 3):
        return WHITE
    if label_map.kind == "grey" or max(colour) > 255:
        return id_
    return "#{:02x}{:02x}{:02x}".format(*colour)


@dataclass(frozen=True)
class Border:
    """What one mask file says of its set's background.

    `ids` has the file's id for each value that may be the background, and `shares` has the share
    of the border that each id fills. The file has `count` ids that aren't void.
    """

    path: Path
    kind: str
    ids: Mapping[Value, int]
    shares: Mapping[int, float]
    count: int
    darkest: int
    has_void: bool
    has_inverted_palette: bool

    @classmethod
    def of(cls, label_map: LabelMap, counted: Mask, path: Path) -> Self | None:
        """Describe a file's border. A file with only one value says nothing."""
        present = label_map.values if counted.all() else np.unique(label_map.ids[counted])
        if len(present) < 2:
            return None
        on_border, lengths = np.unique(
            border_of(label_map.ids)[border_of(counted)], return_counts=True
        )
        commonest = on_border[np.argsort(-lengths, kind="stable")[:3]].tolist()
        candidates = [*commonest, *[0] * (label_map.kind == "palette" and 0 in present)]
        values = [0, BLACK, WHITE, *(_value_of(label_map, each) for each in candidates)]
        found = {value: find_value(label_map, value) for value in values}
        ids = {value: each for value, each in found.items() if each is not None and each in present}
        shares = {
            each: float(lengths[on_border == each].sum() / (2 * sum(counted.shape)))
            for each in ids.values()
        }
        darkest, palette = label_map.colour_of(present).max(axis=1).argmin(), label_map.palette
        is_inverted = palette is not None and bool((palette[1] == palette[0] - 1).all())
        about = len(present), int(present[darkest]), not counted.all(), is_inverted
        return cls(path, label_map.kind, ids, shares, *about)

    @classmethod
    def of_lossy(cls, values: NDArray[Any], counted: Mask, path: Path) -> "Border | None":
        """Describe the border of a JPEG or the like, of which only black and white can be told."""
        low, high = values.min(axis=2), values.max(axis=2)
        levels = np.full(counted.shape, 128, np.uint8)
        levels[high < _LOSSY_NOISE], levels[low > 255 - _LOSSY_NOISE] = 0, 255
        border = cls.of(LabelMap(levels, "grey"), counted, path)
        has_colour = (high - low).max() > 64
        return replace(border, kind="colour") if border and has_colour else border

    def share(self, value: Value) -> float:
        return self.shares[self.ids[value]] if value in self.ids else 0

    def name(self, value: Value) -> str:
        """Write a value as `--background` takes it."""
        return str(self.ids[value] if self.kind == "grey" else value)


@dataclass(frozen=True)
class Background:
    """The background's value, if there is one, and why. It was seen in files of these `kinds`."""

    value: Value | None
    why: str
    kinds: frozenset[str]


@dataclass(frozen=True)
class MaskSet:
    """The mask files of one data set, by name. They are opened when the first one is read."""

    files: Mapping[str, Path]
    rules: MaskRules

    @cached_property
    def background(self) -> Background:
        """Decide the background, or raise an `InputError` if the files can't settle it."""
        borders: list[Border] = []
        for path, stored in survey_files(self.files, "find the masks' background"):
            with suppress(UnusableFileError):  # It is reported when it is read.
                borders += filter(None, [self._border(stored, path)])
        background = choose_background(borders, self.rules)
        _check_objects(borders, background.value)
        return background

    def _border(self, stored: DecodedImage, path: Path) -> Border | None:
        if stored.alpha is not None and stored.alpha.min() < stored.alpha.max():
            return None  # Its background is what is transparent.
        label_map = LabelMap.of(stored, path)
        void, _ = find_void(label_map, stored, self.rules.void)
        counted = np.ones(stored.shape, bool) if void is None else ~void
        if stored.is_lossy and self.rules.masks_are != "instances":
            return Border.of_lossy(stored.values, counted, path)
        return Border.of(label_map, counted, path)


def choose_background(borders: Sequence[Border], rules: MaskRules) -> Background:
    """Choose the value that is the background of all these files."""
    value, why = _choose(borders, rules) if borders else (0, "0 is background")
    kinds = frozenset(each.kind for each in borders if value is None or value in each.ids)
    return Background(value, why, kinds)


def _choose(borders: Sequence[Border], rules: MaskRules) -> tuple[Value | None, str]:
    def by_border(value: Value) -> tuple[Value, str]:
        name = next(each.name(value) for each in borders if value in each.ids)
        return value, f"{name} is background, since it fills most of the set's borders"

    has_colour = any(each.kind == "colour" for each in borders)
    if has_colour and _share(borders, WHITE) >= _MOST:
        return by_border(WHITE)
    if {0, BLACK} & {value for each in borders for value in each.ids}:
        if _is_black_rather_than_zero(borders):
            return BLACK, "what the palette shows as black is background"
        # If palettes are sorted in each file, index 0 has the background's colour only in some.
        of_zero = [x for each in borders for x, id_ in each.ids.items() if id_ == each.ids.get(0)]
        value = _commonest(borders, [0, *of_zero])
        return (0, "0 is background") if value == 0 else by_border(value)
    # Ids may be numbered from 1, with a class for everything.
    has_many = any(each.count > 2 for each in borders)
    if not has_colour and (has_many or rules.masks_are == "instances"):
        return None, "no value is background"
    commonest = _commonest(borders, [value for each in borders for value in each.ids])
    is_binary = not (has_many or any(each.has_void for each in borders))
    is_darker = all(each.ids.get(commonest) == each.darkest for each in borders)
    if commonest is not None and (_share(borders, commonest) >= _MOST or (is_binary and is_darker)):
        return by_border(commonest)
    if is_binary:
        raise _unsettled(borders[0], sorted(borders[0].ids, key=borders[0].ids.__getitem__))
    return None, "no value is background"


def _is_black_rather_than_zero(borders: Sequence[Border]) -> bool:
    """Choose between index 0 and black. Some programs sort a palette, and some show 0 as white."""
    with_both = [each for each in borders if {0, BLACK} <= each.ids.keys()]
    disputed = [each for each in with_both if each.ids[0] != each.ids[BLACK]]
    if not disputed:
        has_zero = any(0 in each.ids for each in borders)
        return not has_zero or _share(borders, BLACK) > _share(borders, 0)
    zero, black = _share(disputed, 0), _share(disputed, BLACK)
    others_are_black = len(disputed) < len(with_both)
    if not any(each.has_inverted_palette for each in disputed):
        return zero < (_NEARLY_ALL if others_are_black else _MOST)
    # ImageJ shows a background of 0 through such a palette, and others save white objects in it.
    if max(zero, black) >= _CLEARLY_MOST or (others_are_black and black > zero):
        return black > zero
    raise _unsettled(disputed[0], [BLACK, WHITE])


def _check_objects(borders: Sequence[Border], background: Value | None) -> None:
    """Refuse a background under which one object would run around most of the images."""

    def as_object(border: Border, value: Value) -> float:
        is_background = background is not None and border.ids.get(value) == border.ids.get(
            background
        )
        return 0 if is_background else border.share(value)

    for value in dict.fromkeys(x for each in borders for x in each.ids if each.share(x) > 0.5):
        shares = [as_object(each, value) for each in borders]
        if min(shares) > 0.5 or fmean(share >= _NEARLY_ALL for share in shares) >= 0.5:
            example = borders[shares.index(max(shares))]
            ground = 0 if background is None else background
            names = (each.name(ground) for each in borders if ground in each.ids)
            raise InputError(
                f"{example.name(value)} fills most of the masks' borders, as in {example.path}. If "
                f"it is the background, say so with {setting('background')}. If it is an object, "
                f"set that to {next(names, 0)}. If it is to be ignored, set {setting('void')}."
            )


def _share(borders: Sequence[Border], value: Value) -> float:
    return fmean(each.share(value) for each in borders)


def _commonest(borders: Sequence[Border], values: Sequence[Value]) -> Any:
    """Return the first of the values that fills most of the borders, or None if there is none."""
    return max(dict.fromkeys(values), key=lambda value: _share(borders, value), default=None)


def _unsettled(example: Border, values: Sequence[Value]) -> InputError:
    names = " or ".join(example.name(value) for value in values if value in example.ids)
    return InputError(
        f"In {example.path} and masks like it, either {names} may be the background. Say which "
        f"with {setting('background')}."
    )
