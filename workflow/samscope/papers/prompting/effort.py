"""Clicks to a good mask, as the interactive-segmentation literature counts them."""

from collections.abc import Iterator

from samscope.core.parquet import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.feedback import MOST_CLICKS
from samscope.methods.scores import select
from samscope.papers.prompting.results import Results
from samscope.stats.cells import Cell, cell
from samscope.stats.estimates import Bootstrap

GOALS = {"clicks_85": 0.85, "clicks_90": 0.9, "clicks_95": 0.95}
SCORED_AFTER = 5
# For ViT-B on all 345 frames, from Liu, Cho, Bansal and Niethammer (SegNext, CVPR 2024).
_PUBLISHED = {"clicks_90": 5.15, "clicks_95": 10.79, "iou_after_five": 0.909}
_FRAMES = 345


def count_clicks(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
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
