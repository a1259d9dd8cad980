"""Training and scoring remedies on one set of images, with each result stored as it is made."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
import torch

from samscope.core.cache import Arrays, Cache
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.cross_validation import choose, cross_validate
from samscope.finetuning.training import NO_SAM, TUNING_VERSION, Example, State, fit, for_prompt
from samscope.methods.cached_sam import CachedSam
from samscope.methods.scores import Row, chosen_output, count_pixels, iou_of
from samscope.models.finetuned import DECODER, HEAD, SINGLE, UNTUNED, apply_finetuning
from samscope.models.predictor import load_decoder

# The model that is kept trains this many times as long as those of the folds.
FINAL_EFFORT = 4
DESCRIPTIONS = {
    UNTUNED: "untuned SAM",
    SINGLE: "SAM's single mask in place of its most confident",
    DECODER: "SAM with its mask decoder tuned",
    HEAD: "SAM with a detail head",
    NO_SAM: "a small model without SAM",
}


class Trainer:
    def __init__(
        self, records: Sequence[ImageRecord], prompt: str, model: CachedSam, store: Cache, seed: int
    ) -> None:
        ordered = sorted(records, key=lambda record: record.image)
        self._examples = [Example(for_prompt(each, prompt), prompt, model) for each in ordered]
        self._prompt, self._model, self._store, self._seed = prompt, model, store, seed

    def tune(
        self, groups: Sequence[str], beside: Sequence[str] = ()
    ) -> tuple[str, State, pd.DataFrame]:
        """The remedy to keep, its weights from all these groups, and the held-out IoUs."""
        held_out = cross_validate(groups, self.trial, self._seed, beside)
        remedy = choose(held_out)
        return remedy, self._train(remedy, groups, FINAL_EFFORT), held_out

    def trial(
        self, remedy: str, training: Sequence[str], tested: Sequence[str], effort: float = 1
    ) -> pd.DataFrame:
        def score() -> list[Row]:
            return list(self._score(self._train(remedy, training, effort), tested))

        key = [*self._key(remedy, training, effort), self._contents(tested)]
        return pd.DataFrame(self._store.rows(key, score))

    def _train(self, remedy: str, groups: Sequence[str], effort: float) -> State:
        if remedy == UNTUNED:
            return {}
        if remedy == SINGLE:
            return {f"{SINGLE}.is_preferred": torch.ones(())}

        def make() -> Arrays:
            examples = self._among(groups)
            label = f"train {DESCRIPTIONS[remedy]} on {len(examples)} images"
            state = fit(remedy, examples, effort, self._seed, label)
            return {name: tensor.numpy() for name, tensor in state.items()}

        arrays = self._store.arrays(self._key(remedy, groups, effort), make)
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _score(self, state: State, groups: Sequence[str]) -> Iterator[Row]:
        """Through the same code that loads and runs a saved model."""
        fresh = partial(load_decoder, self._model.weights, self._model.decoder.device)
        is_replaced = any(name.startswith(DECODER) for name in state)
        decoder = apply_finetuning(
            fresh() if is_replaced else self._model.decoder, state, self._prompt
        )
        for example in self._among(groups):
            record, features = example.record, example.features
            void, labels = (
                record.void(),
                merge_stand_ins([record.stand_ins, self._model.stand_in]),
            )
            for name, (prompt, ground_truth) in zip(record.objects, example.objects(), strict=True):
                [decoded] = decoder.decode(features, [prompt])
                ratings = decoded.predicted_iou[0].cpu().numpy()
                mask = decoded.masks[0, int(chosen_output("confident", ratings, ratings))]
                iou = iou_of(*count_pixels(mask[None].cpu().numpy(), ground_truth, void)[:, 0])
                yield record.key(name) | {"group": record.group, "stand_ins": labels, "iou": iou}

    def _among(self, groups: Sequence[str]) -> list[Example]:
        return [each for each in self._examples if each.record.group in groups]

    def _contents(self, groups: Sequence[str]) -> list[Any]:
        return [[*each.record.content, each.record.stand_ins] for each in self._among(groups)]

    def _key(self, remedy: str, groups: Sequence[str], effort: float) -> list[Any]:
        encodings = [store.folder.name for store in self._model.stores]
        recipe = [] if remedy in (UNTUNED, SINGLE) else [effort, self._seed, self._contents(groups)]
        return [TUNING_VERSION, remedy, self._prompt, encodings, recipe]
