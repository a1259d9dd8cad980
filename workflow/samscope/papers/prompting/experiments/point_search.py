"""The steps that score the automated strategies: by count, on budgets, with quirks, in tries."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, product, starmap
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from samscope.core.hashing import stable_hash
from samscope.core.messages import track
from samscope.core.prompts import PROMPT_COLUMNS, Prompt
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import read_table, write_table
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.inference.cached_sam import CachedSam
from samscope.methods.evaluation import (
    Counts,
    Options,
    Quirks,
    Segmenter,
    Target,
    combine_methods,
    evaluate,
)
from samscope.methods.point_strategies import find_corners
from samscope.methods.registry import METHODS, SEEDED, STRATEGIES, Method
from samscope.methods.scores import Row, select
from samscope.papers.prompting.experiments.strategies import (
    load_saliency,
    load_strategies,
    strategies_of,
)
from samscope.papers.prompting.inputs import PAPER_STRATEGIES
from samscope.papers.prompting.trials import first_iou, read_objects, with_point_counts

_MAX_ROUNDS = 3
# The authors' script has no search. It takes either the annotators' average counts, or these.
_ONE_OF_EACH = Counts(1, 1)

# A strategy's name, and its counts.
Attempt: TypeAlias = tuple[str, Counts]


def search_points(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    saliency: list[Path],
    clicks: Path,
    out: Path,
    search: Path,
    *,
    strategies: dict[str, str],
    sampling: dict[str, Any],
    start: list[int],
    candidates: dict[str, list[int]],
    quirks: dict[str, bool],
    reference: str,
    masks: list[str],
    device: str,
) -> None:
    """Find each strategy's best counts for each mask, and score the swaps with the clicks."""
    own = load_strategies(strategies)
    model = CachedSam.load(weights, embedded, device)
    network = load_saliency(saliency, model.decoder.device)
    options = Options(
        Counts(*start), sampling["seed"], Quirks(**quirks), network, own_strategies=own
    )
    records = read_objects(object_sets, **sampling, seismic_twice=options.quirks.seismic_twice)
    reported = read_table(clicks).query(
        "reported and inclusion == @reference and chosen_for == 'first'"
    )

    counts_search = CountSearch(records, model, options, candidates)
    best = {selection: counts_search.best_counts(selection) for selection in masks}
    trials = [
        counts_search.scores[name, counts].assign(
            inclusion=name, exclusion=name, chosen_for=selection, matched=False
        )
        for selection in masks
        for name, counts in best[selection].items()
    ]
    if len(reported):
        swaps = swap_with_clicks(best["first"], reported)
        trials.append(evaluate(track(records, "strategies with clicks"), swaps, model, options))
    write_table(out, with_point_counts(pd.concat(trials, ignore_index=True)).assign(reported=True))

    held_out = {name: counts_search.held_out_ious(name) for name in best["first"]}
    counts_search.score([(name, _ONE_OF_EACH) for name in best["first"]])
    scores = counts_search.scores
    outcomes = [
        _outcome(records, scores[name, options.counts], scores[name, counts]).assign(
            strategy=name,
            one_point_miou=first_iou(scores[name, _ONE_OF_EACH]),
            held_out_miou=held_out[name],
            **{f"start_{side}": count for side, count in asdict(options.counts).items()},
            **{f"best_{side}": count for side, count in asdict(counts).items()},
        )
        for name, counts in best["first"].items()
    ]
    write_table(search, pd.concat(outcomes))


@dataclass
class CountSearch:
    """The search for point counts on one data set, whose `scores` serve every mask."""

    records: Sequence[ImageRecord]
    model: Segmenter
    options: Options
    candidates: Mapping[str, Sequence[int]]
    scores: dict[Attempt, pd.DataFrame] = field(default_factory=dict)

    def best_counts(self, selection: str) -> dict[str, Counts]:
        """Find the counts at which each strategy has its highest mean IoU under one mask."""
        score = partial(self._mean_ious, selection)
        return search_counts(
            score, list(strategies_of(self.options)), self.options.counts, **self.candidates
        )

    def score(self, attempts: Sequence[Attempt]) -> None:
        """Add those of the attempts to `scores` that it lacks."""
        if new := [each for each in dict.fromkeys(attempts) if each not in self.scores]:
            self.scores |= score_attempts(self.records, self.model, self.options, new, "first")

    def held_out_ious(self, strategy: str) -> np.ndarray:
        """Return each object's IoU at those of the counts tried that are best on the other images.

        On a small data set, the search's own best mean is partly luck. This one isn't.
        """
        tried = [rows for (name, _), rows in self.scores.items() if name == strategy]
        ious = pd.concat(map(first_iou, tried), axis=1, ignore_index=True)
        on_others = ious.sum() - ious.groupby(tried[0]["group"]).transform("sum")
        # Rounded, so that the object's own IoU can't break a tie through the subtraction.
        return ious.to_numpy()[np.arange(len(ious)), on_others.round(9).to_numpy().argmax(axis=1)]

    def _mean_ious(self, selection: str, attempts: Sequence[Attempt]) -> dict[Attempt, float]:
        self.score(attempts)
        return {each: select(self.scores[each], selection)["iou"].mean() for each in attempts}


def score_attempts(
    records: Sequence[ImageRecord],
    model: Segmenter,
    options: Options,
    attempts: Sequence[Attempt],
    keep: str | None = None,
) -> dict[Attempt, pd.DataFrame]:
    """Score each strategy at its counts on every object, in one pass over the images."""
    method = combine_methods(
        [
            (strategies_of(options)[name], replace(options, counts=counts))
            for name, counts in attempts
        ]
    )
    tracked = track(records, f"{len(attempts)} ways to place points")
    rows = evaluate(tracked, method, model, options, keep)
    return {
        attempts[index]: part.reset_index(drop=True)
        for index, part in rows.groupby(rows.pop("attempt"))
    }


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


def swap_with_clicks(best: Mapping[str, Counts], clicks: pd.DataFrame) -> Method:
    """Make the method of Tables II and III, which gives a strategy half of an annotator's prompt.

    The paper swaps at the strategy's `best` counts, which changes the number of points as well
    as their source. So each swap is also `matched`, with the strategy at the annotator's counts.
    """
    clicks_of = dict(iter(clicks.groupby(OBJECT_KEY)))

    def run(target: Target, options: Options) -> Iterator[Row]:
        for theirs, name in product(clicks_of.get(target.key, clicks[:0]).itertuples(), best):
            strategy, clicked = strategies_of(options)[name], Prompt.from_row(theirs)
            as_many = replace(
                options,
                counts=Counts(len(clicked.inclusion), len(clicked.exclusion)),
                quirks=replace(options.quirks, extra_point=False),
            )
            [searched] = strategy.run(target, replace(options, counts=best[name]))
            [matched] = strategy.run(target, as_many)
            prompts = {
                (name, theirs.prompt, False): Prompt.of(searched.inclusion, clicked.exclusion),
                (theirs.prompt, name, False): Prompt.of(clicked.inclusion, searched.exclusion),
                (name, name, True): matched,
                (name, theirs.prompt, True): Prompt.of(matched.inclusion, clicked.exclusion),
                (theirs.prompt, name, True): Prompt.of(clicked.inclusion, matched.exclusion),
            }
            network = options.saliency.stand_in if strategy.needs_saliency else ""
            about = {
                "prompt": name,
                "annotator": theirs.annotator,
                "chosen_for": theirs.chosen_for,
                "stand_ins": merge_stand_ins([network, theirs.stand_ins]),
            }
            for keys, row in zip(prompts, target.ask(*prompts.values()), strict=True):
                yield (
                    row
                    | about
                    | dict(zip(("inclusion", "exclusion", "matched"), keys, strict=True))
                )

    return Method("swapped", run)


def _wrong_side_share(record: ImageRecord, prompt: Prompt) -> float:
    columns, rows = prompt.points.T
    is_wrong = record.mask(record.objects[0])[rows, columns] != prompt.labels
    return float(is_wrong.mean()) if len(is_wrong) else np.nan


def _filled_share(record: ImageRecord, prompt: Prompt) -> float:
    """Return the share of Shi-Tomasi's inclusion points that are medoids, for want of corners."""
    count = len(prompt.inclusion)
    return 1 - len(find_corners(record.pixels(), record.mask(record.objects[0]), count)) / count


def score_budgets(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    saliency: list[Path],
    out: Path,
    *,
    sampling: dict[str, Any],
    strategies: dict[str, str],
    splits: list[list[int]],
    device: str,
) -> None:
    """Score each strategy at each split of each budget, with no quirk, as one adds a point."""
    own = load_strategies(strategies)
    model = CachedSam.load(weights, embedded, device)
    network = load_saliency(saliency, model.decoder.device)
    options = Options(Counts(0, 0), sampling["seed"], saliency=network, own_strategies=own)
    rows = score_splits(read_objects(object_sets, **sampling), model, options, splits)
    write_table(out, rows.drop(columns=PROMPT_COLUMNS))


def score_splits(
    records: Sequence[ImageRecord],
    model: Segmenter,
    options: Options,
    splits: Sequence[Sequence[int]],
) -> pd.DataFrame:
    """Return rows whose `points` is the budget, and `split` the part of it meant for exclusion."""
    attempts = list(product(strategies_of(options), starmap(Counts, splits)))
    parts = [
        rows.assign(points=counts.total, split=counts.exclusion)
        for (_, counts), rows in score_attempts(records, model, options, attempts).items()
    ]
    return with_point_counts(pd.concat(parts, ignore_index=True))


def score_tries(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    out: Path,
    *,
    sampling: dict[str, Any],
    start: list[int],
    tries: int,
    device: str,
) -> None:
    """Score several independent draws of random points for each object, at the starting counts."""
    model, records = (
        CachedSam.load(weights, embedded, device),
        read_objects(object_sets, **sampling),
    )
    seeds = [stable_hash(sampling["seed"], attempt, "try") for attempt in range(tries)]
    draws = [Options(Counts(*start), seed) for seed in seeds]
    method = combine_methods([(STRATEGIES["random"], options) for options in draws])
    rows = evaluate(track(records, "tries"), method, model, draws[0])
    write_table(out, rows.drop(columns=PROMPT_COLUMNS))


def measure_quirks(
    object_sets: list[Path],
    embedded: list[Path],
    weights: Path,
    saliency: list[Path],
    out: Path,
    *,
    sampling: dict[str, Any],
    start: list[int],
    device: str,
) -> None:
    """Score the strategies with each quirk of the authors' code, with all and with none."""
    model = CachedSam.load(weights, embedded, device)
    network = load_saliency(saliency, model.decoder.device)
    options = Options(Counts(*start), sampling["seed"], saliency=network)
    once, twice = (read_objects(object_sets, **sampling, seismic_twice=on) for on in (False, True))
    is_seismic = [each.digest for each in once] != [each.digest for each in twice]
    conditions = [
        (strategy, *each)
        for strategy in PAPER_STRATEGIES
        if strategy in strategies_of(options)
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
