"""From an image's cached embedding and prompts to SAM's masks, and their pixel counts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samscope.core.file_io import read_json
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.core.prompts import Prompt
from samscope.core.stand_ins import INT8, merge_stand_ins
from samscope.datasets.object_set import ImageRecord
from samscope.methods.scores import Outputs, count_pixels
from samscope.models.decoder import Decoded, Decoder
from samscope.models.devices import Batcher, resolve_device
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.encoder import Features
from samscope.models.predictor import blocks_of, encoder_of, load_decoder
from samscope.models.weights import Weights

_MOST_COUNTED_AT_ONCE = 64


class CachedSam:
    """SAM's decoder, with the `caches` that hold its images' embeddings.

    A workflow may have several caches, since its shards may have been encoded in different
    precisions. With no cache, each image is encoded in `precision` when it is first asked for.
    """

    def __init__(
        self,
        decoder: Decoder,
        weights: Weights,
        caches: Sequence[EmbeddingCache] = (),
        precision: str = "fp32",
    ) -> None:
        self.decoder, self.weights = decoder, weights
        self.caches = caches if weights.uses_sam else ()
        is_int8 = "int8" in (precision, *(cache.precision for cache in caches))
        self.name = weights.name
        self.stand_in = merge_stand_ins([weights.stand_in, INT8 * is_int8])
        self._precision, self._counting = precision, Batcher(_MOST_COUNTED_AT_ONCE)
        self._latest: tuple[ImageRecord, Features] | None = None

    @classmethod
    def load(cls, weights: Path, embedded: Sequence[Path], device: str) -> Self:
        """Load a model from the records of a `fetch_weights` job and of `embed_images` jobs."""
        found, hardware = Weights.from_record(weights), resolve_device(device)
        caches = {}
        for path in embedded:
            job = read_json(path)
            root = (path.parent / job["store"]).parent
            precision = job["precision"]
            caches[precision] = EmbeddingCache(root, found, hardware, precision, blocks_of(found))
        return cls(load_decoder(found, hardware), found, list(caches.values()))

    def features(self, record: ImageRecord) -> Features:
        """Return an image's embedding. The latest is kept, since prompts take turns on it."""
        latest = self._latest and self._latest[0]
        if not (latest is record or (latest and record.digest and latest.digest == record.digest)):
            features = self._load(record) if self.caches else self.embed(record.pixels())
            self._latest = record, features
        assert self._latest
        return self._latest[1]

    def encode(self, records: Iterable[ImageRecord]) -> None:
        """Cache the embeddings of those images that have none yet, and then free the encoder."""
        images = {record.digest: record.pixels for record in records}
        for cache in self.caches[:1]:
            cache.encode_missing(images, f"encode images with {self.name}")
            cache.free_encoder()

    def embed(self, image: RGB) -> Features:
        """Encode an image without caching its embedding."""
        return self._encoder(image)

    def predict(self, features: Features, prompts: Sequence[Prompt]) -> Iterator[Decoded]:
        """Predict each prompt's four masks. All that is scored or written comes from here."""
        return self.decoder.decode(features, prompts, by_column=True)

    def segment(
        self,
        features: Features,
        prompts: Sequence[Prompt],
        ground_truth_of: Callable[[int], Mask],
        void: Mask | None,
    ) -> Iterator[tuple[int, Outputs]]:
        """Predict each prompt's masks, and count their pixels against its ground truth."""
        return self.count(self.predict(features, prompts), ground_truth_of, void)

    def count(
        self, batches: Iterator[Decoded], ground_truth_of: Callable[[int], Mask], void: Mask | None
    ) -> Iterator[tuple[int, Outputs]]:
        """Count the pixels of predicted masks, and yield each prompt's index with its outputs."""
        for indices, masks, predicted_iou, logits in batches:
            counts = self._count(masks, [ground_truth_of(index) for index in indices], void)
            on_host = predicted_iou.cpu().numpy()
            for row, index in enumerate(indices):
                getters = partial(_to_host, masks[row]), partial(_to_host, logits[row])
                yield index, Outputs(counts[row], on_host[row], *getters)

    @cached_property
    def _encoder(self) -> Callable[[RGB], Features]:
        return encoder_of(self.weights, self.decoder.device, self._precision)

    def _load(self, record: ImageRecord) -> Features:
        """Load a cached embedding, encoding the image again if that is missing or damaged."""
        maps = next(filter(None, (cache.load(record.digest) for cache in self.caches)), None)
        if maps is None:
            self.caches[0].encode_missing({record.digest: record.pixels}, "encode")
            maps = self.caches[0].load(record.digest)
            assert maps
        on_device = {name: maps[name].to(self.decoder.device) for name in maps}
        return Features(on_device, record.shape, record.pixels)

    def _count(self, masks: Tensor, ground_truths: list[Mask], void: Mask | None) -> NDArray[Any]:
        """Count a batch's pixels, in smaller batches if a GPU runs out of memory."""
        if not masks.is_cuda:
            return count_on_host(masks, ground_truths, void)

        def count(rows: list[int]) -> NDArray[Any]:
            part = slice(rows[0], rows[-1] + 1)
            return count_on_device(masks[part], ground_truths[part], void)

        return np.concatenate(list(self._counting.map(count, range(len(masks)))))


def _to_host(masks: Tensor, output: int) -> NDArray[Any]:
    # Transposed on the device, since run lengths go by column.
    return masks[output].T.contiguous().cpu().numpy().T


def count_on_host(masks: Tensor, ground_truths: Sequence[Mask], void: Mask | None) -> NDArray[Any]:
    """Count the (B, 3, 4) true positives, false positives and false negatives of B prompts.

    On a CPU, NumPy counts faster than torch.
    """
    pairs = zip(masks.numpy(), ground_truths, strict=True)
    return np.stack([count_pixels(outputs, ground_truth, void) for outputs, ground_truth in pairs])


def count_on_device(
    masks: Tensor, ground_truths: Sequence[Mask], void: Mask | None
) -> NDArray[Any]:
    """Count as `count_on_host` does, with no mask leaving the device."""

    def area(pixels: Tensor) -> Tensor:
        return pixels.sum((1, 2), dtype=torch.int32)

    distinct = {id(mask): mask for mask in [*ground_truths, void] if mask is not None}
    uploaded = {key: torch.tensor(mask, device=masks.device) for key, mask in distinct.items()}
    ground_truth = torch.stack([uploaded[id(mask)] for mask in ground_truths])
    background = ~ground_truth if void is None else ~(ground_truth | uploaded[id(void)])
    # A sum copies its pixels to 32 bits, so only one of the four outputs is counted at a time.
    true_positives, false_positives = (
        torch.stack([area(output & region) for output in masks.unbind(1)], dim=1)
        for region in (ground_truth, background)
    )
    false_negatives = area(ground_truth)[:, None] - true_positives
    counts = torch.stack([true_positives, false_positives, false_negatives], dim=1)
    return counts.cpu().numpy().astype(np.int64)
