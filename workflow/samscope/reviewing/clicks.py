"""SAM's answer to a reviewer's click, from embeddings that are made before they are needed."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samscope.core.errors import InputError
from samscope.core.masks import (
    Shape,
    bounding_box,
    box_slices,
    decode_rle_part,
    encode_rle_part,
    label_components,
)
from samscope.core.prompts import Prompt
from samscope.inference.cached_sam import CachedSam
from samscope.inference.tiling import Tiling, Window
from samscope.models.encoder import INPUT_SIDE, Features
from samscope.segmenting.inference import Settings
from samscope.workspace import Workspace, find_model

_KEPT_EMBEDDINGS = 12


class Click(NamedTuple):
    x: int
    y: int
    includes: bool


class Place(NamedTuple):
    """An object's photo, with its shape and no-data pixels, and the object's box, if it has one."""

    photo: Path
    shape: Shape
    nodata: str
    box: np.ndarray | None


class ClickAnswerer:
    """Runs the untuned model, since tuning for boxes or for no prompt teaches nothing of clicks."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self._settings = workspace, settings
        # One thread does all encoding, since an encoder takes one image at a time.
        self._encoding = ThreadPoolExecutor(1)
        self._embeddings: dict[tuple[Path, Window], Future[Features]] = {}

    def prepare(self, places: Sequence[Place]) -> None:
        """Encode for these objects in order, in the place of any work that hasn't started."""
        self._embeddings = {key: job for key, job in self._embeddings.items() if not job.cancel()}
        with suppress(RuntimeError):  # A request may arrive while the server is stopping.
            for place in places:
                self._embedding(place.photo, self._window(place, []))

    def is_ready(self, place: Place) -> bool:
        """Tell whether a click on this object needs no wait for the encoder."""
        job = self._embeddings.get((place.photo, self._window(place, [])))
        return job is not None and job.done()

    def close(self) -> None:
        self._encoding.shutdown(wait=False, cancel_futures=True)

    def correct(self, place: Place, mask: str, clicks: Sequence[Click]) -> str:
        """Apply the last of an object's clicks to its mask's run lengths.

        Of all that SAM would now add or remove, only the piece under the click is taken. So a click
        never undoes work elsewhere, be it a brush's or a tuned model's.
        """
        x, y, includes = clicks[-1]
        window = self._window(place, clicks)
        if (place.photo, window) not in self._embeddings:
            self.prepare([])
        features = self._embedding(place.photo, window).result()
        prompt = window.shift(_prompt(place.box, clicks))
        [decoded] = self._sam.predict(features, [prompt])
        if place.box is None:  # The click asks what lies under it, to add or to remove.
            output = 1 + int(decoded.predicted_iou[0, 1:].argmax())
            agrees = decoded.masks[0, output].cpu().numpy()
        else:
            agrees = decoded.masks[0, 0].cpu().numpy() == includes
        part = decode_rle_part(mask, place.shape, window.slices)
        point = y - window.top, x - window.left
        if (change := agrees & (part != includes))[point]:
            x0, y0, *_ = box = bounding_box(change)
            # Masks lie in memory by column, so their transposes are labelled without reordering.
            labels = label_components(change[box_slices(box)].T)[0].T
            piece = labels == labels[point[0] - y0, point[1] - x0]
            np.copyto(part[box_slices(box)], includes, where=piece)
        return encode_rle_part(part, place.shape, window.slices, onto=mask)

    def _window(self, place: Place, clicks: Sequence[Click]) -> Window:
        tiling = Tiling(self._settings.tile, trained_at=INPUT_SIDE)
        if place.box is not None:
            return tiling.crop(place.shape, _prompt(place.box, clicks))
        centre = (clicks[-1].y, clicks[-1].x) if clicks else np.divide(place.shape, 2)
        return tiling.around(place.shape, centre, max(tiling.tiles(place.shape)[0][2:]))

    def _embedding(self, photo: Path, window: Window) -> Future[Features]:
        key = photo, window
        job = self._embeddings.pop(key, None) or self._encoding.submit(self._encode, photo, window)
        self._embeddings[key] = job
        for oldest in list(self._embeddings)[:-_KEPT_EMBEDDINGS]:
            del self._embeddings[oldest]
        return job

    def _encode(self, photo: Path, window: Window) -> Features:
        pixels = self._settings.read_photo(photo)
        return self._sam.embed(np.ascontiguousarray(pixels[window.slices]))

    @cached_property
    def _sam(self) -> CachedSam:
        try:
            weights = find_model(self._settings.base)
        except InputError as error:
            raise InputError(f"Clicks need SAM, but the brush works without. {error}") from error
        return self._workspace.load_sam(weights, keep_embeddings=False).sam


def _prompt(box: np.ndarray | None, clicks: Sequence[Click]) -> Prompt:
    if box is None:
        return Prompt(np.array([clicks[-1][:2]]), np.ones(1, int))
    table = np.array(clicks, int).reshape(-1, 3)
    return Prompt(table[:, :2], table[:, 2], box)
