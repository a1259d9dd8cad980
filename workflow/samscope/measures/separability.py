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
    """How separability is computed: as the authors' code does it, or as their paper says."""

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
    image: ArrayLike, mask: ArrayLike, *, weights: str = "microsoft/resnet-18", seed: int = 0
) -> float:
    """Compute how well an object's texture can be told from that of the ring around it.

    The score is the training accuracy of a logistic regression on the features of a ResNet's
    first layer, by the recipe of the authors' code.

    Parameters
    ----------
    image : (H, W), (H, W, 3) or (H, W, 4) array_like of uint8
        A grey, RGB or RGBA image.
    mask : (H, W) array_like
        Any value but 0 is the object. Fractions, as in a probability map, give a warning.
    weights : str, default "microsoft/resnet-18"
        A ResNet on the Hugging Face hub, a local file, or `torchvision:resnet18`. The first call
        downloads it if needed.
    seed : int, default 0
        The seed for sampling the feature pixels.

    Returns
    -------
    float
        About 0.6 for a large object that looks like its surroundings, and 1 for a distinct one.
        Small objects score high even on noise. Fewer than 10 feature pixels in the object or in
        the ring give NaN.

    References
    ----------
    .. [1] Zhang, Konz, Kramer and Mazurowski, "Quantifying the Limits of Segment Anything Model:
       Analyzing Challenges in Segmenting Tree-Like and Low-Contrast Structures", 2024.
       arXiv:2412.04243.

    Examples
    --------
    A square in noise is hard to tell from its surroundings until it is darkened.

    >>> import numpy as np, samscope
    >>> image = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)
    >>> mask = np.pad(np.ones((128, 128), bool), 64)
    >>> samscope.separability(image, mask) < 0.7
    True
    >>> image[mask] //= 4
    >>> samscope.separability(image, mask) > 0.9
    True
    """
    rgb, target = as_rgb(image), as_mask(mask)
    if rgb.shape[:2] != target.shape:
        raise InputError(f"The image has shape {rgb.shape}, but the mask has {target.shape}.")
    features = load_stem(str(weights))(rgb)
    samples = _Samples(features, target, RECIPES["code"], np.random.default_rng(seed))
    return samples.training_score(SEPARABILITY)


def measure_separability(sample: ObjectSample) -> dict[str, float]:
    """Compute an object's separability columns, by the config's recipe."""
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
    """Score each classifier, by column name, and also cross-validate the default one."""
    samples = _Samples(features, mask, recipe, rng)
    return {
        **{setting.column: samples.training_score(setting) for setting in settings},
        "separability_cv": samples.held_out_score(SEPARABILITY),
        "separability_samples": len(samples.labels),
    }


class _Samples:
    """Feature vectors from an object and from the ring around it, labelled 1 and 0."""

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
    """Load the first layer of a ResNet, once for each source."""
    return ResNetStem(find_weights("resnet18", source))
