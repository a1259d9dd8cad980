"""The steps that score the automated strategies: the search for point counts, and the quirks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, starmap
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from samscope.core.messages import track
from samscope.core.prompts import Prompt
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.methods.cached_sam import CachedSam
from samscope.methods.evaluation import Counts, Options, Quirks, combine_methods, evaluate, replay
from samscope.methods.point_strategies import find_corners
from samscope.methods.registry import METHODS, SEEDED, STRATEGIES
from samscope.methods.scores import Row
from samscope.models.saliency import SaliencyNetwork
from samscope.models.weights import Weights
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.prompting.trials import first_iou, read_objects

_MAX_ROUNDS = 3

# A strategy's name, and its counts.
Attempt: TypeAlias = tuple[str, Counts]


def search_points(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    saliency: Path,
    clicks: Path,
    out: Path,
    search: Path,
    *,
    sampling: dict[str, Any],
    start: list[int],
    candidates: dict[str, list[int]],
    quirks: dict[str, bool],
    reference: str,
    device: str,
) -> None:
    """Find each strategy's best counts, and score it alone and with the clicks' points."""
    model = CachedSam.load(weights, embedded, device)
    network = SaliencyNetwork(Weights.from_record(saliency), model.decoder.device)
    options = Options(Counts(*start), sampling["seed"], Quirks(**quirks), network)
    records = read_objects(object_sets, **sampling, seismic_twice=options.quirks.seismic_twice)
    reported = read_table(clicks).query("reported and inclusion == @reference")
    scores: dict[Attempt, pd.DataFrame] = {}

    def mean_ious(attempts: Sequence[Attempt]) -> dict[Attempt, float]:
        if new := [each for each in dict.fromkeys(attempts) if each not in scores]:
            method = combine_methods(
                [(STRATEGIES[name], replace(options, counts=counts)) for name, counts in new]
            )
            rows = evaluate(
                track(records, f"{len(new)} ways to place points"),
                method,
                model,
                options,
                keep="first",
            )
            for index, part in rows.groupby(rows.pop("attempt")):
                scores[new[index]] = part.reset_index(drop=True)
        return {each: first_iou(scores[each]).mean() for each in attempts}

    best = search_counts(mean_ious, list(STRATEGIES), options.counts, **candidates)
    alone = pd.concat(scores[each] for each in best.items())
    prompts = replay(
        "crossed", pd.DataFrame(_swapped_prompts(alone, reported)) if len(reported) else reported
    )
    crossed = evaluate(track(records, "strategies with clicks"), prompts, model, options)
    alone = alone.assign(inclusion=alone["prompt"], exclusion=alone["prompt"])
    write_table(out, pd.concat([alone, crossed]).assign(reported=True))
    outcomes = [
        _outcome(records, scores[name, options.counts], scores[name, counts]).assign(
            strategy=name,
            **{f"start_{side}": count for side, count in asdict(options.counts).items()},
            **{f"best_{side}": count for side, count in asdict(counts).items()},
        )
        for name, counts in best.items()
    ]
    write_table(search, pd.concat(outcomes))


def search_counts(
    score: Callable[[Sequence[Attempt]], Mapping[Attempt, float]],
    strategies: Sequence[str],
    start: Counts,
    **candidates: Sequence[int],
) -> dict[str, Counts]:
    """Find each strategy's best counts by varying one count with the other fixed, in turn.

    `candidates` are the `inclusion` and the `exclusion` counts to try. A tie changes nothing.
    """
    best = dict.fromkeys(strategies, start)
    for side in ("inclusion", "exclusion") * _MAX_ROUNDS:
        candidates_of = {
            name: [
                (name, replace(counts, **{side: n}))
                for n in (getattr(counts, side), *candidates[side])
            ]
            for name, counts in best.items()
        }
        mean_iou = score(list(chain(*candidates_of.values())))
        best = dict(max(attempts, key=mean_iou.__getitem__) for attempts in candidates_of.values())
    return best


def _outcome(
    records: Sequence[ImageRecord], at_start: pd.DataFrame, at_best: pd.DataFrame
) -> pd.DataFrame:
    """Describe each object's prompt at the best counts, beside its IoU at the start."""
    prompts = list(zip(records, map(Prompt.from_row, at_best.itertuples()), strict=True))
    finds_corners = at_best["prompt"].iloc[0] == "shi_tomasi"
    return at_best[OBJECT_KEY].assign(
        start_miou=first_iou(at_start),
        wrong_side_share=list(starmap(_wrong_side_share, prompts)),
        filled_share=list(starmap(_filled_share, prompts)) if finds_corners else np.nan,
    )


def _swapped_prompts(automated: pd.DataFrame, clicks: pd.DataFrame) -> Iterator[Row]:
    """Yield each half of a strategy's prompt with the other half of each annotator's."""
    clicks_of = dict(iter(clicks.groupby(OBJECT_KEY)))
    for own in automated.itertuples():
        key = own.dataset, own.image, own.object
        for theirs in clicks_of.get(key, clicks[:0]).itertuples():
            for first, second in ((own, theirs), (theirs, own)):
                prompt = Prompt.of(
                    Prompt.from_row(first).inclusion, Prompt.from_row(second).exclusion
                )
                sources = {"inclusion": first.prompt, "exclusion": second.prompt}
                labels = merge_stand_ins([own.stand_ins, theirs.stand_ins])
                about = {"prompt": own.prompt, "annotator": theirs.annotator, "stand_ins": labels}
                yield dict(zip(OBJECT_KEY, key, strict=True)) | prompt.to_row() | sources | about


def _wrong_side_share(record: ImageRecord, prompt: Prompt) -> float:
    columns, rows = prompt.points.T
    is_wrong = record.mask(record.objects[0])[rows, columns] != prompt.labels
    return float(is_wrong.mean()) if len(is_wrong) else np.nan


def _filled_share(record: ImageRecord, prompt: Prompt) -> float:
    """Return the share of Shi-Tomasi's inclusion points that are medoids, for want of corners."""
    count = len(prompt.inclusion)
    return 1 - len(find_corners(record.pixels(), record.mask(record.objects[0]), count)) / count


def measure_quirks(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    saliency: Path,
    out: Path,
    *,
    sampling: dict[str, Any],
    start: list[int],
    device: str,
) -> None:
    """Score the strategies with each quirk of the authors' code, with all and with none."""
    model = CachedSam.load(weights, embedded, device)
    network = SaliencyNetwork(Weights.from_record(saliency), model.decoder.device)
    options = Options(Counts(*start), sampling["seed"], saliency=network)
    once, twice = (read_objects(object_sets, **sampling, seismic_twice=on) for on in (False, True))
    is_seismic = [each.digest for each in once] != [each.digest for each in twice]
    conditions = [
        (strategy, *each)
        for strategy in PAPER_STRATEGIES
        for each in _conditions(strategy, is_seismic).items()
    ]
    parts = []
    for is_twice, records in enumerate((once, twice)):
        if chosen := [
            (order, *each)
            for order, each in enumerate(conditions)
            if each[2].seismic_twice == is_twice
        ]:
            method = combine_methods(
                [
                    (METHODS[strategy], replace(options, quirks=quirks))
                    for _, strategy, _, quirks in chosen
                ]
            )
            scores = evaluate(track(records, "quirks"), method, model, options)
            about = pd.DataFrame(
                [each[:3] for each in chosen], columns=["order", "strategy", "quirk"]
            )
            kept = scores[[*OBJECT_KEY, "group", "stand_ins", "model", "attempt"]]
            parts.append(kept.assign(iou=first_iou(scores)).join(about, on="attempt"))
    write_table(out, pd.concat(parts).sort_values("order").drop(columns=["order", "attempt"]))


def _conditions(strategy: str, is_seismic: bool) -> dict[str, Quirks]:
    """Return the sets of quirks that can affect this strategy on these images, by name."""
    names = ["swapped_axes", "extra_point"] * (strategy in SEEDED) + ["seismic_twice"] * is_seismic
    if not names:
        return {}
    alone = {name: Quirks(**{name: True}) for name in names}
    return {"none": Quirks(), **alone, "all": Quirks(**dict.fromkeys(names, True))}
