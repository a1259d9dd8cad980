"""A SAM that the workflow evaluates: its decoder, on features from the store."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samscope.core.json_files import read_json
from samscope.core.masks import Mask
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.methods.scores import Outputs, count_pixels
from samscope.models.decoder import Decoder
from samscope.models.devices import resolve_device
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.encoder import Features
from samscope.models.predictor import load_decoder
from samscope.models.weights import Weights


class CachedSam:
    """There may be several `stores`, since shards may have been encoded in different precisions."""

    def __init__(
        self, decoder: Decoder, weights: Weights, stores: Sequence[EmbeddingCache] = ()
    ) -> None:
        self.decoder, self.weights, self.stores = decoder, weights, stores
        self.name, self.stand_in = weights.name, weights.stand_in

    @classmethod
    def load(cls, weights: Path, embedded: Sequence[Path], device: str) -> Self:
        """From the records of a `fetch_weights` job and of `embed_images` jobs."""
        found, hardware = Weights.from_record(weights), resolve_device(device)
        stores = {}
        for path in embedded:
            record = read_json(path)
            root = (path.parent / record["store"]).parent
            stores[record["precision"]] = EmbeddingCache(root, found, hardware, record["precision"])
        return cls(load_decoder(found, hardware), found, list(stores.values()))

    def features(self, record: ImageRecord) -> Features:
        """Features that were deleted or damaged since the image was encoded are made again."""
        maps = next(filter(None, (store.load(record.digest) for store in self.stores)), None)
        if maps is None:
            self.stores[0].encode_missing({record.digest: record.pixels}, "encode again")
            maps = self.stores[0].load(record.digest)
            assert maps
        on_device = {name: maps[name].to(self.decoder.device) for name in maps}
        return Features(on_device, record.shape, record.pixels)

    def segment(
        self,
        features: Features,
        prompts: Sequence[Prompt],
        ground_truth_of: Callable[[int], Mask],
        void: Mask | None,
    ) -> Iterator[tuple[int, Outputs]]:
        for indices, masks, confidence, logits in self.decoder.decode(
            features, prompts, by_column=True
        ):
            count = count_on_device if masks.is_cuda else count_on_host
            results = (
                count(masks, [ground_truth_of(index) for index in indices], void),
                confidence.cpu().numpy(),
            )
            for index, full, small, *scores in zip(indices, masks, logits, *results, strict=True):
                getters = partial(_to_host, full), partial(_to_host, small)
                yield index, Outputs(scores[0], scores[1], *getters)


def _to_host(masks: Tensor, output: int) -> NDArray[Any]:
    # Transposed on the device, since run lengths go by column.
    return masks[output].T.contiguous().cpu().numpy().T


def count_on_host(masks: Tensor, ground_truths: Sequence[Mask], void: Mask | None) -> NDArray[Any]:
    """(B, 3, 4) counts for (B, 4, H, W) masks. On a CPU, NumPy counts faster than torch."""
    pairs = zip(masks.numpy(), ground_truths, strict=True)
    return np.stack([count_pixels(outputs, ground_truth, void) for outputs, ground_truth in pairs])


def count_on_device(
    masks: Tensor, ground_truths: Sequence[Mask], void: Mask | None
) -> NDArray[Any]:
    """The same counts, with no mask leaving the device."""
    distinct = {id(mask): mask for mask in [*ground_truths, void] if mask is not None}
    uploaded = {key: torch.tensor(mask, device=masks.device) for key, mask in distinct.items()}
    ground_truth = torch.stack([uploaded[id(mask)] for mask in ground_truths])[:, None]
    background = ~ground_truth if void is None else ~(ground_truth | uploaded[id(void)])
    true_positives, false_positives, areas = (
        pixels.sum((2, 3), dtype=torch.int32)
        for pixels in (masks & ground_truth, masks & background, ground_truth)
    )
    return (
        torch.stack([true_positives, false_positives, areas - true_positives], dim=1)
        .cpu()
        .numpy()
        .astype(np.int64)
    )
