"""Find each strategy's best counts on a data set, and score it alone and crossed with clicks."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.datasets.object_set import OBJECT_KEY
from samscope.models.salience import Salience
from samscope.models.scoring import Scorer
from samscope.models.weights import Weights
from samscope.progress import track
from samscope.prompting.automated import AutomatedPrompter
from samscope.prompting.design import STRATEGIES, Quirks
from samscope.prompting.search import Counts, search_counts
from samscope.prompting.subjects import Subject, read_subjects
from samscope.prompting.trials import Trial, to_frame, trial
from samscope.prompts.prompt import Prompt
from samscope.prompts.strategies import find_corners
from samscope.storage import read_json, read_table, write_table


def run(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    salience: Path,
    clicks: Path,
    out: Path,
    search: Path,
    *,
    subjects: dict[str, Any],
    start: list[int],
    candidates: dict[str, list[int]],
    quirks: dict[str, bool],
    reference: str,
    device: str,
) -> None:
    scorer, switches = Scorer.load(weights, device), Quirks(**quirks)
    network = Weights(**read_json(salience))
    prompter = AutomatedPrompter(scorer, Salience(network, scorer.decoder.device), subjects["seed"])
    everyone = read_subjects(object_sets, embedded, **subjects)
    reported = read_table(clicks).query("reported and inclusion == @reference")
    clicks_of = dict(iter(reported.groupby(OBJECT_KEY)))

    trials: list[Trial] = []
    outcomes = []
    for strategy in STRATEGIES:

        @cache
        def ious(counts: Counts, strategy: str = strategy) -> list[float]:
            label = f"{strategy}, {counts.inclusion} and {counts.exclusion} points"
            return [
                prompter.iou(each, strategy, counts, switches) for each in track(everyone, label)
            ]

        first = Counts(*start)
        best = search_counts(lambda counts: float(np.mean(ious(counts))), first, **candidates)
        stand_in = f"saliency from {network.stand_in}" if strategy == "saliency" else ""
        for subject, start_iou in zip(everyone, ious(first), strict=True):
            prompt = prompter.prompt(subject, strategy, best, switches)
            own_clicks = clicks_of.get(subject.key, reported[:0])
            trials += _score(subject, strategy, prompt, own_clicks, scorer, switches, stand_in)
            checks = _checks(subject, strategy, prompt, switches)
            outcomes.append(
                [*subject.key, strategy, *start, *vars(best).values(), start_iou, *checks]
            )

    write_table(out, to_frame(trials, scorer.weights.name, scorer.weights.stand_in))
    counts = ["start_inclusion", "start_exclusion", "best_inclusion", "best_exclusion"]
    columns = [*OBJECT_KEY, "strategy", *counts, "start_miou", "wrong_side_share", "filled_share"]
    write_table(search, pd.DataFrame(outcomes, columns=columns))


def _score(
    subject: Subject,
    strategy: str,
    prompt: Prompt,
    clicks: pd.DataFrame,
    scorer: Scorer,
    quirks: Quirks,
    stand_in: str,
) -> Iterator[Trial]:
    """The strategy's own prompt, and each half of it with the other half of each annotator's."""
    prompts = {(strategy, strategy, ""): prompt}
    for row in clicks.itertuples():
        theirs, source, annotator = Prompt.from_row(row), row.inclusion, row.annotator
        prompts[strategy, source, annotator] = Prompt.of(prompt.inclusion, theirs.exclusion)
        prompts[source, strategy, annotator] = Prompt.of(theirs.inclusion, prompt.exclusion)
    features = scorer.features(subject.store, subject.seen(quirks.seismic_twice))
    truth, void = subject.truth(), subject.picture.void()
    scores = scorer.score(features, list(prompts.values()), truth, void, keep="first")
    for ((first, second, annotator), each), score in zip(prompts.items(), scores, strict=True):
        kept = score if first == second else score | {"mask": ""}
        yield trial(
            subject.picture, subject.name, each, kept, (first, second), annotator, 0, stand_in
        )


def _checks(subject: Subject, strategy: str, prompt: Prompt, quirks: Quirks) -> tuple[float, float]:
    """The share of points on the wrong side, and of Shi-Tomasi's inclusions that are medoids."""
    truth = subject.truth()
    is_wrong = truth[prompt.points[:, 1], prompt.points[:, 0]] != prompt.labels
    filled = np.nan
    if strategy == "shi_tomasi":
        image = subject.seen(quirks.seismic_twice).pixels()
        filled = 1 - len(find_corners(image, truth, len(prompt.inclusion))) / len(prompt.inclusion)
    return is_wrong.mean() if len(is_wrong) else np.nan, filled
