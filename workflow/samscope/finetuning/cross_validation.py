"""Choosing a fine-tuning method by cross-validation, and scoring that choice on unseen images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeAlias

import pandas as pd

from samscope.core.hashing import stable_hash
from samscope.finetuning.registry import FINETUNING_METHODS, candidates
from samscope.models.finetuned import UNTUNED
from samscope.models.postprocessing import Postprocessing

TUNED = "tuned"
# The column of the IoU that a mask of the whole image would get.
FULL_FRAME = "full_frame"
_SCORES = ("iou", "cldice", "pieces")
_FOLDS = 3
# Of the images that a fold doesn't test on, this share chooses its method.
_VALIDATION_SHARE = 0.25
# A method must gain this much IoU, after these standard errors are taken off.
_LEAST_GAIN, _STANDARD_ERRORS = 0.005, 2.5


@dataclass(frozen=True)
class Fold:
    training: list[str]
    validation: list[str]
    test: list[str]


class Choice(NamedTuple):
    """The method that was chosen, its settings, and each object's or image's held-out scores."""

    method: str
    postprocessing: Postprocessing
    held_out: pd.DataFrame


# Trains a method on a fold, and gives each of its other objects a `group` and its scores.
TrainAndScore: TypeAlias = Callable[[str, Fold], pd.DataFrame]


def make_folds(groups: Sequence[str], seed: int) -> Iterator[Fold]:
    """Split the groups so that each is tested on in exactly one fold."""
    order = sorted(set(groups), key=lambda group: stable_hash(seed, group, "fold"))
    parts = [order[start::_FOLDS] for start in range(_FOLDS)]
    for index, test in enumerate(parts):
        rest = [group for part in (*parts[index + 1 :], *parts[:index]) for group in part]
        count = max(round(_VALIDATION_SHARE * len(rest)), 1)
        yield Fold(rest[count:], rest[:count], test)


def cross_validate(
    groups: Sequence[str],
    train_and_score: TrainAndScore,
    seed: int,
    methods: Sequence[str],
) -> pd.DataFrame:
    """Score each object under each method, in the fold that tests on it.

    `tuned` stands for the method that the fold chose on its validation images, or for a lone one.
    """
    parts = []
    for fold in make_folds(groups, seed):
        scores = {name: train_and_score(name, fold) for name in (UNTUNED, *methods)}
        table = side_by_side(scores)
        validation = table[table["group"].isin(fold.validation)]
        scores[TUNED] = scores[choose_method(validation) if len(methods) > 1 else methods[0]]
        table = side_by_side(scores)
        parts.append(table[table["group"].isin(fold.test)])
    return pd.concat(parts, ignore_index=True)


def side_by_side(scores: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join several methods' rows for the same objects. The first one's other columns are kept.

    A method's IoU is in the column of its name, and another score in one such as `head_cldice`.
    """
    table = next(iter(scores.values())).drop(columns=list(_SCORES))
    for (name, rows), score in product(scores.items(), _SCORES):
        table[name if score == "iou" else f"{name}_{score}"] = rows[score].to_numpy()
    return table


def choose_method(ious: pd.DataFrame) -> str:
    """Choose the best trained method that clearly beats all that need no training.

    If there is none, an untrained method is chosen, provided that it clearly beats untuned SAM.
    """

    def best(names: list[str], default: str) -> str:
        return max(names, key=lambda name: ious[name].mean(), default=default)

    tried = [name for name in candidates() if name in ious]
    untrained = [name for name in tried if not FINETUNING_METHODS[name].train]
    trained = [name for name in tried if name not in untrained]
    fallback = best([name for name in untrained if clearly_beats(ious, name, UNTUNED)], UNTUNED)
    rival = best([UNTUNED, *untrained], UNTUNED)
    helpful = [name for name in trained if clearly_beats(ious, name, rival)]
    chosen = best(helpful, fallback)
    # The mean of a few images is noisy, and on thin objects the head is the safer of two that tie.
    return "head" if "head" in helpful and not clearly_beats(ious, chosen, "head") else chosen


def has_clear_gain(held_out: pd.DataFrame, method: str) -> bool:
    """Tell whether a method clearly beats each that was scored of untuned SAM and the full frame.

    Only images with an object count, since a model that never finds anything wins on the others.
    """
    with_object = held_out[held_out["true_pieces"] > 0]
    rivals = [name for name in (UNTUNED, FULL_FRAME) if name in held_out]
    return all(clearly_beats(with_object, method, rival) for rival in rivals)


def clearly_beats(
    ious: pd.DataFrame, method: str, other: str, standard_errors: float = _STANDARD_ERRORS
) -> bool:
    """Tell whether one column's gain over another is more than chance would give."""
    gains = (ious[method] - ious[other]).groupby(ious["group"]).mean()
    margin = standard_errors * gains.sem() if len(gains) > 1 else 0
    return bool(gains.mean() - margin > _LEAST_GAIN)
