"""Masks for images that have none, each image's stored as soon as it is made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from samscope.core.atomic import atomic
from samscope.core.cache import Cache
from samscope.core.errors import InputError, UnusableFileError
from samscope.core.files import digest_file
from samscope.core.masks import decode_rle, encode_rle
from samscope.core.prompts import Prompt
from samscope.datasets.image_files import read_photo
from samscope.datasets.unlabelled import UnlabelledImage, check_against
from samscope.methods.scores import Row, chosen_output
from samscope.models.decoder import Decoder
from samscope.models.encoder import ENCODER_VERSION, Encoder
from samscope.models.predictor import load_decoder, load_encoder
from samscope.models.weights import Weights
from samscope.segmenting.risk import RISK_VERSION, quality_features


@dataclass(frozen=True)
class Segmenter:
    """It loads its model only if some image isn't in the `store` yet."""

    weights: Weights
    device: torch.device
    precision: str
    choice: str
    bands: Sequence[int]
    store: Cache

    def rows(self, image: UnlabelledImage) -> list[Row]:
        """The image's `shape`, and then each object, or the reason why it is `skipped`."""
        model = [self.weights.sha256, self.weights.tuned_sha256, self.precision, self.choice]
        given = [digest_file(image.photo), self.bands, image.boxes, image.shape]
        key = [ENCODER_VERSION, RISK_VERSION, model, given]
        return self.store.rows(key, partial(self._segment, image))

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
        for number, outcome in self._outcomes(pixels, prompts) if prompts else ():
            rows[number] |= outcome
        return [{"shape": list(shape)}, *rows.values()]

    def _outcomes(
        self, pixels: np.ndarray, prompts: dict[int, Prompt]
    ) -> Iterator[tuple[int, Row]]:
        numbers, features = list(prompts), self._encoder(pixels)
        for indices, *outputs, _ in self._decoder.decode(features, list(prompts.values())):
            on_host = (each.cpu().numpy() for each in outputs)
            for index, masks, ratings in zip(indices, *on_host, strict=True):
                output = int(chosen_output(self.choice, ratings, ratings))
                yield (
                    numbers[index],
                    {
                        "mask": encode_rle(masks[output]),
                        "area": np.count_nonzero(masks[output]),
                        "predicted_iou": float(ratings[output]),
                        "risk": quality_features(
                            masks, ratings, output, prompts[numbers[index]].box
                        ).risk(),
                    },
                )

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self.weights, self.device, self.precision)

    @cached_property
    def _decoder(self) -> Decoder:
        return load_decoder(self.weights, self.device)


def write_labels(path: Path, shape: Sequence[int], objects: Sequence[Row]) -> None:
    """Where masks overlap, the smaller lies on top."""
    highest = max((row["object"] for row in objects), default=0)
    labels = np.zeros(shape, np.min_scalar_type(highest))
    for row in sorted(objects, key=lambda row: -row["area"]):
        labels[decode_rle(row["mask"], (shape[0], shape[1]))] = row["object"]
    with atomic(path, shared=True) as draft:
        Image.fromarray(labels).save(draft)
