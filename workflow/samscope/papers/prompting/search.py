"""Finding each strategy's best counts, and scoring it alone and crossed with the clicks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.formats import read_table, write_table
from samscope.core.points import Prompt
from samscope.core.progress import track
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, Picture
from samscope.methods.evaluation import evaluate
from samscope.methods.options import Counts, Options, Quirks
from samscope.methods.registry import STRATEGIES, Method
from samscope.methods.replay import replay
from samscope.methods.scores import Row
from samscope.methods.stored_sam import StoredSam
from samscope.methods.strategies import find_corners
from samscope.models.salience_network import Salience
from samscope.models.weights import Weights
from samscope.papers.prompting.trials import first_iou, read_subjects

_MAX_ROUNDS = 3


def search_points(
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
    model = StoredSam.load(weights, embedded, device)
    network = Salience(Weights.from_record(salience), model.decoder.device)
    options = Options(Counts(*start), subjects["seed"], Quirks(**quirks), network)
    pictures = read_subjects(object_sets, **subjects, seismic_twice=options.quirks.seismic_twice)
    reported = read_table(clicks).query("reported and inclusion == @reference")
    trials, outcomes = [], []
    for strategy in STRATEGIES.values():
        best, outcome = _search(strategy, pictures, model, options, candidates)
        prompts = replay(strategy.name, pd.DataFrame(_alone_and_crossed(best, reported)))
        scores = evaluate(
            track(pictures, f"{strategy.name} with clicks"), prompts, model, options, keep="first"
        )
        is_alone = scores["inclusion"] == scores["exclusion"]
        trials.append(scores.assign(reported=True, mask=scores["mask"].where(is_alone, "")))
        outcomes.append(outcome)
    write_table(out, pd.concat(trials))
    write_table(search, pd.concat(outcomes))


def search_counts(
    score: Callable[[Counts], float],
    start: Counts,
    inclusion: Sequence[int],
    exclusion: Sequence[int],
) -> Counts:
    """Vary one count with the other fixed, in turn, until neither changes. A tie changes none."""
    best = start
    for _ in range(_MAX_ROUNDS):
        before = best
        best = max([best, *(replace(best, inclusion=n) for n in inclusion)], key=score)
        best = max([best, *(replace(best, exclusion=n) for n in exclusion)], key=score)
        if best == before:
            break
    return best


def _search(
    strategy: Method,
    pictures: Sequence[Picture],
    model: StoredSam,
    options: Options,
    candidates: Mapping[str, list[int]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each subject's scores at the best counts, and its row in the record of the search."""

    @cache
    def scores(counts: Counts) -> pd.DataFrame:
        label = f"{strategy.name}, {counts.inclusion} and {counts.exclusion} points"
        return evaluate(track(pictures, label), strategy, model, replace(options, counts=counts))

    best = search_counts(
        lambda counts: first_iou(scores(counts)).mean(), options.counts, **candidates
    )
    prompts = list(zip(pictures, map(Prompt.from_row, scores(best).itertuples()), strict=True))
    outcome = scores(best)[OBJECT_KEY].assign(
        strategy=strategy.name,
        **{f"start_{side}": count for side, count in asdict(options.counts).items()},
        **{f"best_{side}": count for side, count in asdict(best).items()},
        start_miou=first_iou(scores(options.counts)),
        wrong_side_share=list(starmap(_wrong_side_share, prompts)),
        filled_share=list(starmap(_filled_share, prompts))
        if strategy.name == "shi_tomasi"
        else np.nan,
    )
    return scores(best), outcome


def _alone_and_crossed(automated: pd.DataFrame, clicks: pd.DataFrame) -> Iterator[Row]:
    """A strategy's own prompt, and each half of it with the other half of each annotator's."""
    clicks_of = dict(iter(clicks.groupby(OBJECT_KEY)))
    for own in automated.itertuples():
        key = own.dataset, own.image, own.object
        pairs = [(own, own)]
        for theirs in clicks_of.get(key, clicks[:0]).itertuples():
            pairs += [(own, theirs), (theirs, own)]
        for first, second in pairs:
            prompt = Prompt.of(Prompt.from_row(first).inclusion, Prompt.from_row(second).exclusion)
            yield (
                dict(zip(OBJECT_KEY, key, strict=True))
                | prompt.to_row()
                | {
                    "inclusion": first.prompt,
                    "exclusion": second.prompt,
                    "annotator": first.annotator or second.annotator,
                    "stand_ins": merge_stand_ins([first.stand_ins, second.stand_ins]),
                }
            )


def _wrong_side_share(subject: Picture, prompt: Prompt) -> float:
    columns, rows = prompt.points.T
    is_wrong = subject.mask(subject.objects[0])[rows, columns] != prompt.labels
    return float(is_wrong.mean()) if len(is_wrong) else np.nan


def _filled_share(subject: Picture, prompt: Prompt) -> float:
    """The share of Shi-Tomasi's inclusion points that are medoids, for want of corners."""
    count = len(prompt.inclusion)
    return 1 - len(find_corners(subject.pixels(), subject.mask(subject.objects[0]), count)) / count
