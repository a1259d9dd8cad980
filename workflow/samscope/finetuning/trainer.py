"""Training and scoring the fine-tuning methods on one set of images, caching each result."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import asdict
from typing import Any, NamedTuple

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
    FULL_FRAME,
    Fold,
    choose_method,
    cross_validate,
    make_folds,
)
from samscope.finetuning.postprocessing import choose_postprocessing, sweep
from samscope.finetuning.registry import FINETUNING_METHODS, candidates
from samscope.finetuning.training import MOST_IMAGES, Example, objects_to_learn, prompt_for
from samscope.inference.cached_sam import CachedSam
from samscope.inference.tiling import Cropper, TiledSam, Tiling
from samscope.methods.boundary_metrics import cldice
from samscope.methods.scores import Row, chosen_output
from samscope.models.decoder import Decoder
from samscope.models.devices import exact_fp32
from samscope.models.encoder import INPUT_SIDE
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


class Choice(NamedTuple):
    """The method that was chosen, its settings, and each object's held-out scores."""

    method: str
    postprocessing: Postprocessing
    held_out: pd.DataFrame


class Trainer:
    """Fine-tunes `model` on some of the records. A `group` is a photo with all of its copies.

    The `training_only` groups join every training, and are never scored.
    """

    def __init__(
        self,
        records: Sequence[ImageRecord],
        prompt: str,
        model: CachedSam,
        cache: Cache,
        seed: int,
        tile: str | int = "off",
        training_only: Sequence[str] = (),
    ) -> None:
        self._training_only = training_only
        ordered = sorted(records, key=lambda record: record.image)
        self._records = [objects_to_learn(record, prompt) for record in ordered]
        self._prompt, self._model, self._cache, self._seed = prompt, model, cache, seed
        self._tiling, self._crop = Tiling(tile, trained_at=INPUT_SIDE), Cropper()
        self._parts = [list(self._cut(record)) for record in self._records]
        # Training couldn't make use of more parts, and each takes memory.
        most = max(MOST_IMAGES // len(records), 1)
        self._examples = [
            Example(part, prompt, model)
            for parts in self._parts
            for part in _sample_parts(parts, most, seed)
        ]

    @property
    def trained_at(self) -> int:
        """Return the usual length of the images or tiles that are trained on."""
        return int(np.median([max(each.record.shape) for each in self._examples]))

    def encode(self) -> None:
        """Encode every image, tile or crop that isn't cached."""
        self._model.encode(part for parts in self._parts for part in parts)

    def choose(
        self, groups: Sequence[str], baselines: Sequence[str] = (), method: str | None = None
    ) -> Choice:
        """Cross-validate the methods on these groups and choose one, unless `method` names it."""
        names = [method] if method else candidates(self._prompt)
        held_out = cross_validate(groups, self.train_and_score, self._seed, names, baselines)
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
                return {"ious": sweep(decoder, self._among(groups))}

            key = [*self._key(name, training, 1), "sweep", self._contents(groups)]
            return self._cache.arrays(key, make)["ious"]

        ious = [swept(fold.training, fold.test if on_test else fold.validation) for fold in folds]
        return choose_postprocessing(np.concatenate(ious))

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

    def train(self, name: str, groups: Sequence[str], effort: float) -> State:
        """Train a method, and return its weights with its name in front of theirs."""
        method = FINETUNING_METHODS[name]
        if method.train is None:  # The name of one tensor is then all that a file needs.
            return {} if name == UNTUNED else {f"{name}.is_preferred": torch.ones(())}

        def fit() -> Arrays:
            assert method.train
            examples = self._among([*groups, *self._training_only])
            label = f"train {method.description} on {len(examples)} images"
            with torch.random.fork_rng(devices=[]), exact_fp32():
                torch.manual_seed(self._seed)
                steps, rng = round(effort * method.steps), np.random.default_rng(self._seed)
                network = method.train(examples, steps, rng, label)
            state = network.state_dict(prefix=f"{name}.")
            return {key: tensor.cpu().numpy().copy() for key, tensor in state.items()}

        arrays = self._cache.arrays(self._key(name, groups, effort), fit)
        return {key: torch.from_numpy(values) for key, values in arrays.items()}

    def _cut(self, record: ImageRecord) -> Iterator[ImageRecord]:
        """Cut an image into the tiles or crops in which the tuned model will see it."""
        if self._prompt == "none":
            windows = {tile: list(record.objects) for tile in self._tiling.tiles(record.shape)}
        else:
            windows = self._tiling.box_crops(record)
        return (self._crop(record, window, names) for window, names in windows.items())

    def _decoder(self, state: State, postprocessing: Postprocessing) -> Decoder:
        base = copy(self._model.decoder)
        base.postprocessing = postprocessing
        return apply_finetuning(base, state, self._prompt)

    def _score(self, model: TiledSam, record: ImageRecord) -> list[Row]:
        """Score each object's most confident mask, which is the one that `segment` writes."""
        prompts = [prompt_for(mask, self._prompt) for _, mask in record.masks()]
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
                    FULL_FRAME: float(truth[counted].mean()) if truth.any() else 0.0,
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
        return [code, name, self._prompt, encodings, self._tiling.tile, training]


def _sample_parts(parts: Sequence[ImageRecord], count: int, seed: int) -> list[ImageRecord]:
    """Draw some parts of an image. Objects may be sparse, so most are drawn from those with one."""
    shuffled = sorted(parts, key=lambda part: stable_hash(seed, part.image))
    if len(shuffled) <= count:
        return shuffled
    with_objects = [part for part in shuffled if part.union().any()][: count - count // 4]
    return [*with_objects, *(part for part in shuffled if part not in with_objects)][:count]
