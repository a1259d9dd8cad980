"""Tables of clicks outside the paper's benchmark: crowd workers', and the count to a good mask."""

from collections.abc import Iterator

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.datasets.public_datasets import ONCE
from samscope.methods.registry import SEEDED
from samscope.methods.scores import SELECTIONS, SMALLEST, select
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.papers.prompting.inputs import GOALS, HUMAN, SCORED_AFTER
from samscope.papers.prompting.trials import Results
from samscope.stats.estimates import Bootstrap, Cell, cell

_OBJECT = [*OBJECT_KEY, "group"]
# For ViT-B on all 345 frames, from Liu, Cho, Bansal and Niethammer (SegNext, CVPR 2024).
_PUBLISHED = {"clicks_90": 5.15, "clicks_95": 10.79, "iou_after_five": 0.909}
_FRAMES = 345
# With one point, each of these strategies is a random pixel of the object, so they are pooled.
_ONE_RANDOM_POINT = dict.fromkeys(("random", *SEEDED), "random_point")


def compare_with_crowd(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Compare crowd workers who saw no mask with the strategies, and with each other.

    Each figure is a mean over an object's workers, and then over objects.
    """
    scores = read_shards(results.people, [*OBJECT_KEY, "annotator"])
    if scores.empty:
        raise InputError("prompting.people: nobody clicked on any of its objects.")

    def mean(values: pd.Series, strategy: str, selection: str, statistic: str) -> Cell:
        # A pooled point is the seed alone, which no saliency network touches.
        source = "random" if strategy in _ONE_RANDOM_POINT.values() else strategy
        values, rows = values.dropna(), scores[scores["prompt"] == source]
        return cell(
            bootstrap.mean(values, values.index.to_frame(index=False)),
            rows,
            dataset=rows["dataset"].iloc[0],
            model=rows["model"].iloc[0],
            strategy=strategy,
            selection=selection,
            statistic=statistic,
        )

    strategies = scores["prompt"].unique()
    for selection in (SMALLEST, *SELECTIONS):
        chosen = select(scores, selection)
        pooled = chosen.assign(prompt=chosen["prompt"].replace(_ONE_RANDOM_POINT))
        once = pooled[pooled["annotator"].isin(ONCE)]
        for suffix, rows, names in [
            ("", chosen, strategies),
            ("_on_hits", _where_clicks_hit(chosen), strategies),
            ("_one_click", once, pooled["prompt"].unique()),
            ("_one_click_on_hits", _where_clicks_hit(once), pooled["prompt"].unique()),
        ]:
            ious = rows.pivot_table("iou", _OBJECT, "prompt").reindex(columns=names)
            for name in names:
                yield mean(ious[name], name, selection, f"miou{suffix}")
                if name != HUMAN:
                    yield mean(ious[name] - ious[HUMAN], name, selection, f"miou_change{suffix}")
        workers = chosen[chosen["prompt"] == HUMAN].pivot_table("iou", _OBJECT, "annotator")
        first, second = (each for _, each in workers.reindex(columns=ONCE).items())
        yield mean((first - second).abs(), HUMAN, selection, "ious_apart")
    for name in strategies:
        by_object = scores[scores["prompt"] == name].groupby(_OBJECT)
        for column in (
            "on_object_share",
            "depth",
            "off_centre",
            *["clicks_apart"] * (name == HUMAN),
        ):
            yield mean(by_object[column].mean(), name, "", column)


def _where_clicks_hit(scores: pd.DataFrame) -> pd.DataFrame:
    """Keep the workers whose every click is on the object, and the strategies set beside them."""
    hits = scores[(scores["prompt"] == HUMAN) & (scores["on_object_share"] == 1)]
    return scores.merge(hits[[*OBJECT_KEY, "annotator"]])


def count_clicks(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Count the simulated clicks to each goal, as interactive-segmentation benchmarks do."""
    steps = select(read_shards(results.refined, [*OBJECT_KEY, "step"]), "confident")
    # A mask with no error left gets no more clicks, so its last IoU stands.
    objects = steps[steps["step"] < SCORED_AFTER].groupby(OBJECT_KEY).last()
    columns = {
        name: (steps[steps["iou"] >= goal].groupby(OBJECT_KEY)["step"].min() + 1).reindex(
            objects.index, fill_value=MOST_CLICKS
        )
        for name, goal in GOALS.items()
    }
    rows = objects.reset_index()
    keys = {name: rows[name].iloc[0] for name in ("dataset", "model")}
    published = _PUBLISHED if keys["model"] == "vit_b" and len(rows) == _FRAMES else {}
    for name, values in (columns | {"iou_after_five": objects["iou"]}).items():
        ours = cell(bootstrap.mean(values, rows), rows, **keys, statistic=name)
        yield ours | {"published": published.get(name, float("nan"))}
