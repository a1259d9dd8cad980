"""The one evaluation, which runs any prompting method with any model on any object set."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.random import Generator

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.core.prompts import PROMPT_COLUMNS, Prompt
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.methods.registry import Method
from samscope.methods.scores import OUTPUT_COLUMNS, USUAL, Outputs, Row

# The columns of a row of scores. `prompt` names the method, and `mask` holds the output that
# `selection` takes, as run lengths.
SCORE_COLUMNS = [
    *OBJECT_KEY,
    *("group", "model", "prompt", "annotator", "step"),
    *PROMPT_COLUMNS,
    *OUTPUT_COLUMNS,
    *("selection", "mask", "stand_ins"),
]


@dataclass(frozen=True)
class Counts:
    inclusion: int
    exclusion: int

    @property
    def total(self) -> int:
        return self.inclusion + self.exclusion


@dataclass(frozen=True)
class Quirks:
    """Where the code of the Prompting paper's authors departs from their paper."""

    swapped_axes: bool = False
    extra_point: bool = False
    seismic_twice: bool = False


@dataclass(frozen=True)
class Options:
    """What a method is told besides its object.

    The simulated clicker makes as many clicks as `counts` has points, and goes on while a `goal`
    IoU is unreached. `saliency` is the saliency network, and `own_strategies` are the user's. Runs
    that share a `memo` don't place the same points twice.
    """

    counts: Counts
    seed: int = 0
    quirks: Quirks = field(default_factory=Quirks)
    saliency: Any = None
    goal: float = 0
    memo: dict[tuple[object, ...], Any] = field(default_factory=dict)
    own_strategies: Mapping[str, Method] = field(default_factory=dict)


class Segmenter(Protocol):
    """A model, as the evaluation sees it."""

    name: str
    stand_in: str

    def features(self, record: ImageRecord) -> Any: ...

    def segment(
        self,
        features: Any,
        prompts: Sequence[Prompt],
        ground_truth_of: Callable[[int], Mask],
        void: Mask | None,
    ) -> Iterator[tuple[int, Outputs]]:
        """Yield each prompt's index and outputs in any order. `ground_truth_of` takes an index."""


class Scene:
    """One image and one model. The pixels and the embedding are loaded when first needed."""

    def __init__(self, record: ImageRecord, model: Segmenter | None, keep: str | None) -> None:
        self.record, self.model, self.keep = record, model, keep
        self.void = record.void()

    @cached_property
    def image(self) -> RGB:
        return self.record.pixels()

    @cached_property
    def _features(self) -> Any:
        assert self.model, "Only a control can do without a model."
        return self.model.features(self.record)

    def segment(
        self, prompts: Sequence[Prompt], ground_truth_of: Callable[[int], Mask]
    ) -> Iterator[tuple[int, Outputs]]:
        features = self._features
        assert self.model
        return self.model.segment(features, prompts, ground_truth_of, self.void)

    def score(
        self, prompts: Sequence[Prompt], ground_truth_of: Callable[[int], Mask], keep: str | None
    ) -> list[Row]:
        """Decode prompts together, and return their rows of scores in the prompts' order."""
        segmented = self.segment(prompts, ground_truth_of)
        rows = {index: outputs.to_row(prompts[index], keep) for index, outputs in segmented}
        return [rows[index] for index in range(len(prompts))]


class Target:
    """One object, with the means for a method to have prompts or masks scored against it."""

    def __init__(self, scene: Scene, name: str) -> None:
        self.scene, self.name = scene, name
        self.key = scene.record.dataset, scene.record.image, name

    @cached_property
    def ground_truth(self) -> Mask:
        return self.scene.record.mask(self.name)

    @property
    def background(self) -> Mask:
        void = self.scene.void
        return ~self.ground_truth if void is None else ~(self.ground_truth | void)

    def rng(self, seed: int, purpose: str) -> Generator:
        return derive_rng(seed, *self.key, purpose)

    def ask(self, *prompts: Prompt, keep: str | None = None) -> list[Row]:
        """Score the model on these prompts. `keep` overrides the choice of the mask to keep."""
        return self.scene.score(prompts, lambda _: self.ground_truth, keep or self.scene.keep)

    def refine(self, prompt: Prompt) -> tuple[Row, np.ndarray]:
        """Score one prompt, and also return its most confident mask's logits, to refine next."""
        [(_, outputs)] = self.scene.segment([prompt], lambda _: self.ground_truth)
        if outputs.logits is None:
            raise InputError(
                "The prompt `clicks` needs a model whose `predict` gives `logits`, and takes one "
                "of them as `previous`. The prompt `feedback` needs neither."
            )
        chosen = 1 + int(outputs.predicted_iou[1:].argmax())
        keep = USUAL if self.scene.keep == USUAL else "confident"
        return outputs.to_row(prompt, keep, refines=True), outputs.logits(chosen)

    def answer(self, mask: Mask) -> Row:
        """Score a mask that no model made. It stands for all four outputs."""
        outputs = Outputs.of(mask[None], np.zeros(1), self.ground_truth, self.scene.void)
        return outputs.to_row(Prompt(), self.scene.keep)


def evaluate(
    records: Iterable[ImageRecord],
    method: Method,
    model: Segmenter | None,
    options: Options,
    keep: str | None = None,
) -> pd.DataFrame:
    """Score each prompt that the method makes. `keep` is the selection whose masks are kept."""
    labels = [method.stand_in, model.stand_in if model else ""]
    labels += [options.saliency.stand_in] if method.needs_saliency else []
    defaults = {
        "model": model.name if model else "",
        "prompt": method.name,
        "annotator": "",
        "step": 0,
    }
    rows = []
    for record in records:
        for name, row in _run(method, Scene(record, model, keep), options):
            stand_ins = merge_stand_ins([record.stand_ins, *labels, row.get("stand_ins", "")])
            about = {"group": record.group, "stand_ins": stand_ins}
            rows.append(defaults | row | record.key(name) | about)
    # A method may add columns of its own.
    return pd.DataFrame(rows, columns=list(dict.fromkeys(chain(SCORE_COLUMNS, *rows[:1]))))


def _run(method: Method, scene: Scene, options: Options) -> Iterator[tuple[str, Row]]:
    """Run a method on an image's objects. The prompts that it yields are decoded in batches."""
    names, waiting = [], []
    for name in scene.record.objects:
        for result in method.run(Target(scene, name), options):
            if isinstance(result, Prompt):
                names.append(name)
                waiting.append(result)
            else:
                yield name, result
    if waiting:
        rows = scene.score(waiting, lambda index: scene.record.mask(names[index]), scene.keep)
        yield from zip(names, rows, strict=True)


def combine_methods(attempts: Sequence[tuple[Method, Options]]) -> Method:
    """Combine several methods or settings into one method, so that their prompts share batches.

    Each row has the index of its `attempt`. With a shared memo, no prompt is decoded twice.
    """

    def run(target: Target, options: Options) -> Iterator[Row]:
        prompts = [prompt for method, own in attempts for prompt in method.run(target, own)]
        image = target.key, target.scene.record.digest, target.scene.keep
        keys = [(*image, str(prompt.to_row())) for prompt in prompts]
        new = {
            key: prompt
            for key, prompt in zip(keys, prompts, strict=True)
            if key not in options.memo
        }
        options.memo.update(zip(new, target.ask(*new.values()) if new else (), strict=True))
        for index, ((method, own), key) in enumerate(zip(attempts, keys, strict=True)):
            stand_in = own.saliency.stand_in if method.needs_saliency else method.stand_in
            yield options.memo[key] | {
                "attempt": index,
                "prompt": method.name,
                "stand_ins": stand_in,
            }

    return Method("", run)


def replay(name: str, prompts: pd.DataFrame) -> Method:
    """Make a method that scores prompts that were made before, by people or by other methods.

    Each row of `prompts` has an object's key and a prompt. Its other columns are kept.
    """
    by_object = dict(iter(prompts.groupby(OBJECT_KEY)))

    def run(target: Target, options: Options) -> Iterator[Row]:
        if (rows := by_object.get(target.key)) is not None:
            scores = target.ask(*map(Prompt.from_row, rows.itertuples()))
            for given, score in zip(rows.to_dict("records"), scores, strict=True):
                yield given | score

    return Method(name, run)
