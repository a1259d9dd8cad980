"""Decoding prompts on stored features, and counting how each mask meets the truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samscope.datasets.object_set import Picture
from samscope.masks import Mask, encode_rle
from samscope.models.checkpoint import load_sam
from samscope.models.decoder import Decoder, Features
from samscope.models.feature_store import FeatureStore
from samscope.models.hardware import resolve_device
from samscope.models.weights import Weights
from samscope.prompts.prompt import Prompt
from samscope.scores import OUTPUT_COLUMNS, chosen_output, count_pixels, iou_of
from samscope.storage import read_json


def open_store(embedded: Path) -> FeatureStore:
    """The store that an `embed_images` job filled."""
    return FeatureStore(embedded.parent / read_json(embedded)["store"])


class Scorer:
    def __init__(self, weights: Path, device: str) -> None:
        self.weights = Weights(**read_json(weights))
        self.decoder = Decoder(load_sam(self.weights), resolve_device(device))

    def features(self, store: FeatureStore, picture: Picture) -> Features:
        return Features(store.load(picture.digest).to(self.decoder.device), picture.shape)

    def first_mask(self, features: Features, prompt: Prompt) -> Mask:
        """The first multimask output alone, which saves upscaling the other three."""
        [(_, masks, _)] = self.decoder.decode(features, [prompt], outputs=slice(1, 2))
        return masks[0].cpu().numpy()

    def score(
        self,
        features: Features,
        prompts: Sequence[Prompt],
        truth: Mask,
        void: Mask | None = None,
        keep: str | None = None,
    ) -> list[dict[str, Any]]:
        """A row of output columns for each prompt, with the `mask` of the selection to `keep`."""
        rows: list[dict[str, Any]] = [{} for _ in prompts]
        for index, outputs, confidence in self.decoder.decode(features, prompts):
            masks, predicted_iou = outputs.cpu().numpy(), confidence.cpu().numpy()
            counts = count_pixels(masks, truth, void)
            values = [*counts.ravel().tolist(), *predicted_iou.tolist()]
            rows[index].update(zip(OUTPUT_COLUMNS, values, strict=True))
            if keep:
                chosen = chosen_output(keep, iou_of(*counts), predicted_iou)
                rows[index]["mask"] = encode_rle(masks[chosen])
        return rows
