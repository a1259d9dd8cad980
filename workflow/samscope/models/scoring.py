"""Decoding prompts on stored features, and counting how each mask meets the truth."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samscope.datasets.object_set import Picture
from samscope.masks import Mask, encode_rle
from samscope.models.decoder import Decoder
from samscope.models.decoders import load_decoder
from samscope.models.feature_store import FeatureStore
from samscope.models.features import Features
from samscope.models.hardware import resolve_device
from samscope.models.weights import Weights
from samscope.prompts.prompt import Prompt
from samscope.scores import OUTPUT_COLUMNS, chosen_output, count_pixels, iou_of
from samscope.storage import read_json


def open_store(embedded: Path) -> FeatureStore:
    """The store that an `embed_images` job filled."""
    return FeatureStore(embedded.parent / read_json(embedded)["store"])


class Scorer:
    def __init__(self, decoder: Decoder, weights: Weights) -> None:
        self.decoder, self.weights = decoder, weights

    @classmethod
    def load(cls, record: Path, device: str) -> Self:
        """From what a `fetch_weights` job wrote."""
        weights = Weights(**read_json(record))
        return cls(load_decoder(weights, resolve_device(device)), weights)

    def features(self, store: FeatureStore, picture: Picture) -> Features:
        maps = store.load(picture.digest)
        return Features({name: maps[name].to(self.decoder.device) for name in maps}, picture.shape)

    def first_mask(self, features: Features, prompt: Prompt) -> Mask:
        """The first multimask output alone, which saves upscaling the other three."""
        [decoded] = self.decoder.decode(features, [prompt], outputs=slice(1, 2))
        return decoded.masks[0, 0].cpu().numpy()

    def score(
        self,
        features: Features,
        prompts: Sequence[Prompt],
        truth: Mask,
        void: Mask | None = None,
        keep: str | None = None,
    ) -> list[dict[str, Any]]:
        """A row of output columns for each prompt, with the `mask` of the selection to `keep`."""
        return self.score_objects(features, prompts, lambda _: truth, void, keep)

    def score_objects(
        self,
        features: Features,
        prompts: Sequence[Prompt],
        truth_of: Callable[[int], Mask],
        void: Mask | None = None,
        keep: str | None = None,
    ) -> list[dict[str, Any]]:
        """For prompts of several objects. `truth_of` gives the mask for a prompt's index."""
        rows: list[dict[str, Any]] = [{} for _ in prompts]
        for indices, masks, confidence in self.decoder.decode(features, prompts):
            truths = [truth_of(index) for index in indices]
            count = count_on_device if masks.is_cuda else count_on_host
            results = count(masks, truths, void), confidence.cpu().numpy()
            for index, outputs, counts, predicted in zip(indices, masks, *results, strict=True):
                values = [*counts.ravel().tolist(), *predicted.tolist()]
                rows[index].update(zip(OUTPUT_COLUMNS, values, strict=True))
                if keep:
                    chosen = int(chosen_output(keep, iou_of(*counts), predicted))
                    # Transposed on the device, since run lengths go by column.
                    rows[index]["mask"] = encode_rle(outputs[chosen].T.contiguous().cpu().numpy().T)
        return rows


def count_on_host(masks: Tensor, truths: Sequence[Mask], void: Mask | None) -> NDArray[Any]:
    """(B, 3, 4) counts for (B, 4, H, W) masks. On a CPU, NumPy counts faster than torch."""
    pairs = zip(masks.numpy(), truths, strict=True)
    return np.stack([count_pixels(outputs, truth, void) for outputs, truth in pairs])


def count_on_device(masks: Tensor, truths: Sequence[Mask], void: Mask | None) -> NDArray[Any]:
    """The same counts, with no mask leaving the device."""
    distinct = {id(mask): mask for mask in [*truths, void] if mask is not None}
    uploaded = {key: torch.tensor(mask, device=masks.device) for key, mask in distinct.items()}
    truth = torch.stack([uploaded[id(mask)] for mask in truths])[:, None]
    background = ~truth if void is None else ~(truth | uploaded[id(void)])
    hits, spills, areas = (
        pixels.sum((2, 3), dtype=torch.int32)
        for pixels in (masks & truth, masks & background, truth)
    )
    return torch.stack([hits, spills, areas - hits], dim=1).cpu().numpy().astype(np.int64)
