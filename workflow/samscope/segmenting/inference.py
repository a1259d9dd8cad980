"""Predicting the masks of images that have none, and caching each image's as soon as it is made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.hashing import digest_file
from samscope.core.images import RGB
from samscope.core.masks import encode_rle
from samscope.core.prompts import Prompt
from samscope.datasets.image_files import read_photo
from samscope.datasets.unlabelled import UnlabelledImage, check_against
from samscope.methods.cached_sam import CachedSam
from samscope.methods.scores import Row, chosen_output
from samscope.models.encoder import ENCODER_VERSION
from samscope.models.weights import Weights
from samscope.segmenting.risk import RISK_VERSION, quality_features
from samscope.workspace import Workspace


@dataclass(frozen=True)
class MaskPredictor:
    """Predicts the mask that `choice` names. It loads the model only if an image isn't cached."""

    workspace: Workspace
    weights: Weights
    choice: str
    bands: Sequence[int]

    def rows(self, image: UnlabelledImage) -> list[Row]:
        """Return the image's `shape`, and then each object or the reason why it is `skipped`."""
        weights = self.weights
        model = [weights.sha256, weights.tuned_sha256, self.workspace.precision, self.choice]
        given = [digest_file(image.photo), self.bands, image.boxes, image.shape]
        key = [ENCODER_VERSION, RISK_VERSION, model, given]
        return self.workspace.results("masks").rows(key, partial(self._segment, image))

    @cached_property
    def _sam(self) -> CachedSam:
        # Each image is prompted only once, and thousands of embeddings would fill a disk.
        return self.workspace.load_sam(self.weights, keep_embeddings=False)

    def _segment(self, image: UnlabelledImage) -> list[Row]:
        try:
            pixels = read_photo(image.photo, self.bands)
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
        numbers = list(prompts)
        for index, row in self._predict(pixels, list(prompts.values())) if prompts else ():
            rows[numbers[index]] |= row
        return [{"shape": list(shape)}, *rows.values()]

    def _predict(self, pixels: RGB, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Row]]:
        """Yield each prompt's index, with its mask and that mask's risk."""
        for indices, *outputs, _ in self._sam.predict(self._sam.embed(pixels), prompts):
            on_host = (each.cpu().numpy() for each in outputs)
            for index, masks, predicted_iou in zip(indices, *on_host, strict=True):
                output = int(chosen_output(self.choice, predicted_iou, predicted_iou))
                quality = quality_features(masks, predicted_iou, output, prompts[index].box)
                row = {
                    "mask": encode_rle(masks[output]),
                    "area": np.count_nonzero(masks[output]),
                    "predicted_iou": float(predicted_iou[output]),
                    "risk": quality.risk(),
                }
                yield index, row
