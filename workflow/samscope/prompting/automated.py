"""The six strategies' prompts for one object, at any counts and with any quirks."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from samscope.datasets.object_set import Picture
from samscope.datasets.pixels import read_photo
from samscope.masks import Mask
from samscope.models.salience import Salience
from samscope.models.scoring import Scorer
from samscope.prompting.design import SEEDED, Quirks
from samscope.prompting.search import Counts
from samscope.prompting.subjects import Subject
from samscope.prompts.prompt import Prompt
from samscope.prompts.saliency import SaliencySampler
from samscope.prompts.strategies import MASK_STRATEGIES, Points, draw_points
from samscope.scores import count_pixels, iou_of

# The schema allows 50 points of a kind, and a quirk may add one.
_MOST_POINTS = 51


class AutomatedPrompter:
    """Remembers what it has sampled, since the search changes one count at a time."""

    def __init__(self, scorer: Scorer, salience: Salience | None, seed: int) -> None:
        self._scorer, self._salience, self._seed = scorer, salience, seed
        self._points: dict[tuple[object, ...], Points] = {}
        self._samplers: dict[tuple[Subject, str], SaliencySampler] = {}
        self._read_photo = lru_cache(maxsize=1)(lambda photo: read_photo(Path(photo)))

    def prompt(self, subject: Subject, strategy: str, counts: Counts, quirks: Quirks) -> Prompt:
        extra = quirks.extra_point and strategy in SEEDED
        sides = {"inclusion": counts.inclusion, "exclusion": counts.exclusion}
        points = []
        for side, count in sides.items():
            n = count + extra if count else 0
            key = subject, strategy, side, n, quirks.swapped_axes, quirks.seismic_twice
            if key not in self._points:
                self._points[key] = self._sample(subject, strategy, side, n, quirks)
            points.append(self._points[key])
        return Prompt.of(*points)

    def iou(self, subject: Subject, strategy: str, counts: Counts, quirks: Quirks) -> float:
        """Of SAM's first mask, which is the one that the paper scores."""
        prompt = self.prompt(subject, strategy, counts, quirks)
        mask = self._first_mask(subject, subject.seen(quirks.seismic_twice), prompt)
        return float(iou_of(*count_pixels(mask[None], subject.truth(), subject.picture.void()))[0])

    def _sample(self, subject: Subject, strategy: str, side: str, n: int, quirks: Quirks) -> Points:
        if strategy == "saliency":
            sampler = self._sampler(subject, quirks.seismic_twice)
            if side == "inclusion":
                return sampler.inclusion(n, quirks.swapped_axes)
            # The extra exclusion point is a seed too, from the true background.
            seeds = min(int(quirks.extra_point), n)
            seed = draw_points(region_of(subject, side), seeds, subject.rng(self._seed, "seed"))
            return np.vstack([seed, sampler.exclusion(n - seeds, quirks.swapped_axes)])
        options = {"swapped": quirks.swapped_axes} if strategy in SEEDED else {}
        image = self._read_photo(subject.seen(quirks.seismic_twice).photo)
        rng = subject.rng(self._seed, f"{strategy} {side}")
        return MASK_STRATEGIES[strategy](image, region_of(subject, side), n, rng, **options)

    def _sampler(self, subject: Subject, seismic_twice: bool) -> SaliencySampler:
        assert self._salience, "The saliency strategy needs its network."
        picture = subject.seen(seismic_twice)
        if (subject, picture.variant) not in self._samplers:
            self._samplers[subject, picture.variant] = SaliencySampler(
                self._read_photo(picture.photo),
                subject.truth(),
                _MOST_POINTS,
                subject.rng(self._seed, "saliency"),
                lambda point: self._first_mask(subject, picture, Prompt(point, np.ones(1, int))),
                self._salience,
            )
        return self._samplers[subject, picture.variant]

    def _first_mask(self, subject: Subject, picture: Picture, prompt: Prompt) -> Mask:
        return self._scorer.first_mask(self._scorer.features(subject.store, picture), prompt)


def region_of(subject: Subject, side: str) -> Mask:
    truth, void = subject.truth(), subject.picture.void()
    if side == "inclusion":
        return truth
    return ~truth if void is None else ~(truth | void)
