"""Training and scoring the methods for boxes on one set of images, caching each result."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch

from samscope.core.cache import Arrays, Cache
from samscope.core.code_hash import code_hash
from samscope.core.hashing import stable_hash
from samscope.core.masks import label_components
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning.cross_validation import (
    Choice,
    Fold,
    choose_method,
    cross_validate,
    make_folds,
)
from samscope.finetuning.postprocessing import choose_postprocessing, sweep_logits
from samscope.finetuning.registry import FINETUNING_METHODS, candidates
from samscope.finetuning.training import (
    MOST_IMAGES,
    Example,
    box_prompt,
    objects_to_learn,
    trained_state,
)
from samscope.inference.cached_sam import CachedSam
from samscope.inference.tiling import Cropper, TiledSam, Tiling
from samscope.methods.boundary_metrics import cldice
from samscope.methods.scores import Row, chosen_output
from samscope.models.decoder import Decoder
from samscope.models.finetuned import (
    FINETUNED_DECODERS,
    UNTUNED,
    State,
    TrainedDecoder,
    apply_finetuning,
)
from samscope.models.postprocessing import Postprocessing
from samscope.models.predictor import load_decoder

# The model that is kept trains this many times as long as those of the folds.
FINAL_EFFORT = 4


class Trainer:
    """Fine-tunes `model` on some of the records. A `group` is a photo with all of its copies.

    The `training_only` groups join every training, and are never scored.
    """

    def __init__(
        self,
        records: Sequence[ImageRecord],
        model: CachedSam,
        cache: Cache,
        seed: int,
        tile: str | int = "off",
        training_only: Sequence[str] = (),
    ) -> None:
        self._training_only = training_only
        ordered = sorted(records, key=lambda record: record.image)
        self._records = [objects_to_learn(record) for record in ordered]
        self._model, self._cache, self._seed = model, cache, seed
        self._tiling, self._crop = Tiling(tile), Cropper()
        self._parts = [list(self._cut(record)) for record in self._records]
        # Training couldn't make use of more parts, and each takes memory.
        most = max(MOST_IMAGES // len(records), 1)
        shuffled = (sorted(x, key=lambda part: stable_hash(seed, part.image)) for x in self._parts)
        self._examples = [Example(part, model) for parts in shuffled for part in parts[:most]]

    def encode(self) -> None:
        """Encode every image or crop that isn't cached."""
        self._model.encode(part for parts in self._parts for part in parts)

    def choose(self, groups: Sequence[str], method: str | None = None) -> Choice:
        """Cross-validate the methods on these groups and choose one, unless `method` names it."""
        names = [method] if method else candidates()
        held_out = cross_validate(groups, self.train_and_score, self._seed, names)
        name = method or choose_method(held_out)
        postprocessing = self.postprocessing(name, list(make_folds(groups, self._seed)), True)
        return Choice(name, postprocessing, held_out)

    def train_and_score(self, name: str, fold: Fold) -> pd.DataFrame:
        """Train on a fold, choose the postprocessing on its validation images, and score."""
        postprocessing, scored = self.postprocessing(name, [fold]), [*fold.validation, *fold.test]
        return self.score(name, fold.training, scored, postprocessing)

    def postprocessing(
        self, name: str, folds: Sequence[Fold], on_test: bool = False
    ) -> Postprocessing:
        """Choose a method's postprocessing on the folds' validation or test images."""
        if not issubclass(FINETUNED_DECODERS[name], TrainedDecoder):
            return Postprocessing()

        def swept(training: Sequence[str], groups: Sequence[str]) -> np.ndarray:
            def make() -> Arrays:
                decoder = self._decoder(self.train(name, training, 1), Postprocessing())
                assert isinstance(decoder, TrainedDecoder)
                return {"ious": np.stack(list(_sweeps(decoder, self._among(groups))))}

            key = [*self._key(name, training, 1), "sweep", self._contents(groups)]
            return self._cache.arrays(key, make)["ious"]

        ious = [swept(fold.training, fold.test if on_test else fold.validation) for fold in folds]
        return choose_postprocessing(np.concatenate(ious))[0]

    def score(
        self,
        name: str,
        training: Sequence[str],
        test: Sequence[str],
        postprocessing: Postprocessing,
        effort: float = 1,
    ) -> pd.DataFrame:
        """Train a method on some groups, and return the scores of each object of the others."""

        def make() -> list[Row]:
            decoder = self._decoder(self.train(name, training, effort), postprocessing)
            sam = CachedSam(decoder, self._model.weights, self._model.caches)
            model = TiledSam(sam, self._tiling)
            records = (record for record in self._records if record.group in test)
            return [row for record in records for row in self._score(model, record)]

        key = [*self._key(name, training, effort), self._contents(test), asdict(postprocessing)]
        return pd.DataFrame(self._cache.rows(key, make))

    def train(self, name: str, groups: Sequence[str], effort: float = FINAL_EFFORT) -> State:
        """Train a method, and return its weights with its name in front of theirs."""
        method = FINETUNING_METHODS[name]
        if method.train is None:  # The name of one tensor is then all that a file needs.
            return {} if name == UNTUNED else {f"{name}.is_preferred": torch.ones(())}

        def fit() -> torch.nn.Module:
            assert method.train
            examples = self._among([*groups, *self._training_only])
            label = f"train {method.description} on {len(examples)} images"
            steps, rng = round(effort * method.steps), np.random.default_rng(self._seed)
            return method.train(examples, steps, rng, label)

        return trained_state(self._cache, self._key(name, groups, effort), name, self._seed, fit)

    def _cut(self, record: ImageRecord) -> Iterator[ImageRecord]:
        """Cut an image into the crops in which the tuned model will see it."""
        windows = self._tiling.box_crops(record)
        return (self._crop(record, window, names) for window, names in windows.items())

    def _decoder(self, state: State, postprocessing: Postprocessing) -> Decoder:
        base = copy(self._model.decoder)
        base.postprocessing = postprocessing
        return apply_finetuning(base, state, "box")

    def _score(self, model: TiledSam, record: ImageRecord) -> list[Row]:
        """Score each object's most confident mask, which is the one that `segment` writes."""
        prompts = [box_prompt(mask) for _, mask in record.masks()]
        labels, void, rows = merge_stand_ins([record.stand_ins, model.stand_in]), record.void(), {}
        for indices, outputs, predicted_iou, _ in model.predict(record, prompts):
            for index, masks, predicted in zip(indices, outputs, predicted_iou.cpu(), strict=True):
                truth = record.mask(name := record.objects[index])
                output = chosen_output("confident", predicted.numpy(), predicted.numpy())
                mask = masks[int(output)].cpu().numpy()
                counted = np.ones_like(truth) if void is None else truth | ~void
                mask = mask & counted
                union = np.count_nonzero(mask | truth)
                rows[index] = record.key(name) | {
                    "group": record.group,
                    "stand_ins": labels,
                    "iou": np.count_nonzero(mask & truth) / union if union else 1.0,
                    "cldice": cldice(mask, truth),
                    "pieces": len(label_components(mask)[1]),
                    "true_pieces": len(label_components(truth)[1]),
                }
        return [rows[index] for index in range(len(prompts))]

    def _among(self, groups: Sequence[str]) -> list[Example]:
        return [each for each in self._examples if each.record.group in groups]

    def _contents(self, groups: Sequence[str]) -> list[Any]:
        records = [*self._records, *(each.record for each in self._examples)]
        return [[*each.content, each.stand_ins] for each in records if each.group in groups]

    def _key(self, name: str, groups: Sequence[str], effort: float) -> list[Any]:
        encodings = [cache.folder.name for cache in self._model.caches]
        is_trained = FINETUNING_METHODS[name].train is not None
        groups = [*groups, *self._training_only]
        training = [effort, self._seed, self._contents(groups)] if is_trained else []
        # The decoder that is tuned comes from outside this class.
        code = code_hash(Trainer, load_decoder)
        return [code, name, encodings, self._tiling.tile, training]


def _sweeps(decoder: TrainedDecoder, examples: Sequence[Example]) -> Iterator[np.ndarray]:
    """Score each object under each threshold and minimum area."""
    for example in examples:
        void = example.record.void()
        for _, truth in example.record.masks():
            counted = np.ones_like(truth) if void is None else truth | ~void
            logits = decoder.draw(example.features, box_prompt(truth))
            yield sweep_logits([logits[None]], truth[None], counted, is_prompted=True)
