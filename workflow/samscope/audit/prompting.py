"""Scoring one image's objects under one kind of prompt."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from samscope.audit.design import CLICK_GOALS, MOST_CLICKS, selection_for
from samscope.datasets.object_set import Picture
from samscope.masks import decode_rle
from samscope.metrics.boundary import boundary_iou
from samscope.models.feature_store import FeatureStore
from samscope.models.features import Features
from samscope.models.salience import Salience
from samscope.models.scoring import Scorer
from samscope.prompting.automated import AutomatedPrompter
from samscope.prompting.design import FEEDBACK, Quirks
from samscope.prompting.search import Counts
from samscope.prompting.subjects import Subject
from samscope.prompts.box import box_with_points
from samscope.prompts.feedback import click_on_errors
from samscope.prompts.prompt import Prompt
from samscope.scores import selected_iou

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Auditor:
    """`kind` is one of the audit's prompts."""

    scorer: Scorer
    store: FeatureStore
    salience: Salience | None
    kind: str
    counts: Counts
    seed: int

    def score(self, picture: Picture) -> list[Row]:
        features, void = self.scorer.features(self.store, picture), picture.void()
        subjects = [Subject(picture, name, self.store) for name in picture.objects]
        if self.kind == FEEDBACK:
            rows = [self._click(subject, features) for subject in subjects]
        else:
            prompter = AutomatedPrompter(self.scorer, self.salience, self.seed)
            prompts = [self._prompt(subject, prompter) for subject in subjects]
            rows = [
                self._score(subject, features, prompt) | {"note": self._note(prompt)}
                for subject, prompt in zip(subjects, prompts, strict=True)
            ]
        for subject, row in zip(subjects, rows, strict=True):
            predicted = decode_rle(row["mask"], picture.shape)
            row["boundary_iou"] = boundary_iou(predicted, subject.truth(), void)
            row |= picture.key(subject.name)
        return rows

    def _prompt(self, subject: Subject, prompter: AutomatedPrompter) -> Prompt:
        if not self.kind.startswith("box"):
            return prompter.prompt(subject, self.kind, self.counts, Quirks())
        counts = vars(self.counts).values() if self.kind == "box_points" else (0, 0)
        inside, outside = counts
        rng = subject.rng(self.seed, "box points")
        return box_with_points(subject.truth(), subject.picture.void(), inside, outside, rng)

    def _score(self, subject: Subject, features: Features, prompt: Prompt) -> Row:
        selection, void = selection_for(len(prompt.points)), subject.picture.void()
        [row] = self.scorer.score(features, [prompt], subject.truth(), void, selection)
        return row | {"selection": selection, "points": len(prompt.points), "note": ""}

    def _note(self, prompt: Prompt) -> str:
        asked = 0 if self.kind == "box" else self.counts.inclusion + self.counts.exclusion
        placed = len(prompt.points)
        return f"only {placed} of {asked} points could be placed" if placed < asked else ""

    def _click(self, subject: Subject, features: Features) -> Row:
        """The scores after as many clicks as the others have points, and clicks to each goal."""
        budget = self.counts.inclusion + self.counts.exclusion
        truth, void = subject.truth(), subject.picture.void()
        reached = dict.fromkeys(CLICK_GOALS, math.nan)
        for _, scores in click_on_errors(partial(self._score, subject, features), truth, void):
            clicks, iou = scores["points"], selected_iou(scores, scores["selection"])
            if clicks <= budget:
                row = scores
            for name, goal in CLICK_GOALS.items():
                if clicks <= MOST_CLICKS and iou >= goal:
                    reached[name] = float(np.fmin(reached[name], clicks))
            is_settled = clicks >= MOST_CLICKS or not np.isnan(list(reached.values())).any()
            if clicks >= budget and is_settled:
                break
        return row | reached
