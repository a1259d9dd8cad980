"""Scoring people's logged clicks, and making the simulated clicker's."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from samscope.models.scoring import Scorer
from samscope.prompting.design import FEEDBACK, HUMAN
from samscope.prompting.subjects import Subject
from samscope.prompting.trials import Trial, trial
from samscope.prompts.feedback import click_on_errors
from samscope.prompts.prompt import Prompt
from samscope.scores import selected_iou


def first_iou(row: Trial) -> float:
    return selected_iou(row, "first")


def replay(subject: Subject, log: pd.DataFrame, scorer: Scorer, reported: str) -> list[Trial]:
    """Every step of one annotator, on the image as they saw it. Their own scores pick the best."""
    prompts = [Prompt.from_row(row) for row in log.itertuples()]
    features = scorer.features(subject.store, subject.picture)
    scores = scorer.score(features, prompts, subject.truth(), keep="first")
    annotator = log["annotator"].iloc[0]
    steps = [
        trial(subject.picture, subject.name, prompt, score, (HUMAN, HUMAN), annotator, step)
        for step, (prompt, score) in enumerate(zip(prompts, scores, strict=True))
    ]
    return _mark(steps, log["logged_iou"].tolist(), reported)


def simulate(subject: Subject, scorer: Scorer, clicks: int, reported: str) -> list[Trial]:
    features = scorer.features(subject.store, subject.picture)
    truth, void = subject.truth(), subject.picture.void()

    def score(prompt: Prompt) -> Trial:
        return scorer.score(features, [prompt], truth, void, keep="first")[0]

    steps = [
        trial(subject.picture, subject.name, prompt, scores, (FEEDBACK, FEEDBACK), step=step)
        for step, (prompt, scores) in enumerate(islice(click_on_errors(score, truth, void), clicks))
    ]
    return _mark(steps, [first_iou(step) for step in steps], reported)


def _mark(steps: list[Trial], ious: Sequence[float], reported: str) -> list[Trial]:
    chosen = {"first": 0, "last": len(steps) - 1, "best": np.argmax(ious)}[reported]
    return [
        step if index == chosen else step | {"reported": False, "mask": ""}
        for index, step in enumerate(steps)
    ]
