"""Choosing one model, prompt and mask, and checking the choice on images with no part in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from samscope.core.hashing import stable_hash
from samscope.methods.registry import BOX_PROMPTS, METHODS
from samscope.models.registry import ENCODER_WORK
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate

_FOLDS, _FLIPS, _LEVEL = 5, 1000, 0.05
# With fewer images, those that a fold leaves could never rule a setting out.
_FEWEST_TO_HOLD_OUT = 7


class Setting(NamedTuple):
    model: str
    prompt: str
    mask: str

    @property
    def cost(self) -> tuple[int, float]:
        """Rank a person's effort first, and then the model's size, taken as ViT-B's if unknown."""
        effort = 3 if METHODS[self.prompt].is_interactive else 2
        work = ENCODER_WORK.get(self.model, ENCODER_WORK["vit_b"])
        return BOX_PROMPTS.index(self.prompt) if self.prompt in BOX_PROMPTS else effort, work


@dataclass(frozen=True)
class Recommendation:
    """The setting to use. `ties` are the others that the data can't rule out as the best.

    `held_out` is the IoU of choosing without each fifth of the images, and scoring on that fifth.
    `gain` and `lead` are measured so too: over the `plain` setting, and over the runner-up.
    """

    setting: Setting
    plain: Setting
    iou: Estimate
    ties: Sequence[Setting]
    held_out: Estimate
    gain: Estimate
    lead: Estimate

    @property
    def is_winner(self) -> bool:
        return not self.ties and self.lead.ci_low > 0


def recommend(
    ious: Mapping[Setting, np.ndarray], objects: pd.DataFrame, bootstrap: Bootstrap
) -> Recommendation:
    """Choose the cheapest setting that no other clearly beats, from each one's IoUs by object."""
    settings = _distinct(ious)
    table = np.column_stack([ious[each] for each in settings])
    groups, names = pd.factorize(objects["group"], sort=True)
    if len(names) < MIN_N:
        iou, none = bootstrap.mean(table[:, 0], objects), Estimate()
        return Recommendation(settings[0], settings[0], iou, settings[1:], none, none, none)
    sums = pd.DataFrame(table).groupby(groups).sum().to_numpy()
    rng = np.random.default_rng(stable_hash(bootstrap.seed, "recommendation"))
    signs, folds = rng.choice([-1, 1], (_FLIPS, len(sums))), rng.permutation(len(sums)) % _FOLDS

    def choose(seen: np.ndarray) -> tuple[int, int, list[int]]:
        totals, tied = sums[seen].sum(axis=0), _not_beaten(sums[seen], signs[:, seen])
        best = min(tied, key=lambda index: (settings[index].cost, -totals[index]))
        others = [index for index in np.argsort(-totals, kind="stable") if index != best]
        return best, next(iter(others), best), [index for index in others if index in tied]

    best, _, tied = choose(np.ones(len(sums), bool))
    picks = np.array([choose(folds != fold)[:2] for fold in range(_FOLDS)])[folds[groups]]
    chosen, runner_up = np.take_along_axis(table, picks, axis=1).T
    checks = [bootstrap.mean(chosen - other, objects) for other in (0, table[:, 0], runner_up)]
    return Recommendation(
        settings[best],
        settings[0],
        bootstrap.mean(table[:, best], objects),
        [settings[index] for index in tied],
        *(checks if len(names) >= _FEWEST_TO_HOLD_OUT else [Estimate()] * 3),
    )


def _distinct(ious: Mapping[Setting, np.ndarray]) -> list[Setting]:
    """List the settings, cheapest first, counting two that always take the same mask as one."""
    found: dict[tuple[str, str, bytes], Setting] = {}
    for setting in sorted(ious, key=lambda setting: setting.cost):
        found.setdefault((setting.model, setting.prompt, ious[setting].tobytes()), setting)
    return list(found.values())


def _not_beaten(sums: np.ndarray, signs: np.ndarray) -> list[int]:
    """Keep settings from the highest IoU down, until one is beaten by more than chance.

    Those below it are out too, or an erratic one would outlast a better one that is steady.

    `sums` has each image's total IoU under each setting. Flipping the signs of whole images'
    differences gives that largest deficit by chance, which allows for how many settings there are.
    """
    flipped, kept = signs @ sums, []
    for index in np.argsort(-sums.sum(axis=0), kind="stable").tolist():
        deficits = sums - sums[:, [index]]
        spread = np.maximum(np.linalg.norm(deficits, axis=0), 1e-12)
        by_chance = ((flipped - flipped[:, [index]]) / spread).max(axis=1)
        if np.mean(by_chance >= (deficits.sum(axis=0) / spread).max() - 1e-9) <= _LEVEL:
            break
        kept.append(index)
    return kept
