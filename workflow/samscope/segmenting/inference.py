"""Predicting the masks of images that have none, and caching each image's as soon as it is made."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial

import numpy as np

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError, UnusableFileError
from samscope.core.hashing import digest_file
from samscope.core.masks import encode_rle
from samscope.core.prompts import Prompt
from samscope.datasets.image_files import read_photo
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.unlabelled import UnlabelledImage, check_against
from samscope.datasets.user_data import record_of
from samscope.inference.tiling import TiledSam
from samscope.methods.scores import Row, chosen_output
from samscope.models.postprocessing import Postprocessing
from samscope.segmenting.risk import quality_features
from samscope.workspace import Workspace, find_model


@dataclass(frozen=True)
class Settings:
    """All that decides a folder's predictions.

    `model` finds the weights from any folder, and `base` finds them without their tuning. `digests`
    are the hashes of both. `threshold` and `min_area` are None unless the user gave them.
    """

    name: str
    model: str
    base: str
    digests: list[str | None]
    precision: str
    choice: str
    bands: Sequence[int]
    tile: str | int
    threshold: float | None
    min_area: int | None


@dataclass(frozen=True)
class MaskPredictor:
    """Predicts each image's masks. It loads the model only if an image isn't cached."""

    workspace: Workspace
    settings: Settings

    def rows(self, image: UnlabelledImage) -> list[Row]:
        """Return the image's `shape`, and then each object or the reason why it is `skipped`."""
        settings, cache = self.settings, self.workspace.results("masks")
        model = [*settings.digests, settings.precision, settings.choice]
        given = [digest_file(image.photo), settings.bands, image.boxes, image.shape]
        options = [settings.tile, settings.threshold, settings.min_area]
        key = [code_hash(MaskPredictor), model, given, options]
        return cache.rows(key, partial(self._segment, image))

    @cached_property
    def _sam(self) -> TiledSam:
        settings, weights = self.settings, find_model(self.settings.model)
        if [weights.sha256, weights.tuned_sha256] != settings.digests:
            raise InputError(f"{settings.model} has changed since it made this folder's masks.")
        chosen = Postprocessing(weights.threshold, weights.min_area, weights.block_share)
        weights = replace(
            weights, **asdict(chosen.overridden(settings.threshold, settings.min_area))
        )
        # Each image is prompted only once, and thousands of embeddings would fill a disk.
        return self.workspace.load_sam(weights, settings.tile, keep_embeddings=False)

    def _segment(self, image: UnlabelledImage) -> list[Row]:
        try:
            pixels = read_photo(image.photo, self.settings.bands)
        except InputError as error:  # Such as a stack of pages, which needn't stop the others.
            raise UnusableFileError(str(error)) from error
        shape = pixels.shape[0], pixels.shape[1]
        check_against(image, shape)
        prompts: dict[int, Prompt] = {}
        rows: dict[int, Row] = {}
        for number, box in enumerate(image.boxes or (), start=1):
            try:
                prompts[number] = Prompt(box=np.array(box.corners(shape)))
                rows[number] = {"object": number, "category": box.category}
            except (ValueError, TypeError) as error:
                rows[number] = {"object": number, "skipped": str(error)}
        if image.boxes is None:
            prompts, rows = {1: Prompt()}, {1: {"object": 1, "category": 1}}
        numbers, record = list(prompts), record_of(image.name, pixels)
        for index, row in self._predict(record, list(prompts.values())) if prompts else ():
            rows[numbers[index]] |= row
        return [{"shape": list(shape)}, *rows.values()]

    def _predict(self, record: ImageRecord, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Row]]:
        """Yield each prompt's index, with its mask and that mask's risk."""
        for indices, *outputs, _ in self._sam.predict(record, prompts):
            on_host = (each.cpu().numpy() for each in outputs)
            for index, masks, predicted_iou in zip(indices, *on_host, strict=True):
                output = int(chosen_output(self.settings.choice, predicted_iou, predicted_iou))
                quality = quality_features(masks, predicted_iou, output, prompts[index].box)
                row = {
                    "mask": encode_rle(masks[output]),
                    "area": np.count_nonzero(masks[output]),
                    "predicted_iou": float(predicted_iou[output]),
                    "risk": quality.risk(),
                }
                yield index, row
