"""Textural separability: how well a weak classifier tells an object from the ring around it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage.morphology import diamond, disk
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_score

from samscope.core.errors import InputError
from samscope.core.images import as_rgb
from samscope.core.masks import Mask, as_mask, resize_mask
from samscope.measures.objects import ObjectSample
from samscope.measures.registry import SEPARABILITY, SEPARABILITY_SWEEP, Setting
from samscope.models.resnet import ResNetStem
from samscope.models.weights import find_weights

_MIN_SAMPLES_PER_CLASS = 10
_FOLDS = 5


@dataclass(frozen=True)
class Recipe:
    rectify: bool
    ring: NDArray[Any]
    # The larger class mustn't dominate the accuracy. So either both give the same number of
    # samples, up to this many, or the score is `balanced`.
    max_per_class: int | None
    balanced: bool


RECIPES = {
    "code": Recipe(rectify=True, ring=diamond(2), max_per_class=500, balanced=False),
    "paper": Recipe(rectify=False, ring=disk(5), max_per_class=None, balanced=True),
}


def separability(
    image: ArrayLike, mask: ArrayLike, *, weights: str = "timm/resnet18.a1_in1k", seed: int = 0
) -> float:
    """The training accuracy of a logistic regression on an object's and its ring's textures.

    This is the recipe of the authors' code. It gives about 0.6 for a large object that looks
    like its surroundings, and 1 for a distinct one. Small objects score high even on noise.
    Fewer than 10 feature pixels in the object or the ring give NaN.

    `weights` names a ResNet on the Hugging Face hub, in a local file, or `torchvision:resnet18`.
    """
    rgb, target = as_rgb(image), as_mask(mask)
    if rgb.shape[:2] != target.shape:
        raise InputError(f"The image has shape {rgb.shape}, but the mask has {target.shape}.")
    features = load_stem(str(weights))(rgb)
    samples = _Samples(features, target, RECIPES["code"], np.random.default_rng(seed))
    return samples.training_score(SEPARABILITY)


def measure_separability(sample: ObjectSample) -> dict[str, float]:
    assert sample.texture
    recipe = RECIPES[sample.settings["recipe"]]
    settings = SEPARABILITY_SWEEP if sample.settings["sweep"] else [SEPARABILITY]
    features = sample.texture(recipe.rectify)
    return sweep_separability(features, sample.mask, recipe, sample.rng, settings)


def sweep_separability(
    features: NDArray[Any],
    mask: Mask,
    recipe: Recipe,
    rng: np.random.Generator,
    settings: Sequence[Setting] = SEPARABILITY_SWEEP,
) -> dict[str, float]:
    """Each classifier's score by column name, with the default's cross-validated score."""
    samples = _Samples(features, mask, recipe, rng)
    return {
        **{setting.column: samples.training_score(setting) for setting in settings},
        "separability_cv": samples.held_out_score(SEPARABILITY),
        "separability_samples": len(samples.labels),
    }


class _Samples:
    def __init__(
        self, features: NDArray[Any], mask: Mask, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        inside = resize_mask(mask, (features.shape[0], features.shape[1]))
        ring = cv2.dilate(inside.astype(np.uint8), recipe.ring).astype(bool) & ~inside
        classes = [np.argwhere(region) for region in (ring, inside)]
        if recipe.max_per_class:
            count = min(recipe.max_per_class, *map(len, classes))
            classes = [rng.choice(pixels, count, replace=False) for pixels in classes]
        counts = [len(pixels) for pixels in classes]
        self.values = features[tuple(np.concatenate(classes).T)].astype(float)
        self.labels = np.repeat([0, 1], counts)
        self._is_enough = min(counts) >= _MIN_SAMPLES_PER_CLASS
        self._class_weight = "balanced" if recipe.balanced else None
        self._scorer = get_scorer("balanced_accuracy" if recipe.balanced else "accuracy")
        self._seed = int(rng.integers(2**31))

    def training_score(self, setting: Setting) -> float:
        if not self._is_enough:
            return math.nan
        fitted = self._classifier(setting).fit(self.values, self.labels)
        return float(self._scorer(fitted, self.values, self.labels))

    def held_out_score(self, setting: Setting) -> float:
        if not self._is_enough:
            return math.nan
        folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=self._seed)
        scores = cross_val_score(
            self._classifier(setting), self.values, self.labels, scoring=self._scorer, cv=folds
        )
        return float(scores.mean())

    def _classifier(self, setting: Setting) -> Any:
        if setting.classifier == "logistic":
            # With 64 features, Newton's method converges in a few cheap steps.
            return LogisticRegression(
                C=setting.C, solver="newton-cholesky", class_weight=self._class_weight
            )
        return RandomForestClassifier(
            setting.n_estimators, class_weight=self._class_weight, random_state=self._seed
        )


@cache
def load_stem(source: str) -> ResNetStem:
    return ResNetStem(find_weights("resnet18", source))
