"""The one evaluation: any method, with any model, on any object set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.random import Generator

from samscope.core.errors import InputError
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.core.points import PROMPT_COLUMNS, Prompt
from samscope.core.seeds import derive_rng
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, Picture
from samscope.methods.options import Options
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


class Segmenter(Protocol):
    """A model, as the evaluation sees it."""

    name: str
    stand_in: str

    def features(self, picture: Picture) -> Any: ...

    def segment(
        self,
        features: Any,
        prompts: Sequence[Prompt],
        truth_of: Callable[[int], Mask],
        void: Mask | None,
    ) -> Iterator[tuple[int, Outputs]]:
        """Each prompt's index and outputs, in any order. `truth_of` takes such an index."""


class Scene:
    """One image before one model. Its pixels and features are loaded when first asked for."""

    def __init__(self, picture: Picture, model: Segmenter | None, keep: str | None) -> None:
        self.picture, self.model, self.keep = picture, model, keep
        self.void = picture.void()

    @cached_property
    def image(self) -> RGB:
        return self.picture.pixels()

    @cached_property
    def _features(self) -> Any:
        assert self.model, "Only a control can do without a model."
        return self.model.features(self.picture)

    def segment(
        self, prompts: Sequence[Prompt], truth_of: Callable[[int], Mask]
    ) -> Iterator[tuple[int, Outputs]]:
        features = self._features
        assert self.model
        return self.model.segment(features, prompts, truth_of, self.void)

    def score(
        self, prompts: Sequence[Prompt], truth_of: Callable[[int], Mask], keep: str | None
    ) -> list[Row]:
        segmented = self.segment(prompts, truth_of)
        rows = {index: outputs.to_row(prompts[index], keep) for index, outputs in segmented}
        return [rows[index] for index in range(len(prompts))]


class Target:
    """One object, with the means for a method to have prompts or masks scored against it."""

    def __init__(self, scene: Scene, name: str) -> None:
        self.scene, self.name = scene, name
        self.key = scene.picture.dataset, scene.picture.image, name

    @cached_property
    def truth(self) -> Mask:
        return self.scene.picture.mask(self.name)

    @property
    def background(self) -> Mask:
        return ~self.truth if self.scene.void is None else ~(self.truth | self.scene.void)

    def rng(self, seed: int, purpose: str) -> Generator:
        return derive_rng(seed, *self.key, purpose)

    def ask(self, *prompts: Prompt, keep: str | None = None) -> list[Row]:
        """The model's rows. `keep` overrides the evaluation's choice of the mask to keep."""
        return self.scene.score(prompts, lambda _: self.truth, keep or self.scene.keep)

    def refine(self, prompt: Prompt) -> tuple[Row, np.ndarray]:
        """The row for the most confident mask, and its logits, for the next prompt to refine."""
        [(_, outputs)] = self.scene.segment([prompt], lambda _: self.truth)
        if outputs.logits is None:
            raise InputError(
                "The prompt `clicks` needs a model whose `predict` gives `logits`, and takes one "
                "of them as `previous`. The prompt `feedback` needs neither."
            )
        chosen = 1 + int(outputs.predicted_iou[1:].argmax())
        keep = USUAL if self.scene.keep == USUAL else "confident"
        return outputs.to_row(prompt, keep, refines=True), outputs.logits(chosen)

    def answer(self, mask: Mask) -> Row:
        """The row for a mask that no model made. It stands for all four outputs."""
        outputs = Outputs.of(mask[None], np.zeros(1), self.truth, self.scene.void)
        return outputs.to_row(Prompt(), self.scene.keep)


def evaluate(
    pictures: Iterable[Picture],
    method: Method,
    model: Segmenter | None,
    options: Options,
    keep: str | None = None,
) -> pd.DataFrame:
    """A row for each prompt that the method makes. `keep` is the selection whose masks are kept."""
    labels = [method.stand_in, model.stand_in if model else ""]
    labels += [options.salience.stand_in] if method.needs_salience else []
    defaults = {
        "model": model.name if model else "",
        "prompt": method.name,
        "annotator": "",
        "step": 0,
    }
    rows = []
    for picture in pictures:
        for name, row in _run(method, Scene(picture, model, keep), options):
            stand_ins = merge_stand_ins([picture.stand_ins, *labels, row.get("stand_ins", "")])
            about = {"group": picture.group, "stand_ins": stand_ins}
            rows.append(defaults | row | picture.key(name) | about)
    # A method may add columns of its own.
    return pd.DataFrame(rows, columns=list(dict.fromkeys(chain(SCORE_COLUMNS, *rows[:1]))))


def _run(method: Method, scene: Scene, options: Options) -> Iterator[tuple[str, Row]]:
    """Bare prompts wait for those of the image's other objects, to be decoded in batches."""
    names, waiting = [], []
    for name in scene.picture.objects:
        for result in method.run(Target(scene, name), options):
            if isinstance(result, Prompt):
                names.append(name)
                waiting.append(result)
            else:
                yield name, result
    if waiting:
        rows = scene.score(waiting, lambda index: scene.picture.mask(names[index]), scene.keep)
        yield from zip(names, rows, strict=True)
