"""Scoring people's logged clicks, and making the simulated clicker's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from samscope.masks import decode_rle
from samscope.models.scoring import Scorer
from samscope.prompting.design import FEEDBACK, HUMAN
from samscope.prompting.subjects import Subject
from samscope.prompting.trials import Trial, trial
from samscope.prompts.feedback import add_click
from samscope.prompts.prompt import Prompt
from samscope.scores import iou_of


def first_iou(row: Trial) -> float:
    return float(iou_of(row["tp_1"], row["fp_1"], row["fn_1"]))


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
    prompt, predicted = Prompt(), np.zeros_like(truth)
    steps: list[Trial] = []
    while len(steps) < clicks and (longer := add_click(prompt, predicted, truth, void)):
        prompt = longer
        [score] = scorer.score(features, [prompt], truth, void, keep="first")
        sources = FEEDBACK, FEEDBACK
        steps.append(trial(subject.picture, subject.name, prompt, score, sources, step=len(steps)))
        predicted = decode_rle(score["mask"], subject.picture.shape)
    return _mark(steps, [first_iou(step) for step in steps], reported)


def _mark(steps: list[Trial], ious: Sequence[float], reported: str) -> list[Trial]:
    chosen = {"first": 0, "last": len(steps) - 1, "best": np.argmax(ious)}[reported]
    return [
        step if index == chosen else step | {"reported": False, "mask": ""}
        for index, step in enumerate(steps)
    ]
