"""Training and scoring the fine-tuning methods on one set of images, caching each result."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from samscope.core.cache import Arrays, Cache
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.finetuning.cross_validation import choose_method, cross_validate
from samscope.finetuning.registry import FINETUNING_METHODS, UNTUNED, apply_finetuning
from samscope.finetuning.training import Example, objects_to_learn, prompt_for
from samscope.methods.cached_sam import CachedSam
from samscope.methods.evaluation import Counts, Options, Target, evaluate
from samscope.methods.registry import Method
from samscope.methods.scores import Row, select
from samscope.models.devices import exact_fp32
from samscope.models.finetuned import State

# Part of every cached training's key. Raise it whenever a change alters the weights.
TUNING_VERSION = 1
# The model that is kept trains this many times as long as those of the folds.
FINAL_EFFORT = 4


class Trainer:
    """Fine-tunes `model` on some of the records. A `group` is a photo with all of its copies."""

    def __init__(
        self, records: Sequence[ImageRecord], prompt: str, model: CachedSam, cache: Cache, seed: int
    ) -> None:
        ordered = sorted(records, key=lambda record: record.image)
        self._examples = [Example(objects_to_learn(x, prompt), prompt, model) for x in ordered]
        self._prompt, self._model, self._cache, self._seed = prompt, model, cache, seed

    def tune(
        self, groups: Sequence[str], baselines: Sequence[str] = ()
    ) -> tuple[str, State, pd.DataFrame]:
        """Return the best method, its weights from all these groups, and the held-out IoUs."""
        held_out = cross_validate(groups, self.train_and_score, self._seed, baselines)
        name = choose_method(held_out)
        return name, self.train(name, groups, FINAL_EFFORT), held_out

    def train_and_score(
        self, name: str, training: Sequence[str], test: Sequence[str], effort: float = 1
    ) -> pd.DataFrame:
        """Train a method on some groups, and return the IoU of each object of the others."""
        key = [*self._key(name, training, effort), self._contents(test)]
        rows = self._cache.rows(key, lambda: self._score(self.train(name, training, effort), test))
        return pd.DataFrame(rows)

    def train(self, name: str, groups: Sequence[str], effort: float) -> State:
        """Train a method, and return its weights with its name in front of theirs."""
        method = FINETUNING_METHODS[name]
        if method.train is None:  # The name of one tensor is then all that a file needs.
            return {} if name == UNTUNED else {f"{name}.is_preferred": torch.ones(())}

        def fit() -> Arrays:
            assert method.train
            examples = self._among(groups)
            label = f"train {method.description} on {len(examples)} images"
            with torch.random.fork_rng(devices=[]), exact_fp32():
                torch.manual_seed(self._seed)
                steps, rng = round(effort * method.steps), np.random.default_rng(self._seed)
                network = method.train(examples, steps, rng, label)
            state = network.state_dict(prefix=f"{name}.")
            return {key: tensor.cpu().numpy().copy() for key, tensor in state.items()}

        arrays = self._cache.arrays(self._key(name, groups, effort), fit)
        return {key: torch.from_numpy(values) for key, values in arrays.items()}

    def _score(self, state: State, groups: Sequence[str]) -> list[Row]:
        """Score weights through the code that an audit of the saved model would run."""

        def prompts(target: Target, options: Options) -> Iterator[Prompt]:
            yield prompt_for(target.ground_truth, self._prompt)

        decoder = apply_finetuning(self._model.decoder, state, self._prompt)
        model = CachedSam(decoder, self._model.weights, self._model.caches)
        records = [example.record for example in self._among(groups)]
        scores = evaluate(records, Method(self._prompt, prompts), model, Options(Counts(0, 0)))
        columns = [*OBJECT_KEY, "group", "stand_ins", "iou"]
        return select(scores, "confident")[columns].to_dict("records")

    def _among(self, groups: Sequence[str]) -> list[Example]:
        return [each for each in self._examples if each.record.group in groups]

    def _contents(self, groups: Sequence[str]) -> list[Any]:
        return [[*each.record.content, each.record.stand_ins] for each in self._among(groups)]

    def _key(self, name: str, groups: Sequence[str], effort: float) -> list[Any]:
        encodings = [cache.folder.name for cache in self._model.caches]
        is_trained = FINETUNING_METHODS[name].train is not None
        training = [effort, self._seed, self._contents(groups)] if is_trained else []
        return [TUNING_VERSION, name, self._prompt, encodings, training]
