"""Large images: overlapping tiles for a model that needs no prompt, and crops for small boxes.

SAM shrinks whatever it is given to 1024 px. The users' commands all predict through `TiledSam`,
which gives it parts of an image instead. The papers' experiments never do, as the papers don't.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samscope.core.errors import InputError
from samscope.core.images import RGB
from samscope.core.masks import Mask, Shape, bounding_box, encode_rle
from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord, InMemoryRecord
from samscope.inference.cached_sam import CachedSam
from samscope.methods.scores import Outputs
from samscope.models.decoder import Decoded
from samscope.models.encoder import INPUT_SIDE
from samscope.models.finetuned import TrainedDecoder, inside_box, warn_of_scale, whole_frame
from samscope.models.unet_decoder import Drawing, UNetDecoder

_OVERLAP = 0.25
# A box is small if its crop is more than this many times as long. SAM then sees under 64 px of it.
_CROP_PER_BOX = 16
_SMALLEST_CROP = 512
# Sizes within this ratio are the same scale to a model.
_SAME_SCALE = 1.25
_MOST_TILES = 10_000


class Window(NamedTuple):
    """A rectangle of an image's pixels."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]

    def shift(self, prompt: Prompt) -> Prompt:
        """Move a prompt from the image's coordinates to this window's."""
        corner = np.array([self.left, self.top])
        box = None if prompt.box is None else prompt.box - np.tile(corner, 2)
        return replace(prompt, points=prompt.points - corner, box=box)


@dataclass(frozen=True)
class Tiling:
    """Where an image is cut, under a `tile` of `auto`, `off` or a length in pixels.

    `trained_at` is the length of the images or tiles that a model with no prompt learned from.
    """

    tile: str | int = "auto"
    trained_at: int | None = None
    learned_from_tiles: bool = False

    def tiles(self, shape: Shape) -> list[Window]:
        """Cover an image with tiles, for a model that needs no prompt."""
        side = self.tile if isinstance(self.tile, int) else max(shape)
        if self.tile == "auto" and self.trained_at:
            is_large = max(shape) > max(INPUT_SIDE, _SAME_SCALE * self.trained_at)
            # If training cut its images, one of their size is cut in the same way.
            is_cut = self.learned_from_tiles and self.trained_at < min(max(shape), INPUT_SIDE)
            side = self.trained_at if is_large or is_cut else side
        tops, lefts = (_starts(length, side) for length in shape)
        if len(tops) * len(lefts) > _MOST_TILES:
            raise InputError(
                f"Tiles of {side} px would cut a {shape[1]}x{shape[0]} image into more than "
                f"{_MOST_TILES:,}. Give a larger --tile."
            )
        height, width = (min(length, side) for length in shape)
        return [Window(top, left, height, width) for top, left in product(tops, lefts)]

    def zoom(self, shape: Shape) -> float:
        """Return how much a U-Net magnifies a tile, so that it is as long as those of training.

        With `auto`, objects are taken to be as many pixels wide as they were there.
        """
        if self.tile == "auto" or not self.trained_at:
            return 1
        return self.trained_at / (self.tile if isinstance(self.tile, int) else max(shape))

    def crop(self, shape: Shape, prompt: Prompt) -> Window:
        """Choose the window in which a prompt is answered. Points alone get the whole image.

        Crops lie on a fixed grid. So nearby boxes share one, and no box changes another's mask.
        """
        is_small_image = self.tile == "auto" and max(shape) <= INPUT_SIDE
        if prompt.box is None or self.tile == "off" or is_small_image:
            return Window(0, 0, *shape)
        corners = np.vstack([prompt.box.reshape(2, 2), prompt.points])[:, ::-1]
        low, high = corners.min(axis=0), corners.max(axis=0)
        longest = _CROP_PER_BOX * (np.ptp(prompt.box.reshape(2, 2), axis=0).max() + 1)
        if isinstance(side := self.tile, str):
            side = max(2 ** int(math.log2(longest)), _SMALLEST_CROP)
        while _SAME_SCALE * side < max(shape):
            window = self.around(shape, (low + high) / 2, side)
            if (low >= window[:2]).all() and (high < np.add(window[:2], window[2:])).all():
                return window
            side *= 2
        return Window(0, 0, *shape)

    @staticmethod
    def around(shape: Shape, centre: Sequence[float] | NDArray[Any], side: int) -> Window:
        """Return the tile of this length whose middle is nearest to a (row, column)."""
        top, left = (
            min(_starts(length, side), key=lambda start: abs(start + side / 2 - middle))
            for length, middle in zip(shape, centre, strict=True)
        )
        return Window(top, left, min(shape[0], side), min(shape[1], side))

    def box_crops(self, record: ImageRecord) -> dict[Window, list[str]]:
        """Return the windows for the boxes of an image's objects, each with those objects."""
        crops: dict[Window, list[str]] = {}
        for name, mask in record.masks():
            window = self.crop(record.shape, Prompt(box=np.array(bounding_box(mask))))
            crops.setdefault(window, []).append(name)
        return crops


def _starts(length: int, side: int) -> list[int]:
    """Space tiles evenly along one axis, so that each overlaps the next by a quarter or more."""
    count = math.ceil(max(length - side, 0) / ((1 - _OVERLAP) * side)) + 1
    return [int(start) for start in np.linspace(0, max(length - side, 0), count).round()]


class Cropper:
    """Makes the records of parts of images. It keeps the latest photo, from which many are cut."""

    def __init__(self) -> None:
        self._latest: tuple[ImageRecord, RGB] | None = None

    def __call__(
        self, record: ImageRecord, window: Window, objects: Sequence[str] = ()
    ) -> ImageRecord:
        """Return the record of one window, with these of the image's objects."""
        if window[2:] == record.shape:
            return record
        place, void = "-".join(map(str, window)), record.void() if objects else None
        return InMemoryRecord(
            record.dataset,
            f"{record.image}#{place}",
            record.group,
            window.height,
            window.width,
            stand_ins=record.stand_ins,
            digest=f"{record.digest}-{place}",
            void_rle="" if void is None else encode_rle(void[window.slices]),
            objects=objects,
            object_rles=[encode_rle(record.mask(name)[window.slices]) for name in objects],
            load=lambda: np.ascontiguousarray(self._photo(record)[window.slices]),
        )

    def _photo(self, record: ImageRecord) -> RGB:
        latest = self._latest  # Loading threads may replace it at any time.
        if latest is None or latest[0].digest != record.digest:
            self._latest = latest = record, record.pixels()
        return latest[1]


class TiledSam:
    """The inference path of `audit`, `tune` and `segment`, from an image and prompts to masks."""

    def __init__(self, sam: CachedSam, tiling: Tiling) -> None:
        self.sam, self.name, self.stand_in = sam, sam.name, sam.stand_in
        self._tiling, self._crop = tiling, Cropper()
        # While a model is being tuned, its weights say nothing of its scale.
        self._may_warn = tiling.tile == "auto" and sam.weights.tuned is not None

    def features(self, record: ImageRecord) -> ImageRecord:
        """Return the record itself, since what is encoded depends on the prompts."""
        return record

    def segment(
        self,
        features: ImageRecord,
        prompts: Sequence[Prompt],
        ground_truth_of: Callable[[int], Mask],
        void: Mask | None,
    ) -> Iterator[tuple[int, Outputs]]:
        """Predict each prompt's masks, and count their pixels against its ground truth."""
        return self.sam.count(self.predict(features, prompts), ground_truth_of, void)

    def views(self, record: ImageRecord, of_boxes: bool) -> list[ImageRecord]:
        """List the parts of an image that its objects' boxes, or else points, need encoded."""
        if self._dense_decoder:
            windows = self._tiling.tiles(record.shape)
        elif of_boxes and self.sam.decoder.needs_prompt:
            windows = list(self._tiling.box_crops(record))
        else:
            windows = [Window(0, 0, *record.shape)]
        return [self._crop(record, window) for window in windows]

    def predict(self, record: ImageRecord, prompts: Sequence[Prompt]) -> Iterator[Decoded]:
        """Predict each prompt's four masks at the image's own size, in any order."""
        for window, batch in self.predict_in_windows(record, prompts):
            is_whole = window[2:] == record.shape
            yield from [batch] if is_whole else _pasted(batch, window, record.shape)

    def predict_in_windows(
        self, record: ImageRecord, prompts: Sequence[Prompt]
    ) -> Iterator[tuple[Window, Decoded]]:
        """Predict as `predict` does, but give only the window outside which the masks are empty."""
        if decoder := self._dense_decoder:
            windows = [_inside(prompt, record.shape) for prompt in prompts]
            answers = decoder.within(self.draw(record).logits, prompts)
            yield from zip(windows, answers, strict=True)
            return
        by_window: dict[Window, list[int]] = {}
        for index, prompt in enumerate(prompts):
            placed = prompt if self.sam.decoder.needs_prompt else Prompt()
            by_window.setdefault(self._tiling.crop(record.shape, placed), []).append(index)
        for window, indices in _with_progress(list(by_window.items()), record):
            features = self.sam.features(self._crop(record, window))
            for batch in self.sam.predict(features, [window.shift(prompts[n]) for n in indices]):
                yield window, batch._replace(indices=[indices[n] for n in batch.indices])

    def draw(self, record: ImageRecord) -> Drawing:
        """Draw the logits of a model that needs no prompt. Each tile's fade towards its edges."""
        if self._may_warn:
            self._may_warn = not warn_of_scale(self.sam.weights, record.shape, is_tiled=True)
        windows = self._tiling.tiles(record.shape)
        if len(windows) == 1:
            return self._draw_tile(record)
        down = _fades({window.top for window in windows}, windows[0].height)
        across = _fades({window.left for window in windows}, windows[0].width)
        blended, mean_novelty = None, 0.0
        for window in _with_progress(windows, record):
            logits, novelty = self._draw_tile(self._crop(record, window))
            if blended is None:
                blended = torch.zeros(len(logits), *record.shape, dtype=torch.float16)
            faded = logits.cpu() * down[window.top][:, None] * across[window.left]
            blended[(slice(None), *window.slices)] += faded
            mean_novelty += novelty / len(windows)
        assert blended is not None
        return Drawing(blended, mean_novelty)

    @property
    def _dense_decoder(self) -> TrainedDecoder | None:
        """Return the decoder if it draws all objects with no prompt, as logits that can blend."""
        decoder = self.sam.decoder
        return decoder if isinstance(decoder, TrainedDecoder) and not decoder.needs_prompt else None

    def _draw_tile(self, tile: ImageRecord) -> Drawing:
        decoder, features = self._dense_decoder, self.sam.features(tile)
        if isinstance(decoder, UNetDecoder):
            return decoder.draw_all(features, self._tiling.zoom(tile.shape))
        assert decoder
        return Drawing(decoder.draw(features, whole_frame(tile.shape))[None], 0)


def _fades(starts: set[int], side: int) -> dict[int, Tensor]:
    """Return the weights along one axis for the tile at each start. They sum to 1 everywhere."""
    ramp = torch.minimum(torch.arange(1.0, side + 1), torch.arange(side, 0.0, -1))
    total = torch.zeros(max(starts) + side)
    for start in starts:
        total[start : start + side] += ramp
    return {start: ramp / total[start : start + side] for start in starts}


def _inside(prompt: Prompt, shape: Shape) -> Window:
    """Return the pixels in a prompt's box, or the whole image if it has none."""
    rows, columns = inside_box(prompt, shape)
    return Window(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)


def _pasted(batch: Decoded, window: Window, shape: Shape) -> Iterator[Decoded]:
    """Put a crop's masks in their place in the image, one prompt at a time to bound the memory."""
    for row, index in enumerate(batch.indices):
        # Untouched zeros take no memory, and run lengths go by column.
        masks = torch.from_numpy(np.zeros((1, 4, *shape[::-1]), bool)).mT
        masks[(0, slice(None), *window.slices)] = batch.masks[row].cpu()
        yield Decoded([index], masks, batch.predicted_iou[[row]], batch.logits[[row]])


def _with_progress(parts: list[Any], record: ImageRecord) -> Iterator[Any]:
    return iter(track(parts, f"parts of {record.image}") if len(parts) > 1 else parts)
