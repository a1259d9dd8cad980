"""Choosing a remedy by cross-validation, and scoring that choice on images that it never saw."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from samscope.core.seeds import stable_hash
from samscope.models.finetuned import DECODER, HEAD, SINGLE, UNTUNED

REMEDIES = (SINGLE, DECODER, HEAD)
TUNED = "tuned"
FOLDS = 3
# Of the images that a fold doesn't hold out, this share picks its remedy.
_PICKING_SHARE = 0.25
# A remedy must gain this much IoU, after these standard errors are taken off.
_LEAST_GAIN, _STANDARD_ERRORS = 0.005, 2.5

# Trains a remedy on the first groups. Gives each object of the second its `group` and `iou`.
Trial: TypeAlias = Callable[[str, Sequence[str], Sequence[str]], pd.DataFrame]


@dataclass(frozen=True)
class Fold:
    training: list[str]
    picking: list[str]
    held_out: list[str]


def make_folds(groups: Sequence[str], seed: int) -> Iterator[Fold]:
    order = sorted(set(groups), key=lambda group: stable_hash(seed, group, "fold"))
    parts = [order[start::FOLDS] for start in range(FOLDS)]
    for index, held_out in enumerate(parts):
        rest = [group for part in (*parts[index + 1 :], *parts[:index]) for group in part]
        count = max(round(_PICKING_SHARE * len(rest)), 1)
        yield Fold(rest[count:], rest[:count], held_out)


def cross_validate(
    groups: Sequence[str], trial: Trial, seed: int, beside: Sequence[str] = ()
) -> pd.DataFrame:
    """Each object's IoU under each model, from the fold that held it out.

    `tuned` is that of the remedy which the fold picked on other images. Models `beside` the
    remedies are scored, but never picked.
    """
    parts = []
    for fold in make_folds(groups, seed):
        unseen = [*fold.picking, *fold.held_out]
        scores = {
            name: trial(name, fold.training, unseen) for name in (UNTUNED, *REMEDIES, *beside)
        }
        table = _side_by_side(scores)
        picked = choose(table[table["group"].isin(fold.picking)])
        parts.append(table.assign(**{TUNED: table[picked]})[table["group"].isin(fold.held_out)])
    return pd.concat(parts, ignore_index=True)


def choose(ious: pd.DataFrame) -> str:
    """The best trained remedy that clearly beats what is free, or else the better free choice."""
    free = SINGLE if _clearly_beats(ious, SINGLE, UNTUNED) else UNTUNED
    best_free = max(UNTUNED, SINGLE, key=lambda name: ious[name].mean())
    clear = [name for name in (DECODER, HEAD) if _clearly_beats(ious, name, best_free)]
    return max(clear, key=lambda name: ious[name].mean(), default=free)


def _clearly_beats(ious: pd.DataFrame, remedy: str, other: str) -> bool:
    gains = (ious[remedy] - ious[other]).groupby(ious["group"]).mean()
    doubt = _STANDARD_ERRORS * gains.sem() if len(gains) > 1 else 0
    return bool(gains.mean() - doubt > _LEAST_GAIN)


def _side_by_side(scores: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    objects = scores[UNTUNED].drop(columns="iou")
    return objects.assign(**{name: rows["iou"].to_numpy() for name, rows in scores.items()})
